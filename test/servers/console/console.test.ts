import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { commandLine } from '../../harness/cli.js';
import { describeWith } from '../../harness/needs.js';
import { postgresPrograms, startPostgres } from '../../harness/postgres.js';
import { startProxy } from '../../harness/proxy.js';
import { release } from '../../harness/release.js';
import { describeInChromium, openConsole, textOf } from './browser.js';
import { invoices, load, serve, sqliteFile, tokens } from './service.js';

/** A load balancer under /ids, which sends each poll for figures to the next service. */
async function balance(...services) {
  let polls = 0;
  const proxy = createServer((asked, answer) => {
    const { method, headers, url } = asked;
    const { port } = services[url.endsWith('/status') ? polls++ % services.length : 0];
    const onward = request({ host: '127.0.0.1', port, method, headers, path: url.slice('/ids'.length) }, (reply) =>
      reply.pipe(answer.writeHead(reply.statusCode, reply.headers)),
    );
    asked.pipe(onward).on('error', () => answer.writeHead(502).end('<h1>Bad Gateway</h1>'));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${proxy.address().port}/ids`;
}

describe("the console's files", () => {
  it('need no token, and may be neither framed nor joined by outside code', async () => {
    const { call } = await serve({ server: { tokens } });
    for (const path of ['/', '/console.js', '/console.css', '/console.svg']) {
      const { status, headers } = await call(`GET ${path}`);
      expect(status).toBe(200);
      expect(headers['content-security-policy']).toMatch(/^default-src 'none';.* frame-ancestors 'none'$/);
      expect(headers['content-security-policy']).not.toMatch(/unsafe|\*|:/);
    }
  });
});

describeInChromium('the console', () => {
  it('charts a key under load, and lists lanes and nodes', async () => {
    const keys = { orders: {}, tickets: { max: 1_000_000, step: 1, maxStep: 1 }, events: { kind: 'snowflake' } };
    const service = await serve({ keys });
    await service.engine.keys.advance('tickets', 750_000);
    load(service, 'orders');
    const { page, card, button } = await openConsole(service.url);
    await textOf(page.getByRole('banner')).toMatch(new RegExp(`Figures from \\S+:${service.port} · 1 worker$`));
    await textOf(card('Keys')).toMatch(/orders sequence [1-9][\d.]*K? \d+ \w+ 100%/);
    await textOf(card('Keys')).toMatch(/tickets sequence warning 0 \S+( s)? 25%/);
    await textOf(card('IDs a second')).toMatch(/events 0 orders [1-9]/);
    const picture = () => page.locator('canvas').evaluate((canvas) => canvas.toDataURL());
    await expect.poll(picture).not.toBe(await picture());
    await button('runway').click();
    await textOf(card('Time left without the store')).toMatch(/orders \d+ \w+/);
    await button('headroom').click();
    await textOf(card('Share of each key that is left')).toContain('orders 100%');
    await textOf(card('Lanes')).toMatch(/Lane 0 up memory:/);
    await textOf(card('Nodes')).toMatch(new RegExp(`Node \\d+ held \\S+:${process.pid} [+-]?\\d+ ms \\d+ s ago`));
  });

  it('starts with no keys, and creates one of each kind', async () => {
    const { url, engine } = await serve({ strategies: { legacy: ({ index }) => `L${index}` } });
    const { page, card, button, field, fill } = await openConsole(url, { expects: [400] });
    await textOf(card('Keys')).toContain('There are no keys yet');
    async function create(name, kind, fillIn) {
      await button('New key').click();
      await field('Name').fill(` ${name} `);
      await button(kind).click();
      await fillIn();
      await button('Create').click();
      await textOf(card('Keys')).toContain(`${name} ${kind}`);
      return engine.keys.get(name);
    }
    const sequence = await create('订单', 'sequence', async () => {
      await field('Start').fill('many');
      await button('Create').click();
      await textOf(page.getByRole('alert')).toContain('Start: "many" is not a whole number');
      await field('Start').fill('9007199254740993');
      await page.getByLabel('Strict').check();
    });
    expect(sequence).toMatchObject({ start: '9007199254740993', strict: true });
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('9007199254740993');

    const layout = (name) => page.getByRole('combobox', { name: 'Layout' }).selectOption(name);
    expect(await create('safe', 'snowflake', () => layout('js-safe'))).toMatchObject({ layout: 'js-safe' });
    const own = await create('own', 'snowflake', () => layout('your own').then(() => fill({ 'Node bits': '5' })));
    expect(own.layout).toMatchObject({ nodeBits: 5, timeBits: 41 });
    expect(await create('old', 'custom', () => fill({ Strategy: 'legacy' }))).toMatchObject({ strategy: 'legacy' });
    const template = await create('bills', 'template', async () => {
      await field('Pattern').fill('B-{date:yyyy}');
      await textOf(field('Preview')).toContain('has no {seq}');
      await fill({ Pattern: 'B-{date:yyyy}-{seq:4}', Start: '70' });
      await page.getByRole('combobox', { name: 'Counter resets' }).selectOption('never');
      await textOf(field('Preview')).toMatch(/^B-\d{4}-0070$/);
    });
    expect(template.reset).toBe('never');
    expect(await engine.next('bills')).toMatch(/-0070$/);
  });

  it("asks for a template's parameters, and decodes", async () => {
    const { url, engine } = await serve({ keys: { invoices, events: { kind: 'snowflake' } } });
    const { page, button, field, fill } = await openConsole(url, { expects: [400, 404] });
    await button('invoices').click();
    await fill({ tenant: 'a&b', Date: '2031-05-06', Count: '2' });
    await button('Mint').click();
    await textOf(page.getByRole('alert')).toMatch(/^tenant: "a&b" is not/);
    await fill({ tenant: 'acme' });
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('INV/acme/2031/0001 INV/acme/2031/0002');
    await button('decode').click();
    await fill({ ID: 'INV/acme/2031/0002' });
    await button('Decode').click();
    await textOf(field('Fields of the ID')).toBe('tenant acme date 2031 seq 0002');

    const id = await engine.next('events');
    const { time, node, sequence } = await engine.decode('events', id);
    await fill({ Key: 'event', ID: id });
    await button('Decode').click();
    await textOf(page.getByRole('alert')).toContain('Did you mean "events"?');
    await fill({ Key: 'events', ID: id });
    await button('Decode').click();
    await textOf(field('Fields of the ID')).toBe(`time ${time.toISOString()} node ${node} sequence ${sequence}`);
  });

  it('creates a scoped key once its pattern is mended, and mints in a scope', async () => {
    const { url, engine } = await serve();
    const { page, card, button, field, fill } = await openConsole(url, { expects: [400] });
    await button('New key').click();
    await button('template').click();
    await page.getByLabel('Scoped').check();
    await fill({ Name: 'bills', Pattern: '{date:FFmm}/{code:2:shared}/{seq:3}', 'Fiscal year starts': '4' });
    await textOf(field('Preview')).toContain('For the month, write MM');
    await button('Create').click();
    await textOf(page.getByRole('dialog').getByRole('alert')).toContain('For the month, write MM');

    await fill({ Pattern: '{date:FFMM}/{code:2:shared}/{seq:3}' });
    await button('Create').click();
    await textOf(card('Keys')).toContain('bills template scoped');

    await engine.keys.advance('bills', 6, { scope: 'a&b', params: { code: 'XY', date: '2027-03-31' } });
    expect(await field('code').getAttribute('placeholder')).toBe('2 characters');
    await fill({ Scope: 'a&b', code: 'AB', Date: '2027-03-31' });
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('2603/AB/007');
  });

  it('warns of the pattern of a stored key', async () => {
    const store = `sqlite:${sqliteFile()}`;
    const create = `keys create bills --kind template --pattern {date:yymm}{seq} --store ${store}`;
    await commandLine().output(create, { main: release(2).main });

    const { card, button } = await openConsole((await serve({ store })).url);
    await textOf(card('Keys')).toContain('bills template warning');
    await button('bills').click();
    await textOf(card('Use a key')).toContain('For the month, write MM');
  });

  it('asks for a token, and keeps it in the tab alone', async () => {
    const { url } = await serve({ keys: ['orders', 'payroll'], server: { tokens } });
    const { page, card, button, field, requests } = await openConsole(url, { expects: [401] });
    const enter = (token) =>
      field('Token')
        .fill(token)
        .then(() => button('Continue').click());
    await enter('wrong-secret');
    await textOf(page.getByRole('alert')).toContain('not one of server.tokens');
    await enter(' admin-secret ');
    await textOf(card('Keys')).toContain('payroll');
    await page.reload();
    await textOf(card('Keys')).toContain('payroll');
    expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] });
    await button('Forget token').click();
    await field('Token').waitFor();
    expect(await page.evaluate(() => JSON.stringify(sessionStorage))).not.toContain('secret');

    await enter('shop-secret');
    await button('orders').click();
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('1');
    expect(await page.content()).not.toContain('payroll');
    await textOf(card('Keys')).toContain('open this page with an admin token');
    expect(await page.getByRole('button', { name: /^(New key|Edit|Advance|Retire)/ }).count()).toBe(0);
    await button('Forget token').click();
    await button('Forget').click();
    await field('Token').waitFor();
    expect(await page.evaluate(() => JSON.stringify(sessionStorage))).not.toContain('orders');
    expect([page.url(), ...requests].join()).not.toContain('secret');
  });

  it('works by keyboard alone', async () => {
    const { url } = await serve({ keys: ['orders'] });
    const { page, button, field } = await openConsole(url);
    const { keyboard } = page;
    const isFocused = (locator) => locator.evaluate((element) => element === document.activeElement);
    async function tabTo(locator, key = 'Tab') {
      for (let presses = 0; presses < 20 && !(await isFocused(locator)); presses++) await keyboard.press(key);
      expect(await isFocused(locator)).toBe(true);
    }
    await tabTo(button('New key'));
    await keyboard.press('Enter');
    await expect.poll(() => isFocused(field('Name'))).toBe(true);
    await keyboard.press('Escape');
    await page.locator('dialog').waitFor({ state: 'detached' });
    await keyboard.press('Space');
    await expect.poll(() => isFocused(field('Name'))).toBe(true);
    await keyboard.type('users');
    await tabTo(field('Start'));
    await keyboard.type('500\n');
    await button('users').waitFor();
    await expect.poll(() => isFocused(field('Key'))).toBe(true);
    await tabTo(button('Mint'));
    await keyboard.press('Enter');
    await textOf(field('Minted IDs')).toBe('500');
    await tabTo(button('orders'), 'Shift+Tab');
    await keyboard.press('Enter');
    await expect.poll(() => field('Key').inputValue()).toBe('orders');
    await expect.poll(() => isFocused(field('Key'))).toBe(true);
    await tabTo(button('Mint'));
    await keyboard.press('Enter');
    await textOf(field('Minted IDs')).toBe('1');
  });

  it('fits a phone in light and dark, and shows HTML as text', async () => {
    const description = `<img src=x onerror="document.title='x'"><b>bold</b> ${'w'.repeat(200)}`;
    const name = 'n'.repeat(128);
    const keys = { invoices, [name]: { description, kind: 'template', pattern: '<i>{seq}</i>' } };
    const { url } = await serve({ keys });
    const { page, card, button, field } = await openConsole(url, { viewport: { width: 320, height: 640 } });
    await textOf(card('Keys')).toContain(description);
    await button(name).click();
    await button('Mint').click();
    await textOf(field('Minted IDs')).toBe('<i>1</i>');
    await button('New key').click();
    await button('template').click();
    const overflows = (all) =>
      all.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.outerHTML.slice(0, 99));
    expect(await page.locator('html, .card, .segments').evaluateAll(overflows)).toEqual([]);
    const red = () => page.locator('html').evaluate((root) => +/\d+/.exec(getComputedStyle(root).backgroundColor)[0]);
    expect(await red()).toBeGreaterThan(200);
    await page.emulateMedia({ colorScheme: 'dark' });
    expect(await red()).toBeLessThan(50);
  });

  it('shows some of thousands of keys, and finds the others', async () => {
    const { url } = await serve({ keys: Array.from({ length: 3000 }, (_, i) => `key${i}`) });
    const { card, field } = await openConsole(url);
    await textOf(card('Keys')).toContain('50 of 3,000 keys are shown');
    expect(await card('Keys').getByRole('rowheader').count()).toBe(50);
    await field('Filter keys').fill(' KEY2999');
    await expect
      .poll(() => card('Keys').getByRole('rowheader').allInnerTexts())
      .toEqual([expect.stringContaining('key2999')]);
    await field('Filter keys').fill('nothing');
    await textOf(card('Keys')).toContain('No key matches');
  });

  it("keeps servers' figures apart under a load balancer's sub-path, and says when none answers", async () => {
    const [quiet, busy] = [await serve({ keys: ['orders'] }), await serve({ keys: ['orders'] })];
    load(busy, 'orders');
    const { page, card, field } = await openConsole(await balance(quiet, busy), { expects: [502] });
    await textOf(card('Summary')).toContain('IDs a second 0 ');
    expect(await field('Host').inputValue()).toMatch(new RegExp(`:${quiet.port}$`));
    await field('Host').selectOption({ index: 1 });
    await textOf(card('Summary')).toMatch(/IDs a second [1-9]/);
    await Promise.all([quiet.stop(), busy.stop()]);
    await textOf(card('Findings')).toMatch(/has not answered for \d+ s. The figures here are the last.*HTTP 502/);
    await textOf(page.getByRole('banner')).toContain('no answer');
  });

  describeWith(postgresPrograms, 'with the store down', () => {
    it('shows the lane, the keys in use and the cause, still mints, and recovers', async () => {
      const postgres = await startPostgres();
      onTestFinished(() => postgres.stop());
      const proxy = await startProxy(postgres.port);
      onTestFinished(proxy.stop);
      const store = (await postgres.newDatabase()).replace(`:${postgres.port}`, `:${proxy.port}`);
      const { url } = await serve({ store, keys: ['orders'] });
      proxy.cut();
      const { card, button, field } = await openConsole(url, { expects: [503] });
      await textOf(card('Lanes')).toContain('Lane 0 down');
      await textOf(card('Keys').getByRole('alert')).toContain(`:${proxy.port}`);
      await button('orders').click();
      await button('Mint').click();
      await textOf(field('Minted IDs')).toBe('1');
      proxy.heal();
      await textOf(card('Lanes')).toContain('Lane 0 up');
      await expect.poll(() => card('Keys').getByRole('alert').count()).toBe(0);
    });
  });
});
