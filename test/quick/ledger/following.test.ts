import { describe, expect, it, onTestFinished } from 'vitest';
import { doctor } from '../../../src/engine/checkup/doctor.js';
import { openEngine } from '../../../src/engine/open.js';
import { migrate, repair } from '../../../src/engine/operations.js';
import { expectRising, PATIENT_MS, sleep, span } from '../../harness/rig.js';
import { codeOf, cuttable, holding, hurried, world } from '../../harness/world.js';

const keys = {
  invoices: { strict: true },
  issues: { scoped: true, strict: true },
  orders: { step: 100, maxStep: 100, runwaySeconds: 0 },
  events: { kind: 'snowflake' },
};
const acme = { scope: 'acme' };
const aToB = { store: 'a', next: { store: 'b' }, keys };

const move = (here, options, to = {}, through = undefined) =>
  migrate({ ...options, timeoutMs: PATIENT_MS }, to, undefined, here.platform(through));
const storesOf = (mint) => [...new Set(mint.status().lanes.map(({ store }) => store))].sort();
const isOpening = ({ method, args }) =>
  method === 'put' && args[0].name === 'stamp.2' && args[0].body.includes('"open"');

function logger() {
  const lines = [];
  const log = (fields, message) => lines.push({ message, ...fields });
  return { lines, debug: log, info: log, warn: log, error: log };
}

describe.each([
  ['another database', { store: 'a' }, { store: 'b' }, true],
  ['a witness', { store: 'a' }, { witness: 'w:' }, true],
  ['a third database', { store: ['a', 'b'] }, { store: ['c', 'a', 'b'] }, true],
  ['more tables', { store: 'a' }, { tables: 3 }, false],
  ['fewer databases', { store: ['a', 'b', 'c'] }, { store: ['c', 'a'] }, false],
  ['no witness', { store: 'a', witness: 'w:' }, { witness: 'none' }, false],
  ['peers', { store: 'a', witness: 'w:' }, { store: ['a', 'w:'], witness: 'peers' }, false],
])('a move to %s', (_, site, to, needsNext) => {
  const options = { ...site, next: needsNext ? to : undefined, keys };
  const stores = [to.store ?? site.store].flat().sort();

  it.each([true, false])(
    'is followed with no failed call and no skipped number, with background %s',
    async (background) => {
      const here = world();
      const mint = await here.open({ ...options, background });
      const given = { invoices: [], issues: [], orders: [], events: [] };
      const mintEach = async () => {
        for (const key of Object.keys(given)) given[key].push(await mint.next(key, key === 'issues' ? acme : {}));
      };
      await mintEach();
      const { node } = mint.status();

      let isDone = false;
      const moving = move(here, options, needsNext ? {} : to).then(() => {
        isDone = true;
      });
      while (!isDone) await mintEach();
      await moving;
      for (let n = 0; n < 150; n++) await mintEach();

      expect(storesOf(mint)).toEqual(stores);
      expect(given.invoices).toEqual(span(1, given.invoices.length));
      expect(given.issues).toEqual(span(1, given.issues.length));
      expectRising(given.orders);
      expectRising(given.events);
      expect(mint.status()).toMatchObject({ node, ready: true });
    },
  );

  it('is followed by a process that starts with the old configuration', async () => {
    const here = world();
    await (await here.open(options)).take('invoices', 7);
    await move(here, options, to);

    const mint = await here.open(options);
    expect(storesOf(mint)).toEqual(stores);
    expect(await mint.next('invoices')).toBe('8');
  });
});

describe('a process', () => {
  it('waits through the move, stays ready, and changes keys there', async () => {
    const here = world();
    const mint = await here.open(aToB);
    const through = Object.assign(holding(isOpening), { armed: true });
    const moving = move(here, aToB, {}, through);
    await through.reached;

    const calls = Promise.all([
      mint.next('invoices'),
      mint.keys.create('late'),
      mint.keys.forget('issues', acme),
      here.open(aToB),
    ]);
    expect(await Promise.race([calls, sleep(250, 'waiting')])).toBe('waiting');
    expect(mint.status().ready).toBe(true);
    through.release();
    await moving;

    expect((await calls)[0]).toBe('1');
    expect(here.record('b', 'keys.2', 'late')).toMatchObject({ name: 'late' });
    expect(await codeOf(mint.next('issues', acme))).toBe('KEY_RETIRED');
  });

  it('says why it has waited in vain, reserves nothing for those who gave up, and goes on later', async () => {
    const here = world();
    await (await here.open(aToB)).close();
    const mint = await here.open({ ...aToB, keys: [], timeoutMs: 1000 });
    const through = Object.assign(holding(isOpening), { armed: true });
    const moving = move(here, aToB, {}, through);
    await through.reached;

    await expect(mint.next('invoices')).rejects.toThrow('If the migration has stopped, run it again');
    await expect.poll(() => mint.status().ready).toBe(false);
    through.release();
    await moving;
    await expect.poll(() => storesOf(mint)).toEqual(['b']);
    expect(await (await here.open({ store: 'b' })).next('invoices')).toBe('1');
  });

  it('keeps what it holds, and hands none of it back to the new rows', async () => {
    const here = world();
    const mint = await here.open(aToB);
    expect(await mint.next('orders')).toBe('1');
    await move(here, aToB);
    await mint.next('invoices');

    expect(await mint.next('orders')).toBe('2');
    await mint.close();
    expect(await (await here.open({ store: 'b' })).next('orders')).toBe('101');
  });

  it('hears of a change that was made before it followed, and of those after', async () => {
    const here = world();
    const cut = cuttable();
    const mint = await here.open(aToB, cut);
    await mint.next('orders');
    cut.cut = true;
    await move(here, aToB);
    const other = await here.open({ store: 'b' });
    await other.keys.advance('orders', 5000);

    cut.cut = false;
    await mint.next('invoices');
    expect(await mint.next('orders')).toBe('5001');
    await other.keys.retire('orders');
    await expect.poll(() => codeOf(mint.next('orders'))).toBe('KEY_RETIRED');
  });

  it('follows one move after another, and takes a next that it is given later', async () => {
    const here = world();
    const mint = await here.open({ store: 'a', keys });
    await move(here, { store: 'a' }, { store: 'b' });
    await move(here, { store: 'b' }, { tables: 2 });
    expect(await codeOf(mint.next('invoices'))).toBe('STORE_MOVED');

    mint.expectMove({ store: 'b' });
    await expect.poll(() => mint.next('invoices')).toBe('1');
    expect(mint.site).toMatchObject({ stores: [{ url: 'b' }], tables: 2 });
  });

  it('follows though one of the new databases is down', async () => {
    const here = world();
    const options = { store: 'a', next: { store: ['b', 'c'] }, keys: ['orders'] };
    await (await here.open(options)).close();
    await move(here, options);
    here.down.add('c');
    expect(await codeOf((await here.open(options)).take('orders', 5000))).toBe('ok');
  });

  it('lists every counter though the move comes between two pages', async () => {
    const here = world();
    const options = { store: ['a', 'b'], next: { store: 'c' }, keys: { many: { scoped: true } } };
    const mint = await here.open(options);
    const scopes = span(1, 20);
    await Promise.all(scopes.map((scope) => mint.next('many', { scope })));

    const listed = new Set();
    for await (const page of mint.keys.counterPages('many')) {
      if (storesOf(mint).length > 1) await move(here, options).then(() => mint.keys.create('late'));
      else for (const { scope } of page) listed.add(scope);
    }
    expect([...listed].sort()).toEqual(scopes.toSorted());
  });

  it('closes the connections of both generations, also in the middle of a move', async () => {
    const here = world();
    const platform = here.platform();
    let open = 0;
    const openStore = async (...args) => {
      const store = await platform.openStore(...args);
      open++;
      return new Proxy(store, { get: (_, name) => (name === 'close' ? async () => open-- : store[name]) });
    };
    const mint = await openEngine({ ...aToB, initialize: true }, { ...platform, openStore });
    const through = Object.assign(holding(isOpening), { armed: true });
    onTestFinished(through.release);
    void codeOf(move(here, aToB, {}, through));
    await through.reached;

    const call = codeOf(mint.next('invoices'));
    await expect.poll(() => open).toBe(2);
    await mint.close();
    expect([await call, open]).toEqual(['CLOSED', 0]);
  });

  it('warns at its start of a next that it cannot reach', async () => {
    const here = world();
    const log = logger();
    here.down.add('b');
    await here.open({ ...aToB, logger: log });
    await expect.poll(() => log.lines.map(({ message }) => message)).toContain('next cannot be reached');
  });
});

describe('a process does not follow', () => {
  it.each([
    ['another database', { store: 'c' }],
    ['more than it was told', { store: ['b', 'c'] }],
    ['a witness that it was not told', { store: 'b', witness: 'w:' }],
  ])('a seal that names %s', async (_, to) => {
    const here = world();
    const mint = await here.open(aToB);
    await move(here, aToB, to);
    expect([await codeOf(mint.next('invoices')), await codeOf(here.open(aToB))]).toEqual([
      'STORE_MOVED',
      'STORE_MOVED',
    ]);
  });

  it('a copy of its store that a rehearsal has moved to next', async () => {
    const here = world();
    const mint = await here.open(aToB);
    Object.assign(here.data('copy'), structuredClone({ ...here.data('a') }));
    await move(here, { store: 'copy' }, { store: 'b' });

    await mint.next('invoices');
    expect([storesOf(mint), storesOf(await here.open(aToB))]).toEqual([['a'], ['a']]);
  });

  it('if it only looks', async () => {
    const here = world();
    await here.open(aToB);
    await move(here, aToB);
    const { findings } = await doctor(aToB, here.platform());
    expect(findings).toContainEqual({ level: 'danger', message: expect.stringContaining('was migrated') });
  });
});

describe('after a loss', () => {
  /** A process that hears nothing from `during`, and then follows. */
  async function absentDuring(during, options = aToB) {
    const here = world();
    const cut = cuttable();
    await (await here.open(options)).close();
    const restore = here.backUp('a');
    const mint = await here.open({ ...options, keys: [] }, cut);
    const { node } = await during.before(mint).then(() => mint.status());
    cut.cut = true;
    await during.meanwhile(here, restore);
    cut.cut = false;
    await expect.poll(() => storesOf(mint)).toEqual(['b']);
    return { here, mint, node };
  }
  const lostAndMoved = async (here, restore) => {
    restore();
    await move(here, aToB);
  };

  it.each([
    ['values', (mint) => mint.next('orders')],
    ["a scope's row", (mint) => mint.next('issues', acme)],
    ['a key', (mint) => mint.keys.create('late', { kind: 'snowflake' })],
    ['a horizon', (mint) => mint.next('events')],
  ])('of %s that the migration did not notice, the new cluster is fenced', async (_, before) => {
    const { here, mint } = await absentDuring({ before, meanwhile: lostAndMoved });
    await expect.poll(() => here.record('b', 'cluster', 'stamp.2').state).toBe('fenced');
    expect(await codeOf(mint.next('orders'))).toBe('STORE_ROLLED_BACK');
  });

  it.each(['a', 'b'])('that was repaired in %s unheard, the old grants are dropped', async (store) => {
    const mend = (here) => repair({ store }, { margin: 1000n }, hurried(here.platform()));
    const { mint } = await absentDuring({
      before: (mint) => mint.next('orders'),
      meanwhile: (here) =>
        store === 'a' ? mend(here).then(() => move(here, aToB)) : move(here, aToB).then(() => mend(here)),
    });
    expect(Number(await mint.next('orders'))).toBeGreaterThan(1000);
  });

  it('a claim does not go on over a later horizon, though the record is its own', async () => {
    const later = (record) => ({ ...record, horizonMs: record.horizonMs + 1000 });
    const { here, mint, node } = await absentDuring({
      before: (mint) => mint.next('events'),
      meanwhile: async (here) => {
        await move(here, aToB);
        for (const name of here.data('b').sections.get('nodes.2').keys()) here.edit('b', 'nodes.2', name, later);
      },
    });
    const copied = here.record('a', 'nodes.1', `${node}`);
    await expect.poll(() => mint.status().node ?? node).not.toBe(node);
    expect(here.record('b', 'nodes.2', `${node}`)).toEqual(later(copied));
  });
});

it('logs the values that it hands back', async () => {
  const log = logger();
  const mint = await world().open({ store: 'a', keys, logger: log });
  await mint.take('orders', 13);
  await mint.close();
  expect(log.lines).toContainEqual({ message: 'handed back', key: 'orders', lane: 0, first: '14', last: '100' });
});
