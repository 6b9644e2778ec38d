// Clients in processes of their own, which mint under leased node numbers and from ranges, against real servers.
import { afterAll, beforeAll, expect, it } from 'vitest';
import { connect } from '../../../src/client/index.js';
import { commandLine } from '../../harness/cli.js';
import { faketimePrograms } from '../../harness/clock.js';
import { tempFolder } from '../../harness/folders.js';
import { eventually, expectDistinct, expectRising, inLab, PATIENT_MS, times } from '../../harness/lab.js';
import { describeWith } from '../../harness/needs.js';
import { release } from '../../harness/release.js';
import { serve } from '../../harness/serving.js';
import { STORES } from '../../harness/stores.js';

/** Clients have two numbers of `events`, so each is soon given again. */
const events = { kind: 'snowflake', layout: { nodeBits: 2 } };
const dated = { kind: 'template', pattern: '{date:yyyyMMddHHmmss}-{seq}', reset: 'day', step: 1000 };
const keys = { events, dated, days: { scoped: true, step: 1000 }, orders: {}, strict: { strict: true, scoped: true } };
const LOAD = { events: { ...events, perSecond: 20_000 }, dated: { ...dated, perSecond: 2000 } };
const nodeOf = (id) => Number((BigInt(id) >> 12n) & 3n);
const timeOf = (id) => Date.UTC(2026, 0) + Number(BigInt(id) >> 14n);
/** IDs need not rise when a client changes between minting and fetching. */
const breachesOf = ({ violations }) => violations.filter(({ check }) => check !== 'rising');

describeWith({ ...STORES.postgres.programs, ...faketimePrograms }, 'clients of servers on PostgreSQL', () => {
  let store;
  beforeAll(async () => {
    store = await STORES.postgres.start();
  });
  afterAll(() => store?.stop());

  const test = (title, body) =>
    it(title, (context) =>
      inLab(
        () => store,
        (lab) => {
          const start = (config, options) =>
            serve({ ...context, expect }, tempFolder(), {
              config: { store: lab.url, keys, server: { port: 0, drainSeconds: 0 }, ...config },
              ...options,
            });
          return body({ ...lab, start });
        },
      )(context),
    );

  test('repeat nothing when one wakes past its horizon, and one is killed', async ({ start, spawn, open }) => {
    const urls = [(await start({ keys: { events: { kind: 'snowflake', layout: { nodeBits: 1 } } } })).url];
    const admin = await open();
    const horizon = async () => (await admin.nodes()).find(({ node }) => node === 1).horizon.getTime();
    const nodesIn = async (ids) => [(await admin.decode('events', ids[0])).node];

    // It freezes itself, and mints again before any of its timers can run.
    const sleeper = await spawn({ urls });
    const slept = sleeper.run(async ({ mint }) => {
      const ids = await mint.generator('events');
      while (ids.tryNext() === undefined) await new Promise((resolve) => setTimeout(resolve, 50));
      const before = await ids.take(10_000);
      process.kill(process.pid, 'SIGSTOP');
      return [before, await ids.take(50_000)];
    });
    await eventually(async () => expect(await horizon()).toBeLessThan(Date.now()));

    const takeOver = async (worker) => {
      await eventually(async () => expect(await nodesIn(await worker.take('events', 1))).toEqual([1]));
      return worker.take('events', 100_000);
    };
    const heir = await spawn({ urls });
    const inherited = await takeOver(heir);
    sleeper.thaw();
    const [[before, after], more] = await Promise.all([slept, heir.take('events', 100_000)]);
    expect([await nodesIn(before), await nodesIn(after)]).toEqual([[1], [0]]);

    await Promise.all([heir.kill(), sleeper.kill()]);
    await eventually(async () => expect(await horizon()).toBeLessThan(Date.now()));
    const last = await takeOver(await spawn({ urls }));
    expectRising([...before, ...inherited, ...more, ...last]);
    expectDistinct([...before, ...inherited, ...more, ...last, ...after]);
  });

  test("follow the store's clock when their own and the server's step", async ({ start, fleet, clock }) => {
    const [theirs, servers] = [clock(), clock()];
    const urls = [(await start({}, { env: servers.env })).url];
    const load = fleet(LOAD, { urls });
    const workers = await times(2, () => load.start({}, theirs.env));

    for (const seconds of [-86_400, 86_400]) {
      theirs.set(seconds);
      servers.set(-seconds);
      await load.progress(1.5);
      const [[flake], [id]] = [await workers[0].take('events', 1), await workers[1].take('dated', 1)];
      const printedMs = Date.parse(id.replace(/^(....)(..)(..)(..)(..)(..).*/, '$1-$2-$3T$4:$5:$6Z'));
      for (const ms of [timeOf(flake), printedMs]) expect(Math.abs(ms - Date.now())).toBeLessThan(60_000);
    }
    expect(breachesOf(await load.finish())).toEqual([]);
  });

  test('repeat nothing through a killed server, a restore beside a witness, and a move', async (lab) => {
    const sqlite = lab.until(await STORES.sqlite.start(), 'stop');
    const site = { store: sqlite.newUrl(), witness: lab.url };
    const next = { store: await store.newUrl(), witness: sqlite.newUrl() };
    const servers = [await lab.start({ ...site, next }), await lab.start({ ...site, next })];
    const load = lab.fleet(LOAD, { urls: servers.map(({ url }) => url) });
    const workers = await times(2, () => load.start());
    const restore = await sqlite.backUp(site.store);

    await load.progress(2.5);
    await restore();
    await load.kill(workers[0]);
    await load.start();
    await servers[0].kill();
    await load.progress(2.5);

    const flags = ['--store', site.store, '--witness', site.witness, '--to', next.store, '--to-witness', next.witness];
    await commandLine({}, { IDMINT_TIMEOUT_MS: `${PATIENT_MS}` }).output(['migrate', ...flags]);
    await load.progress(2.5);
    await eventually(async () => expect(nodeOf((await workers[1].take('events', 1))[0])).toBeGreaterThan(1));
    expect(breachesOf(await load.finish())).toEqual([]);
  });

  test('of this version and of the release work with the servers of both', async ({ start, until, url }) => {
    const old = await start({}, { main: release(2).main });
    const current = await start();
    const released = await import(`${release(2).folder}/dist/client/index.js`);
    let turn = 0;
    const balanced = (href, init) => fetch(href.replace(old.url, [old.url, current.url][turn++ % 2]), init);
    const clients = [
      connect({ urls: [old.url], timeoutMs: PATIENT_MS }),
      connect({ urls: [old.url], timeoutMs: PATIENT_MS, fetch: balanced }),
      connect({ urls: [current.url], timeoutMs: PATIENT_MS }),
      released.connect({ urls: [current.url], timeoutMs: PATIENT_MS }),
    ].map((client) => until(client, 'close'));

    const calls = Object.entries(keys).flatMap(([key, { scoped }]) =>
      scoped ? ['a', 'b'].map((scope) => [key, { scope }]) : [[key]],
    );
    const take = async (client, [key, options]) =>
      (await client.take(key, 700, options)).map((id) => `${key} ${options?.scope} ${id}`);
    const ids = [];
    for (let round = 0; round < 4; round++) {
      ids.push(...(await Promise.all(clients.flatMap((client) => calls.map((call) => take(client, call))))).flat());
    }
    expectDistinct(ids);

    await commandLine().output(['keys', 'advance', 'orders', '--past', '9000000', '--store', url]);
    for (const client of clients) {
      await eventually(async () => expect(await client.next('orders', { as: 'number' })).toBeGreaterThan(9_000_000));
    }
  });
});
