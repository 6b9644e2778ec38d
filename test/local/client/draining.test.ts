// A client hands nothing back, so a call that must fail may not gather the rest of a counter.
import { expect, it } from 'vitest';
import { failure, Rig } from '../../harness/rig.js';

async function start(k, options) {
  const rig = new Rig();
  const { url, engine } = await rig.serve({ keys: { k } });
  const nextOfAnother = async (options) => Number((await (await rig.open()).next('k', options)).replace('A-', ''));
  return { engine, nextOfAnother, client: rig.connect({ urls: [url], ...options }) };
}

const SEQUENCE = { max: 9999, step: 10 };
const TEMPLATE = { kind: 'template', pattern: 'A-{seq:4}', step: 10 };
const KINDS = [
  ['a sequence', SEQUENCE, undefined],
  ['a scoped sequence', { ...SEQUENCE, scoped: true }, { scope: 'a' }],
  ['a template', TEMPLATE, undefined],
];

it.each(KINDS)('loses no more of %s however often a take is refused', async (_, definition, pick) => {
  const { client, engine, nextOfAnother } = await start(definition);
  await engine.keys.advance('k', 5000, pick);
  for (let i = 0; i < 50; i++) await failure(client.take('k', 6000, pick), 'EXHAUSTED');
  expect(await nextOfAnother(pick)).toBeLessThan(5100);
});

it.each(KINDS)('leaves the end of %s that is too short for a take', async (_, definition, pick) => {
  const { client, engine, nextOfAnother } = await start(definition);
  await engine.keys.advance('k', 9850, pick);
  await failure(client.take('k', 155, pick), 'EXHAUSTED');
  expect(await nextOfAnother(pick)).toBeLessThan(9880);
});

it.each(KINDS)('leaves the rest of %s that is too short for a hold', async (_, definition, pick) => {
  const { client, engine, nextOfAnother } = await start(definition);
  await engine.keys.advance('k', 7000, pick);
  await failure(client.generator('k', { ...pick, hold: 4000 }), 'EXHAUSTED');
  expect(await nextOfAnother(pick)).toBeLessThan(7100);
});

it.each(KINDS)('gives a take all that is left of %s, as the library does', async (_, definition, pick) => {
  const { client, engine } = await start(definition);
  await engine.keys.advance('k', 9799, pick);
  const ids = await client.take('k', 200, pick);
  expect([new Set(ids).size, ids.at(-1)]).toEqual([200, expect.stringMatching(/9999$/)]);
});

it('takes from a lane of a template that is far behind another', async () => {
  const rig = new Rig();
  const { url, engine } = await rig.serve({ tables: 2, keys: { k: TEMPLATE } });
  // A process reserves from one lane at a time.
  const others = await (await rig.open({ tables: 2, background: false })).take('k', 4950);
  const client = rig.connect({ urls: [url] });

  const ids = [];
  for (let i = 0; i < 10; i++) ids.push(...(await client.take('k', 90)));
  expect(new Set([...others, ...ids, await engine.next('k')]).size).toBe(4950 + 900 + 1);
  expect(others.at(-1) > 'A-9800').toBe(true);
});

it('judges a take of more than one reply as a whole with background: false', async () => {
  const { client, nextOfAnother } = await start({ max: 150_000 }, { background: false });
  await failure(client.take('k', 200_000), 'EXHAUSTED');
  expect(await nextOfAnother()).toBeLessThan(5000);
});
