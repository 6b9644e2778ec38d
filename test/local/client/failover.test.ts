import { describe, it } from 'vitest';
import { startProxy } from '../../harness/proxy.js';
import { expectRising, failure, gate, outcome, Rig, times } from '../../harness/rig.js';
import { freePort } from '../../harness/servers.js';
import { problem, Traffic } from './traffic.js';

const keys = { k: { step: 10, maxStep: 10 }, strict: { strict: true } };

/** Two servers on one store, and a client whose traffic the test sees. */
async function twoServers(onFinished, options = {}) {
  const rig = new Rig({ onFinished });
  const [a, b] = [await rig.serve({ keys }), await rig.serve({ keys })];
  const traffic = new Traffic();
  return { rig, a, b, traffic, client: rig.connect({ urls: [a.url, b.url], fetch: traffic.fetch, ...options }) };
}

const FAULTS = {
  'a failed connection': () => Promise.reject(new TypeError('fetch failed')),
  'a hang': () => gate().opened,
  'a body that never ends': () => new Response(new ReadableStream()),
  "a proxy's error page": () => new Response('<h1>502 Bad Gateway</h1>', { status: 502 }),
  "a proxy's 404": () => Response.json({ message: 'no route' }, { status: 404 }),
  'a login page': () => new Response('<h1>Sign in</h1>'),
  "another service's JSON": () => Response.json({ ok: true }),
  'a redirect': () => Response.redirect('http://localhost/login', 302),
  'a store outage': () => problem(503, 'STORE_UNAVAILABLE'),
  'a server that is stopping': () => problem(503, 'CLOSED'),
  'a fault in the server': () => problem(500, 'INTERNAL'),
};

describe.concurrent('a client', () => {
  it.for(Object.keys(FAULTS))(
    'moves on within the call after %s, and stays there',
    async (fault, { expect, onTestFinished }) => {
      const { a, b, traffic, client } = await twoServers(onTestFinished, { timeoutMs: 9000 });
      await client.generator('strict');
      traffic.between = ({ origin, route }, send) => (origin === a.url && route !== 'watch' ? FAULTS[fault]() : send());
      expect(await client.next('strict')).toBe('1');
      traffic.requests = [];
      await client.next('strict');
      expect(traffic.of('ids')[0].origin).toBe(b.url);
    },
  );

  it.for(Object.keys(FAULTS))(
    'fails with STORE_UNAVAILABLE when all give %s',
    async (fault, { expect, onTestFinished }) => {
      const { a, traffic, client } = await twoServers(onTestFinished, { timeoutMs: 1000 });
      for (const key of Object.keys(keys)) await expect.poll(() => outcome(client.next(key))).toMatch(/^\d+$/);
      traffic.between = FAULTS[fault];
      const calls = [client.take('k', 100), client.next('strict'), client.next('unseen'), client.decode('unseen', '1')];
      await Promise.all(calls.map((call) => failure(call, 'STORE_UNAVAILABLE', '1000 ms', a.url)));
      traffic.between = (_, send) => send();
      for (const key of Object.keys(keys))
        await expect.poll(() => outcome(client.take(key, 30).then(() => 'ok'))).toBe('ok');
    },
  );

  it('starts with its first server away and its second one hung', async ({ expect, onTestFinished }) => {
    const rig = new Rig({ onFinished: onTestFinished });
    const { url, port } = await rig.serve({ keys });
    const hung = await startProxy(port);
    onTestFinished(hung.stop);
    hung.swallow();
    const client = rig.connect({
      urls: [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${hung.port}`, url],
      timeoutMs: 12_000,
    });
    expect(await client.next('k')).toBe('1');
  });

  it('passes over a server that has lost its store and cannot look a key up', async ({ expect, onTestFinished }) => {
    const { a, traffic, client } = await twoServers(onTestFinished);
    const lost = {
      keys: [{ name: 'strict', error: { code: 'STORE_UNAVAILABLE', detail: 'No store.' } }],
      stores: [null],
    };
    traffic.between = ({ origin }, send) => (origin === a.url ? Response.json(lost) : send());
    expect(await client.next('strict')).toBe('1');
  });

  it('takes the answer of a slow server when the next one is no better', async ({ expect, onTestFinished }) => {
    const { a, traffic, client } = await twoServers(onTestFinished, { timeoutMs: 9000 });
    const second = gate();
    traffic.between = async ({ origin, route }, send) => {
      if (origin !== a.url && route === 'ids') second.open();
      if (origin !== a.url) return gate().opened;
      if (route === 'ids') await second.opened;
      return send();
    };
    expect(await client.next('strict')).toBe('1');
  });

  it('does not ask a second server what the first has refused', async ({ expect, onTestFinished }) => {
    const { traffic, client } = await twoServers(onTestFinished);
    traffic.between = ({ route }, send) => (route === 'ids' ? problem(403, 'FORBIDDEN', 'Not yours.') : send());
    await failure(client.next('strict'), 'FORBIDDEN', 'Not yours.');
    expect(traffic.of('ids').length).toBe(1);
  });

  it('reports what waiting cannot mend, when no server does better', async ({ onTestFinished }) => {
    const { a, traffic, client } = await twoServers(onTestFinished);
    const fault = (origin) => (origin === a.url ? problem(502) : problem(503, 'STORE_ROLLED_BACK', 'Run repair.'));
    traffic.between = ({ origin, route }, send) => (route === 'watch' ? send() : fault(origin));
    await failure(client.next('k'), 'STORE_ROLLED_BACK', 'Run repair.');
    await failure(client.next('strict'), 'STORE_ROLLED_BACK');
  });

  it('keeps rising when it moves to a server that holds lower IDs', async ({ expect, onTestFinished }) => {
    const { rig, a, b } = await twoServers(onTestFinished);
    const client = rig.connect({ urls: [b.url, a.url] });
    const minted = await client.take('k', 5);
    expect(minted[0]).toBe('11');
    await b.stop();
    expectRising([...minted, ...(await client.take('k', 50))]);
  });

  it('mints on from its runway with every server gone, and recovers', async ({ expect, onTestFinished }) => {
    const rig = new Rig({ onFinished: onTestFinished });
    const server = await rig.serve({ keys: ['k'] });
    const client = rig.connect({ urls: [server.url], timeoutMs: 1000 });
    await expect.poll(() => outcome(client.next('k'))).toMatch(/^\d+$/);
    const first = await client.next('k');
    await server.stop();
    const minted = [first, ...(await client.take('k', 990))];
    await failure(client.take('k', 100), 'STORE_UNAVAILABLE', server.url);
    await rig.serve({ server: { port: server.port } });
    await expect.poll(() => outcome(client.take('k', 100).then((ids) => minted.push(...ids)))).toBe(1091);
    expectRising(minted);
  });

  it('and others like it never fail or repeat through a rolling restart', async ({ expect, onTestFinished }) => {
    const rig = new Rig({ onFinished: onTestFinished });
    const options = { tables: 2, keys: { ...keys, events: { kind: 'snowflake' } } };
    const servers = [await rig.serve(options), await rig.serve(options)];
    const minted = { k: [], strict: [], events: [] };
    let running = true;
    const loads = times(2, () => rig.connect({ urls: servers.map(({ url }) => url) })).flatMap((client) =>
      Object.keys(minted).map(async (key) => {
        const own = [];
        while (running) minted[key].push(own[own.push(await client.next(key)) - 1]);
        if (key !== 'events') expectRising(own);
      }),
    );
    for (const i of [0, 1, 0]) {
      const before = minted.strict.length;
      await servers[i].stop();
      await expect.poll(() => minted.strict.length).toBeGreaterThan(before + 10);
      servers[i] = await rig.serve({ ...options, server: { port: servers[i].port } });
    }
    running = false;
    await Promise.all(loads);
    for (const ids of Object.values(minted)) expect(new Set(ids).size).toBe(ids.length);
  });
});

describe.concurrent('a reply with ranges', () => {
  it('that is lost leaves a gap', async ({ expect, onTestFinished }) => {
    const { traffic, client } = await twoServers(onTestFinished);
    traffic.between = async ({ route }, send) => {
      const reply = await send();
      if (route === 'ranges' && traffic.of('ranges').length === 1) throw new TypeError('terminated');
      return reply;
    };
    expect(await client.next('k', { as: 'number' })).toBeGreaterThan(10);
  });

  it('that comes after another server has answered is dropped', async ({ onTestFinished }) => {
    const { a, traffic, client } = await twoServers(onTestFinished, { timeoutMs: 9000 });
    const late = gate();
    traffic.between = ({ origin, route }, send) =>
      origin === a.url && route === 'ranges'
        ? late.opened.then(() => Response.json({ ranges: [{ first: '1', last: '10' }] }))
        : send();
    const first = await client.next('k');
    late.open();
    expectRising(['10', first, ...(await client.take('k', 40))]);
  });

  it.for([
    ['replayed', [{ first: '1', last: '10' }]],
    [
      'overlapping',
      [
        { first: '901', last: '903' },
        { first: '903', last: '905' },
      ],
    ],
    ['backwards', [{ first: '905', last: '901' }]],
    ['more than was asked for', [{ first: '901', last: '99999' }]],
    ['JSON numbers', [{ first: 901, last: 905 }]],
    ['past 2^63', [{ first: '9223372036854775808', last: '9223372036854775809' }]],
    ['none', []],
  ])('that are %s is not minted from', async ([, ranges], { expect, onTestFinished }) => {
    const { a, traffic, client } = await twoServers(onTestFinished);
    const first = await client.next('k');
    traffic.between = ({ origin, route }, send) =>
      origin === a.url && route === 'ranges' ? Response.json({ ranges }) : send();
    expectRising([first, ...(await client.take('k', 60)), '900']);
    expect(
      traffic
        .of('ranges')
        .slice(1)
        .filter(({ query }) => !query.after),
    ).toEqual([]);
  });
});
