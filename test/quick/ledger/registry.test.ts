import { expect, it } from 'vitest';
import { codeOf, dyingAt, holding, world } from '../../harness/world.js';

const store = ['a', 'b', 'c'];
const isReserve = ({ method, args }) => method === 'reserve' && args[1].count > 0n;

it('gives every database the same width and secret when creators race', async () => {
  const { open, record } = world();
  const mints = await Promise.all([store, store.toReversed(), ['b', 'c', 'a']].map((list) => open({ store: list })));
  const pattern = '{seq:8:scrambled}';
  await Promise.all(mints.map((mint, i) => mint.keys.create('k', { kind: 'template', pattern, step: 10 + i })));
  const [first, ...others] = store.map((name) => record(name, 'keys.1', 'k'));
  expect(first.secret).toHaveLength(64);
  expect(others).toEqual([first, first]);
  expect(new Set((await Promise.all(mints.map((mint) => mint.take('k', 200)))).flat()).size).toBe(600);
});

it('finishes a creation that was cut short at any write, or knows nothing of it', async () => {
  const outcomes = new Set();
  for (let writes = 0, died = true; died; writes++) {
    const { open, record } = world();
    const finder = await open({ store });
    const through = dyingAt(writes);
    await codeOf((await open({ store }, through)).keys.create('k', { start: 7 }));
    died = through.died;
    const outcome = await finder.next('k').catch((error) => error.code);
    outcomes.add(outcome);
    if (outcome === '7') expect(store.map((name) => record(name, 'keys.1', 'k').width)).toEqual([1000, 1000, 1000]);
  }
  expect([...outcomes]).toEqual(['UNKNOWN_KEY', '7']);
});

it('never creates a counter again from zero', async () => {
  const { open, backUp } = world();
  const mint = await open({ store: ['a', 'b'] });
  const restores = [backUp('a'), backUp('b')];
  await mint.keys.create('k', { kind: 'template', pattern: '{shop}-{seq:2}' });
  await mint.take('k', 99, { params: { shop: 'x' } });
  await mint.close();
  restores[0]();
  const later = await open({ store: ['a', 'b'] });
  await later.keys.create('k');
  expect(await codeOf(later.next('k', { params: { shop: 'x' } }))).toBe('STORE_ROLLED_BACK');
});

it('keeps the width of the stripes through a change of step and a retirement', async () => {
  const { open } = world();
  const mint = await open({ store, keys: { k: { step: 10, maxStep: 10 } } });
  const ids = await mint.take('k', 45);
  await mint.keys.retire('k');
  await mint.keys.create('k', { step: 3, maxStep: 3 });
  await mint.close();
  for (let i = 0; i < 3; i++) ids.push(...(await (await open({ store })).take('k', 45)));
  expect(new Set(ids).size).toBe(180);
});

it('acknowledges an advance only once every database has it', async () => {
  const { open, down } = world();
  const mint = await open({ store, keys: ['k'] });
  for (const name of store) {
    down.add(name);
    expect(await codeOf(mint.keys.advance('k', 50_000))).toBe('STORE_UNAVAILABLE');
    down.clear();
  }
  await mint.keys.advance('k', 50_000);
  for (const name of store) {
    for (const other of store) down[other === name ? 'delete' : 'add'](other);
    expect(await (await open({ store })).next('k', { as: 'number' })).toBeGreaterThan(50_000);
  }
});

it('drops a grant that was in flight during an advance', async () => {
  const { open } = world();
  const admin = await open({ store: 'a' });
  await admin.keys.create('k');
  const through = holding(isReserve, 'reply');
  through.armed = true;
  const mint = await open({ store: 'a' }, through);
  const id = mint.next('k');
  await through.reached;
  await admin.keys.advance('k', 50_000);
  await mint.keys.get('k');
  through.release();
  expect(await id).toBe('50001');
});

it('does not let a clean close undo an advance into the range that it holds', async () => {
  const { open } = world();
  const holder = await open({ store: 'a', keys: ['k'] });
  await (await open({ store: 'a' })).keys.advance('k', 500);
  await holder.close();
  expect(await (await open({ store: 'a' })).next('k', { as: 'number' })).toBeGreaterThan(500);
});

it('hands back over its own consecutive grants, and no further', async () => {
  const options = { store: 'a', keys: { k: { step: 100, maxStep: 100 } } };
  const prefetched = async (mint) => {
    await mint.take('k', 60);
    await expect.poll(() => mint.status().keys[0].held).toBe(140);
    await mint.close();
  };
  const alone = world();
  await prefetched(await alone.open(options));
  expect(await (await alone.open(options)).next('k')).toBe('61');

  // The value returns to 100, so the two grants are adjacent; only the versions tell of the visitor.
  const { open } = world();
  const mint = await open(options);
  await (await open(options)).close();
  await prefetched(mint);
  expect(await (await open(options)).next('k')).toBe('101');
});

it('finishes a change that it has acted on, though its own attempt to finish it failed', async () => {
  const { open } = world();
  const first = await open({ store: 'a', keys: ['k'] });
  await first.keys.retire('k');
  await first.close();

  let failing = true;
  const noAnnouncing = ({ method, args }, run) =>
    failing && method === 'put' && args[0].name === 'revision' ? Promise.reject(new Error('lost')) : run();
  const [bystander, changer] = [await open({ store: 'a' }), await open({ store: 'a' }, noAnnouncing)];
  await Promise.all([bystander.keys.list(), changer.keys.list()]);
  for (let attempt = 0; attempt < 2; attempt++)
    expect(await codeOf(changer.keys.create('k'))).toBe('STORE_UNAVAILABLE');
  failing = false;
  expect([await codeOf(changer.next('k')), await codeOf(bystander.next('k'))]).toEqual(['ok', 'KEY_RETIRED']);

  await expect.poll(() => codeOf(bystander.next('k')), { timeout: 10_000 }).toBe('ok');
});
