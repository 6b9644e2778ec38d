import { describe, expect, it } from 'vitest';
import { migrate, repair } from '../../../src/engine/operations.js';
import { codeOf, holding, world } from '../../harness/world.js';

const store = { store: 'a' };
const fenced = (mint) => expect.poll(() => mint.status().lanes[0].state).toBe('fenced');
const steps = { step: 100, maxStep: 100 };

describe('after a restore', () => {
  it.each(['minted from', 'only knew'])(
    'a key that a running process %s outlives one made again, secret and all',
    async (how) => {
      const { open, backUp, platform, record } = world();
      const keys = { s: { kind: 'template', pattern: '{seq:6:scrambled}' } };
      const mint = await open(store);
      const restore = backUp('a');
      const { createdAt } = await mint.keys.create('s', keys.s);
      const { secret } = record('a', 'keys.1', 's');
      const ids = new Set(how === 'minted from' ? await mint.take('s', 2500) : []);
      await expect.poll(() => Date.now()).toBeGreaterThan(createdAt.getTime() + 50);
      restore();
      await (await open({ ...store, keys })).close();
      await fenced(mint);
      expect((await repair(store, {}, platform())).keys).toEqual(['s']);
      // The repair cannot know that the second key gave no ID, so it retires the first.
      expect(record('a', 'keys.1', 's')).toMatchObject({ secret, retired: true });
      await mint.keys.create('s');
      expect((await (await open(store)).take('s', 2500)).filter((id) => ids.has(id))).toEqual([]);
    },
  );

  it.each(['alone', 'beside a later change'])('a lost advance is put back %s', async (how) => {
    const { open, backUp, platform } = world();
    const keys = { k: {}, t: { kind: 'template', pattern: '{shop}-{seq}' } };
    const params = { shop: 'x' };
    const mint = await open({ ...store, keys });
    const restore = backUp('a');
    const admin = await open(store);
    await admin.keys.advance('k', 50_000);
    await admin.keys.advance('t', 5000, { params });
    await admin.close();
    await mint.keys.list();
    restore();
    await fenced(mint);
    if (how !== 'alone') {
      await expect.poll(() => repair(store, { dryRun: true }, platform())).toMatchObject({ keys: ['k', 't'] });
      const operator = await open(store);
      await operator.keys.advance('k', 7);
      await operator.keys.advance('t', 7, { params });
    }
    await repair(store, { margin: 0n }, platform());
    const newcomer = await open(store);
    expect(await newcomer.next('k', { as: 'number' })).toBeGreaterThan(50_000);
    expect(await newcomer.next('t', { params })).toBe('x-5001');
  });

  it('a lost change is fenced though the reply to its proof is lost too', async () => {
    const { open, backUp } = world();
    const admin = await open({ ...store, keys: ['k'] });
    const restore = backUp('a');
    await admin.keys.advance('k', 50_000);
    await admin.close();
    let lost = 0;
    const mint = await open(store, async ({ method, args }, run) => {
      const result = await run();
      if (method === 'put' && args[0].section === 'keys.1' && lost++ === 0) throw new Error('reset');
      return result;
    });
    restore();
    await fenced(mint);
    expect(lost).toBe(2);
  });

  it('a process that is ahead of the store fences it, and is not left deaf to changes', async () => {
    const { open, backUp } = world();
    const admin = await open(store);
    await admin.keys.create('k');
    const restore = backUp('a');
    for (const description of ['1', '2']) await admin.keys.update('k', { description });
    await admin.close();
    const mint = await open(store);
    restore();
    await (await open(store)).keys.advance('k', 50_000);
    await fenced(mint);
  });

  it('a range is reserved above a lost advance in one write', async () => {
    const { open, backUp } = world();
    const admin = await open(store);
    await admin.keys.create('k');
    const restore = backUp('a');
    await admin.keys.advance('k', 1e12);
    await admin.close();
    const mint = await open(store);
    restore();
    expect((await mint.ranges('k', 1000)).ranges).toEqual([{ first: 10n ** 12n + 1n, last: 10n ** 12n + 1000n }]);
  });

  it('a fence that goes up between the plan and the seal stops a migration', async () => {
    const { open, backUp, platform, record } = world();
    const mint = await open({ ...store, keys: { k: steps } });
    const through = holding(({ database, args }) => database === 'b' && args[0]?.name === 'stamp.2');
    through.armed = true;
    const restore = backUp('a');
    await mint.take('k', 500);
    const moving = codeOf(migrate(store, { store: 'b' }, undefined, platform(through)));
    await through.reached;
    restore();
    await expect.poll(() => record('a', 'cluster', 'stamp.1').state).toBe('fenced');
    through.release();
    expect(await moving).toBe('STORE_ROLLED_BACK');
    expect(record('a', 'cluster', 'stamp.1').state).toBe('fenced');
  });
});
