import { describe, expect, it } from 'vitest';
import { expectRising, failure, Rig, times } from '../../harness/rig.js';

const snowflake = (layout) => ({ kind: 'snowflake', layout });

describe('a layout', () => {
  it.each([
    ['twiter', 'Did you mean "twitter"'],
    [{ nodeBit: 5 }, 'layout.nodeBit', 'Did you mean "nodeBits"'],
    [{ timeBits: 42 }, '64 bits', '63'],
    [{ timeBits: 0 }, 'layout.timeBits: 0'],
    [{ nodeBits: -1 }, 'layout.nodeBits: -1'],
    [{ sequenceBits: 1.5 }, 'layout.sequenceBits: 1.5'],
    [{ unitMs: 0 }, 'layout.unitMs: 0', '1 to 1000'],
    [{ unitMs: 1001 }, 'layout.unitMs: 1001'],
    [{ nodeLast: 1 }, 'layout.nodeLast'],
    [{ epoch: 'yesterday' }, 'layout.epoch', 'ISO'],
    [{ epoch: '2026-02-30' }, 'layout.epoch', '2026-02-30'],
    [{ epoch: -1 }, 'layout.epoch: -1'],
    [{ epoch: '2026-06-02' }, 'layout.epoch', 'in the future'],
    [{ timeBits: 30 }, 'ran out at 2026-01-13'],
    [7, 'layout', '7'],
  ])('is refused: %j', async (layout, ...parts) => {
    const { keys } = await new Rig({ now: '2026-06-01' }).open();
    await failure(keys.create('k', snowflake(layout)), 'INVALID_ARGUMENT', ...parts);
  });

  it.each([
    1704067200000,
    '1704067200000',
    '2024-01-01',
    '2024-01-01T00:00:00',
    '2024-01-01T08:00:00+08:00',
    new Date(1704067200000),
  ])('reads the epoch %j as one instant', async (epoch) => {
    const { keys } = await new Rig().open();
    expect((await keys.create('k', snowflake({ epoch }))).layout.epoch).toBe(1704067200000);
  });

  it.each([
    ['default', '2095-09-07', 1024, 4_096_000],
    ['js-safe', '2113-02-08', 128, 25_600],
    ['twitter', '2080-07-10', 1024, 4_096_000],
    ['leaf', '2080-07-10', 1024, 4_096_000],
    ['discord', '2154-05-15', 1024, 4_096_000],
    ['sonyflake', '2188-11-16', 65_536, 25_600],
  ])('%s mints, and shows its end, nodes and rate', async (layout, end, nodes, idsPerSecond) => {
    const rig = new Rig({ now: '2026-06-01' });
    rig.stopClock();
    const mint = await rig.open({ node: 9, keys: { k: snowflake(layout) } });
    const { capacity } = await mint.keys.get('k');
    expect([capacity.endsAt.toISOString().slice(0, 10), capacity.nodes, capacity.idsPerSecond]).toEqual([
      end,
      nodes,
      idsPerSecond,
    ]);
    const ids = await mint.take('k', 1000);
    expectRising(ids);
    const { time, node } = await mint.decode('k', ids[0]);
    expect(node).toBe(9);
    expect(Math.abs(time.getTime() - rig.nowMs())).toBeLessThan(10);
  });

  it('mints until its time runs out, and is then EXHAUSTED', async () => {
    const rig = new Rig();
    rig.stopClock();
    const endsAt = new Date(rig.nowMs() + 2000);
    const keys = { k: snowflake({ epoch: endsAt.getTime() - 2 ** 20, timeBits: 20 }), other: {} };
    const mint = await rig.open({ keys });
    expect((await mint.keys.get('k')).capacity.endsAt).toEqual(endsAt);
    rig.skip(1999);
    expect((await mint.decode('k', await mint.next('k'))).time.getTime()).toBe(endsAt.getTime() - 1);
    rig.skip(1);
    await failure(mint.next('k'), 'EXHAUSTED', endsAt.toISOString());
    expect(await (await rig.open({ keys })).next('other')).toBe('1001');
  });
});

describe('snowflakes', () => {
  it('rise through 5,000,000 in a tight loop', async () => {
    const mint = await new Rig().open({ keys: { k: snowflake() } });
    const k = await mint.generator('k', { as: 'bigint' });
    let [last, falls] = [-1n, 0];
    for (let i = 0; i < 5_000_000; i++) {
      const id = k.tryNext() ?? (await k.next());
      if (id <= last) falls++;
      last = id;
    }
    expect([falls, mint.status().keys[0].minted]).toEqual([0, 5_000_000]);
  });

  it('run at most a second ahead of the clock, and then wait for it', async () => {
    const rig = new Rig();
    rig.stopClock();
    const k = await (await rig.open({ keys: { k: snowflake({ sequenceBits: 2 }) } })).generator('k', { as: 'bigint' });
    const ids = [];
    for (let id = k.tryNext(); id !== undefined; id = k.tryNext()) ids.push(id);
    expect(Date.UTC(2026, 0) + Number(ids.at(-1) >> 12n) - rig.nowMs()).toBe(1000);
    const waiting = k.next();
    rig.skip(1);
    expectRising([...ids, await waiting]);
  });

  it('spread evenly mod 2, 4 and 16 at one a millisecond', async () => {
    const rig = new Rig();
    rig.stopClock();
    const k = await (await rig.open({ keys: { k: snowflake() } })).generator('k', { as: 'bigint' });
    const ids = [];
    while (ids.length < 32_000) {
      rig.skip(1);
      ids.push(await k.next());
    }
    for (const n of [2, 4, 16]) {
      const shares = times(
        n,
        (bucket) => (ids.filter((id) => Number(id % BigInt(n)) === bucket).length * n) / ids.length,
      );
      expect(Math.max(...shares.map((share) => Math.abs(share - 1)))).toBeLessThan(0.2);
    }
  });
});

describe('node numbers', () => {
  const keys = { k: snowflake({ nodeBits: 1 }) };

  it('are assigned, listed, refused when all are held, and free again after a clean stop', async () => {
    const rig = new Rig();
    const [first, second] = [await rig.open({ keys }), await rig.open({ keys })];
    const held = {
      holder: expect.stringContaining(`:${process.pid}`),
      horizon: expect.any(Date),
      renewedAt: expect.any(Date),
      clockOffsetMs: expect.any(Number),
    };
    expect(await first.nodes()).toMatchObject([
      { node: 0, ...held },
      { node: 1, ...held },
    ]);
    expect((await failure(rig.open({ keys }), 'NO_FREE_NODE', 'idmint nodes')).retryable).toBe(true);
    const before = await first.take('k', 10_000);
    await first.close();
    expect((await second.nodes())[0].holder).toBe(null);
    const third = await rig.open({ keys });
    expect(third.status().node).toBe(0);
    expectRising([...before, await third.next('k')]);
  });

  it('that are fixed are refused to a second live process', async () => {
    const rig = new Rig();
    await rig.open({ keys, node: 1 });
    await failure(rig.open({ keys, node: 1 }), 'NODE_IN_USE', 'Node 1', `:${process.pid}`);
  });
});
