import { describe, expect, it } from 'vitest';
import { migrate, repair } from '../../../src/engine/operations.js';
import { sleep } from '../../harness/rig.js';
import { codeOf, dyingAt, holding, hurried, world } from '../../harness/world.js';

const keys = {
  orders: { step: 10, maxStep: 10 },
  invoices: { kind: 'template', pattern: '{shop}-{seq:4}', strict: true },
  hidden: { kind: 'template', pattern: '{seq:6:scrambled}' },
  events: { kind: 'snowflake' },
  old: {},
};
const shop = { params: { shop: 'x' } };

describe.each([
  ['one database to another', { store: ['a'] }, { store: ['b'] }],
  ['two databases to three', { store: ['a', 'b'] }, { store: ['c', 'b', 'a'] }],
  ['four lanes to one', { store: ['a', 'b'], tables: 2 }, { store: ['b'], tables: 1 }],
  ['one table to three', { store: ['a'] }, { store: ['a'], tables: 3 }],
])('%s', (_, from, to) => {
  it('can be killed at any write and run again, and old and new never overlap', async () => {
    for (let writes = 0, died = true; died; writes++) {
      const { open, platform } = world();
      const old = await open({ ...from, keys });
      await old.take('old', 5);
      await old.keys.retire('old');
      const ids = [...(await old.take('orders', 45)), ...(await old.take('hidden', 20))];
      await old.take('invoices', 41, shop);

      const through = dyingAt(writes);
      await codeOf(migrate(from, to, undefined, platform(through)));
      died = through.died;
      // Whichever side is open at this point may mint.
      const early = await open({ ...to, initialize: false, timeoutMs: 200 }).catch(() => undefined);
      const taking = [old, early].map(async (side) =>
        ids.push(...((await side?.take('orders', 35).catch(() => [])) ?? [])),
      );
      await Promise.race([Promise.all(taking), sleep(20)]);
      await migrate(from, to, undefined, platform());
      await Promise.all(taking);

      const moved = await open({ ...to, keys, initialize: false });
      ids.push(...(await moved.take('orders', 100)), ...(await moved.take('hidden', 200)));
      // With no new address to learn, the old process follows.
      const afterMove = to.store.every((url) => from.store.includes(url)) ? 'ok' : 'STORE_MOVED';
      const takeMore = async () => {
        for (let n = 0; n < 100; n++) ids.push(await old.next('orders'));
      };
      expect(await codeOf(takeMore())).toBe(afterMove);
      expect(new Set(ids).size).toBe(ids.length);
      expect(await moved.next('invoices', shop)).toBe('x-0042');
      expect(await codeOf(moved.next('old'))).toBe('KEY_RETIRED');
      expect(moved.status().node).not.toBe(old.status().node);
      expect(await codeOf(open(from))).toBe(afterMove);
      await Promise.all([old.close(), moved.close()]);
    }
  });
});

it('is final: neither a repair nor another move undoes it', async () => {
  const { open, platform } = world();
  await open({ store: 'a', keys });
  await migrate({ store: 'a' }, { store: 'b' }, undefined, platform());
  expect(await codeOf(repair({ store: 'a' }, {}, platform()))).toBe('STORE_MOVED');
  expect(await codeOf(migrate({ store: 'a' }, { store: 'c' }, undefined, platform()))).toBe('STORE_MOVED');
});

it('cannot be undone by a repair that began before the seal', async () => {
  const { open, platform } = world();
  await open({ store: 'a', keys });
  const through = holding(({ method, args }) => method === 'put' && args[0].name === 'stamp.1');
  through.armed = true;
  const repaired = codeOf(repair({ store: 'a' }, { margin: 5n }, hurried(platform(through))));
  await through.reached;
  await migrate({ store: 'a' }, { store: 'b' }, undefined, platform());
  through.release();
  expect(await repaired).toBe('STORE_UNAVAILABLE');
  expect(await codeOf(open({ store: 'a' }))).toBe('STORE_MOVED');
});

it('lets one of two rival moves win', async () => {
  const { open, platform } = world();
  await open({ store: ['a', 'b'], keys });
  const moves = ['c', 'd'].map((store) => codeOf(migrate({ store: ['a', 'b'] }, { store }, undefined, platform())));
  expect((await Promise.all(moves)).sort()).toEqual(['STORE_MOVED', 'ok']);
  const opened = await Promise.all(['c', 'd'].map((store) => codeOf(open({ store }))));
  expect(opened.sort()).toEqual(['STORE_UNAVAILABLE', 'ok']);
});

it('moves back to where it was', async () => {
  const { open, platform } = world();
  const ids = [];
  for (const [store, next] of ['ab', 'ba', 'ab']) {
    const mint = await open({ store, keys });
    ids.push(...(await mint.take('orders', 3)));
    await mint.close();
    await migrate({ store }, { store: next }, undefined, platform());
  }
  expect(ids.join()).toBe('1,2,3,4,5,6,7,8,9');
});

it('leaves the source open when the target is refused', async () => {
  const { open, platform, down } = world();
  const mint = await open({ store: 'a', keys });
  await open({ store: 'other' });
  down.add('dead');
  const codes = [];
  for (const store of ['other', 'a', 'dead', ['b', 'b#again']]) {
    codes.push(await codeOf(migrate({ store: 'a' }, { store }, undefined, platform())));
  }
  expect(codes).toEqual(['STORE_MISMATCH', 'INVALID_ARGUMENT', 'STORE_UNAVAILABLE', 'STORE_MISMATCH']);
  expect(await mint.take('orders', 100)).toHaveLength(100);
});

it('does not let a first start on the target run beside it', async () => {
  const { open, platform } = world();
  await open({ store: 'a', keys });
  const through = holding(({ method, args }) => method === 'put' && args[0].name === 'stamp.1');
  through.armed = true;
  const started = codeOf(open({ store: 'b', keys }, through));
  await through.reached;
  await migrate({ store: 'a' }, { store: 'b' }, undefined, platform());
  through.release();
  expect(await started).toBe('STORE_MISMATCH');
  expect(await (await open({ store: 'b' })).next('orders')).toBe('11');
});

it('tells a start that read one source before the seal, and another after the move, that the store moved', async () => {
  const { open, platform } = world();
  const store = ['a', 'b'];
  await open({ store, keys });
  const through = holding(({ database }) => database === 'b');
  through.armed = true;
  const started = codeOf(open({ store, timeoutMs: 120_000 }, through));
  await through.reached;
  await migrate({ store }, { store: ['b', 'c'] }, undefined, platform());
  through.release();
  expect(await started).toBe('STORE_MOVED');
});
