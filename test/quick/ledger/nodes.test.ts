import { expect, it, onTestFinished, vi } from 'vitest';
import { Lease } from '../../../src/ledger/nodes/lease.js';
import { codeOf, cuttable, holding, world } from '../../harness/world.js';

const coarse = { kind: 'snowflake', layout: { unitMs: 1000, timeBits: 32, nodeBits: 4, sequenceBits: 2 } };
const keys = { fine: { kind: 'snowflake' }, coarse };

it('pulls the horizon back to the end of the last tick that any key used', async () => {
  const { open, record } = world();
  const mint = await open({ store: 'a', keys });
  const [last] = (await mint.take('coarse', 5)).slice(-1);
  const { time } = await mint.decode('coarse', last);
  await mint.next('fine');
  await mint.close();
  expect(record('a', 'nodes.1', '0').holder).toBeNull();
  expect(record('a', 'nodes.1', '0').horizonMs).toBeGreaterThanOrEqual(time.getTime() + 1000);
  const next = await open({ store: 'a', keys });
  expect(next.status().node).toBe(0);
  expect(BigInt(await next.next('coarse'))).toBeGreaterThan(BigInt(last));
});

it("does not renew over another's claim that has its version again after a repair", async () => {
  const { open, data, edit, record } = world();
  const cut = cuttable();
  const mint = await open({ store: 'a', keys }, cut);
  cut.cut = true;
  const horizonMs = Date.now() + 3_600_000;
  const another = { ...record('a', 'nodes.1', '0'), claim: 'another', horizonMs };
  data('a').sections.get('nodes.1').get('0').body = JSON.stringify(another);
  edit('a', 'cluster', 'stamp.1', (stamp) => ({ ...stamp, repair: 'done' }));

  cut.cut = false;
  await expect.poll(() => mint.status().node).toBe(1);
  expect(record('a', 'nodes.1', '0')).toEqual(another);
});

it('never pulls the horizon below the start of its window', async () => {
  const { open, record, data } = world();
  await (await open({ store: 'a', keys })).close();
  const horizonMs = Date.now() + 3_600_000;
  data('a').sections.get('nodes.1').get('0').body = JSON.stringify({ ...record('a', 'nodes.1', '0'), horizonMs });
  await (await open({ store: 'a', keys, node: 0 })).close();
  expect(record('a', 'nodes.1', '0').horizonMs).toBe(horizonMs);
  const mint = await open({ store: 'a', keys, node: 0 });
  expect((await mint.decode('fine', await mint.next('fine'))).time.getTime()).toBeGreaterThanOrEqual(horizonMs);
});

it('carries on from a later tick when it has to take a lower number', async () => {
  const { open, data } = world();
  const first = await open({ store: 'a', keys });
  const mint = await open({ store: 'a', keys });
  await first.close();
  const stolen = data('a').sections.get('nodes.1').get('1');
  Object.assign(stolen, { version: 99, body: JSON.stringify({ ...JSON.parse(stolen.body), claim: 'another' }) });
  const ids = [];
  while (mint.status().node !== 0) {
    ids.push(await mint.next('coarse', { as: 'bigint' }));
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
  ids.push(await mint.next('coarse', { as: 'bigint' }));
  expect((await mint.decode('coarse', ids[0])).node).toBe(1);
  expect(ids.filter((id, i) => i > 0 && id <= ids[i - 1])).toEqual([]);
});

it('keeps its number when a renewal applied but its reply was lost', async () => {
  const { open, record } = world();
  const through = holding(({ method, args }) => method === 'put' && args[0].section === 'nodes.1', 'reply');
  const mint = await open({ store: 'a', keys, timeoutMs: 1500 }, through);
  through.armed = true;
  await through.reached;
  const { horizonMs, claim } = record('a', 'nodes.1', '0');
  await expect.poll(() => record('a', 'nodes.1', '0').horizonMs).toBeGreaterThan(horizonMs);
  expect(record('a', 'nodes.1', '0').claim).toBe(claim);
  expect(mint.status().node).toBe(0);
});

it('grows its window for a key that is first used after the number was taken', async () => {
  const { open } = world();
  const mint = await open({ store: 'a' });
  await mint.takeNode();
  await mint.keys.create('late', { kind: 'snowflake' });
  await mint.next('late');
  await expect.poll(() => mint.status().keys[0].runwaySeconds).toBeGreaterThan(6);
});

it('leaves no queue behind callers who gave up on a store that hangs', async () => {
  const { open } = world();
  let hangs = false;
  const mint = await open({ store: 'a', timeoutMs: 1000 }, (_, run) => (hangs ? new Promise(() => {}) : run()));
  await mint.keys.create('late', { kind: 'snowflake' });
  const acquire = vi.spyOn(Lease.prototype, 'acquire');
  onTestFinished(() => acquire.mockRestore());
  hangs = true;
  const codes = await Promise.all(Array.from({ length: 500 }, () => codeOf(mint.generator('late'))));
  expect(new Set(codes)).toEqual(new Set(['STORE_UNAVAILABLE']));
  expect(acquire.mock.calls.length).toBeLessThanOrEqual(2);
});

/** Gives a number to a rival that will hold it for an hour, or frees it. */
function setHolder({ data }, node, holder) {
  const record = {
    holder,
    claim: 'rival',
    host: 'rival',
    horizonMs: holder ? Date.now() + 3_600_000 : 0,
    renewedAtMs: 0,
  };
  const records = data('a').sections.get('nodes.1');
  const version = (records.get(`${node}`)?.version ?? 0) + 1;
  records.set(`${node}`, { name: `${node}`, body: JSON.stringify(record), version });
}

it('goes on claiming after it has lost its number and a claim has failed', async () => {
  const staged = world();
  let [failing, failures] = [false, 0];
  const mint = await staged.open({ store: 'a', keys }, ({ method, args }, run) => {
    if (failing && method === 'list' && args[0] === 'nodes.1' && failures++ === 0) throw new Error('reset');
    return run();
  });
  failing = true;
  setHolder(staged, 0, 'rival:1');
  await expect.poll(() => mint.status().node).toBe(1);
  expect(failures).toBeGreaterThan(1);
});

it.each([
  ['a snowflake', { kind: 'snowflake', layout: { nodeBits: 1 } }, 2],
  ['a template', { kind: 'template', pattern: '{node:1}-{seq}', step: 100 }, 10],
])('gets a number that fits %s whose callers never wait', async (_, narrow, numbers) => {
  const staged = world();
  const mint = await staged.open({ store: 'a', keys: { fine: keys.fine } });
  await mint.keys.create('narrow', narrow);
  const generator = await mint.generator('narrow');
  for (let node = 0; node < numbers; node++) setHolder(staged, node, 'rival:1');
  await expect.poll(() => mint.status().node).toBe(numbers);
  expect(generator.tryNext()).toBeUndefined();

  setHolder(staged, 1, null);
  await expect.poll(() => generator.tryNext()).toBeDefined();
  expect(mint.status().node).toBe(1);
});
