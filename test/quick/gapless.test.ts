import { once } from 'node:events';
import { expect, it, onTestFinished, vi } from 'vitest';
import { gapless, gaplessTable } from '../../src/gapless/index.js';
import { setUp } from '../harness/gapless-suite.js';

const dialect = 'sqlite';
const inMemory = () => setUp(dialect, () => ':memory:');
const refusal = (text, code = 'INVALID_ARGUMENT') =>
  expect.objectContaining({ code, message: expect.stringContaining(text) });

it.each([
  [undefined, 'dialect: undefined is not one of postgres, mysql, sqlite'],
  [{ dialect: 'postgresql' }, 'Did you mean "postgres"?'],
  [{ dialect, pattern: '{seq:8:scrambled}' }, 'scrambled'],
  [{ dialect, pattern: '{node}-{seq}' }, 'Remove {node}'],
  [{ dialect, step: 10 }, 'step: no such option'],
  [{ dialect, reset: 'year' }, 'give a pattern'],
  [{ dialect, pattern: '{date:yyyy}-{seq}', yearStart: 7 }, 'which fiscal year'],
  [{ dialect, pattern: '{seq:2}', start: 100 }, 'start: 100 is above'],
])('refuses the series %j', (options, text) => {
  expect(() => gapless('n', options)).toThrow(refusal(text));
});

it('refuses a bad name, and the table of an unknown dialect', () => {
  expect(() => gapless('', { dialect })).toThrow(refusal('is not a key name'));
  expect(() => gaplessTable('oracle')).toThrow(refusal('dialect'));
});

it('warns of a pattern that prints nonsense', async () => {
  const warned = once(process, 'warning');
  gapless('n', { dialect, pattern: '{date:yyyymmdd}-{seq}' });
  expect((await warned)[0].message).toMatch(/^Series "n": .*MM/);
});

it('refuses a bad call before it sends any SQL', async () => {
  const tx = vi.fn();
  const plain = gapless('plain', { dialect });
  const text = gapless('text', { dialect, pattern: '{shop}-{seq:2}', scoped: true, maxLength: 6 });
  const good = { scope: 'a', params: { shop: 'x' } };
  const calls = [
    [() => plain.next(tx, { scope: 'a' }), refusal('not scoped')],
    [() => plain.next(tx, { params: { a: 1 } }), refusal('takes no parameters')],
    [() => plain.take(tx, 1_000_001), refusal('count')],
    [() => plain.advance(tx, -1), refusal('past')],
    [() => plain.next({ query: {} }), refusal('The first argument')],
    [() => plain.next(), refusal('The first argument')],
    [() => text.next(tx, { ...good, scope: undefined }), refusal('every call needs one')],
    [() => text.next(tx, { ...good, scope: 'a\0' }), refusal('control character')],
    [() => text.next(tx, { ...good, params: { shop: 'long' } }), refusal('maxLength')],
    [() => text.next(tx, { ...good, as: 'number' }), refusal('are text')],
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

it('takes names that differ only by case or Unicode form for one series', async () => {
  const { commit, connection } = await inMemory();
  const named = (name) => gapless(name, { dialect, pattern: 'I-{seq:4}' });
  expect(await commit((tx) => named('reçus').next(tx))).toBe('I-0001');
  expect(await commit((tx) => named('REC\u0327US').next(tx))).toBe('I-0002');
  expect(await named('Reçus').last(connection)).toBe('2');
  await expect(commit((tx) => gapless('Reçus', { dialect }).next(tx))).rejects.toEqual(
    refusal('"Reçus"', 'KEY_CONFLICT'),
  );
});
