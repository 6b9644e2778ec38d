import { expect, it } from 'vitest';
import { describeInChromium, holdBack, openConsole, textOf } from './browser.js';
import { invoices, serve, tokens } from './service.js';

const keys = { bills: { kind: 'template', pattern: 'B-{seq:3}', strict: true }, invoices };

describeInChromium('minting in the console', () => {
  it('spends one number on a double click, and on an Enter that is held down', async () => {
    const { url, engine } = await serve({ keys });
    const { page, button, field } = await openConsole(url);
    await button('bills').click();
    // The second click comes only once the first has been answered, as it does on a fast server.
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('B-001');
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });

    await field('Count').focus();
    await page.keyboard.down('Enter');
    await textOf(field('Minted IDs')).toBe('B-002');
    await page.keyboard.down('Enter');
    await page.keyboard.up('Enter');
    await page.waitForEvent('requestfinished');
    expect(await engine.next('bills')).toBe('B-003');
  });

  it('spends nothing on a second Enter on a key', async () => {
    const { url, engine } = await serve({ keys });
    const { page, button, field } = await openConsole(url);
    await button('bills').press('Enter');
    await expect.poll(() => field('Key').evaluate((input) => input === document.activeElement)).toBe(true);
    await page.keyboard.press('Enter');
    await page.waitForResponse('**/console/checkup');
    expect(await engine.next('bills')).toBe('B-001');
  });

  it('keeps every number through tabs, keys and a reload, and copies them', async () => {
    const { url } = await serve({ keys });
    const { page, card, button, field, fill } = await openConsole(url, { permissions: ['clipboard-read'] });
    const clipboard = () => expect.poll(() => page.evaluate(() => navigator.clipboard.readText()));
    await button('bills').click();
    await fill({ Count: '2' });
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('B-001 B-002');
    await button('decode').click();
    await button('invoices').click();
    await button('mint').click();

    const release = await holdBack(page, '**/v1/ids/**');
    await fill({ tenant: 'acme', Date: '2031-01-01' });
    await button('Mint').click();
    await button('bills').click();
    release();
    const all = /invoices · tenant acme, date 2031-01-01 Copy INV\/acme\/2031\/0001 .* bills Copy B-001 B-002$/;
    await textOf(card('Minted here')).toMatch(all);
    expect(await field('Minted IDs').innerText()).toBe('');

    await page.reload();
    await textOf(card('Minted here')).toMatch(all);
    await button('Copy').last().click();
    await clipboard().toBe('B-001\nB-002');
    await button('Copy all').click();
    await clipboard().toBe('B-001\nB-002\nINV/acme/2031/0001');
  });

  it("offers a revoked token's numbers for copying, and does not show them to the next", async () => {
    const { url, reload } = await serve({ keys, server: { tokens } });
    const { page, card, button, field, fill } = await openConsole(url, { expects: [401] });
    const enterToken = ({ token }) => fill({ Token: token }).then(() => button('Continue').click());
    await enterToken(tokens[0]);
    await button('bills').click();
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('B-001');

    reload({ tokens: [tokens[1]] });
    await field('Token').waitFor();
    await textOf(card('Minted here')).toContain('B-001');
    await enterToken(tokens[1]);
    await card('Keys').waitFor();
    expect(await page.content()).not.toContain('B-001');
    await page.reload();
    await card('Keys').waitFor();
    expect(await page.content()).not.toContain('B-001');
  });

  it('says that a number may be spent when its reply is lost', async () => {
    const { url, engine } = await serve({ keys });
    const { page, button } = await openConsole(url, { expects: ['ERR_FAILED'] });
    await page.route('**/v1/ids/**', (route) => route.fetch().then(() => route.abort()));
    await button('bills').click();
    await button('Mint').click();
    await textOf(page.getByRole('alert')).toMatch(/does not answer. IDs may have been spent/);
    expect(await engine.next('bills')).toBe('B-002');
  });

  it('shows no result under input that has changed', async () => {
    const { url } = await serve({ keys });
    const { page, card, button, field, fill } = await openConsole(url);
    await button('invoices').click();
    await fill({ tenant: 'acme', Date: '2031-01-01' });
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('INV/acme/2031/0001');
    await fill({ tenant: 'globex' });
    await textOf(field('Minted IDs')).toBe('');

    const release = await holdBack(page, '**/v1/ids/**');
    await button('Mint').click();
    await fill({ tenant: 'initech' });
    release();
    await textOf(card('Minted here')).toContain('INV/globex/2031/0001');
    expect(await field('Minted IDs').innerText()).toBe('');

    await button('decode').click();
    await fill({ ID: 'INV/acme/2031/0001' });
    await button('Decode').click();
    await textOf(field('Fields of the ID')).toContain('tenant acme');
    await fill({ ID: 'INV/globex/2031/0001' });
    await textOf(field('Fields of the ID')).toBe('');
  });
});
