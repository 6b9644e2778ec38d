import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { MAIN } from '../../harness/cli.js';
import { eventually, expectDistinct, expectFlawless, inLab, PATIENT_MS, span, times } from '../../harness/lab.js';

const RESIDENTS = {
  kind: 'template',
  pattern: '{region:6}{date:yyyyMMdd}{seq:3}{check:mod11-2}',
  timeZone: 'Asia/Shanghai',
};

/** Counters that several processes and lanes share, with no fault. */
export function counterTests(store) {
  const test = (title, body) => it(title, inLab(store, body));

  test('deals stripes of 100 to 2 databases of 2 tables in turn, and leaves no gap', async ({ url, open }) => {
    const keys = { orders: { step: 100, maxStep: 100 } };
    const reserved = [];
    const note = ({ lane, first, last }, message) => message === 'reserved' && reserved.push([lane, first, last]);
    const logger = { debug: note, info: note, warn: note, error: note };
    const mint = await open({ store: [url, await store().newUrl()], tables: 2, keys, logger });
    expect(await times(1000, () => mint.next('orders'))).toEqual(span(1, 1000));
    expect(reserved.slice(0, 5)).toEqual([
      [0, '1', '100'],
      [1, '101', '200'],
      [2, '201', '300'],
      [3, '301', '400'],
      [0, '401', '500'],
    ]);
    expect(new Set(mint.status().lanes.map((lane) => `${lane.store} ${lane.table}`)).size).toBe(4);
  });

  test('keeps scopes that look alike apart, through a migration', async ({ url, open }) => {
    const scopes = [
      'kZ',
      'Kz',
      'kZ ',
      ' ',
      '.',
      '..',
      'a/b',
      'a%2Fb',
      "'\\",
      '\u00e9',
      'e\u0301',
      'e',
      '😀'.repeat(128),
    ];
    const before = await open({ keys: { k: { scoped: true, strict: true } } });
    const counts = await times(scopes.length, (i) => before.take('k', i + 1, { scope: scopes[i] }));
    expect(counts).toEqual(scopes.map((_, i) => span(1, i + 1)));
    await before.close();

    const target = await store().newUrl();
    const env = { IDMINT_TIMEOUT_MS: `${PATIENT_MS}` };
    await promisify(execFile)(process.execPath, [MAIN, 'migrate', '--store', url, '--to', target], { env });
    const after = await open({ store: target });
    expect((await after.keys.counter('k', { scope: 'Kz' })).maxId).toBe('2');
    const next = await times(scopes.length, (i) => after.next('k', { scope: scopes[i] }));
    expect(next).toEqual(span(2, scopes.length + 1));
  });

  test('refuses a wrong list of databases, a wrong number of tables and an empty store', async ({ url, open }) => {
    const [second, empty] = [await store().newUrl(), await store().newUrl()];
    await open({ store: [url, second], tables: 2, keys: ['orders'] });
    for (const wrong of [
      { store: [url], tables: 2 },
      { store: [url, url], tables: 2 },
      { store: [url, empty], tables: 2 },
      { store: [url, second, empty], tables: 2 },
      { store: [url, second], tables: 1 },
      { store: empty, initialize: false },
    ]) {
      await expect(open(wrong)).rejects.toMatchObject({ code: 'STORE_MISMATCH' });
    }
    expect(Number(await (await open({ store: [second, url], tables: 2 })).next('orders'))).toBeGreaterThan(1000);
  });

  test('repeats nothing while the step changes under load on 4 lanes', async ({ url, open, fleet }) => {
    const lanes = { store: [url, await store().newUrl()], tables: 2 };
    const load = fleet({ orders: { step: 50, maxStep: 50, perSecond: 400 } }, lanes);
    await times(3, () => load.start());
    const { keys } = await open(lanes);
    for (const step of [1000, 7]) {
      await load.progress();
      await keys.update('orders', { step, maxStep: step });
      // Only the new step makes a process hold so much, or so little.
      const shows = ({ held }) => (step === 1000 ? held > 100 : held <= 14);
      for (const worker of load.workers)
        await eventually(async () => expect((await worker.status()).keys[0]).toSatisfy(shows));
    }
    await expectFlawless(load);
  });

  test('lets 20 processes set up an empty store and one key at once', async ({ url, fork }) => {
    const workers = await times(20, () => fork());
    await Promise.all(workers.map((worker) => worker.run(() => 'loaded')));
    await Promise.all(workers.map((worker) => worker.open({ store: url, keys: ['orders'], timeoutMs: PATIENT_MS })));
    const ids = await Promise.all(workers.map((worker) => worker.take('orders', 1500)));
    expectDistinct(ids.flat());
  });

  for (const start of [9007199254740990n, 2n ** 63n - 12n]) {
    test(`counts exactly from ${start}`, async ({ open }) => {
      const keys = { orders: { start, step: 3, maxStep: 3 } };
      const first = await open({ keys });
      const ids = await first.take('orders', 5, { as: 'bigint' });
      await first.close();
      const second = await open({ keys });
      for (let i = 0; i < 7; i++) ids.push(await second.next('orders', { as: 'bigint' }));
      expect(ids).toEqual(Array.from({ length: 12 }, (_, i) => start + BigInt(i)));
    });
  }

  test('keeps one rule for names that a collation would merge', async ({ open }) => {
    const [maker, other] = [await open({ keys: ['order', 'resume', 'résumé', 'strasse', 'straße'] }), await open()];
    await expect(other.keys.create('Order')).rejects.toMatchObject({ code: 'KEY_CONFLICT' });
    await expect(other.next('Order')).rejects.toMatchObject({ code: 'UNKNOWN_KEY' });
    await expect(other.keys.create('order ')).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    await expect(other.next('order ')).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    const names = (await other.keys.list()).map(({ name }) => name);
    expect(names).toEqual(['order', 'resume', 'résumé', 'strasse', 'straße']);
    for (const name of names) expect(await maker.next(name)).toBe('1');
  });

  test('gives 4 processes all 999 resident numbers of a region and day', async ({ spawn }) => {
    const workers = await times(4, () => spawn({ keys: { residents: RESIDENTS } }));
    const drain = async ({ mint }, params) => {
      const ids = [];
      try {
        for (;;) ids.push(await mint.next('residents', { params }));
      } catch ({ code }) {
        return { ids, code };
      }
    };
    const date = '2026-12-25';
    const results = await Promise.all(workers.map((worker) => worker.run(drain, { region: '110105', date })));
    expect(results.map(({ code }) => code)).toEqual(Array(4).fill('EXHAUSTED'));
    const numbers = results.flatMap(({ ids }) => ids.map((id) => id.slice(0, -1))).sort();
    expect(numbers).toEqual(span(1, 999).map((serial) => `11010520261225${serial.padStart(3, '0')}`));
    const [elsewhere] = await workers[0].take('residents', 1, { params: { region: '310101', date } });
    expect(elsewhere).toMatch(/^31010120261225001[\dX]$/);
  });

  test('numbers strict invoices consecutively across processes, for each tenant', async ({ spawn, open }) => {
    const keys = { invoices: { kind: 'template', pattern: '{tenant}-{date:yyyy}-{seq:6}', strict: true } };
    const of = (tenant) => ({ params: { tenant, date: '2026-03-01' } });
    const numbered = (tenant, first, last) => span(first, last).map((n) => `${tenant}-2026-${n.padStart(6, '0')}`);
    const workers = await times(4, () => spawn({ keys }));
    await (await open()).keys.advance('invoices', 700, of('old'));
    const inTurn = [];
    for (let i = 0; i < 12; i++) inTurn.push(...(await workers[i % 4].take('invoices', 1, of('old'))));
    expect(inTurn).toEqual(numbered('old', 701, 712));
    const race = async ({ mint }, options) => {
      const ids = [];
      while (ids.length < 25) ids.push(await mint.next('invoices', options));
      return ids;
    };
    const raced = await times(12, (i) => workers[i % 4].run(race, of('acme')));
    expect(raced.flat().sort()).toEqual(numbered('acme', 1, 300));
  });
}
