import { expect, it } from 'vitest';
import { openConsole, PHONE, textOf } from './browser.js';
import { invoices, tokens } from './service.js';
import { describeOnStores } from './stores.js';

const keys = { tickets: { scoped: true, strict: true }, invoices: { ...invoices, scoped: true, strict: true } };
const counter = (scope, maxId) => ({ scope, params: {}, period: '', maxId: `${maxId}`, updatedAt: null, used: 0 });

describeOnStores("a key's counters in the console", (serve) => {
  it('are shown as pages arrive, go on after a failure, and are read only once', async () => {
    const { url } = await serve({ keys });
    const { page, card, button } = await openConsole(url, {
      expects: [400, 503],
      before: (page) => page.clock.install(),
    });
    const asked = [];
    await page.route('**/console/keys/tickets/counters*', (route) => asked.push(route));
    async function answer(query, json, status = 200) {
      await expect.poll(() => asked.length).toBe(1);
      const route = asked.pop();
      expect(new URL(route.request().url()).search).toBe(query);
      await route.fulfill({ status, json });
    }
    await button('tickets').click();
    await button('counters').click();

    await answer('', { counters: Array.from({ length: 60 }, (_, i) => counter(`s${i}`, i + 1)), cursor: 'a' });
    await textOf(card('Use a key')).toMatch(/s59 60 100% s58 59 .* Reading… 60 counters so far/);
    await answer('?cursor=a', { counters: [], cursor: 'b' });
    await answer('?cursor=b', { detail: 'The store is away.' }, 503);
    await textOf(card('Use a key')).toContain('The store is away. The page keeps trying.');
    await page.clock.fastForward(5000);
    await answer('?cursor=b', { counters: [counter('s59', 100), counter('last', 2n ** 60n)], cursor: null });
    await textOf(card('Use a key')).toContain('The 50 fullest of 62 are shown');
    const names = await card('Counters').getByRole('rowheader').allInnerTexts();
    expect([names.length, ...names.slice(0, 3)]).toEqual([50, 'last', 's59', 's58']);

    await page.clock.fastForward('10:00');
    await page.waitForResponse('**/console/status');
    expect(asked).toEqual([]);
    await button('Read again').click();
    await answer('', { detail: 'Refused.' }, 400);
    await textOf(card('Use a key')).toContain('The reading stopped after 0 counters');
  });

  it('are advanced, looked up and minted from by a scope exactly as it was typed', async () => {
    const { url, engine } = await serve({ keys });
    await engine.next('tickets', { scope: 'acme' });
    const { card, button, dialog, field, fill } = await openConsole(url);
    await button('tickets').click();
    await button('counters').click();
    await fill({ Scope: 'acme  ' });
    await button('Look up').click();
    await textOf(field('Counter')).toContain('Reserved up to nothing');

    await button('Advance…').click();
    await dialog.getByLabel('Scope').fill('acme  ');
    await fill({ 'Advance past': '500' });
    expect(await dialog.getByRole('note').innerText()).toBe('Spaces count: this is the scope "acme  ".');
    await button('Advance').click();
    expect(await dialog.getByRole('alert').innerText()).toContain('The counter for scope "acme  " is unused.');
    await button('Yes, advance').click();
    await textOf(field('Counter')).toContain('Reserved up to 500');
    await expect.poll(() => card('Counters').getByRole('rowheader').allInnerTexts()).toEqual(['"acme  "', 'acme']);

    await button('mint').click();
    await fill({ Scope: 'acme  ' });
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('501');
    expect(await engine.next('tickets', { scope: 'acme' })).toBe('2');
  });

  it('are named by their period as the ID prints it', async () => {
    const bills = { kind: 'template', pattern: 'FY{date:NNNN}-{seq:4}', yearStart: 4, strict: true };
    const { url, engine } = await serve({ keys: { bills } });
    expect(await engine.next('bills', { params: { date: '2026-06-01' } })).toBe('FY2027-0001');
    const { card, button, dialog, fill } = await openConsole(url);
    await button('bills').click();
    await button('counters').click();
    await textOf(card('Counters').getByRole('rowheader')).toBe('2027');

    await button('Advance…').click();
    await dialog.getByLabel('Date').fill('2026-04-01');
    await fill({ 'Advance past': '5' });
    await button('Advance').click();
    await textOf(dialog.getByRole('alert')).toContain('The counter for period 2027 is reserved up to 1.');
  });

  it('count towards the headroom only while they are in use', async () => {
    const { url, engine } = await serve({ keys: { invoices: { ...invoices, strict: true } } });
    await engine.keys.advance('invoices', 9999, { params: { tenant: 'acme', date: '2020-01-01' } });
    await engine.keys.advance('invoices', 9000, { params: { tenant: 'gone' } });
    await engine.keys.advance('invoices', 4000, { params: { tenant: 'acme' } });
    const { page, card, button } = await openConsole(url);
    await textOf(card('Findings')).toContain('A counter of key "invoices" has used 90%');

    await engine.keys.forget('invoices', { params: { tenant: 'gone' } });
    await button('invoices').click();
    await textOf(card('Keys')).toContain('60% of its fullest counter');
    await textOf(page.getByRole('main')).not.toContain('has used');
    await textOf(card('Use a key')).toContain('Highest ever reserved 9999');
  });

  it('are forgotten by a scope exactly as it was typed, once that is confirmed', async () => {
    const { url, engine } = await serve({ keys });
    for (const scope of ['acme', 'acme ']) await engine.next('tickets', { scope });
    const { page, card, button, dialog } = await openConsole(url, PHONE);
    async function review(scope) {
      await dialog.getByLabel('Scope').fill(scope);
      await button('Forget').dblclick();
      return dialog.getByRole('alert');
    }
    await button('tickets').click();
    await button('counters').click();
    await textOf(card('Counters')).toContain('"acme " 1');
    await button('Forget…').click();

    await textOf(await review('')).toBe('Fill in a field, to choose the counters.');
    await textOf(await review('acme\u00a0')).toContain('scope "acme\\u{a0}" will be forgotten. No such counter');
    await textOf(await review('acme ')).toMatch(
      /tickets with scope "acme " will be forgotten. There is one, reserved up to 1\..* cannot be undone/,
    );
    expect(await engine.next('tickets', { scope: 'acme ' })).toBe('2');

    await button('Yes, forget').click();
    await page.locator('dialog').waitFor({ state: 'detached' });
    await expect.poll(() => card('Counters').getByRole('rowheader').allInnerTexts()).toEqual(['acme']);
    await expect(engine.next('tickets', { scope: 'acme ' })).rejects.toMatchObject({ code: 'KEY_RETIRED' });
  });

  it('are forgotten by parameter and day, and a space is not taken for an empty field', async () => {
    const { url, engine } = await serve({ keys });
    const next = (tenant, date) => engine.next('invoices', { scope: 'eu', params: { tenant, date } });
    await Promise.all([next('acme', '2020-01-01'), next('acme', '2021-01-01'), next('beta', '2020-01-01')]);
    const { page, button, dialog } = await openConsole(url, { expects: [400] });
    await button('invoices').click();
    await button('Forget…').click();
    await dialog.getByLabel('Periods that ended before').fill('2021-01-01');
    await dialog.getByLabel('tenant').fill(' ');
    await button('Forget').click();
    await button('Yes, forget').click();
    await textOf(dialog.getByRole('alert')).toMatch(/^tenant: " " is not/);

    await dialog.getByLabel('tenant').fill('acme');
    await button('Forget').click();
    await textOf(dialog.getByRole('alert')).toContain(
      'Every counter of invoices with any scope, tenant "acme" and a period that ended before 2021-01-01 will be',
    );
    await button('Yes, forget').click();
    await page.locator('dialog').waitFor({ state: 'detached' });
    await expect(next('acme', '2020-01-01')).rejects.toMatchObject({ code: 'KEY_RETIRED' });
    expect([await next('acme', '2021-01-01'), await next('beta', '2020-01-01')]).toEqual([
      'INV/acme/2021/0002',
      'INV/beta/2020/0002',
    ]);
  });

  it('can be listed, but not forgotten, with a token that only mints', async () => {
    const { url, engine } = await serve({ keys: { orders: keys.tickets }, server: { tokens } });
    await engine.next('orders', { scope: 'acme' });
    const { card, button, field } = await openConsole(url, { expects: [401] });
    await field('Token').fill('shop-secret');
    await field('Token').press('Enter');
    await button('orders').click();
    await button('counters').click();
    await textOf(card('Counters')).toContain('acme 1');
    expect(await button('Forget…').count()).toBe(0);
  });
});
