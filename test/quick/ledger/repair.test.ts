import { describe, expect, it } from 'vitest';
import { migrate, repair } from '../../../src/engine/operations.js';
import { codeOf, cuttable, holding, hurried, world } from '../../harness/world.js';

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
        message: expect.stringContaining('--margin short=N'),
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
    await repair(options, { margin: 1_200_000n, mayExhaust: ['short'] }, hurried(platform()));
    expect(await codeOf((await open(options)).next('short'))).toBe('EXHAUSTED');
    expect(await codeOf(repair(options, { margin: 1_200_000n }, hurried(platform())))).toBe('ok');
  });
});

it('lets one key use up a tenant that is nearly full, and gives the others their whole margin', async () => {
  const { open, platform } = world();
  const options = { store: 'a', keys: { invoices } };
  const mint = await open(options);
  await mint.keys.advance('invoices', 999_990, shop('full'));
  await mint.next('invoices', shop('other'));
  await expect(repair(options, { margin: 300n }, hurried(platform()))).rejects.toThrow('--allow-exhaustion invoices');
  await repair(options, { margin: 300n, mayExhaust: ['invoices'] }, hurried(platform()));
  expect(await mint.next('invoices', shop('other'))).toBe('other-000302');
  expect(await codeOf(mint.next('invoices', shop('full')))).toBe('EXHAUSTED');
});

it('hides no lost change from a process that was cut off, and keeps its baseline through the next repair', async () => {
  const { open, platform, backUp } = world();
  const options = { store: 'a', keys: { invoices } };
  const through = cuttable();
  const mint = await open(options, through);
  const restore = backUp('a');
  await mint.keys.update('invoices', { description: 'lost' });
  through.cut = true;
  restore();
  await repair(options, { margin: 300n }, hurried(platform()));
  through.cut = false;
  await expect.poll(() => mint.status().lanes[0].state).toBe('fenced');

  expect((await repair(options, { margin: 0n }, platform())).keys).toEqual(['invoices']);
  expect(await (await open(options)).next('invoices', shop('new'))).toBe('new-000301');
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
    expect(report.baselines).toEqual([{ key: 'invoices', margin: '300', to: '300' }]);
    // The first has not polled since the repair.
    for (const mint of [running, await open(options)]) {
      const ids = await mint.take('invoices', 20, shop('new'));
      expect(ids.filter((id) => id <= 'new-000300')).toEqual([]);
    }
  });

  it('such a counter that a process starts again while the repair is under way', async () => {
    const options = { store: 'a', keys: { invoices } };
    const { open, platform } = await afterLoss(options, (mint) => mint.take('invoices', 200, shop('new')));
    const mint = await open(options);
    const through = holding(({ method }) => method === 'reserve');
    through.armed = true;
    const repairing = repair(options, { margin: 300n }, hurried(platform(through)));
    await through.reached;
    await mint.next('invoices', shop('new'));
    through.release();
    await repairing;
    // The repair meets the new row, which holds 1, and gives it the margin.
    expect(await mint.next('invoices', shop('new'))).toBe('new-000302');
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

  it('of the first seal is proved by the second, with no process running', async () => {
    const { open, platform, backUp, record } = world();
    await (await open(from)).close();
    const first = from.store.find((name) => record(name, 'cluster', 'stamp.1').index === 0);
    const restore = backUp(first);
    const failsAfterSeals = (call, run) =>
      call.method === 'put' && /"filling":"(?!early)/.test(call.args[0].body)
        ? Promise.reject(new Error('gone'))
        : run();
    await codeOf(migrate(from, { store: 'c' }, undefined, platform(failsAfterSeals)));
    restore();

    expect(await codeOf(migrate(from, { store: 'c' }, undefined, platform()))).toBe('STORE_ROLLED_BACK');
    await repair(from, { margin: 5000n }, hurried(platform()));
    await migrate(from, { store: 'c' }, undefined, platform());
    expect(await (await open({ store: 'c' })).next('k', number)).toBeGreaterThan(5000);
  });

  it('of the only seal is proved by the open target, and stops the source again', async () => {
    const { open, platform, backUp } = world();
    const options = { ...from, store: 'a' };
    await (await open(options)).close();
    const restore = backUp('a');
    await migrate(options, { store: 'c' }, undefined, platform());
    restore();

    await expect(migrate(options, { store: 'c' }, undefined, platform())).rejects.toThrow('with --seal-was-lost');
    await expect(migrate(options, { store: 'c' }, { sealWasLost: true }, platform())).rejects.toThrow('sealed again');
    expect(await codeOf(open(options))).toBe('STORE_MOVED');
  });

  it.each([
    ['another source', ['a', 'b']],
    ['a running process', ['a']],
  ])('of a seal that only %s still has is not opened by the repair', async (_, store) => {
    const { open, platform, backUp, record } = world();
    const options = { ...from, store };
    const [sawLink, missedLink] = [cuttable(), cuttable()];
    const [saw, missed] = [await open(options, sawLink), await open(options, missedLink)];
    const restore = backUp('a');
    await missed.take('k', 1000);
    missedLink.cut = true;
    await migrate(options, { store: 'c' }, undefined, platform());
    await expect.poll(() => saw.status().lanes[0].state).toBe('moved');

    sawLink.cut = true;
    restore();
    missedLink.cut = false;
    await expect.poll(() => record('a', 'cluster', 'stamp.1').state).toBe('fenced');
    if (store.length === 1) {
      sawLink.cut = false;
      await expect.poll(() => record('a', 'cluster', 'stamp.1').state).toBe('moved');
    }

    await repair(options, { margin: 1000n }, hurried(platform()));
    expect(await codeOf(missed.take('k', 1000))).toBe('STORE_MOVED');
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

    const reading = holding(({ method }) => method === 'scan' && record('a', 'cluster', 'stamp.1').movedTo);
    reading.armed = true;
    const moving = codeOf(migrate(options, { store: 'c' }, undefined, platform(reading)));
    await reading.reached;
    await expect.poll(() => mint.status().lanes[0].state).toBe('moved');
    if (when === 'after') restore();
    blind.release();
    await expect
      .poll(() => record('a', 'cluster', 'stamp.1'))
      .toMatchObject({ state: 'moved', fencedAtMs: expect.any(Number) });
    reading.release();
    expect(await moving).toBe('STORE_ROLLED_BACK');

    await repair(options, { margin: 0n }, platform());
    expect(record('a', 'cluster', 'stamp.1').state).toBe('moved');
    await migrate(options, { store: 'c' }, undefined, platform());
    expect(await (await open({ store: 'c' })).next('k', number)).toBeGreaterThan(highest);
  });
});
