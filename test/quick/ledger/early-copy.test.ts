import { describe, expect, it } from 'vitest';
import { migrate, repair } from '../../../src/engine/operations.js';
import { PATIENT_MS } from '../../harness/rig.js';
import { codeOf, holding, hurried, world } from '../../harness/world.js';

const keys = { issues: { scoped: true, strict: true }, orders: { step: 100, maxStep: 100 } };
const acme = { scope: 'acme' };
const [from, to] = [{ store: 'a', timeoutMs: PATIENT_MS }, { store: 'b' }];

const isStamp = ({ method, args }, name, text) =>
  method === 'put' && args[0].name === name && args[0].body.includes(text);
const isSeal = (call) => isStamp(call, 'stamp.1', 'movedTo');
const isOpening = (call) => isStamp(call, 'stamp.2', '"open"');
const rowsIn = (here, name) => [...here.data(name).counters.keys()].join();

/** Starts a migration, and holds it at one call. */
async function migrateUntil(here, matches, move = to) {
  const through = Object.assign(holding(matches), { armed: true });
  const outcome = codeOf(migrate(from, move, undefined, here.platform(through)));
  await through.reached;
  return () => {
    through.release();
    return outcome;
  };
}

describe('between the early copy and the seal', () => {
  it('the sources are in use, and the targets hold their counters and no key', async () => {
    const here = world();
    const mint = await here.open({ ...from, keys });
    await mint.next('issues', acme);
    const finish = await migrateUntil(here, isSeal);

    expect(rowsIn(here, 'b')).toContain('acme');
    expect([...here.data('b').sections.keys()]).toEqual(['cluster']);
    expect(await mint.take('issues', 2, acme)).toEqual(['2', '3']);
    expect(await mint.next('issues', { scope: 'new' })).toBe('1');
    await mint.keys.create('late', { start: 50, strict: true });

    expect(await finish()).toBe('ok');
    const moved = await here.open(to);
    expect(
      await Promise.all([moved.next('issues', acme), moved.next('issues', { scope: 'new' }), moved.next('late')]),
    ).toEqual(['4', '2', '50']);
  });

  it('values that are handed back come free in the targets too', async () => {
    const here = world();
    const mint = await here.open({ ...from, keys });
    await mint.take('orders', 3);
    const finish = await migrateUntil(here, isSeal, { store: 'b', witness: 'w:' });
    await mint.close();

    expect(await finish()).toBe('ok');
    expect(await (await here.open({ store: 'b', witness: 'w:' })).next('orders')).toBe('4');
  });

  it('a counter that is forgotten leaves the targets too', async () => {
    const here = world();
    const mint = await here.open({ ...from, keys });
    await Promise.all([mint.next('issues', acme), mint.next('issues', { scope: 'kept' })]);
    const finish = await migrateUntil(here, isSeal);
    await mint.keys.forget('issues', acme);

    expect(await finish()).toBe('ok');
    expect(rowsIn(here, 'b')).not.toContain('acme');
    const moved = await here.open(to);
    expect(await codeOf(moved.next('issues', acme))).toBe('KEY_RETIRED');
    expect(await moved.next('issues', { scope: 'kept' })).toBe('2');
  });

  it('a forget clears the rows of a migration within the database, which may never be finished', async () => {
    const here = world();
    const mint = await here.open({ ...from, keys });
    await mint.next('issues', acme);
    await migrateUntil(here, isSeal, { tables: 2 });

    await mint.keys.forget('issues', acme);
    expect(rowsIn(here, 'a')).not.toContain('acme');
  });
});

it('lets no write of an early copy land once the rows are being compared', async () => {
  const here = world();
  const mint = await here.open({ ...from, keys });
  await mint.next('issues', acme);
  const sendLate = await migrateUntil(here, ({ method, args }) => method === 'reserve' && args[0].counter === 'acme');
  await mint.keys.forget('issues', acme);

  const finish = await migrateUntil(here, isOpening);
  const late = sendLate();
  await new Promise(setImmediate);
  expect(rowsIn(here, 'b')).not.toContain('acme');
  expect([await late, await finish()]).toEqual(['ok', 'ok']);
});

it('opens nothing for a run that another has taken over from', async () => {
  const here = world();
  await here.open({ ...from, keys });
  const finishFirst = await migrateUntil(here, isOpening);
  const finishSecond = await migrateUntil(here, ({ method, args }) => method === 'put' && args[0].section === 'keys.2');

  expect(await finishFirst()).toBe('STORE_UNAVAILABLE');
  expect(here.record('b', 'cluster', 'stamp.2').state).toBe('pending');
  expect(await finishSecond()).toBe('ok');
});

it('keeps what an earlier run copied from a source that has lost it since', async () => {
  const here = world();
  const mint = await here.open({ ...from, keys });
  await mint.next('issues', acme);
  const restore = here.backUp('a');
  await mint.take('issues', 9, acme);
  await mint.close();
  await migrateUntil(here, isOpening);

  restore();
  expect(await codeOf(migrate(from, to, { sealWasLost: true }, here.platform()))).toBe('STORE_ROLLED_BACK');
  await repair(from, { margin: 0n }, hurried(here.platform()));
  await migrate(from, to, undefined, here.platform());
  expect(await (await here.open(to)).next('issues', acme)).toBe('11');
});

describe('a dry run', () => {
  const dryRun = (here, move, through) => migrate(from, move, { dryRun: true }, here.platform(through));

  it('lists what it would seal, counts what it would copy, and only reads', async () => {
    const here = world();
    await (await here.open({ ...from, keys })).next('issues', acme);
    const methods = new Set();
    const noting = ({ method }, run) => methods.add(method) && run();

    const report = await dryRun(here, { store: ['a', 'b'], witness: 'w:' }, noting);
    expect(report).toEqual({
      generation: 2,
      seals: ['a'],
      fills: ['a', 'b', 'w:'],
      keys: 2,
      counters: 3,
      nodes: 0,
      pausedMs: null,
    });
    expect([...methods].sort()).toEqual(['list', 'scan']);
  });

  it('refuses what the migration would', async () => {
    const here = world();
    await Promise.all([here.open({ ...from, keys }), here.open({ store: 'other' })]);
    const codes = [];
    for (const store of ['other', 'a', ['a', 'a#again']]) codes.push(await codeOf(dryRun(here, { store })));
    expect(codes).toEqual(['STORE_MISMATCH', 'INVALID_ARGUMENT', 'STORE_MISMATCH']);
  });
});
