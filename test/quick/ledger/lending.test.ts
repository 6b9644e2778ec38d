import { expect, it } from 'vitest';
import { migrate, repair } from '../../../src/engine/operations.js';
import { Rig, times } from '../../harness/rig.js';
import { codeOf, cuttable, hurried, world } from '../../harness/world.js';

const keys = { flake: { kind: 'snowflake' }, tiny: { kind: 'snowflake', layout: { nodeBits: 2 } }, orders: {} };
const lend = async (mint, key, held, windowMs = 5000) => (await mint.lendNode(key, { windowMs, held })).loan;

async function twoServers() {
  const rig = new Rig();
  rig.stopClock();
  return { rig, a: await rig.open({ keys }), b: await rig.open({ keys }) };
}

it('renews a number through any server, with a loan that starts where the last one ended', async () => {
  const { rig, a, b } = await twoServers();
  const first = await lend(a, 'flake');
  rig.skip(2000);
  const second = await lend(b, 'flake', first);

  expect(first).toMatchObject({ horizonMs: first.nowMs + 5000 });
  expect(first.node).toBeGreaterThanOrEqual(512);
  expect(second).toMatchObject({ node: first.node, startMs: first.horizonMs, horizonMs: first.horizonMs + 2000 });
});

it('lends only the upper half of the numbers, and leaves the rest to processes', async () => {
  const { rig, a } = await twoServers();
  await a.keys.create('single', { kind: 'snowflake', layout: { nodeBits: 0 } });
  const loans = await Promise.all(times(6, () => lend(a, 'tiny')));

  expect(loans.flatMap((loan) => loan?.node ?? []).sort()).toEqual([2, 3]);
  expect(await lend(a, 'single')).toBeUndefined();
  expect(await codeOf(lend(a, 'orders'))).toBe('INVALID_ARGUMENT');
  rig.skip(5000);
  expect([2, 3]).toContain((await lend(a, 'tiny')).node);
});

it("sets a horizon by the store's clock and the key's runway, and never lowers it", async () => {
  const { rig, a } = await twoServers();
  await a.keys.update('flake', { runwaySeconds: 20 });
  const long = await lend(a, 'flake', await lend(a, 'flake'), 1e15);
  const short = await lend(a, 'flake', long, -1);

  expect(long.horizonMs).toBe(rig.nowMs() + 22_000);
  expect(short).toMatchObject({ node: long.node, startMs: long.horizonMs, horizonMs: long.horizonMs });
});

it("lets no word of a client touch another's number, or fence the store", async () => {
  const { rig, a, b } = await twoServers();
  const fixed = await rig.open({ keys: { flake: keys.flake }, node: 700 });
  const theirs = await lend(a, 'flake');
  const records = () => [0, 700, theirs.node].map((node) => rig.data.sections.get('nodes.1').get(`${node}`));
  const horizonsOf = () => records().map(({ body }) => JSON.parse(body).horizonMs);
  const before = horizonsOf();

  for (const [i, node] of [0, 700, theirs.node].entries()) {
    for (const horizonMs of [0, before[i], 1e15]) {
      expect([0, 700, theirs.node]).not.toContain((await lend(b, 'flake', { node, claim: 'guess', horizonMs })).node);
    }
  }
  for (const node of [-1, 1024, 2 ** 40]) await lend(b, 'flake', { ...theirs, node });

  expect(horizonsOf()).toEqual(before);
  expect([fixed.status().node, b.trust()]).toEqual([700, ['']]);
  expect((await lend(b, 'flake', theirs)).node).toBe(theirs.node);
});

it('gives two copies of one client different time', async () => {
  const { rig, a, b } = await twoServers();
  const held = await lend(a, 'flake');
  rig.skip(2000);
  const loans = await Promise.all([a, b, a].map((server) => lend(server, 'flake', held)));

  expect(new Set(loans.map(({ node }) => node)).size).toBe(3);
});

it('passes over a number that a process has had, which may be its fixed one', async () => {
  const { rig, a } = await twoServers();
  await (await rig.open({ keys: { tiny: keys.tiny }, node: 2 })).close();
  for (let round = 0; round < 10; round++) {
    rig.skip(10_000);
    expect((await lend(a, 'tiny')).node).toBe(3);
  }
});

it('does not let a client pick the fixed number of a process that has stopped', async () => {
  const { rig, a } = await twoServers();
  await (await rig.open({ keys: { flake: keys.flake }, node: 700 })).close();
  rig.skip(10_000);
  expect((await lend(a, 'flake', { node: 700, claim: 'guess', horizonMs: 0 })).node).not.toBe(700);
});

it('does not run out of numbers for a client whose renewals each reach two servers', async () => {
  const { rig, a, b } = await twoServers();
  await a.keys.create('few', { kind: 'snowflake', layout: { nodeBits: 4 } });
  let held = await lend(a, 'few');
  for (let round = 0; round < 20; round++) {
    rig.skip(2000);
    const renewed = await lend(a, 'few', held, 60_000);
    await lend(b, 'few', held, 60_000);
    held = renewed;
  }
  expect(await lend(a, 'few')).toBeDefined();
});

it('does not give a client the time of a successor whom only the witness remembers, also after a move', async () => {
  const { open, backUp, platform } = world();
  const options = { store: 'a', witness: 'w:', keys: { flake: keys.flake } };
  const server = await open(options);
  const held = await lend(server, 'flake');
  const restore = backUp('a');
  const successor = await lend(server, 'flake', held, 60_000);
  await server.close();
  restore();

  await migrate({ store: 'a', witness: 'w:' }, { store: 'b', witness: 'none' }, {}, platform());
  const loan = await lend(await open({ store: 'b' }), 'flake', held);
  expect(successor.node).toBe(held.node);
  expect(loan.node).not.toBe(held.node);
});

it('notices a restore before it lends a number that looks free, and has the repair park those it lent', async () => {
  const { open, backUp, platform, record } = world();
  const options = { store: 'a', keys: { flake: keys.flake } };
  await (await open(options)).close();
  const restore = backUp('a');
  const link = cuttable();
  const server = await open(options, link);
  const held = await lend(server, 'flake', await lend(server, 'flake'), 60_000);
  restore();

  expect(await codeOf(lend(server, 'flake'))).toBe('STORE_ROLLED_BACK');
  await repair({ store: 'a' }, {}, hurried(platform()));
  expect(record('a', 'nodes.1', `${held.node}`).horizonMs).toBe(held.horizonMs);
});
