import { hostname, userInfo } from 'node:os';
import { describe, expect, it, vi } from 'vitest';
import { MintError } from '../../../src/core/errors.js';
import { KeyOperations } from '../../../src/engine/keys/key-operations.js';
import { openWithLedger } from '../../../src/engine/open.js';
import { Groups } from '../../../src/runtime/groups.js';
import { failure, gate, Rig } from '../../harness/rig.js';

const isHistoryWrite = (method, write) => method === 'put' && write.section.startsWith('history');
const changesOf = async (mint, name) =>
  (await mint.keys.history(name)).history.map(({ action, from, to }) => [action, from, to]);

describe("a key's history", () => {
  it('lists each change with its time and author, also within one millisecond', async () => {
    const rig = new Rig();
    rig.stopClock();
    const mint = await rig.open({ keys: { orders: { step: 10 } } });
    await mint.keys.update('orders', { step: 20, maxStep: 50, runwaySeconds: 300 });
    await mint.keys.advance('orders', 500);
    await mint.keys.retire('orders');
    await mint.keys.create('orders', { description: 'back' });
    await mint.keys.retire('orders');

    expect(await changesOf(mint, 'orders')).toEqual([
      ['create', {}, { kind: 'sequence', step: 10 }],
      ['update', { step: 10, maxStep: null }, { step: 20, maxStep: 50 }],
      ['advance', { maxId: '10' }, { past: '500' }],
      ['retire', {}, {}],
      ['revive', { description: '' }, { description: 'back' }],
      ['retire', {}, {}],
    ]);
    const { history, unlistedChanges } = await mint.keys.history('orders');
    expect(history[0].by).toEqual({ user: userInfo().username, host: hostname() });
    expect(Math.abs(Date.parse(history[0].at) - rig.nowMs())).toBeLessThanOrEqual(1);
    expect(unlistedChanges).toBe(0);
  });

  it('gains nothing from a call that changes nothing, or is refused', async () => {
    const mint = await new Rig().open({ keys: { plain: {}, scoped: { scoped: true } } });
    for (let round = 0; round < 2; round++) {
      await mint.keys.create('plain', { step: 5 });
      await mint.keys.update('plain', { step: 1000 });
      await mint.keys.advance('plain', 5000 - round);
      await mint.keys.advance('scoped', 7, { scope: 'a' });
      await mint.keys.forget('scoped', { scope: 'b' });
      await failure(mint.keys.update('plain', { start: 2 }), 'KEY_CONFLICT');
    }
    await mint.keys.retire('plain');
    await mint.keys.retire('plain');

    for (const [name, last] of Object.entries({ plain: 'retire', scoped: 'forget' })) {
      const { history, unlistedChanges } = await mint.keys.history(name);
      expect([history.map(({ action }) => action), unlistedChanges]).toEqual([['create', 'advance', last], 0]);
    }
  });

  it('has one creation, however many processes declare the key at once, and every rival update', async () => {
    const rig = new Rig();
    await rig.open();
    const mints = await Promise.all([1, 2, 3, 4].map(() => rig.open({ keys: ['orders'] })));
    await Promise.all(mints.map((mint, i) => mint.keys.update('orders', { step: i + 1 })));

    const [created, ...updates] = await changesOf(mints[0], 'orders');
    expect([created[0], updates.length]).toEqual(['create', 4]);
    expect(updates.map(([, from]) => from.step)).toEqual([1000, ...updates.slice(0, 3).map(([, , to]) => to.step)]);
  });

  it('keeps the latest 20, and counts the rest', async () => {
    const mint = await new Rig().open({ keys: ['orders'] });
    for (let step = 1; step <= 24; step++) await mint.keys.update('orders', { step });
    const { history, unlistedChanges } = await mint.keys.history('orders');
    expect([history.length, history[0].to, history[19].to, unlistedChanges]).toEqual([
      20,
      { step: 5 },
      { step: 24 },
      5,
    ]);
  });

  it('stores no scope, no parameter and no secret', async () => {
    const rig = new Rig();
    const bills = { kind: 'template', pattern: '{shop}-{date:yyyy}-{seq:8:scrambled}', scoped: true };
    const mint = await rig.open({ keys: { bills } });
    const picked = { scope: 'acme=corp', params: { shop: 'zurich' } };
    await mint.keys.advance('bills', 40, { ...picked, params: { ...picked.params, date: '2020-05-05' } });
    await mint.keys.forget('bills', { ...picked, before: '2021-01-01' });

    expect((await changesOf(mint, 'bills')).slice(1)).toEqual([
      ['advance', { maxId: null }, { past: '40' }],
      ['forget', {}, { chosenBy: 'scope and params.shop', before: '2021-01-01', removedRows: 1 }],
    ]);
    const writes = rig.calls.filter(({ method, args }) => isHistoryWrite(method, args[0]));
    expect(writes).toHaveLength(3);
    expect(JSON.stringify(writes)).not.toMatch(new RegExp(`acme|corp|zurich|${mint.knownRecord('bills').secret}`));
  });

  it('lists a forgetting that failed after it had barred the counters', async () => {
    const rig = new Rig();
    const mint = await rig.open({ keys: { tickets: { scoped: true } } });
    await mint.next('tickets', { scope: 'a' });
    rig.before = (method) => method === 'remove' && Promise.reject(new Error('permission denied'));
    await failure(mint.keys.forget('tickets', { scope: 'a' }), 'STORE_UNAVAILABLE');
    expect((await changesOf(mint, 'tickets')).at(-1)).toEqual(['forget', {}, { chosenBy: 'scope' }]);
  });

  it.each(['fails', 'hangs'])('does not fail a change when the write of its entry %s', async (fault) => {
    const rig = new Rig();
    const mint = await rig.open({ keys: ['orders'], timeoutMs: 1500 });
    const never = gate();
    rig.before = (method, write) =>
      isHistoryWrite(method, write) && (fault === 'fails' ? Promise.reject(new Error('disk full')) : never.opened);

    expect((await mint.keys.update('orders', { step: 7 })).step).toBe(7);
    await expect.poll(() => rig.logs).toContainEqual(expect.objectContaining({ level: 'warn', action: 'update' }));
    expect(await mint.keys.history('orders')).toMatchObject({ history: [{ action: 'create' }], unlistedChanges: 1 });
  });

  it('has one entry for a call that is run again, as after a migration, and the reply tells of the change', async () => {
    const rig = new Rig();
    const { engine, ledger } = await openWithLedger({ store: 'memory:', logger: rig.logger }, rig.platform());
    // Each reply for a scoped key begins with this step, so it fails the first run after the change is stored.
    const mirrorOthers = vi.fn();
    const keys = new KeyOperations({
      ledger,
      call: (work) => work().catch(work),
      notes: new Groups(),
      wired: vi.fn(),
      mirrorOthers,
    });
    const moveOnce = () => mirrorOthers.mockRejectedValueOnce(new MintError('STORE_MOVED', 'It was migrated.'));

    moveOnce();
    expect((await keys.add('tickets', { scoped: true })).name).toBe('tickets');
    await keys.retire('tickets');
    moveOnce();
    expect((await keys.put('tickets', {})).created).toBe(true);
    expect((await changesOf(engine, 'tickets')).map(([action]) => action)).toEqual(['create', 'retire', 'revive']);
    await engine.close();
  });
});

it('names a user whom the passwd file does not list by number', async () => {
  vi.resetModules();
  const noEntry = () => {
    throw new Error('uv_os_get_passwd returned ENOENT');
  };
  vi.doMock('node:os', () => ({ hostname: () => 'pod-1', userInfo: noEntry }));
  const { thisUser } = await import('../../../src/engine/keys/authors.js');
  vi.doUnmock('node:os');
  expect(thisUser()).toEqual({ user: `uid ${process.getuid()}`, host: 'pod-1' });
});
