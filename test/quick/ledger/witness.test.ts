import { describe, expect, it } from 'vitest';
import { repair } from '../../../src/engine/operations.js';
import { codeOf, holding, world } from '../../harness/world.js';

const keys = { k: { step: 100, maxStep: 100 }, strict: { strict: true } };
const options = { store: 'a', witness: 'w:', keys };
const number = { as: 'number' };
const lossesOf = (mint) => Object.fromEntries(mint.status().losses.map(({ store, count }) => [store, count]));
const reserving = (name) => (call) => call.database === name && call.method === 'reserve' && call.args[1].count > 0n;
const rootOf = (data, key) => [...data.counters.values()].find((row) => row.key === key && row.counter === '').value;

describe('a counter with a witness', () => {
  it.each(['a', 'w:'])('repeats nothing when %s is restored with nothing running', async (name) => {
    const { open, backUp } = world();
    const scoped = { ...options, keys: { ...keys, t: { kind: 'template', pattern: '{shop}-{seq:6}' } } };
    const mintAll = async () => {
      const mint = await open(scoped);
      const ids = [
        await mint.take('k', 250),
        await mint.take('strict', 3),
        await mint.take('t', 5, { params: { shop: 'x' } }),
      ];
      await mint.close();
      return ids;
    };
    await (await open(scoped)).close();
    const restore = backUp(name);

    const before = await mintAll();
    restore();
    const after = await mintAll();
    for (const [i, ids] of before.entries()) expect(new Set([...ids, ...after[i]]).size).toBe(2 * ids.length);
  });

  it('reports a loss of exactly one reservation, once, as a warning', async () => {
    const { open, backUp } = world();
    const first = await open(options);
    const restore = backUp('a');
    expect(await first.next('strict')).toBe('1');
    await first.close();
    restore();

    const warnings = [];
    const ignore = () => {};
    const logger = { debug: ignore, info: ignore, error: ignore, warn: (fields) => warnings.push(fields) };
    const mint = await open({ ...options, logger });
    expect(await mint.take('strict', 2)).toEqual(['2', '3']);
    expect(lossesOf(mint)).toEqual({ a: 1, 'w:': 0 });
    expect(warnings).toEqual([{ store: 'a', command: 'idmint repair --store a --witness w:' }]);
  });

  it.each(['a', 'w:'])('goes on rising, with no error, when %s is restored under it', async (name) => {
    const { open, backUp } = world();
    const mint = await open(options);
    const restore = backUp(name);
    const ids = await mint.take('k', 1000, number);
    restore();
    ids.push(...(await mint.take('k', 1000, number)));

    expect(ids).toEqual([...new Set(ids)].sort((x, y) => x - y));
    expect(lossesOf(mint)).toEqual({ a: 0, 'w:': 0, [name]: 1 });
    expect(mint.status().lanes).toMatchObject([{ state: 'up', store: 'a', witness: 'w:' }]);
  });

  it('repeats nothing when its database splits into two primaries', async () => {
    const { open, data } = world();
    await (await open(options)).close();
    Object.assign(data('twin'), structuredClone({ ...data('a') }));

    const mints = [await open(options), await open({ ...options, store: 'twin' })];
    const ids = await Promise.all(mints.flatMap((mint) => [mint.take('k', 2000), mint.take('strict', 50)]));
    expect(new Set([...ids[0], ...ids[2]]).size).toBe(4000);
    expect(new Set([...ids[1], ...ids[3]]).size).toBe(100);
  });

  it('mints nothing until the witness has answered', async () => {
    const { open } = world();
    const hold = holding(reserving('w:'), 'reply');
    const mint = await open(options, hold);
    hold.armed = true;
    const next = mint.next('strict');
    await hold.reached;

    expect(await (await open(options)).next('strict')).toBe('2');
    expect(mint.status().keys.find(({ name }) => name === 'strict').minted).toBe(0);
    hold.release();
    expect(await next).toBe('1');
  });

  it('waits for a reservation that came first at the lane, and so loses no value', async () => {
    const { open } = world();
    const hold = holding(reserving('w:'));
    const slow = await open(options, hold);
    let reads = 0;
    const quick = await open(options, ({ database, method }, run) => {
      if (!hold.armed && database === 'w:' && method === 'counter' && ++reads === 3) hold.release();
      return run();
    });

    hold.armed = true;
    reads = -Infinity;
    const first = slow.next('strict');
    await hold.reached;
    reads = 0;
    expect(await Promise.all([first, quick.next('strict')])).toEqual(['1', '2']);
  });

  it('reserves no more of a strict key than its callers use, so that a rival cannot bar the return', async () => {
    const { open } = world();
    const hold = holding(reserving('a'), 'reply');
    let reserved = 0n;
    const counting = (call, run) => {
      if (reserving('a')(call)) reserved += call.args[1].count;
      return hold(call, run);
    };
    const mint = await open({ ...options, keys: { s: { strict: true, step: 1, maxStep: 4 } } }, counting);

    hold.armed = true;
    const split = mint.take('s', 5);
    await hold.reached;
    const later = [mint.take('s', 2), mint.generator('s')];
    hold.release();
    await Promise.all([split, ...later]);
    expect(reserved).toBe(7n);
  });

  it('takes a crash between the two writes for no loss', async () => {
    const { open } = world();
    const hold = holding(reserving('w:'));
    const stalled = await open(options, hold);
    hold.armed = true;
    const late = stalled.next('strict');
    await hold.reached;

    const mint = await open(options);
    expect(await mint.next('strict')).toBe('2');
    hold.release();
    expect(await late).toBe('3');
    for (const each of [mint, stalled]) expect(lossesOf(each)).toEqual({ a: 0, 'w:': 0 });
  });

  it('stays patient after an advance has overtaken a reservation', async () => {
    const { open } = world();
    const hold = holding(reserving('w:'));
    const mint = await open(options, hold);
    hold.armed = true;
    const next = mint.next('strict');
    await hold.reached;

    await (await open(options)).keys.advance('strict', 100);
    hold.release();
    expect(await next).toBe('101');
    expect(mint.status().healing).toBe(false);
  });

  it('has each row wait for its own turn, and hold up no other of its batch', async () => {
    const { open } = world();
    const scoped = { ...options, keys: { t: { scoped: true, strict: true } } };
    const hold = holding((call) => reserving('w:')(call) && call.args[0].counter === 'busy');
    const [first, second] = [await open(scoped, hold), await open(scoped)];
    hold.armed = true;
    const earlier = first.next('t', { scope: 'busy' });
    await hold.reached;

    const order = [];
    const calls = ['busy', 'b', 'c'].map((scope) => second.next('t', { scope }).finally(() => order.push(scope)));
    await Promise.all(calls.slice(1));
    hold.release();
    expect(await Promise.all([earlier, ...calls])).toEqual(['1', '2', '1', '1']);
    expect(order).toEqual(['b', 'c', 'busy']);
  });

  it('mints what it holds while the witness is down, and wastes no range on each try', async () => {
    const { open, down, data } = world();
    const mint = await open({ ...options, timeoutMs: 3000 });
    expect(await mint.next('strict')).toBe('1');
    down.add('w:');

    expect(await mint.next('k')).toBe('1');
    expect(await codeOf(mint.next('strict'))).toBe('STORE_UNAVAILABLE');
    expect(mint.status().lanes).toMatchObject([{ state: 'down', error: expect.stringContaining('w:') }]);
    expect(rootOf(data('a'), 'strict')).toBeLessThanOrEqual(2n);

    down.delete('w:');
    await expect.poll(() => codeOf(mint.next('strict'))).toBe('ok');
  });

  it('shows maxId, and checks `after`, by the higher of the two', async () => {
    const { open, backUp } = world();
    const first = await open(options);
    const restore = backUp('a');
    await first.keys.advance('k', 50_000_000);
    await first.close();
    restore();

    const mint = await open({ store: 'a', witness: 'w:' });
    expect((await mint.keys.get('k')).maxId).toBe('50000000');
    expect((await mint.keys.list())[0].maxId).toBe('50000000');
    expect((await mint.ranges('k', 1, 50_000_000n, 1)).ranges).toMatchObject([{ first: 50_000_001n }]);
  });

  it('is fenced if both lose what a process remembers, until a repair with a margin', async () => {
    const { open, backUp, withoutPauses } = world();
    const mint = await open(options);
    const restores = [backUp('a'), backUp('w:')];
    const highest = (await mint.take('k', 1000, number)).at(-1);
    for (const restore of restores) restore();

    expect(await codeOf(mint.take('k', 1000))).toBe('STORE_ROLLED_BACK');
    const report = await repair(options, {}, withoutPauses());
    expect(report).toMatchObject({ lifted: true, fenced: ['a'] });
    expect(await mint.next('k', number)).toBeGreaterThan(highest);
  });
});

describe('a hand-back with a witness', () => {
  it('returns unused values to both', async () => {
    const { open, data } = world();
    const mint = await open(options);
    await mint.take('k', 7);
    await mint.close();
    expect([rootOf(data('a'), 'k'), rootOf(data('w:'), '@0/k')]).toEqual([7n, 7n]);
    expect(await (await open(options)).next('k')).toBe('8');
  });

  it('does not look like a loss when its request reaches the lane twice', async () => {
    const { open } = world();
    const twice = async ({ database, method }, run) => {
      if (database === 'a' && method === 'handBack') await run();
      return run();
    };
    const mint = await open(options, twice);
    await mint.take('k', 7);
    await mint.close();

    const later = await open(options);
    expect(await later.next('k')).toBe('8');
    expect(lossesOf(later)).toEqual({ a: 0, 'w:': 0 });
  });

  it('leaves a restored lane alone if the witness has granted more since', async () => {
    const { open, backUp, data } = world();
    const early = await open(options);
    const restore = backUp('a');
    const held = rootOf(data('a'), 'k');
    await (await open(options)).take('k', 500);
    restore();

    await early.close();
    expect(rootOf(data('a'), 'k')).toBeGreaterThanOrEqual(held);
    expect(rootOf(data('w:'), '@0/k')).toBeGreaterThanOrEqual(held + 500n);
  });

  it('raises the witness again if another has reserved at the lane meanwhile', async () => {
    const { open, data } = world();
    const leaving = await open(options);
    const held = rootOf(data('a'), 'k');
    const hold = Object.assign(holding(reserving('a'), 'reply'), { armed: true });
    const opening = open(options, hold);
    await hold.reached;

    await leaving.close();
    expect(rootOf(data('w:'), '@0/k')).toBe(held);
    hold.release();
    expect(await (await opening).next('k')).toBe(`${held + 1n}`);
  });
});

describe('peers', () => {
  const peers = { store: ['a', 'b', 'c'], witness: 'peers', keys };

  it('keep their own lanes apart from those that they witness', async () => {
    const { open } = world();
    const mint = await open({ ...peers, tables: 2 });
    expect(await mint.take('k', 1200, number)).toEqual(Array.from({ length: 1200 }, (_, i) => i + 1));
    expect(Object.values(lossesOf(mint))).toEqual([0, 0, 0]);
  });

  it.each([
    ['a', 'b'],
    ['a', 'c'],
  ])('repeat nothing with %s down and %s restored', async (away, restored) => {
    const { open, backUp, down } = world();
    const first = await open(peers);
    const restore = backUp(restored);
    const ids = await first.take('k', 2000);
    await first.close();
    restore();
    down.add(away);

    ids.push(...(await (await open(peers)).take('k', 2000)));
    expect(new Set(ids).size).toBe(4000);
  });
});
