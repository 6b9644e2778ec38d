import { describe, expect, it } from 'vitest';
import { migrate, repair } from '../../../src/engine/operations.js';
import { PATIENT_MS, sleep } from '../../harness/rig.js';
import { codeOf, cuttable, holding, hurried, world } from '../../harness/world.js';

const keys = {
  invoices: { strict: true },
  orders: { step: 100, maxStep: 100, runwaySeconds: 0 },
  events: { kind: 'snowflake' },
};
const aToB = { store: 'a', next: { store: 'b' }, keys };

const move = (here, options, to = {}, through = undefined) =>
  migrate({ ...options, timeoutMs: PATIENT_MS }, to, undefined, here.platform(through));
const storesOf = (mint) => [...new Set(mint.status().lanes.map(({ store }) => store))].sort();
const isStamp = ({ method, args }, name, text) =>
  method === 'put' && args[0].name === name && args[0].body.includes(text);
const isSeal = (call) => isStamp(call, 'stamp.1', 'movedTo');
const isOpening = (call) => isStamp(call, 'stamp.2', '"open"');
const armed = (matches, what) => Object.assign(holding(matches, what), { armed: true });

/** Starts a migration, and holds it at one call. */
async function moveUntil(here, matches, options, to = {}) {
  const through = armed(matches);
  const outcome = codeOf(move(here, options, to, through));
  await through.reached;
  return () => {
    through.release();
    return outcome;
  };
}

describe('a call that meets the seal', () => {
  it.each([
    ['keys.get', (mint) => mint.keys.get('orders')],
    ['keys.list', (mint) => mint.keys.list()],
    ['next of a key that it has not heard of', (mint) => mint.next('late')],
  ])('is answered, and the move is followed once: %s', async (_, call) => {
    const here = world();
    let follows = 0;
    const info = (_, message) => {
      if (message === 'followed a migration') follows++;
    };
    const logger = { debug() {}, info, warn() {}, error() {} };
    const mint = await here.open({ ...aToB, logger, timeoutMs: 3000 });
    const finish = await moveUntil(here, isOpening, aToB);
    const waiting = mint.next('invoices');
    await sleep(50);

    const outcome = codeOf(call(mint));
    await finish();
    await (await here.open({ store: 'b' })).keys.create('late');
    await waiting;
    // The key may be made too late for the call, which is an answer too.
    expect({ code: await outcome, follows }).toEqual({ code: expect.stringMatching(/ok|UNKNOWN_KEY/), follows: 1 });
  });

  it('keys.add does not take its own key for a rival', async () => {
    const here = world();
    const through = holding(({ method, args }) => method === 'put' && args[0].section === 'keys.1', 'reply');
    const mint = await here.open(aToB, through);
    through.armed = true;
    const adding = codeOf(mint.keys.add('late', {}));
    await through.reached;
    await move(here, aToB);
    through.release();
    expect(await adding).toBe('ok');
  });

  it('a search for a node number that began in the old generation goes on in the new', async () => {
    const here = world();
    const options = { store: 'a', witness: 'w:', node: 5 };
    const through = holding(({ method, args }) => method === 'get' && args[0] === 'nodes.1', 'reply');
    const mint = await here.open(options, through);
    await mint.keys.create('invoices', keys.invoices);
    await mint.keys.create('events', keys.events);
    through.armed = true;
    const outcome = mint.next('events').then(
      () => 'ok',
      (error) => `rejected with ${error}`,
    );
    await through.reached;
    await move(here, options, { witness: 'none' });
    await mint.next('invoices');
    through.release();
    expect(await outcome).toBe('ok');
  });
});

describe('what an earlier run copied is kept', () => {
  async function copiedButUnopened() {
    const here = world();
    const mint = await here.open(aToB);
    await mint.next('invoices');
    const restore = here.backUp('a');
    await mint.take('invoices', 9);
    await mint.close();
    await moveUntil(here, isOpening, aToB);
    return { here, restore };
  }
  const mend = (here) => repair({ store: 'a' }, { margin: 0n }, hurried(here.platform()));

  it('if the source has lost its seal, and nobody has noticed', async () => {
    const { here, restore } = await copiedButUnopened();
    restore();
    const moving = migrate(aToB, {}, { sealWasLost: true }, here.platform());
    expect(await codeOf(moving)).toBe('STORE_ROLLED_BACK');
    await mend(here);
    await move(here, aToB);
    expect(await (await here.open({ store: 'b' })).next('invoices')).toBe('11');
  });

  it('if the source is restored while the next run compares', async () => {
    const { here, restore } = await copiedButUnopened();
    const isScan = ({ database, method, args }) => database === 'a' && method === 'scan' && !args[0].rootsOnly;
    const finish = await moveUntil(here, isScan, aToB);
    restore();
    expect(await finish()).toBe('STORE_ROLLED_BACK');

    await mend(here);
    await move(here, aToB);
    expect(await (await here.open({ store: 'b' })).next('invoices')).toBe('11');
  });
});

describe('a target that has fallen back to its early copy is not opened', () => {
  it.each(['before the opening', 'after the move'])('%s', async (when) => {
    const here = world();
    const options = { store: 'a', next: { store: ['b', 'c'] }, keys: { orders: keys.orders } };
    const mint = await here.open(options);
    const [atSeal, atOpening] = [armed(isSeal), armed(isOpening)];
    const moving = codeOf(move(here, options, {}, (call, run) => atSeal(call, () => atOpening(call, run))));
    await atSeal.reached;
    const second = here.record('b', 'cluster', 'stamp.2').index === 1 ? 'b' : 'c';
    const restore = here.backUp(second);
    const given = new Set(await mint.take('orders', 1000));
    await mint.close();

    atSeal.release();
    await atOpening.reached;
    if (when === 'before the opening') restore();
    atOpening.release();
    await moving;
    if (when === 'after the move') restore();

    const take = async () => {
      const moved = await here.open({ store: ['b', 'c'], timeoutMs: 2000 });
      const ids = [];
      // A grant from the sound lane would set a floor, which hides the fault.
      here.down.add(second === 'b' ? 'c' : 'b');
      for (let n = 0; n < 3; n++) ids.push(await moved.next('orders'));
      return ids;
    };
    const ids = await take().catch(() => []);
    expect(ids.filter((id) => given.has(id))).toEqual([]);
  });
});

it.each([
  ['no witness', { store: 'a' }, { store: 'copy' }],
  ['a witness', { store: 'a', witness: 'w:' }, { store: 'copy', witness: 'w:copy' }],
])('nobody follows into what a rehearsal left at next, with %s', async (_, site, copy) => {
  const here = world();
  const next = { store: 'b', witness: 'none' };
  const options = { ...site, next, keys };
  const mint = await here.open(options);
  Object.assign(here.data('copy'), structuredClone({ ...here.data('a') }));
  Object.assign(here.data('w:copy'), structuredClone({ ...here.data('w:') }));
  await move(here, copy, next);
  const given = await mint.take('invoices', 10);
  await mint.close();

  const migrated = await codeOf(move(here, options));
  const id = await here
    .open(options)
    .then((started) => started.next('invoices'))
    .catch(() => 'refused');
  expect(given, `migrate gave ${migrated}`).not.toContain(id);
});

describe('a process that follows', () => {
  it("takes another node number if its own one's new database is down", async () => {
    const here = world();
    const options = { store: 'a', next: { store: ['b', 'c'] }, keys, timeoutMs: 3000 };
    const cut = cuttable();
    const mint = await here.open(options, cut);
    const { node } = mint.status();
    cut.cut = true;
    await move(here, options);
    here.down.add(here.record('b', 'nodes.2', `${node}`) ? 'b' : 'c');
    cut.cut = false;

    await mint.take('orders', 500);
    expect(storesOf(mint)).not.toContain('a');
    expect(await codeOf(mint.next('events'))).toBe('ok');
  });

  describe('after another move was given up before its seal', () => {
    async function followed(options) {
      const here = world();
      const mint = await here.open({ store: 'a', keys, ...options });
      await mint.next('orders');
      await moveUntil(here, isSeal, { store: 'a' }, { tables: 2 });
      await move(here, { store: 'a' }, { tables: 3 });
      await mint.next('invoices');
      return mint;
    }

    it('keeps its IDs', async () => {
      expect(await (await followed()).next('orders')).toBe('2');
    });

    it('keeps its fixed node number', async () => {
      expect((await followed({ node: 5 })).status().node).toBe(5);
    });
  });

  it('tells its clients to drop their ranges when it drops its own for a repair that it missed', async () => {
    const here = world();
    const cut = cuttable();
    const mint = await here.open(aToB, cut);
    await mint.ranges('orders', 100);
    const before = mint.trust();
    cut.cut = true;
    await repair({ store: 'a' }, { margin: 1000n }, hurried(here.platform()));
    await move(here, aToB);
    cut.cut = false;

    await expect.poll(() => storesOf(mint)).toEqual(['b']);
    expect(Number(await mint.next('orders'))).toBeGreaterThan(1000);
    expect(mint.trust()).not.toEqual(before);
  });

  it('drops its grants for a repair behind the seal that it could not read', async () => {
    const here = world();
    await (await here.open({ ...aToB, keys: { invoices: keys.invoices } })).keys.create('orders', keys.orders);
    const restore = here.backUp('a');
    const away = { a: false };
    const through = ({ database }, run) => (away[database] ? Promise.reject(new Error('cut off')) : run());
    const mint = await here.open({ ...aToB, keys: [] }, through);
    expect(await mint.next('orders')).toBe('1');
    await moveUntil(here, (call) => isStamp(call, 'stamp.2', 'filling') && !isStamp(call, 'stamp.2', 'early'), aToB);
    const waiting = mint.next('invoices');
    await expect.poll(() => mint.status().lanes[0].state).toBe('moved');

    away.a = true;
    restore();
    const other = await here.open({ store: 'a', background: false });
    const given = await other.take('orders', 50);
    await repair({ store: 'a' }, { margin: 1000n }, hurried(here.platform()));
    await move(here, aToB);
    await waiting;
    expect(given).not.toContain(await mint.next('orders'));
  });
});
