import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { openEngine } from '../../../src/engine/open.js';
import { openMint } from '../../../src/index.js';
import { systemHost } from '../../../src/runtime/host.js';
import { failure, outcome, times } from '../../harness/rig.js';
import { holding, world } from '../../harness/world.js';

const DAY_MS = 86_400_000;
const WRITES = ['put', 'reserve', 'handBack'];

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

/** A mint whose store calls the test sees and can hold, and whose three clocks it can move apart. */
async function start(options, stage = world()) {
  const clocks = { store: 0, wall: 0, monotonic: 0 };
  const scene = { stage, clocks, calls: [], stores: [], through: (_, run) => run() };
  const platform = stage.platform(async (call, run) => {
    scene.calls.push(call);
    const result = await scene.through(call, run);
    return call.method === 'list' ? { ...result, nowMs: result.nowMs + clocks.store } : result;
  });
  const host = {
    ...systemHost,
    wallMs: () => Date.now() + clocks.wall,
    monotonicMs: () => performance.now() + clocks.monotonic,
  };
  const openStore = async (...args) => {
    scene.stores.push(args[0]);
    return platform.openStore(...args);
  };
  const defaults = { store: 'a', initialize: true, timeoutMs: 20_000 };
  const mint = await openEngine({ ...defaults, ...options }, { ...platform, host, openStore });
  onTestFinished(() => mint.close());
  return Object.assign(scene, { mint });
}

/** The highest value in any of a key's rows, and the record of node number 0. */
function reserved(stage, key = 'k') {
  const rows = [...stage.data('a').counters.values()].filter((row) => row.key === key);
  return { level: Math.max(0, ...rows.map(({ value }) => Number(value))), claim: stage.record('a', 'nodes.1', '0') };
}

const KINDS = {
  sequence: { definition: { step: 10 } },
  strict: { definition: { strict: true } },
  scoped: { definition: { scoped: true, step: 10 }, call: { scope: 'acme' } },
  'template with a node': { definition: { kind: 'template', pattern: '{node:2}-{seq}', step: 10 } },
  snowflake: { definition: { kind: 'snowflake' } },
  'snowflake with a fixed node': { definition: { kind: 'snowflake' }, options: { node: 0 } },
};
const SETTINGS = {
  'one database': {},
  'a witness': { witness: 'db:w' },
  'no background': { background: false },
  'a witness and no background': { witness: 'db:w', background: false },
};

describe.each(Object.keys(SETTINGS))('with %s, afterSnapshot', (setting) => {
  describe.each(Object.keys(KINDS))('on a %s', (kind) => {
    const { definition, call, options } = KINDS[kind];

    async function begin() {
      const scene = await start({ ...SETTINGS[setting], ...options });
      await scene.mint.keys.create('k', definition);
      return scene;
    }

    /** Calls `afterSnapshot`, and then checks that nothing from before it is minted or given back. */
    async function restore({ mint, stage, clocks }, release = () => undefined, pending = []) {
      const before = reserved(stage);
      // A fixed number is free again only once its horizon has passed.
      if (options) clocks.store += 60_000;
      const resumed = mint.afterSnapshot();
      release();
      const [late, early] = await Promise.all([Promise.all(pending), mint.take('k', 3, call), resumed]);
      const ids = [...late.filter((each) => each !== 'STORE_UNAVAILABLE').flat(), ...early, await mint.next('k', call)];

      for (const id of ids) {
        if (definition.kind !== 'snowflake') expect(Number(id.split('-').at(-1))).toBeGreaterThan(before.level);
        if (definition.pattern && before.claim) expect(id).toMatch(/^01-/);
        if (definition.kind !== 'snowflake' || !before.claim) continue;
        const { node, time } = await mint.decode('k', id);
        expect(node !== 0 || time.getTime() >= before.claim.horizonMs).toBe(true);
      }

      await mint.close();
      const after = reserved(stage);
      expect(after.level).toBeGreaterThanOrEqual(before.level);
      if (before.claim && options) expect(after.claim.claim).not.toBe(before.claim.claim);
      else if (before.claim) expect(after.claim).toEqual(before.claim);
      expect(mint.status().losses.filter(({ count }) => count > 0)).toEqual([]);
    }

    it('drops what is in memory', async () => {
      const scene = await begin();
      await scene.mint.take('k', 2, call);
      await restore(scene);
    });

    it('drops a reply that is under way, whichever it is', async () => {
      for (let nth = 0; ; nth++) {
        const scene = await begin();
        let calls = 0;
        const held = holding(() => calls++ === nth, 'reply');
        scene.through = Object.assign(held, { armed: true });
        const pending = outcome(scene.mint.take('k', 2, call));
        if (await Promise.race([pending, held.reached])) {
          held.armed = false;
          return expect(nth).toBeGreaterThan(0);
        }
        await restore(scene, held.release, [pending]);
      }
    });

    // A reply takes the same way up with no background.
    if (SETTINGS[setting].background === false) return;
    it('drops a reply that has arrived, however far it has got', async () => {
      const writes = SETTINGS[setting].witness ? 2 : 1;
      const isGrant = ({ method, args }) =>
        definition.kind === 'snowflake' ? method === 'put' : method === 'reserve' && args[1].count > 0n;

      for (let microtasks = 0, isDone = false; !isDone; microtasks++) {
        const scene = await begin();
        let grants = 0;
        const held = holding((each) => isGrant(each) && ++grants === writes, 'reply');
        scene.through = Object.assign(held, { armed: true });
        let hasEnded = false;
        void outcome(scene.mint.take('k', 2, call)).then(() => {
          hasEnded = true;
        });
        await held.reached;
        held.release();
        for (let n = 0; n < microtasks; n++) await undefined;
        // Some calls need more than microtasks to end.
        isDone = hasEnded || microtasks === 40;
        await restore(scene);
      }
    });
  });
});

describe('after a snapshot', () => {
  it('a generator is filled again, and its hold too', async () => {
    const keys = { k: {}, shop: { kind: 'template', pattern: '{shop}-{node:1}-{seq}' }, flake: { kind: 'snowflake' } };
    const { mint, stage } = await start({ keys });
    const rows = await mint.generator('k', { as: 'number', hold: 3000 });
    const shop = await mint.generator('shop', { params: { shop: 'x' }, hold: 50 });
    const flake = await mint.generator('flake');
    for (const generator of [rows, shop, flake]) generator.nextSync();
    const { level } = reserved(stage);

    const resumed = mint.afterSnapshot();
    expect([rows.tryNext(), shop.tryNext(), flake.tryNext(), mint.status().node]).toEqual([
      undefined,
      undefined,
      undefined,
      null,
    ]);
    await resumed;

    expect(times(3000, () => rows.nextSync())[0]).toBeGreaterThan(level);
    expect(times(50, () => shop.nextSync())[0]).toMatch(/^x-1-(5[1-9]|\d{3})$/);
    expect((await mint.decode('flake', flake.nextSync())).node).toBe(1);
  });

  it('a take that has some of its IDs already fails', async () => {
    const slow = { epoch: Date.now() - DAY_MS, unitMs: 1000, nodeBits: 2, sequenceBits: 1 };
    const keys = { flake: { kind: 'snowflake', layout: slow }, text: { kind: 'custom', strategy: 'slow' } };
    const strategy = vi.fn(({ index }) => {
      scene.clocks.monotonic += 5;
      return `${index}`;
    });
    const scene = await start({ keys, strategies: { slow: strategy } });
    const takes = [outcome(scene.mint.take('flake', 20)), outcome(scene.mint.take('text', 100))];
    while (strategy.mock.calls.length === 0) await systemHost.turn();

    await scene.mint.afterSnapshot();
    expect(await Promise.all(takes)).toEqual(['STORE_UNAVAILABLE', 'STORE_UNAVAILABLE']);
  });

  it.for([{}, { witness: 'db:w' }])(
    'the original may hand back what both had, and no loss is seen: %j',
    async (pair) => {
      const { mint, stage } = await start({ ...pair, keys: { k: {} } });
      await mint.next('k');
      for (const name of ['a', 'db:w']) {
        for (const row of stage.data(name).counters.values())
          Object.assign(row, { value: 1n, version: row.version + 1 });
      }

      await mint.afterSnapshot();
      expect(await mint.next('k')).toBe('1001');
      expect(mint.status()).toMatchObject({ lanes: [{ state: 'up' }], healing: false });
    },
  );

  it('a range for a client is dropped between its two writes', async () => {
    for (let microtasks = 0; microtasks < 30; microtasks++) {
      const scene = await start({ witness: 'db:w', keys: { k: {} } });
      const held = holding(({ method }) => method === 'reserve', 'reply');
      scene.through = Object.assign(held, { armed: true });
      const pending = outcome(scene.mint.ranges('k', 5000).then(({ ranges }) => ranges[0].first > 6000n));
      await held.reached;
      held.release();
      for (let n = 0; n < microtasks; n++) await undefined;

      // The copy's refill may wait for the witness to hear of that write, and the close ends it.
      void outcome(scene.mint.afterSnapshot());
      expect([true, 'STORE_UNAVAILABLE']).toContain(await pending);
    }
  });

  it('a loss of its own commits is noticed as before', async () => {
    const { mint, stage } = await start({ keys: { k: { strict: true } } });
    await mint.next('k');
    await mint.afterSnapshot();
    const restore = stage.backUp('a');
    await mint.next('k');
    restore();
    await failure(mint.next('k'), 'STORE_ROLLED_BACK');
  });

  it.for([
    ['both clocks stood still', 0, 0],
    ['the monotonic clock stood still', 30, 0],
    ['the monotonic clock jumped ahead', 30, 400],
    ['the monotonic clock was set back', 30, -400],
    ['the wall clock is far ahead', 400, 30],
  ])("IDs show the store's time when %s", async ([, wallDays, monotonicDays]) => {
    const keys = { day: { kind: 'template', pattern: '{timestamp}-{seq}' }, flake: { kind: 'snowflake' }, k: {} };
    const { mint, clocks } = await start({ keys });
    for (const key of Object.keys(keys)) await mint.take(key, 5);
    Object.assign(clocks, { store: 30 * DAY_MS, wall: wallDays * DAY_MS, monotonic: monotonicDays * DAY_MS });

    // These calls do not wait for it to resolve.
    const [, day, flake] = await Promise.all([mint.afterSnapshot(), mint.next('day'), mint.next('flake')]);
    for (const ms of [Number.parseInt(day, 10), (await mint.decode('flake', flake)).time.getTime()]) {
      expect(Math.round((ms - Date.now()) / DAY_MS)).toBe(30);
    }
    expect(mint.status().keys.every(({ rate }) => Number.isFinite(rate))).toBe(true);
  });

  it("snowflakes go on rising though the store's clock was set back", async () => {
    const { mint, clocks } = await start({ keys: { flake: { kind: 'snowflake' } } });
    const first = await mint.next('flake', { as: 'bigint' });
    clocks.store = -DAY_MS;
    await mint.afterSnapshot();
    expect(await mint.next('flake', { as: 'bigint' })).toBeGreaterThan(first);
  });

  it.for([true, false])('a key that was retired meanwhile gives no ID, with background: %s', async (background) => {
    const keys = { k: {}, flake: { kind: 'snowflake' }, text: { kind: 'template', pattern: 'T{seq}' } };
    const { mint, stage } = await start({ keys, background });
    const other = await stage.open({ store: 'a' });
    for (const key of Object.keys(keys)) await mint.next(key).then(() => other.keys.retire(key));

    const [, ...codes] = await Promise.all([
      mint.afterSnapshot(),
      ...Object.keys(keys).map((key) => outcome(mint.next(key))),
    ]);
    expect(codes).toEqual(times(3, () => 'KEY_RETIRED'));
  });

  it('with the store down nothing is minted, and holds are filled once it is back', async () => {
    const { mint, stage } = await start({ keys: { k: {}, flake: { kind: 'snowflake' } } });
    const [rows, flake] = [await mint.generator('k', { hold: 10 }), await mint.generator('flake')];
    stage.down.add('a');
    await failure(mint.afterSnapshot(), 'STORE_UNAVAILABLE', 'down');
    expect([rows.tryNext(), flake.tryNext()]).toEqual([undefined, undefined]);

    stage.down.clear();
    await expect.poll(() => flake.tryNext()).toBeDefined();
    await expect.poll(() => rows.tryNext()).toBe('1001');
  });

  it('with the wrong store nothing is minted, and generators are filled once the right one is back', async () => {
    const { mint, stage } = await start({ keys: { flake: { kind: 'snowflake' } } });
    const flake = await mint.generator('flake');
    const restore = stage.backUp('a');
    stage.data('a').sections.clear();
    await failure(mint.afterSnapshot(), 'STORE_MISMATCH');

    restore();
    await expect.poll(() => flake.tryNext()).toBeDefined();
  });

  it("a hold that no longer fits its key's maxStep stops no key", async () => {
    const { mint, stage } = await start({ keys: { k: { step: 10 }, other: {} } });
    await mint.generator('k', { hold: 500 });
    const other = await mint.generator('other');
    await (await stage.open({ store: 'a' })).keys.update('k', { maxStep: 100 });
    const { level } = reserved(stage);

    await mint.afterSnapshot();
    expect(other.nextSync()).toBe('1001');
    expect(await mint.next('k', { as: 'number' })).toBeGreaterThan(level);
  });

  it.for(Object.keys(KINDS))('a suspended %s reserves nothing, and gives the same reason', async (kind) => {
    const { definition, call, options } = KINDS[kind];
    const { mint, stage, calls } = await start({ ...options, keys: { k: definition } });
    const generator = await mint.generator('k', call);
    stage.edit('a', 'keys.1', 'k', (record) => ({ ...record, shards: 2, revision: record.revision + 1 }));
    await mint.keys.get('k');
    calls.length = 0;

    await mint.afterSnapshot();
    await failure(generator.next(), 'KEY_CONFLICT', 'Upgrade idmint');
    expect(calls.filter(({ method, args }) => method === 'reserve' && args[1].count > 0n)).toEqual([]);
  });

  it('each database is opened anew once, however many calls overlap', async () => {
    const { mint, stores } = await start({ witness: 'db:w', keys: { k: {} } });
    await Promise.all([mint.afterSnapshot(), mint.afterSnapshot()]);
    expect(stores).toEqual(['a', 'db:w', 'a', 'db:w']);
    await mint.close();
    await failure(mint.afterSnapshot(), 'CLOSED');
  });

  it('a memory store keeps its keys and counts', async () => {
    const mint = await openMint({ store: 'memory:', keys: ['k'] });
    onTestFinished(() => mint.close());
    await mint.afterSnapshot();
    expect(await mint.next('k')).toBe('1001');
  });
});

it("a token does not come from the process's own random state, which a snapshot copies", () => {
  vi.spyOn(crypto, 'getRandomValues').mockImplementation((bytes) => bytes);
  vi.spyOn(Math, 'random').mockReturnValue(0.5);
  vi.spyOn(performance, 'now').mockReturnValue(1000);
  expect(new Set(times(100, () => systemHost.token(8))).size).toBe(100);
});

describe.for([true, false])('under SnapStart, with background: %s', (background) => {
  const keys = Object.fromEntries(
    ['sequence', 'strict', 'template with a node', 'snowflake'].map((kind, i) => [`k${i}`, KINDS[kind].definition]),
  );

  it('nothing is reserved, and every way to mint is refused, until afterSnapshot', async () => {
    vi.stubEnv('AWS_LAMBDA_INITIALIZATION_TYPE', 'snap-start');
    const { mint, calls } = await start({ keys, background });
    await mint.keys.create('tenants', { scoped: true });
    calls.length = 0;

    const refusal = (work) =>
      failure(work, 'INVALID_CONFIG', 'afterSnapshot()', 'in the handler, even if you opened it there');
    const generators = [];
    for (const key of Object.keys(keys)) {
      const generator = await mint.generator(key, { hold: background && key === 'k0' ? 500 : undefined });
      generators.push(generator);
      const ways = [
        () => mint.next(key),
        () => mint.take(key, 2),
        () => generator.tryNext(),
        () => generator.nextSync(),
      ];
      for (const way of ways) await refusal(way);
    }
    await refusal(mint.next('tenants', { scope: 'acme' }));
    await refusal(mint.ranges('k0', 10));
    await refusal(mint.takeNode());
    expect(calls.filter(({ method }) => WRITES.includes(method))).toEqual([]);
    expect(mint.status()).toMatchObject({ ready: false, node: null });

    await mint.afterSnapshot();
    const [sequence, strict, template, snowflake] = generators;
    expect(times(background ? 500 : 10, () => sequence.nextSync())[0]).toBe('1');
    expect([await strict.next(), template.nextSync(), await mint.next('tenants', { scope: 'acme' })]).toEqual([
      '1',
      '00-1',
      '1',
    ]);
    expect((await mint.decode('k3', snowflake.nextSync())).node).toBe(0);
  });
});
