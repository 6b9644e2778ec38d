import { describe, expect, it } from 'vitest';
import { migrate, repair } from '../../../src/engine/operations.js';
import { MAX_MARKS } from '../../../src/ledger/format/key-record.js';
import { isFenced } from '../../../src/ledger/format/stamp.js';
import { PATIENT_MS } from '../../harness/rig.js';
import { codeOf, holding, hurried, world } from '../../harness/world.js';

const keys = { invoices: { strict: true } };
const aToB = { store: 'a', next: { store: 'b' }, keys };

const move = (here, options, { to = {}, through = undefined, sealWasLost = false } = {}) =>
  migrate({ ...options, timeoutMs: PATIENT_MS }, to, { sealWasLost }, here.platform(through));
const mend = (here) => repair({ store: 'a' }, { margin: 100n }, hurried(here.platform()));
const isStamp = ({ method, args }, name, text) =>
  method === 'put' && args[0].name === name && args[0].body.includes(text);
const isOpening = (call) => isStamp(call, 'stamp.2', '"open"');
const isScan = ({ database, method, args }) => database === 'a' && method === 'scan' && !args[0].rootsOnly;
const copy = (here, from, to) => Object.assign(here.data(to), structuredClone({ ...here.data(from) }));
const firstInvoice = (here, options) =>
  here
    .open(options)
    .then((mint) => mint.next('invoices'))
    .catch(() => 'refused');

/** Starts a migration, and holds it at one call. */
async function moveUntil(here, matches, options) {
  const through = Object.assign(holding(matches), { armed: true });
  const outcome = codeOf(move(here, options, { through }));
  await through.reached;
  return () => {
    through.release();
    return outcome;
  };
}

async function takeInvoices(here, options, count) {
  const mint = await here.open(options);
  const ids = await mint.take('invoices', count);
  await mint.close();
  return ids;
}

describe('a pair is not sealed for what a rehearsal left', () => {
  const next = { store: 'b', witness: 'w:b' };
  const options = { store: 'a', witness: 'w:', next, keys };
  const rehearse = (here) => {
    copy(here, 'a', 'copy');
    copy(here, 'w:', 'w:copy');
    return move(here, { store: 'copy', witness: 'w:copy' }, { to: next });
  };

  it('if the copy was reached at the same addresses, as through a tunnel', async () => {
    const [here, staging] = [world(), world()];
    await takeInvoices(here, options, 1);
    for (const name of ['a', 'w:']) Object.assign(staging.data(name), structuredClone({ ...here.data(name) }));
    await move(staging, options);
    for (const name of ['b', 'w:b']) Object.assign(here.data(name), structuredClone({ ...staging.data(name) }));
    const given = await takeInvoices(here, options, 10);

    const migrated = await codeOf(move(here, options));
    expect(given, `migrate gave ${migrated}`).not.toContain(await firstInvoice(here, options));
  });

  it('if it was made by a version that does not mark its targets as filled', async () => {
    const here = world();
    await takeInvoices(here, options, 1);
    await rehearse(here);
    for (const name of ['b', 'w:b']) here.edit(name, 'cluster', 'stamp.2', ({ filled, ...stamp }) => stamp);
    const given = await takeInvoices(here, options, 10);

    const migrated = await codeOf(move(here, options));
    expect(given, `migrate gave ${migrated}`).not.toContain(await firstInvoice(here, options));
  });

  it('if it finished during the early copy of the real move', async () => {
    const here = world();
    await takeInvoices(here, options, 1);
    const finish = await moveUntil(here, isScan, options);
    await rehearse(here);
    const given = await takeInvoices(here, options, 10);

    const migrated = await finish();
    expect(given, `migrate gave ${migrated}`).not.toContain(await firstInvoice(here, options));
  });
});

it('the refusal of a rehearsal does not say to empty a target that is the live store', async () => {
  const here = world();
  await takeInvoices(here, { store: 'a', keys }, 1);
  copy(here, 'a', 'copy');
  await move(here, { store: 'copy' }, { to: { store: ['copy', 'b'] } });

  const refusal = await move(here, { store: 'a' }, { to: { store: ['a', 'b'] } }).catch((error) => error);
  expect(refusal.code).toBe('STORE_MISMATCH');
  expect(refusal.message).toContain('empty b, and no other');
});

describe('a source with no witness that has lost its seal', () => {
  async function backedUp() {
    const here = world();
    await takeInvoices(here, aToB, 1);
    const restore = here.backUp('a');
    await takeInvoices(here, aToB, 9);
    return { here, restore };
  }

  it.each(['before the opening', 'after the move'])(
    'is sealed again only at the word of the operator: %s',
    async (when) => {
      const { here, restore } = await backedUp();
      await (when === 'after the move' ? move(here, aToB) : moveUntil(here, isOpening, aToB));
      restore();

      expect(await codeOf(move(here, aToB))).toBe('STORE_MISMATCH');
      expect(here.record('a', 'cluster', 'stamp.1').state).toBe('open');

      expect(await codeOf(move(here, aToB, { sealWasLost: true }))).toBe('STORE_ROLLED_BACK');
      expect(await codeOf(move(here, aToB))).toBe('STORE_ROLLED_BACK');
      await mend(here);
      await move(here, aToB);
      expect(Number(await firstInvoice(here, aToB))).toBeGreaterThan(10);
    },
  );

  it('is sealed again by the run that finds it so, even if a process has fenced it first', async () => {
    const { here, restore } = await backedUp();
    const isComparing = (call) => isScan(call) && here.record('a', 'cluster', 'stamp.1').movedTo;
    const finish = await moveUntil(here, isComparing, aToB);
    restore();
    here.edit('a', 'cluster', 'stamp.1', (stamp) => ({ ...stamp, state: 'fenced', fencedAtMs: 1 }));
    expect(await finish()).toBe('STORE_ROLLED_BACK');

    await mend(here);
    expect(await codeOf(move(here, aToB))).toBe('ok');
  });

  it('does not take back a horizon or a retirement that an earlier run copied', async () => {
    const here = world();
    const options = { ...aToB, keys: { ...keys, events: { kind: 'snowflake' } }, node: 5 };
    await (await here.open(options)).close();
    const restore = here.backUp('a');
    const mint = await here.open({ ...options, background: false });
    await mint.next('events');
    await mint.keys.retire('invoices');
    await moveUntil(here, isOpening, aToB);
    const copied = () => ({
      horizonMs: here.record('b', 'nodes.2', '5').horizonMs,
      retired: here.record('b', 'keys.2', 'invoices').retired,
    });
    const before = copied();

    restore();
    expect(await codeOf(move(here, aToB, { sealWasLost: true }))).toBe('STORE_ROLLED_BACK');
    await mend(here);
    await move(here, aToB);
    expect(copied()).toEqual(before);
  });
});

describe('a pair that has lost both its seals', () => {
  it.each([
    ['a witness', { store: 'a', witness: 'w:' }, ['a', 'w:']],
    ['two peers', { store: ['a', 'c'], witness: 'peers' }, ['a', 'c']],
    ['two of three peers', { store: ['a', 'c', 'd'], witness: 'peers' }, ['a', 'c']],
  ])('is fenced, and the operator is told to repair both stores: %s', async (_, site, restored) => {
    const here = world();
    const options = { ...site, next: { store: 'b', witness: 'x:' }, keys };
    await takeInvoices(here, options, 1);
    const restores = restored.map((name) => here.backUp(name));
    await move(here, options);
    for (const restore of restores) restore();

    await expect(move(here, options, { sealWasLost: true })).rejects.toMatchObject({
      code: 'STORE_ROLLED_BACK',
      message: expect.stringMatching(/are sealed again and fenced.*new store.*repair too.*idmint repair/),
    });
    for (const name of restored) expect(isFenced(here.record(name, 'cluster', 'stamp.1'))).toBe(true);
    expect(await codeOf(move(here, options))).toBe('STORE_ROLLED_BACK');

    expect(await repair(site, {}, hurried(here.platform()))).toMatchObject({ lifted: true, migrating: true });
    expect(await move(here, options)).toMatchObject({ counters: 0 });
  });

  it('repeats no ID that it granted meanwhile, if the move had not finished', async () => {
    const here = world();
    const site = { store: 'a', witness: 'w:' };
    const options = { ...site, next: { store: 'b', witness: 'x:' }, keys };
    await takeInvoices(here, options, 1);
    const restores = ['a', 'w:'].map((name) => here.backUp(name));
    await moveUntil(here, isOpening, options);
    for (const restore of restores) restore();
    await takeInvoices(here, { ...site, keys }, 20);
    for (const restore of restores) restore();

    expect(await codeOf(move(here, options, { sealWasLost: true }))).toBe('STORE_ROLLED_BACK');
    await repair(site, { margin: 100n }, hurried(here.platform()));
    await move(here, options);
    expect(await firstInvoice(here, options)).toBe('102');
  });
});

it('a process follows a move back to the store that its configuration names', async () => {
  const here = world();
  const mint = await here.open(aToB);
  await move(here, aToB);
  expect(await mint.next('invoices')).toBe('1');

  await move(here, { store: 'b' }, { to: { store: 'a' } });
  expect(await mint.next('invoices')).toBe('2');
});

it('a cluster moves three times, each run twice, and can then be repaired', async () => {
  const here = world();
  const ids = await takeInvoices(here, { store: 'a', keys }, 1);
  for (const [from, to] of ['ab', 'ba', 'ab']) {
    await move(here, { store: from }, { to: { store: to } });
    await move(here, { store: from }, { to: { store: to } });
    ids.push(...(await takeInvoices(here, { store: to }, 1)));
  }
  await repair({ store: 'b' }, { margin: 100n }, hurried(here.platform()));
  expect([...ids, await firstInvoice(here, { store: 'b' })]).toEqual(['1', '2', '3', '4', '105']);
});

it.each([1, 2 * MAX_MARKS])('a range that is under way lies above an advance made with %i others', async (others) => {
  const here = world();
  const options = { store: 'a', keys: { orders: { scoped: true } } };
  const through = holding(({ method }) => method === 'reserve', 'reply');
  const mint = await here.open(options, through);
  await mint.keys.advance('orders', 1, { scope: 'first' });
  through.armed = true;
  const ranges = mint.ranges('orders', 100, undefined, 1, { scope: 'first' }).then(({ ranges }) => ranges);
  await through.reached;

  const other = await here.open(options);
  const scopes = ['first', ...Array.from({ length: others }, (_, i) => `tenant-${i}`)];
  await Promise.all(scopes.map((scope) => other.keys.advance('orders', 5000, { scope })));
  await mint.keys.get('orders');
  through.release();
  expect(Number((await ranges)[0].first)).toBeGreaterThan(5000);
});

it('a run that is waiting when a move adds lanes is refused, and burns no IDs', async () => {
  const here = world();
  const options = { store: 'a', keys: { orders: { step: 10, runwaySeconds: 0 } } };
  const mint = await here.open(options);
  const through = Object.assign(holding(isOpening), { armed: true });
  const moving = move(here, options, { to: { tables: 2 }, through });
  await through.reached;

  const run = codeOf(mint.run('orders', 500));
  through.release();
  await moving;
  expect(await run).toBe('INVALID_ARGUMENT');
  expect(Number(await mint.next('orders'))).toBeLessThan(1100);
});
