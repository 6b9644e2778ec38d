import { describe, expect, it } from 'vitest';
import { repair } from '../../../src/engine/operations.js';
import { codeOf, holding, hurried, world } from '../../harness/world.js';

const keys = { k: { step: 100, maxStep: 100 } };
const number = { as: 'number' };

describe('a database that loses commits', () => {
  it('is fenced for all, takes an advance, and after a repair mints above all that was remembered', async () => {
    const { open, backUp, platform } = world();
    const options = { store: 'a', keys };
    const [finder, bystander] = [await open(options), await open(options)];
    const restore = backUp('a');
    await finder.take('k', 2000);
    const highest = (await bystander.take('k', 3000, number)).at(-1);
    restore();
    expect(await codeOf(finder.take('k', 500))).toBe('STORE_ROLLED_BACK');
    expect(await codeOf(finder.next('k'))).toBe('STORE_ROLLED_BACK');
    const newcomer = await open(options);
    expect(await codeOf(newcomer.next('k'))).toBe('STORE_ROLLED_BACK');
    expect(newcomer.status()).toMatchObject({ ready: false, lanes: [{ state: 'fenced' }] });
    const past = `${Number((await newcomer.keys.get('k')).maxId) + 7}`;
    expect((await newcomer.keys.advance('k', past)).maxId).toBe(past);

    const plan = await repair(options, { margin: 10n, dryRun: true }, platform());
    expect(await codeOf(newcomer.next('k'))).toBe('STORE_ROLLED_BACK');
    const report = await repair(options, { margin: 10n }, platform());
    expect(plan).toMatchObject({ fenced: ['a'], counters: [{ stored: past }] });
    expect(report.counters).toMatchObject([{ key: 'k', margin: '10' }]);
    expect(Number(report.counters[0].remembered)).toBeGreaterThanOrEqual(highest);
    for (const mint of [finder, bystander, newcomer])
      expect(await mint.next('k', number)).toBeGreaterThan(highest + 10);
  });

  it('is noticed by a process that is idle, while the other database carries on', async () => {
    const { open, backUp } = world();
    const mint = await open({ store: ['a', 'b'], keys });
    const restore = backUp('a');
    const ids = await mint.take('k', 1000);
    restore();
    await expect.poll(() => mint.status().lanes.find(({ store }) => store === 'a').state).toBe('fenced');
    ids.push(...(await mint.take('k', 1000)), ...(await (await open({ store: ['a', 'b'] })).take('k', 1000)));
    expect(new Set(ids).size).toBe(3000);
  });

  it('is noticed by an idle process whose latest write moved nothing', async () => {
    const { open, backUp } = world();
    const options = { store: 'a', keys: { t: { kind: 'template', pattern: '{shop}-{seq:6}' } } };
    const [mint, other] = [await open(options), await open(options)];
    await mint.take('t', 1, { params: { shop: 'seen' } });
    await other.take('t', 1000, { params: { shop: 'big' } });
    await other.close();
    const restore = backUp('a');
    await mint.take('t', 50, { params: { shop: 'small' } });
    // This copies 50 to the root counter, which is at 1,000 already.
    await mint.keys.list();
    restore();
    await expect.poll(() => mint.status().lanes[0].state).toBe('fenced');
  });

  it('is noticed in an old row, when the latest writes are all there', async () => {
    const { open, data } = world();
    const mint = await open({ store: 'a', keys: { t: { kind: 'template', pattern: '{shop}-{seq:6}' } } });
    for (const shop of 'abcdef') await mint.next('t', { params: { shop } });
    data('a').counters.delete(JSON.stringify([0, 1, 't', 'a']));
    await expect.poll(() => mint.status().lanes[0].state).toBe('fenced');
  });

  it('has its latest rows checked first after a lost connection', async () => {
    const { open, backUp, dropConnections } = world();
    let reads = 0;
    const options = { store: 'a', keys: { t: { kind: 'template', pattern: '{shop}-{seq:6}' } } };
    const mint = await open(options, ({ method }, run) => {
      if (method === 'counter') reads++;
      return run();
    });
    await Promise.all(Array.from({ length: 500 }, (_, shop) => mint.next('t', { params: { shop } })));
    const restore = backUp('a');
    await mint.next('t', { params: { shop: 'last' } });
    restore();
    dropConnections();
    reads = 0;
    await expect.poll(() => mint.status().lanes[0].state).toBe('fenced');
    expect(reads).toBeLessThan(20);
  });

  it('gets back a key that was made after the backup, secret and all', async () => {
    const { open, backUp, platform, record } = world();
    const mint = await open({ store: 'a' });
    const restore = backUp('a');
    await mint.keys.create('s', { kind: 'template', pattern: '{shop}-{seq:6:scrambled}' });
    const { secret } = record('a', 'keys.1', 's');
    const params = { shop: 'x' };
    const ids = await mint.take('s', 50, { params });
    restore();
    await expect.poll(() => mint.status().lanes[0].state).toBe('fenced');
    expect((await repair({ store: 'a' }, { margin: 0n }, platform())).keys).toEqual(['s']);
    expect(record('a', 'keys.1', 's').secret).toBe(secret);
    ids.push(...(await (await open({ store: 'a' })).take('s', 50, { params })));
    expect(new Set(ids).size).toBe(100);
  });

  it('is noticed in time by a repair that follows it at once', async () => {
    const { open, backUp, platform } = world();
    const mint = await open({ store: 'a', keys });
    const restore = backUp('a');
    const highest = (await mint.take('k', 2000, number)).at(-1);
    await expect.poll(() => mint.status().keys[0].held).toBeGreaterThan(0);
    restore();
    expect((await repair({ store: 'a' }, { margin: 0n }, platform())).fenced).toEqual(['a']);
    expect(await (await open({ store: 'a' })).next('k', number)).toBeGreaterThan(highest);
  });

  it('is noticed through a node number alone', async () => {
    const { open, backUp, platform } = world();
    const mint = await open({ store: 'a' });
    await mint.keys.create('e', { kind: 'snowflake' });
    const restore = backUp('a');
    const before = await mint.next('e', { as: 'bigint' });
    restore();
    await expect.poll(() => codeOf(mint.next('e'))).toBe('STORE_ROLLED_BACK');
    await repair({ store: 'a' }, {}, platform());
    expect(await mint.next('e', { as: 'bigint' })).toBeGreaterThan(before);
  });

  it('is not fenced again after the repair for a grant whose reply came behind the fence', async () => {
    const { open, backUp, platform, data } = world();
    const options = { store: 'a', keys: { k: { strict: true } } };
    const through = holding(({ method, args }) => method === 'reserve' && args[1].count > 0n, 'reply');
    const [finder, slow] = [await open(options), await open(options, through)];
    await slow.next('k');
    const restore = backUp('a');
    await finder.next('k');
    through.armed = true;
    const late = codeOf(slow.next('k'));
    await through.reached;
    restore();
    expect(await codeOf(finder.next('k'))).toBe('STORE_ROLLED_BACK');
    await expect.poll(() => data('a').sections.get('remembered.1')?.size).toBe(2);
    through.release();
    expect(await late).toBe('STORE_ROLLED_BACK');
    await repair(options, { margin: 0n }, platform());
    await expect.poll(() => slow.status().lanes[0].state).toBe('up');
    await expect.poll(() => slow.next('k')).toBe('3');
  });

  it('can be repaired with no fence, by a margin that leaves a small counter most of its room', async () => {
    const { open, platform } = world();
    await (await open({ store: 'a', keys: { big: {}, small: { max: 1000 } } })).close();
    const { fenced, counters } = await repair({ store: 'a' }, {}, hurried(platform()));
    expect(fenced).toEqual([]);
    expect(Object.fromEntries(counters.map(({ key, to }) => [key, to]))).toEqual({ big: '1000000', small: '100' });
    expect(await (await open({ store: 'a' })).next('big')).toBe('1000001');
  });
});

describe('a healthy database is not fenced', () => {
  it('by a stale read', async () => {
    const { open } = world();
    let checks = 0;
    const mint = await open({ store: 'a', keys }, async ({ method, args }, run) => {
      if (method === 'reserve' && args[1].count === 0n && !args[1].create) checks++;
      return method === 'counter' ? { ...(await run()), value: 0n } : run();
    });
    await expect.poll(() => checks).toBeGreaterThan(1);
    expect(await mint.take('k', 300)).toHaveLength(300);
  });

  it('by a write whose reply was overtaken', async () => {
    const { open } = world();
    const through = holding(({ method }) => method === 'reserve', 'reply');
    const mint = await open({ store: 'a', keys: { k: { step: 100 } } }, through);
    through.armed = true;
    const slow = mint.ranges('k', 500).then(({ ranges }) => ranges);
    await through.reached;
    expect((await mint.ranges('k', 500)).ranges).toEqual([{ first: 601n, last: 1100n }]);
    through.release();
    expect(await slow).toEqual([{ first: 101n, last: 600n }]);
    expect(mint.status().lanes[0].state).toBe('up');
  });
});
