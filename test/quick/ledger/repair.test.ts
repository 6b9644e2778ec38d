import { describe, expect, it } from 'vitest';
import { migrate, repair } from '../../../src/engine/operations.js';
import { codeOf, holding, hurried, world } from '../../harness/world.js';

const number = { as: 'number' };
const invoices = { kind: 'template', pattern: '{shop}-{seq:6}' };
const shop = (name, date) => ({ params: { shop: name, date } });

describe('a margin', () => {
  const options = { store: 'a', keys: { orders: {}, short: { kind: 'template', pattern: '{seq:6}' } } };

  it.each([500_000n, 1_200_000n])(
    'of %d, which takes most of a counter, is refused and changes nothing',
    async (margin) => {
      const { open, platform, data } = world();
      await (await open(options)).close();
      const before = structuredClone({ ...data('a') });
      await expect(repair(options, { margin }, hurried(platform()))).rejects.toMatchObject({
        code: 'INVALID_ARGUMENT',
        message: expect.stringContaining('--margin short=N and N at most 499999'),
      });
      expect({ ...data('a') }).toEqual(before);
    },
  );

  it('can be given for one key', async () => {
    const { open, platform } = world();
    await (await open(options)).close();
    await repair(options, { margin: 1_200_000n, keyMargins: new Map([['short', 200n]]) }, hurried(platform()));
    const mint = await open(options);
    expect([await mint.next('orders'), await mint.next('short')]).toEqual(['1200001', '000201']);
    const misspelt = { keyMargins: new Map([['shrot', 1n]]) };
    expect(await codeOf(repair(options, misspelt, hurried(platform())))).toBe('UNKNOWN_KEY');
  });

  it('can use a counter up if that is asked for, and then does not stand in the way of the next repair', async () => {
    const { open, platform } = world();
    await (await open(options)).close();
    await repair(options, { margin: 1_200_000n, allowExhaustion: true }, hurried(platform()));
    expect(await codeOf((await open(options)).next('short'))).toBe('EXHAUSTED');
    expect(await codeOf(repair(options, { margin: 1_200_000n }, hurried(platform())))).toBe('ok');
  });
});

describe('with no process left that remembers the lost commits, the margin covers', () => {
  /** Runs `work` in a process whose commits are then lost. */
  async function afterLoss(options, work) {
    const staged = world();
    await (await staged.open(options)).close();
    const restores = [options.store].flat().map(staged.backUp);
    const mint = await staged.open(options);
    await work(mint);
    await mint.close();
    for (const restore of restores) restore();
    return staged;
  }

  it.each([
    [['a'], 1],
    [['a', 'b'], 2],
  ])('a counter that was first used in them, on %s', async (store, tables) => {
    const options = { store, tables, keys: { invoices } };
    const { open, platform } = await afterLoss(options, (mint) => mint.take('invoices', 50, shop('new')));
    const running = await open(options);
    await running.generator('invoices', shop('other'));

    const report = await repair(options, { margin: 300n }, hurried(platform()));
    expect(report.floors).toEqual([{ key: 'invoices', margin: '300', to: '300' }]);
    // The first has not polled since the repair.
    for (const mint of [running, await open(options)]) {
      const ids = await mint.take('invoices', 20, shop('new'));
      expect(ids.filter((id) => id <= 'new-000300')).toEqual([]);
    }
  });

  it('such a counter again after a migration and a second loss', async () => {
    const options = { store: 'a', keys: { invoices } };
    const { open, platform } = await afterLoss(options, () => {});
    await repair(options, { margin: 300n }, hurried(platform()));
    await migrate(options, { store: 'b' }, undefined, platform());
    await repair({ store: 'b' }, { margin: 50n }, hurried(platform()));
    expect(await (await open({ store: 'b' })).next('invoices', shop('new'))).toBe('new-000351');
  });

  it.each([
    ['{date:yyyy}', '000301', '000001'],
    ['{date:yyMMdd}', '000301', '000001'],
    ['{date:MM}', '000301', '000301'],
  ])('the periods of %s up to now, and later ones only if they come round again', async (date, earlier, later) => {
    const options = { store: 'a', keys: { t: { kind: 'template', pattern: `{shop}-${date}-{seq:6}` } } };
    const { open, platform } = await afterLoss(options, () => {});
    const today = new Date().toISOString().slice(0, 10);
    await repair(options, { margin: 300n }, hurried(platform()));

    const mint = await open(options);
    const seqOn = async (name, day) => (await mint.next('t', shop(name, day))).slice(-6);
    expect([await seqOn('a', '2020-12-31'), await seqOn('b', today), await seqOn('c', '2099-12-01')]).toEqual([
      earlier,
      '000301',
      later,
    ]);
  });

  it('a declared key that was made in them, unless its secret went with it', async () => {
    const keys = { orders: {}, invoices, hidden: { kind: 'template', pattern: '{seq:6:scrambled}' } };
    const { open, platform } = await afterLoss({ store: ['a', 'b'] }, async (mint) => {
      for (const [name, definition] of Object.entries(keys)) await mint.keys.create(name, definition);
    });
    const options = { store: ['a', 'b'], keys };
    const { created } = await repair(options, { margin: 5000n }, hurried(platform()));
    expect(created.map(({ key, retired }) => [key, retired])).toEqual([
      ['orders', false],
      ['invoices', false],
      ['hidden', true],
    ]);

    const mint = await open(options);
    expect(await mint.next('orders', number)).toBeGreaterThan(5000);
    expect(await mint.next('invoices', shop('x'))).toBe('x-005001');
    expect(await codeOf(mint.next('hidden'))).toBe('KEY_RETIRED');
  });
});

describe('a loss in the middle of a migration', () => {
  const from = { store: ['a', 'b'], keys: { k: { step: 100, maxStep: 100 } } };
  const isSeal = ({ method, args }) => method === 'put' && args[0].body.includes('"state":"moved"');

  it('is repaired with its margin before the other source is sealed', async () => {
    const { open, platform, backUp, record, down } = world();
    const survivor = await open(from);
    const second = from.store.find((name) => record(name, 'cluster', 'stamp.1').index === 1);
    const failsAtSecond = (call, run) =>
      isSeal(call) && call.database === second ? Promise.reject(new Error('gone')) : run();
    const stopped = await open(from);
    expect(await codeOf(migrate(from, { store: 'c' }, undefined, platform(failsAtSecond)))).toBe('STORE_UNAVAILABLE');

    const restore = backUp(second);
    await survivor.take('k', 300);
    const highest = (await stopped.take('k', 5000, number)).at(-1);
    down.add(second);
    await stopped.close();
    restore();
    down.clear();
    await expect.poll(() => record(second, 'cluster', 'stamp.1').state).toBe('fenced');

    expect(await codeOf(migrate(from, { store: 'c' }, undefined, platform()))).toBe('STORE_ROLLED_BACK');
    expect(await repair(from, { margin: 20_000n }, hurried(platform()))).toMatchObject({
      fenced: [second],
      migrating: true,
    });
    expect(await codeOf(open(from))).toBe('STORE_MOVED');
    await migrate(from, { store: 'c' }, undefined, platform());
    expect(await (await open({ store: 'c' })).next('k', number)).toBeGreaterThan(highest);
  });

  it.each(['before', 'after'])('that comes just %s the seal is fenced, and is not copied', async (when) => {
    const { open, platform, backUp, record } = world();
    const options = { ...from, store: 'a' };
    const blind = holding(({ method }) => method === 'counter');
    const mint = await open(options, blind);
    const restore = backUp('a');
    const highest = (await mint.take('k', 5000, number)).at(-1);
    blind.armed = true;
    await blind.reached;
    if (when === 'before') restore();

    const reading = holding(({ method }) => method === 'scan');
    reading.armed = true;
    const moving = codeOf(migrate(options, { store: 'c' }, undefined, platform(reading)));
    await reading.reached;
    await expect.poll(() => mint.status().lanes[0].state).toBe('moved');
    if (when === 'after') restore();
    blind.release();
    await expect.poll(() => record('a', 'cluster', 'stamp.1').state).toBe('fenced');
    reading.release();
    expect(await moving).toBe('STORE_ROLLED_BACK');

    await repair(options, { margin: 0n }, platform());
    expect(record('a', 'cluster', 'stamp.1').state).toBe('moved');
    await migrate(options, { store: 'c' }, undefined, platform());
    expect(await (await open({ store: 'c' })).next('k', number)).toBeGreaterThan(highest);
  });
});
