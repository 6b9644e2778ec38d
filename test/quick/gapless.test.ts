import { DatabaseSync } from '@photostructure/sqlite';
import { expect, it, onTestFinished, vi } from 'vitest';
import { defineKeys, gapless, gaplessSync, gaplessTable } from '../../src/gapless/index.js';
import { setUp } from '../harness/gapless-suite.js';
import { exampleAfter } from '../harness/pages.js';

const dialect = 'sqlite';
const inMemory = () => setUp(dialect, () => ':memory:');
const refusal = (text, code = 'INVALID_ARGUMENT') =>
  expect.objectContaining({ code, message: expect.stringContaining(text) });

const paramNames = (count) => [...'abcdefghi'.slice(0, count)];
function withParams(count) {
  const fields = paramNames(count).map((name) => `{${name}:1}`);
  return gapless('wide', { dialect, pattern: `${fields.join('')}{seq}`, scoped: true });
}

it.each([
  [undefined, 'dialect: undefined is not one of postgres, mysql, sqlite'],
  [{ dialect: 'postgresql' }, 'Did you mean "postgres"?'],
  [{ dialect, pattern: '{seq:8:scrambled}' }, 'scrambled'],
  [{ dialect, pattern: '{node}-{seq}' }, 'Remove {node}'],
  [{ dialect: 'mongodb', schema: 'acme' }, 'the db that each call is given'],
  [{ dialect, schema: '' }, 'schema'],
  [{ dialect, schema: 'a?' }, 'schema'],
  [{ dialect, schema: 'é'.repeat(32) }, '63 bytes'],
  [{ dialect, step: 10 }, 'step: no such option'],
  [{ dialect, reset: 'year' }, 'give a pattern'],
  [{ dialect, pattern: '{date:yyyy}-{seq}', yearStart: 7 }, 'which fiscal year'],
  [{ dialect, pattern: '{seq:2}', start: 100 }, 'start: 100 is above'],
])('refuses the series %j', (options, text) => {
  expect(() => gapless('n', options)).toThrow(refusal(text));
});

it('refuses a bad name, and the table of an unknown dialect', () => {
  expect(() => gapless('', { dialect })).toThrow(refusal('is not a key name'));
  expect(() => gaplessTable('mongodb')).toThrow(refusal('needs no table'));
  expect(() => gaplessTable('oracle')).toThrow(refusal('dialect'));
  expect(() => gaplessTable(dialect, { shema: 'a' })).toThrow(refusal('Did you mean "schema"?'));
});

it('declares and decodes a pattern that prints wrong numbers, with no warning', () => {
  const emitWarning = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => emitWarning.mockRestore());
  expect(gapless('n', { dialect, pattern: '{date:yyyymmdd}-{seq}' }).decode('20270004-1').fields.seq).toBe('1');
  expect(emitWarning).not.toHaveBeenCalled();
});

it('refuses a bad call before it sends any SQL', async () => {
  const tx = vi.fn();
  const plain = gapless('plain', { dialect });
  const text = gapless('text', { dialect, pattern: '{shop}-{seq:2}', scoped: true, maxLength: 6 });
  const yearly = gapless('yearly', { dialect, pattern: '{date:yy}-{seq}' });
  const good = { scope: 'a', params: { shop: 'x' } };
  const calls = [
    [() => plain.next(tx, { scope: 'a' }), refusal('series "plain" is not scoped')],
    [() => plain.next(tx, { params: { a: 1 } }), refusal('series "plain" has no pattern')],
    [() => plain.take(tx, 1_000_001), refusal('count')],
    [() => plain.advance(tx, -1), refusal('past')],
    [() => plain.next({ query: {} }), refusal('The first argument')],
    [() => plain.next(), refusal('The first argument')],
    [() => text.next(tx, { ...good, scope: undefined }), refusal('series "text" is scoped')],
    [() => text.next(tx, { ...good, scope: 'a\0' }), refusal('control character')],
    [() => text.next(tx, { ...good, params: { shop: 'long' } }), refusal('maxLength')],
    [() => text.next(tx, { ...good, as: 'number' }), refusal('series "text" are text')],
    [() => text.forget(tx), refusal('Choose the counters')],
    [() => text.forget(tx, { params: {} }), refusal('Choose the counters')],
    [() => text.forget(tx, { scope: '' }), refusal('scope')],
    [() => text.forget(tx, { scope: undefined, params: { shop: 'x' } }), refusal('it is undefined')],
    [() => text.forget(tx, { params: { shops: 'x' } }), refusal('Did you mean "shop"?')],
    [() => text.forget(tx, { before: '2020-01-01' }), refusal('no counter for each period')],
    [() => plain.forget(tx, { scope: 'a' }), refusal('not scoped')],
    [() => yearly.forget(tx, { before: '2999-01-01' }), refusal('still to come')],
    [() => yearly.forget(tx, { before: '1999-01-01' }), refusal('prints no century')],
    [() => withParams(9).forget(tx, { scope: 'a' }), refusal('more than 8 parameters')],
    [() => text.advance(tx, 100, good), refusal('from 0 to 99')],
    [() => text.take(tx, 100, good), refusal('ends at 99', 'EXHAUSTED')],
  ];
  for (const [call, expected] of calls) await expect(call()).rejects.toEqual(expected);
  expect(tx).not.toHaveBeenCalled();
});

it('refuses a function that drops the rows, and spends nothing', async () => {
  const { commit, rows } = await inMemory();
  const call = commit((tx) => gapless('n', { dialect }).next((sql) => void tx(sql)));
  await expect(call).rejects.toEqual(refusal('gave no rows'));
  expect(await rows('SELECT * FROM idmint_gapless')).toEqual([]);
});

it("starts a counter for each period of the series' zone, and decodes its numbers", async () => {
  const { commit } = await inMemory();
  const series = gapless('n', { dialect, pattern: '{date:yyyy}-{seq:3}', timeZone: 'Asia/Tokyo', start: 7 });
  onTestFinished(() => void vi.useRealTimers());
  vi.setSystemTime('2026-12-31T14:59:59Z');
  expect(await commit((tx) => series.take(tx, 2))).toEqual(['2026-007', '2026-008']);
  vi.setSystemTime('2026-12-31T15:00:00Z');
  expect(await commit((tx) => series.next(tx))).toBe('2027-007');
  expect(series.decode('2027-007')).toEqual({ kind: 'template', fields: { date: '2027', seq: '007' } });
  expect(() => gapless('n', { dialect }).decode('1')).toThrow(refusal('no pattern'));
});

it('has no last value until its counter is used, and never gives a rounded one', async () => {
  const { commit, connection } = await inMemory();
  const series = gapless('n', { dialect });
  expect(await series.last(connection)).toBe(null);
  await commit((tx) => series.advance(tx, 0));
  expect(await series.last(connection)).toBe('0');
  await commit((tx) => series.advance(tx, 2n ** 53n));
  await expect(series.last(connection, { as: 'number' })).rejects.toEqual(refusal('2^53', 'NOT_SAFE_INTEGER'));
});

it('goes on from the rows that an earlier version stored', async () => {
  const { commit, rows } = await inMemory();
  const pattern = '{shop}/{date:FF}/{seq}';
  const definition = `{"pattern":"${pattern}","timeZone":"UTC","reset":"year","yearStart":4,"scoped":true}`;
  const row = (counter, last) => `(${['n', counter, definition].map((text) => `CAST('${text}' AS BLOB)`)}, ${last})`;
  await rows(`INSERT INTO idmint_gapless VALUES ${row('', 0)}, ${row('/x/26/Acme', 41)}`);
  const series = gapless('n', { dialect, scoped: true, yearStart: 4, pattern });
  const options = { scope: 'Acme', params: { shop: 'X', date: '2027-01-01' } };
  expect(await commit((tx) => series.next(tx, options))).toBe('X/26/42');
});

it('carries on when maxLength is added or removed', async () => {
  const { commit } = await inMemory();
  const pattern = '{date:yyyy}/INV{date:yyMM}-{seq:4}';
  const next = (maxLength) =>
    commit((tx) => gapless('n', { dialect, pattern, maxLength }).next(tx, { params: { date: '2026-12-27' } }));
  expect(await next(undefined)).toBe('2026/INV2612-0001');
  expect(await next(20)).toBe('2026/INV2612-0002');
  expect(await next(undefined)).toBe('2026/INV2612-0003');
});

it.each([0, 1, 2, 3])('gives the same last value after start has changed to %i', async (start) => {
  const { commit, connection } = await inMemory();
  await commit((tx) => gapless('n', { dialect }).take(tx, 2));
  expect(await gapless('n', { dialect, start }).last(connection)).toBe('2');
});

it('refuses a name that differs from one in use only by its Unicode form', async () => {
  const { commit } = await inMemory();
  await commit((tx) => gapless('reçus', { dialect }).next(tx));
  const other = gapless('rec\u0327us', { dialect });
  await expect(commit((tx) => other.next(tx))).rejects.toEqual(refusal('write "reçus"', 'KEY_CONFLICT'));
});

it('takes a schema beside keys', async () => {
  const { connection } = await inMemory();
  const series = gapless('n', { dialect, schema: 'books', keys: defineKeys({ n: {} }) });
  await expect(series.last(connection)).rejects.toEqual(refusal('"books".idmint_gapless is missing'));
});

it('never advises another name without saying how to keep it from repeating numbers', async () => {
  const { commit } = await inMemory();
  const next = (name, options) => commit((tx) => gapless(name, { dialect, start: 9, ...options }).next(tx));
  const caution = "needs a pattern that cannot print this one's numbers, or a start above all of them";
  await next('n', { pattern: '{seq:1}' });

  await expect(next('n', { pattern: '{seq:2}' })).rejects.toEqual(refusal(caution, 'KEY_CONFLICT'));
  await expect(next('N', { pattern: '{seq:1}' })).rejects.toEqual(refusal(caution, 'KEY_CONFLICT'));
  await expect(next('n', { pattern: '{seq:1}' })).rejects.toEqual(refusal(caution, 'EXHAUSTED'));

  await next('capped', { max: 9 });
  await expect(next('capped', { max: 9 })).rejects.toEqual(refusal('Raise max', 'EXHAUSTED'));
  expect(await next('capped', { max: 10 })).toBe('10');
});

it('passes on an error of the driver in any statement', async () => {
  const { commit, rows } = await inMemory();
  const series = gapless('n', { dialect });
  await commit((tx) => series.next(tx));
  for (const failing of [1, 2, 3, 4]) {
    const error = new Error('disk I/O error');
    let sent = 0;
    await rows('BEGIN');
    await expect(series.next((sql) => (++sent >= failing ? Promise.reject(error) : rows(sql)))).rejects.toBe(error);
    await rows('ROLLBACK');
  }
});

it('says that there is no transaction when the driver refuses a statement with no rows', async () => {
  const { rows } = await inMemory();
  const refuse = () => Promise.reject(new TypeError('This statement does not return data. Use run() instead'));
  const call = gapless('n', { dialect }).next((sql) => (sql.includes('PRAGMA') ? refuse() : rows(sql)));
  await expect(call).rejects.toEqual(refusal('needs an open transaction'));
});

/** A database with a `transaction` that cannot await, as better-sqlite3 has. */
function synchronous() {
  const db = new DatabaseSync(':memory:');
  onTestFinished(() => db.close());
  db.exec(`${gaplessTable(dialect)}; CREATE TABLE invoices (number TEXT)`);
  const transaction = (work) => () => {
    db.exec('BEGIN');
    try {
      const result = work();
      if (result instanceof Promise) throw new TypeError('A transaction cannot await');
      db.exec('COMMIT');
      return result;
    } catch (error) {
      db.exec('ROLLBACK');
      throw error;
    }
  };
  return { db: Object.assign(db, { transaction }), all: (sql) => db.prepare(sql).all() };
}

it("refuses SQLite's run, whose count of changes is no number", async () => {
  const { db, all } = synchronous();
  db.exec('BEGIN');
  await expect(gapless('n', { dialect }).next((sql) => db.prepare(sql).run())).rejects.toEqual(refusal('call all()'));
  expect(all('SELECT * FROM idmint_gapless')).toEqual([]);
});

it('numbers in a transaction that cannot await, as the docs say', () => {
  const { db, all } = synchronous();
  const invoices = gaplessSync('invoices', { dialect, pattern: 'INV-{seq:4}' });
  const example = exampleAfter('gapless.md', '### With better-sqlite3').replace(/^import .*/, '');
  const save = () => new Function('db', 'gaplessSync', example)(db, gaplessSync);
  save();
  db.transaction(() => invoices.advanceSync(all, 40))();
  expect(db.transaction(() => [invoices.takeSync(all, 2), invoices.takeSync(all, 9999)])).toThrow('no room');
  expect(() => invoices.nextSync(all)).toThrow(refusal('needs an open transaction'));
  save();
  expect(all('SELECT number FROM invoices').map(({ number }) => number)).toEqual(['INV-0001', 'INV-0041']);
});

it('leaves no unhandled rejection when such a transaction drops a call, and tells whoever awaits it', async () => {
  const { db, all } = synchronous();
  const series = gapless('n', { dialect });
  const unhandled = vi.fn();
  process.on('unhandledRejection', unhandled);
  onTestFinished(() => void process.off('unhandledRejection', unhandled));

  expect(db.transaction(() => series.next(all))).toThrow(TypeError);
  const calls = db.transaction(() => [series.next(all), series.take(all, 2)])();
  await new Promise((resolve) => setImmediate(resolve));
  expect(unhandled).not.toHaveBeenCalled();
  for (const call of calls) await expect(call).rejects.toEqual(refusal('nextSync'));
  expect(all('SELECT * FROM idmint_gapless')).toEqual([]);
});

it('finishes an advance inside such a transaction, and shares its fate', async () => {
  const { db } = synchronous();
  const series = gapless('n', { dialect });
  await Promise.all(db.transaction(() => [series.advance(db, 40)])());
  expect(db.transaction(() => series.advance(db, 99))).toThrow(TypeError);
  expect(await series.last(db)).toBe('40');
});

it('forgets inside such a transaction, and shares its fate', async () => {
  const { db } = synchronous();
  const series = gaplessSync('n', { dialect, scoped: true });
  const next = (scope) => db.transaction(() => series.nextSync(db, { scope }))();
  for (const scope of 'abc') next(scope);

  expect(db.transaction(() => series.forgetSync(db, { scope: 'a' }))()).toEqual({ removedRows: 1 });
  await Promise.all(db.transaction(() => [series.forget(db, { scope: 'b' })])());
  expect(db.transaction(() => series.forget(db, { scope: 'c' }))).toThrow(TypeError);
  expect(() => series.forgetSync(db, { scope: 'c' })).toThrow(refusal('needs an open transaction'));

  for (const scope of 'ab') expect(() => next(scope)).toThrow(refusal('was forgotten', 'KEY_RETIRED'));
  expect(next('c')).toBe('2');
});

it('finds a decision on the last of the most parameters', async () => {
  const { commit } = await inMemory();
  const series = withParams(8);
  const params = Object.fromEntries(paramNames(8).map((name) => [name, 1]));
  const next = (h) => commit((tx) => series.next(tx, { scope: 'a', params: { ...params, h } }));
  await commit((tx) => series.forget(tx, { params: { h: 1 } }));
  await expect(next(1)).rejects.toEqual(refusal('was forgotten', 'KEY_RETIRED'));
  expect(await next(2)).toBe('111111121');
});

it('stores a decision in a form that later versions must find', async () => {
  const { commit, rows } = await inMemory();
  const series = gapless('n', { dialect, scoped: true });
  await commit((tx) => series.forget(tx, { scope: 'acme' }));
  const stored = await rows('SELECT CAST(counter AS TEXT) AS counter, last_number FROM idmint_gapless ORDER BY 1');
  expect(stored[1]).toEqual({
    counter: '#forgotten-a6b5b4f9e9ae046daefda1cef5fd27c98bbfedf3a7d71a3399ca4e7a43e99f49',
    last_number: 99999999,
  });
});

it('refuses a Sync call on a driver with promises', async () => {
  const { rows } = await inMemory();
  expect(() => gaplessSync('n', { dialect }).nextSync(rows)).toThrow(refusal('gives promises'));
  expect(() => gaplessSync('n', { dialect: 'postgres' }).nextSync(rows)).toThrow(refusal('Only a series on SQLite'));
});

it.each(['raw', 'unsafe'])('runs SQL through the method %s of a transaction that is a function', async (method) => {
  const { commit } = await inMemory();
  const call = vi.fn();
  expect(await commit((tx) => gapless('n', { dialect }).next(Object.assign(call, { [method]: tx })))).toBe('1');
  expect(call).not.toHaveBeenCalled();
});
