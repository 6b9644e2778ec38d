// What keys from `defineKeys` do when the program runs.
import { expect, it, onTestFinished } from 'vitest';
import { connect, defineKeys } from '../../../src/client/index.js';
import { gapless } from '../../../src/gapless/index.js';
import { openMint } from '../../../src/index.js';
import { setUp } from '../../harness/gapless-suite.js';
import { startService } from '../../harness/service.js';

const dialect = 'sqlite';
const keys = defineKeys({
  pages: { start: 5 },
  bills: { kind: 'template', pattern: '{shop}-{seq:3}', scoped: true },
});
const counter = { scope: 'acme', params: { shop: 'x' } };

it('declares them in a mint', async () => {
  const mint = await openMint({ store: 'memory:', keys });
  onTestFinished(() => mint.close());
  expect([await mint.next('pages'), await mint.next('bills', counter)]).toEqual(['5', 'x-001']);
});

it("leaves a client to the server's definitions", async () => {
  const service = await startService({ keys: { pages: { start: 70 }, another: {} } });
  onTestFinished(service.stop);
  const client = connect({ urls: service.url, keys });
  onTestFinished(() => client.close());

  expect([await client.next('pages'), await client.next('another')]).toEqual(['70', '1']);
  await expect(client.next('bills', counter)).rejects.toMatchObject({ code: 'UNKNOWN_KEY' });
});

it('gives the same gapless series as the plain options do', async () => {
  const { commit } = await setUp(dialect, () => ':memory:');
  const plain = gapless('bills', { dialect, pattern: '{shop}-{seq:3}', scoped: true });

  expect(await commit((tx) => plain.next(tx, counter))).toBe('x-001');
  expect(await commit((tx) => gapless('bills', { dialect, keys }).next(tx, counter))).toBe('x-002');
  expect(await commit((tx) => gapless('pages', { dialect, keys }).next(tx))).toBe('5');
});

it.each([
  [{ keys: { bill: {} } }, 'keys: it has no "bills". Did you mean "bill"?'],
  [{ keys: ['bills'] }, 'keys: ["bills"] is not a map'],
  [{ keys, start: 5 }, 'start: it cannot stand beside keys'],
  [{ keys: { bills: { kind: 'snowflake' } } }, 'keys.bills.kind: "snowflake" is not'],
  [{ keys: { bills: { kind: 'template' } } }, 'keys.bills.kind: "template" is not'],
  [{ keys: { bills: { strict: true } } }, 'strict: no such option'],
])('refuses a gapless series with %j', (options, text) => {
  expect(() => gapless('bills', { dialect, ...options })).toThrow(text);
});
