import { expect, it } from 'vitest';
import { holdBack, openConsole, PHONE, textOf } from './browser.js';
import { invoices, manyKeys } from './service.js';
import { describeOnStores } from './stores.js';

describeOnStores('changing and creating keys in the console', (serve) => {
  it('edits only what was changed, and asks before it raises the max', async () => {
    const { url, engine } = await serve();
    await engine.keys.create('orders', { description: 'old', max: 5000, maxStep: 2000 });
    const { card, button, dialog, fill } = await openConsole(url, { expects: [400, 409] });
    await button('orders').click();
    await button('Edit…').click();
    await engine.keys.update('orders', { runwaySeconds: 60 });
    await fill({ Description: '', 'Max step': '10' });
    await button('Save').click();
    await textOf(dialog.getByRole('alert')).toBe('Max step: 10 is below step 1000. Raise “Max step” or lower step.');
    await fill({ 'Max step': '', Max: '10' });
    await button('Save').click();
    await textOf(dialog.getByRole('alert')).toContain('cannot fall to 10');

    await fill({ Max: '9000' });
    await button('Save').dblclick();
    await textOf(dialog.getByRole('alert')).toMatch(/^Max will rise from 5,000 to 9,000.* cannot be undone/);
    expect((await engine.keys.get('orders')).max).toBe('5000');
    await button('Yes, save').click();
    await textOf(card('Use a key')).toContain('Max 9000');
    expect(await engine.keys.get('orders')).toMatchObject({ description: '', maxStep: null, runwaySeconds: 60 });
  });

  it('lists the latest changes, newest first and as text', async () => {
    const { url } = await serve({ keys: ['orders', 'users'] });
    const { page, button, fill } = await openConsole(url);
    const changes = page.getByRole('list', { name: 'Latest changes' });
    await button('orders').click();
    await page.getByText('Latest changes').click();
    await button('Edit…').click();
    await fill({ Description: '<b>Web</b>' });
    await button('Save').click();
    await textOf(changes).toMatch(
      /a local request on \S+ update description "" -> "<b>Web<\/b>" .*@.* create kind sequence$/,
    );

    await button('users').click();
    await textOf(changes).not.toContain('update');
  });

  it('offers a token that only reads neither minting nor changes', async () => {
    const tokens = [{ name: 'audit', token: 'audit-secret', role: 'read' }];
    const { url } = await serve({ keys: ['orders'], server: { tokens } });
    const { page, card, button } = await openConsole(url, { expects: [401] });
    await page.locator('#token').fill('audit-secret');
    await button('Continue').click();
    await button('orders').click();
    await page.getByText('Latest changes').click();
    await textOf(card('Use a key')).toMatch(/only reads.* create kind sequence/);
    expect(await card('Use a key').getByRole('button').count()).toBe(0);
  });

  it('leaves a description of several lines alone when another field is edited', async () => {
    const description = 'Order numbers.\nAsk the shop team.\n';
    const { url, engine } = await serve({ keys: { orders: { description } } });
    const { card, button, fill } = await openConsole(url);
    await button('orders').click();
    await button('Edit…').click();
    await fill({ Step: '7' });
    await button('Save').click();
    await textOf(card('Use a key')).toContain('Step 7');
    expect((await engine.keys.get('orders')).description).toBe(description);
  });

  it('revives a key of any kind as it was', async () => {
    const keys = {
      invoices: { ...invoices, scoped: true },
      events: { kind: 'snowflake', layout: 'js-safe' },
      old: { kind: 'custom', strategy: 'legacy' },
    };
    const { url, engine } = await serve({ keys, strategies: { legacy: ({ index }) => `L${index}` } });
    for (const name of Object.keys(keys)) await engine.keys.retire(name);
    const { button } = await openConsole(url);
    for (const [name, definition] of Object.entries(keys)) {
      await button(name).click();
      await button('Revive…').click();
      await button('Revive').click();
      await button('Retire…').waitFor();
      expect(await engine.keys.get(name)).toMatchObject({ ...definition, retired: false });
    }
  });

  it('says what an advance skips, and asks again if the input changes', async () => {
    const { url, engine } = await serve({ keys: { invoices: { ...invoices, scoped: true } } });
    const counter = { scope: 'eu', params: { tenant: 'acme' } };
    await engine.keys.advance('invoices', 10, counter);
    const { page, button, dialog } = await openConsole(url);
    const field = (name) => dialog.getByLabel(name, { exact: true });
    await button('invoices').click();
    await button('Advance…').click();
    await field('Scope').fill('eu');
    await field('tenant').fill('acme');
    async function review(past) {
      await field('Advance past').fill(past);
      await button('Advance').click();
      return dialog.getByRole('alert');
    }
    await textOf(await review('10000')).toBe('Advance past: "10000" is not a whole number from 0 to 9999.');
    await textOf(await review('5')).toContain('It will not move');
    await textOf(await review('9999')).toContain('leaves none');
    await textOf(await review('4710')).toBe(
      `The counter for scope eu, tenant acme, period ${new Date().getUTCFullYear()} is reserved up to 10. ` +
        'Going past 4,710 skips 4,700 more values, and leaves 5,289. This cannot be undone.',
    );
    expect((await engine.keys.counter('invoices', counter)).maxId).toBe('10');

    await button('Yes, advance').click();
    await page.locator('dialog').waitFor({ state: 'detached' });
    expect(await engine.next('invoices', counter)).toMatch(/4711$/);
  });

  it('retires and revives, and offers only what the key can do', async () => {
    const { url, engine } = await serve({ keys: { orders: { description: 'Ours' }, events: { kind: 'snowflake' } } });
    const { card, button, dialog } = await openConsole(url);
    const offered = () => expect.poll(() => card('Use a key').getByRole('button').allTextContents());
    await button('events').click();
    await offered().toEqual(['mint', 'decode', 'Mint', 'Edit…', 'Retire…']);
    await button('decode').click();
    await button('orders').click();
    await offered().toEqual(['Mint', 'Edit…', 'Advance…', 'Retire…']);

    await button('Retire…').click();
    await textOf(dialog).toContain('every call for an ID of this key will fail');
    await button('Retire').click();
    await offered().toEqual(['Revive…']);
    await expect(engine.next('orders')).rejects.toMatchObject({ code: 'KEY_RETIRED' });

    await button('Revive…').click();
    await button('Revive').click();
    await offered().toContain('Mint');
    expect(await engine.keys.get('orders')).toMatchObject({ retired: false, description: 'Ours' });
  });

  it("lists a key's counters by scope, and looks one up", async () => {
    const { url, engine } = await serve({ keys: { invoices: { ...invoices, scoped: true, strict: true } } });
    const params = { tenant: 'Acme', date: '2031-01-01' };
    await engine.take('invoices', 3, { scope: 'eu/west', params });
    await engine.keys.advance('invoices', 9000, { scope: '<b>us</b>', params });
    const { card, button, field, fill } = await openConsole(url);
    await button('invoices').click();
    await button('counters').click();
    await textOf(card('Counters')).toContain('<b>us</b>, tenant acme, 2031 9000 10% eu/west, tenant acme, 2031 3 100%');
    await fill({ Scope: 'eu/west', tenant: 'acme', Date: '2031-06-01' });
    await button('Look up').click();
    await textOf(field('Counter')).toBe('Period 2031 Reserved up to 3 Left 100%');
  });

  it('takes digits in groups, and gives the focus back after a save', async () => {
    const { url, engine } = await serve({ keys: { orders: { max: 90_000 } } });
    const { page, button, dialog, fill } = await openConsole(url);
    const focused = () => expect.poll(() => page.evaluate(() => document.activeElement.textContent));
    await button('orders').click();
    await button('Advance…').click();
    await fill({ 'Advance past': '50.000' });
    await button('Advance').click();
    await textOf(dialog.getByRole('alert')).toContain('"50.000" is not a whole number');
    await fill({ 'Advance past': '50,000' });
    await button('Advance').click();
    await button('Yes, advance').click();
    await focused().toBe('Advance…');
    expect(await engine.next('orders')).toBe('50001');

    await button('Edit…').click();
    await fill({ Description: '50,000', Max: '1,00,000', Step: '2 000' });
    await button('Save').click();
    await button('Yes, save').click();
    await focused().toBe('Edit…');
    expect(await engine.keys.get('orders')).toMatchObject({ description: '50,000', max: '100000', step: 2000 });

    await button('Retire…').click();
    await button('Retire').click();
    await focused().toBe('Revive…');
    await button('Revive…').click();
    await button('Revive').click();
    await focused().toBe('Retire…');
  });

  it('answers a refusal with its own buttons, and no command', async () => {
    const { url, engine } = await serve({ keys: { seats: { max: 1 } } });
    await engine.next('seats');
    const { page, button, fill } = await openConsole(url, { expects: [404, 409] });
    for (const [Key, advice] of [
      ['seats', 'Raise its max with Edit.'],
      ['rows', 'create it with New key.'],
    ]) {
      await fill({ Key });
      await button('Mint').click();
      await textOf(page.getByRole('alert')).toContain(advice);
    }
  });

  it('refuses a new key a name in use or retired, in sight on a phone', async () => {
    const { url, engine } = await serve({ keys: { orders: { description: 'Ours' }, old: { description: 'Gone' } } });
    await engine.keys.retire('old');
    const { button, dialog, fill } = await openConsole(url, { ...PHONE, expects: [409] });
    await button('New key').click();
    await fill({ Name: 'orders', Description: 'Mine' });
    await button('Create').click();
    await textOf(dialog.getByRole('alert')).toMatch(
      /^Name: key "orders" is there already\. Edit it, .*above its highest reserved value/,
    );

    await button('template').click();
    expect(await dialog.getByRole('alert').count()).toBe(0);
    await fill({ Pattern: '{seq}', Name: 'old' });
    await dialog.getByLabel('Name').press('Enter');
    await textOf(dialog.getByRole('alert')).toContain('key "old" is retired. Revive it');
    const { y, height } = await dialog.getByRole('alert').boundingBox();
    expect(y).toBeGreaterThan(0);
    expect(y + height).toBeLessThan(PHONE.viewport.height);
    expect(await engine.keys.list()).toMatchObject([{ description: 'Gone', retired: true }, { description: 'Ours' }]);
  });

  it('does not offer to cancel a new key once it is sent', async () => {
    const { url } = await serve();
    const { page, card, button, dialog, fill } = await openConsole(url);
    const release = await holdBack(page, '**/console/keys/slow', 'POST');
    await button('New key').click();
    await fill({ Name: 'slow' });
    await button('Create').click();
    await textOf(dialog).toContain('can no longer be cancelled');
    expect(await button('Cancel').isDisabled()).toBe(true);
    for (let presses = 0; presses < 3; presses++) await page.keyboard.press('Escape');
    await expect.poll(() => dialog.isVisible()).toBe(true);
    release();
    await page.locator('dialog').waitFor({ state: 'detached' });
    await textOf(card('Keys')).toContain('slow sequence');
  });

  it('keeps what was typed when the kind changes, and sends only what fits the kind', async () => {
    const { url, engine } = await serve();
    const { page, card, button, field, fill } = await openConsole(url);
    await button('New key').click();
    await fill({ Name: 'bills', Start: '7' });
    await page.getByLabel('Strict').check();
    await button('template').click();
    await fill({ Pattern: 'A-{seq:3}' });
    await textOf(field('Preview')).toBe('A-007');
    await button('snowflake').click();
    await page.getByRole('combobox', { name: 'Layout' }).selectOption('your own');
    await fill({ 'Node bits': '8' });
    await button('template').click();
    await textOf(field('Preview')).toBe('A-007');
    await button('snowflake').click();
    await expect.poll(() => field('Node bits').inputValue()).toBe('8');

    await button('sequence').click();
    await button('Create').click();
    await textOf(card('Keys')).toContain('bills sequence');
    expect(await engine.keys.get('bills')).toMatchObject({ start: '7', strict: true });
  });

  it('takes a year for an epoch, and every newer field', async () => {
    const { url, engine } = await serve();
    const { page, card, button, dialog, field, fill } = await openConsole(url, { expects: [400] });
    await button('New key').click();
    await button('snowflake').click();
    await page.getByRole('combobox', { name: 'Layout' }).selectOption('your own');
    await fill({ Name: 'traces', Epoch: '20240101' });
    expect(await field('Epoch').evaluate((input) => input.validity.valid)).toBe(false);
    await fill({ Epoch: '2024', Above: '1000', 'Node bits': '40' });
    await textOf(dialog).toContain('Time starts on 1 January 2024');
    await button('Create').click();
    await textOf(dialog.getByRole('alert')).toMatch(/^Node bits: "40" is not/);
    await fill({ 'Node bits': '8' });
    await button('Create').click();
    await textOf(card('Use a key')).toContain(
      'Epoch 2024-01-01 Tick 1 ms Bits 41 time, 8 node, 12 sequence Above 1000',
    );

    await button('New key').click();
    await button('template').click();
    await page.getByLabel('Scoped').check();
    await fill({ Name: 'bills', Pattern: '{date:FF}-{seq:4}', 'Fiscal year starts': '4', 'Longest ID': '16' });
    await button('Create').click();
    await textOf(card('Use a key')).toContain('Fiscal year starts in month 4 Longest ID 16 Scoped yes');
    expect(await engine.keys.get('bills')).toMatchObject({ scoped: true, yearStart: 4, maxLength: 16 });
  });

  it("takes other years, days and alphabets, and a snowflake's pattern", async () => {
    const { url } = await serve();
    const { card, button, field, fill } = await openConsole(url);
    await button('New key').click();
    await button('template').click();
    await fill({ Name: 'orders', Pattern: 'PO{date:NNNN}/{seq:4:custom}', Alphabet: 'CDFHJ279' });
    await fill({ 'Fiscal year starts': '10-06', 'Year offset': '543', 'Day starts at': '04:00' });
    await textOf(field('Preview')).toMatch(/^PO25\d\d\/CCCD$/);
    await button('Create').click();
    await textOf(card('Use a key')).toContain('starts on 10-06 Year offset 543 Day starts at 04:00 Alphabet CDFHJ279');

    await button('New key').click();
    await button('snowflake').click();
    await fill({ Name: 'issues', Pattern: 'iss_{id:base32:lower}' });
    await textOf(field('Preview')).toMatch(/^iss_[0-9a-z]{13}$/);
    await button('Create').click();
    await textOf(card('Use a key')).toContain('Pattern iss_{id:base32:lower}');
    await button('Mint').click();
    await textOf(field('Minted IDs')).toMatch(/^iss_[0-9a-z]{13}$/);
  });

  it('warns of a strategy that the server lacks', async () => {
    const { url } = await serve({ strategies: { legacy: ({ index }) => `L${index}` } });
    const { card, button, dialog, fill } = await openConsole(url);
    await button('New key').click();
    await button('custom').click();
    await fill({ Name: 'old', Strategy: 'legacy' });
    expect(await dialog.getByRole('note').count()).toBe(0);
    await fill({ Strategy: 'legcy' });
    await textOf(dialog.getByRole('note')).toMatch(/no strategy "legcy".* It has: legacy/);
    await button('Create').click();
    await textOf(card('Findings')).toContain('Key "old" needs the strategy "legcy"');
  });

  it('lists a new key among over 50, where an exact match comes first in any case', async () => {
    const { url } = await serve({ keys: { ...manyKeys(60, 'a-zone'), Zone: {} } });
    const { page, card, button, field, fill } = await openConsole(url);
    await fill({ 'Filter keys': 'zone', Key: 'ZONE' });
    await textOf(card('Keys').getByRole('rowheader').first()).toBe('Zone sequence');
    expect(await page.locator('#key-names option').first().getAttribute('value')).toBe('Zone');

    await button('New key').click();
    await fill({ Name: 'zz' });
    await button('Create').click();
    await button('zz').waitFor();
    await button('a-zone0').click();
    await expect.poll(() => field('Key').inputValue()).toBe('a-zone0');
    await textOf(card('Keys')).toMatch(/zz sequence.* 51 of 62 keys/);
  });
});
