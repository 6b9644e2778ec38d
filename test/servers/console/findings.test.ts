import { copyFileSync } from 'node:fs';
import { backup as copy, DatabaseSync } from '@photostructure/sqlite';
import { expect, it, onTestFinished } from 'vitest';
import { openEngine } from '../../../src/engine/open.js';
import { repair } from '../../../src/engine/operations.js';
import { tempFolder } from '../../harness/folders.js';
import { call } from '../../harness/service.js';
import { serve as serveProcess } from '../../harness/serving.js';
import { describeInChromium, holdBack, openConsole, PHONE, textOf } from './browser.js';
import { manyKeys, repeat, serve, sqliteFile } from './service.js';

/** Puts an earlier copy in place of a SQLite store, through SQLite's own locks. */
async function restore(backup, file) {
  const source = new DatabaseSync(backup);
  await copy(source, file);
  source.close();
}

/** A copy of the store as it is before any of `options.keys` has been used. */
async function backUp(options, file) {
  await (await openEngine({ initialize: true, ...options })).close();
  copyFileSync(file, `${file}.backup`);
  return `${file}.backup`;
}

describeInChromium("the console's findings", () => {
  it('put a key that is nearly used up first among many, and then its failing calls', async () => {
    const { url, engine, call } = await serve({ keys: manyKeys(60) });
    await engine.keys.create('tickets', { max: 1000 });
    await engine.keys.advance('tickets', 950);
    const { card, button, field } = await openConsole(url, PHONE);
    await textOf(card('Findings')).toContain('danger Key "tickets" has used 95% of its values. Raise its max');
    await textOf(card('Keys').getByRole('rowheader').first()).toBe('tickets sequence danger');
    expect((await card('Findings').boundingBox()).y).toBeLessThan(200);

    await engine.take('tickets', 50);
    for (let i = 0; i < 3; i++) expect((await call('GET /v1/ids/tickets')).status).toBe(409);
    await textOf(card('Findings')).toMatch(
      /3 calls to key "tickets" failed with EXHAUSTED, the last \d+ s ago. Too few/,
    );
    await textOf(card('Summary')).toContain('Shortest runway 0 s tickets');
    await button('Open tickets').first().click();
    await expect.poll(() => field('Key').inputValue()).toBe('tickets');

    await engine.keys.update('tickets', { max: 10_000 });
    await textOf(card('Findings')).toMatch(/note 3 calls to key "tickets" failed with EXHAUSTED/);
    await textOf(card('Findings')).not.toContain('Raise');
  });

  it("tell of callers' mistakes once they are repeated", async () => {
    const { url, call, engine } = await serve({ keys: ['orders'] });
    const { card } = await openConsole(url);
    await call('GET /v1/ids/orders?count=0');
    for (let i = 0; i < 5; i++) await call('GET /v1/ids/order');
    await textOf(card('Findings')).toMatch(/warning 5 calls to key "order" failed with UNKNOWN_KEY.* Create the key/);
    expect(await card('Findings').innerText()).not.toContain('INVALID_ARGUMENT');

    await engine.keys.create('order');
    await textOf(card('Findings')).not.toContain('Create the key');
  });

  it('are cut to a few, the worst first, until all are asked for', async () => {
    const { url, engine } = await serve();
    for (const [i, past] of [80, 80, 80, 80, 80, 95].entries()) {
      await engine.keys.create(`k${i}`, { max: 100 });
      await engine.keys.advance(`k${i}`, past);
    }
    const { card, button } = await openConsole(url);
    await textOf(card('Findings')).toMatch(/^danger memory:.* danger Key "k5".*"k0".*"k1"[^"]* Show all 7$/);
    await button('Show all 7').click();
    await textOf(card('Findings')).toContain('"k4"');
  });

  it('name a fenced database and the way out, until it is repaired', async () => {
    const file = sqliteFile();
    const options = { store: `sqlite:${file}`, keys: { orders: { strict: true } } };
    const backup = await backUp(options, file);
    const { url, engine, call } = await serve(options);
    const { page, card, state } = await openConsole(url);
    await engine.take('orders', 10);
    await restore(backup, file);
    repeat(() => call('POST /v1/ids/orders'), 200);
    await textOf(card('Findings')).toMatch(/danger Lane 0 is fenced. sqlite:\S+ lost commits.* Run: idmint repair/);
    await textOf(state).toBe('not ready');

    await repair(options, {});
    await textOf(card('Lanes')).toContain('Lane 0 up');
    expect(await page.getByRole('main').innerText()).not.toContain('idmint repair');
    await textOf(state).toBe('ready');
    await textOf(card('Findings')).toMatch(/^note \d+ calls to key "orders" failed with STORE_ROLLED_BACK/);
  });

  it('show a witness, and a loss that it healed', async () => {
    const [file, witness] = [sqliteFile(), `sqlite:${sqliteFile()}`];
    const options = { store: `sqlite:${file}`, witness, keys: { orders: { strict: true } } };
    const backup = await backUp(options, file);
    const { url, engine } = await serve(options);
    const { card } = await openConsole(url);
    await textOf(card('Lanes')).toContain(`witnessed by ${witness}`);
    await textOf(card('Lanes')).toContain('no loss of commits');
    await textOf(card('Findings')).toContain('share a server');

    await engine.take('orders', 10);
    await restore(backup, file);
    expect(await engine.next('orders')).toBe('11');
    await textOf(card('Lanes')).toContain('commits lost 1 time');
    await textOf(card('Findings')).toMatch(
      /note sqlite:\S+ was found behind the other of its pair 1 time, the last \d+ s ago.* It is healed/,
    );
  });

  it('count a restore once, although two workers find it', async () => {
    const [file, witness] = [sqliteFile(), `sqlite:${sqliteFile()}`];
    const options = { store: `sqlite:${file}`, witness, keys: { orders: { strict: true } } };
    const backup = await backUp(options, file);
    const config = { ...options, server: { port: 0, workers: 2 } };
    const server = await serveProcess({ onTestFinished, expect }, tempFolder(), { config });
    const mint = () => Promise.all(Array.from({ length: 8 }, () => call(server.url, 'POST /v1/ids/orders')));
    await mint();
    await restore(backup, file);
    await mint();

    const { card } = await openConsole(server.url);
    await textOf(card('Findings')).toContain('was found behind the other of its pair 1 time,');
  });

  it('are awaited, with a word on the page meanwhile', async () => {
    const { url } = await serve({ keys: ['orders'] });
    const held = {};
    async function before(page) {
      held.status = await holdBack(page, '**/console/status');
      held.checkup = await holdBack(page, '**/console/checkup');
    }
    const { page, card, state } = await openConsole(url, { before });
    await textOf(page.getByRole('main')).toMatch(/Waiting for the service|The page keeps trying/);
    held.status();
    await textOf(card('Findings')).toContain('cannot be checked now');
    await textOf(card('Nodes')).toMatch(/^Nodes old/);
    await textOf(state).toBe('needs attention');
    held.checkup();
    await textOf(state).toBe('in trouble');
  });

  it('do not call a server silent because a load balancer passes over it a few times', async () => {
    const [shown, other] = [await serve(), await serve()];
    const { page, card, field, state } = await openConsole(shown.url, { before: (page) => page.clock.install() });
    await card('Summary').waitFor();
    let passes = 1;
    const ofOther = (await other.call('GET /console/status')).body;
    await page.route('**/console/status', (route) => {
      if (passes === 0) return route.continue();
      passes--;
      return route.fulfill({ json: ofOther });
    });
    await field('Host').waitFor();
    await page.clock.pauseAt(Date.now() + 30_000);
    await textOf(state).toBe('in trouble');

    passes = 7;
    await page.clock.fastForward(4000);
    await expect.poll(() => passes).toBe(0);
    await textOf(state).toBe('in trouble');
  });

  it('mark every figure as old within 5 s of the last answer', async () => {
    const { url } = await serve({ keys: ['orders'] });
    const { page, card, state } = await openConsole(url, { before: (page) => page.clock.install() });
    await textOf(card('Lanes')).toContain('Lane 0 up');
    await page.clock.pauseAt(Date.now() + 60_000);
    await page.clock.runFor(1000);
    await textOf(state).toBe('in trouble');

    await holdBack(page, '**/console/**');
    await page.clock.runFor(5000);
    await textOf(state).toBe('no answer');
    await textOf(card('Lanes')).toMatch(/^Lanes old .* Lane 0 was up/);
    await textOf(card('Summary')).toContain('Lanes up 1 of 1old');
    for (const title of ['Keys', 'Nodes', 'IDs a second']) await textOf(card(title)).toContain(`${title} old`);
  });
});
