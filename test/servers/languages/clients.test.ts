// One suite for the clients of every language, which it sees only from outside.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { repair } from '../../../src/engine/operations.js';
import { makeCertificates, opensslPrograms } from '../../harness/certificates.js';
import { describeWith } from '../../harness/needs.js';
import { startProxy } from '../../harness/proxy.js';
import { release } from '../../harness/release.js';
import { expectRising, gate, outcome, Rig, span } from '../../harness/rig.js';
import { accepts, freePort, Server } from '../../harness/servers.js';
import { serve } from '../../harness/serving.js';
import { drive, LANGUAGES, removeClasses } from './drivers.js';
import { startRelay } from './relay.js';

const TOKEN = 'a-token-for-the-clients';
const HIGHEST = 2n ** 63n - 1n;
const SLOWLY = { interval: 100 };
/** For calls that are meant to run out of time. */
const SHORT = { timeoutMs: 3000 };
const TEXT = { 'content-type': 'text/plain' };

const fails = (code, message = /./) => ({ code, message: expect.stringMatching(message) });
const withToken = (fields) => ({ tokens: [{ name: 'app', token: TOKEN, role: 'mint', ...fields }] });

/** For a relay that answers every request for ranges with its first reply. */
function replayingRanges() {
  let recorded;
  return ({ route }, forward) => {
    if (route !== 'ranges') return forward();
    recorded ??= forward();
    return recorded;
  };
}

/** A server with the key `k`, and a client that reaches it through a relay. */
async function start(context, language, { keys = ['k'], server: settings, ...options } = {}) {
  const rig = new Rig({ onFinished: context.onTestFinished });
  const server = await rig.serve({ keys, server: settings });
  const relay = await startRelay(context, server.url);
  const client = drive(context, language, relay.url, options);

  /** Resolves once the client has taken in a poll that began after now. */
  function polled() {
    const before = relay.of('watch').length;
    return context.expect.poll(() => relay.of('watch').length).toBeGreaterThan(before + 1);
  }
  return { rig, server, relay, client, polled, expect: context.expect };
}

function everyClient(language) {
  it.concurrent('mints every kind of key, refuses wrong calls, and lets the process exit', async (context) => {
    const keys = {
      订单: { start: '9007199254740993' },
      strict: { strict: true },
      scoped: { scoped: true },
      invoices: { kind: 'template', pattern: '{tenant}-{seq:6}' },
      events: { kind: 'snowflake' },
    };
    const { client, expect } = await start(context, language, { keys, server: withToken(), token: `${TOKEN}\n` });
    expect(await client.next('订单')).toBe('9007199254740993');
    expect(await client.take('订单', 2500)).toEqual(span('9007199254740994', 2500));
    expect(await client.take('strict', 100_001)).toEqual(span(1, 100_001));
    for (const scope of ['a b', 'a+b', 'a&b=é/%']) expect(await client.next('scoped', `scope=${scope}`)).toBe('1');
    expect(await client.take('invoices', 2, 'tenant=acme')).toEqual(['acme-000001', 'acme-000002']);
    expectRising(await client.take('events', 3));

    await expect(client.next('stric')).rejects.toMatchObject(fails('UNKNOWN_KEY', /Did you mean "strict"/));
    for (const call of [['scoped'], ['invoices'], ['订单', 'scope=a'], ['订单', 'tenant=a']])
      expect(await outcome(client.next(...call)), `${call}`).toBe('INVALID_ARGUMENT');
    for (const count of [0, 1_000_001]) expect(await outcome(client.take('订单', count))).toBe('INVALID_ARGUMENT');
    expect(await client.next('订单')).toBe('9007199254743494');
    expect(await client.leave()).toEqual({ status: 0, stderr: '' });
  });

  it.concurrent('gives threads IDs that rise and never repeat, whatever size the ranges have', async (context) => {
    const keys = { large: {}, small: { step: 10, maxStep: 50 }, strict: { strict: true } };
    const { client, expect } = await start(context, language, { keys });
    for (const [key, rounds] of Object.entries({ large: 10_000, small: 300, strict: 10 })) {
      const threads = await client.threads(key, 8, rounds);
      for (const ids of threads) expectRising(ids);
      expect(new Set(threads.flat()).size).toBe(8 * (rounds + 19 * Math.floor(rounds / 50)));
    }
  });

  it.concurrent('honours advance and retire, and fails once closed', async (context) => {
    const { server, client, expect } = await start(context, language);
    expect(await client.next('k')).toBe('1');
    await server.engine.keys.advance('k', 50_000);
    await expect.poll(() => client.next('k').then(Number), SLOWLY).toBeGreaterThan(50_000);
    await server.engine.keys.retire('k');
    await expect.poll(() => outcome(client.next('k')), SLOWLY).toBe('KEY_RETIRED');
    await server.engine.keys.create('k');
    await expect.poll(() => outcome(client.next('k')).then(Number), SLOWLY).toBeGreaterThan(50_001);

    await client.close();
    expect(await outcome(client.next('k'))).toBe('CLOSED');
  });

  it.concurrent('drops a range that was on its way when it heard of an advance', async (context) => {
    const { server, relay, client, polled, expect } = await start(context, language);
    await client.next('k');
    const [granted, heard] = [gate(), gate()];
    relay.between = async ({ route }, forward) => {
      const reply = await forward();
      if (route === 'ranges') await (granted.open() ?? heard.opened);
      return reply;
    };

    const waiting = client.take('k', 1500);
    await granted.opened;
    await server.engine.keys.advance('k', 50_000);
    await polled();
    heard.open();
    expect(Number((await waiting)[0])).toBeGreaterThan(50_000);
  });

  it.concurrent('stops when a restored store is fenced, and carries on above after the repair', async (context) => {
    const { rig, server, client, expect } = await start(context, language);
    await client.next('k');
    const backup = structuredClone(rig.data.counters);
    const highest = Number((await client.take('k', 5000)).at(-1));
    for (const [name, row] of backup) rig.data.counters.set(name, row);
    expect(await outcome(server.engine.take('k', 100_000))).toBe('STORE_ROLLED_BACK');

    await expect.poll(() => outcome(client.next('k')), SLOWLY).toBe('STORE_ROLLED_BACK');
    await repair({ store: 'memory:' }, {}, rig.platform());
    await expect.poll(() => outcome(client.next('k')).then(Number), SLOWLY).toBeGreaterThan(highest);
  });

  it.concurrent('goes on when a server is killed, then on what it holds, and again after a restart', async (context) => {
    const { expect, onTestFinished } = context;
    const place = new Server();
    onTestFinished(() => place.stop());
    const config = { keys: { k: {}, strict: { strict: true } }, server: { port: 0 } };
    const first = await serve(context, place.folder, { config });
    const second = await serve(context, place.folder);
    const client = drive(context, language, [first.url, second.url], SHORT);
    await expect.poll(() => client.next('strict')).toBeDefined();
    const ids = await client.take('k', 10);

    await first.kill();
    ids.push(...(await client.take('k', 5000)));
    await second.kill();
    ids.push(...(await client.take('k', 100)));
    await expect(client.next('strict')).rejects.toMatchObject(fails('STORE_UNAVAILABLE', second.url));

    await serve(context, place.folder, { args: ['--port', `${first.port}`] });
    ids.push(...(await client.take('k', 50_000)));
    expectRising(ids);
  });

  it.concurrent('mints and hears of changes past a server that has gone silent', async (context) => {
    const { expect, onTestFinished } = context;
    const rig = new Rig({ onFinished: onTestFinished });
    const [first, second] = [await rig.serve({ keys: { k: {}, strict: { strict: true } } }), await rig.serve()];
    const proxy = await startProxy(first.port);
    onTestFinished(() => proxy.stop());
    const urls = [`http://127.0.0.1:${proxy.port}`, second.url];
    const [patient, hasty] = [drive(context, language, urls), drive(context, language, urls, { timeoutMs: 6000 })];
    await Promise.all([patient.next('k'), hasty.next('strict')]);

    proxy.swallow();
    await second.engine.keys.retire('k');
    expect(await hasty.next('strict')).toBe('2');
    await expect.poll(() => outcome(patient.next('k')), SLOWLY).toBe('KEY_RETIRED');
  });

  it.concurrent('speaks TLS, only to a server that it trusts', async (context) => {
    const { expect, onTestFinished } = context;
    const files = makeCertificates();
    onTestFinished(() => files.stop());
    const server = { port: 0, tls: { cert: 'server.crt', key: 'server.key' } };
    const { url } = await serve(context, files.folder, { config: { store: 'memory:', keys: ['k'], server } });

    const trusting = drive(context, language, url, { env: await language.trust(join(files.folder, 'ca.crt')) });
    expect(await trusting.next('k')).toBe('1');
    expect(await outcome(drive(context, language, url, SHORT).next('k'))).toBe('STORE_UNAVAILABLE');
  });

  it.concurrent('reports a wrong token at once, and shows no token', async (context) => {
    const token = 'not-the-right-token';
    const { relay, client, expect } = await start(context, language, { server: withToken(), token });
    expect(await outcome(client.next('k'))).toBe('UNAUTHORIZED');
    expect(relay.requests).toHaveLength(1);

    relay.between = async (_, forward) => {
      const reply = await forward();
      return { ...reply, body: reply.body.replace(/(?<=^UNAUTHORIZED |"detail":")/, `${token} `) };
    };
    await expect(client.next('k')).rejects.toMatchObject(fails('UNAUTHORIZED', /^\*\*\* /));
  });

  it.concurrent('mints nothing from a reply that is replayed', async (context) => {
    const { relay, client, expect } = await start(context, language, { keys: { k: { maxStep: 1000 } }, ...SHORT });
    relay.between = replayingRanges();
    await expect.poll(() => client.take('k', 1000)).toEqual(span(1, 1000));
    expect(await outcome(client.next('k'))).toBe('STORE_UNAVAILABLE');

    relay.between = (_, forward) => forward();
    expect(await client.next('k')).toBe('1001');
  });

  it.concurrent('keeps to the first store that answered', async (context) => {
    const { expect, onTestFinished } = context;
    const serveAlone = () => new Rig({ onFinished: onTestFinished }).serve({ keys: { k: { strict: true } } });
    const [ours, other] = [await serveAlone(), await serveAlone()];
    const client = drive(context, language, [ours.url, other.url]);
    expect(await client.next('k')).toBe('1');
    await ours.stop();
    expect(await outcome(client.next('k'))).toBe('STORE_MISMATCH');
  });

  it.concurrent("passes over a proxy's page, a redirect and a reply that is cut short", async (context) => {
    const { server, relay, client, expect } = await start(context, language, { keys: { k: { strict: true } } });
    await client.next('k');
    const faults = [
      { status: 200, headers: { 'content-type': 'text/html' }, body: '<p>Sign in</p>\n' },
      { status: 200, headers: TEXT, body: 'OK\n' },
      { status: 404, headers: TEXT, body: 'ERROR no such site\n' },
      { status: 307, headers: { location: `${server.url}/v1/ids/k?count=1` } },
      { status: 200, headers: { ...TEXT, 'content-length': 9, connection: 'close' }, body: '1\n' },
    ];
    relay.between = ({ route }, forward) => (route === 'ids' && faults.shift()) || forward();
    expect([await client.next('k'), faults]).toEqual(['2', []]);
  });

  it.concurrent('gives up on a reply that stalls after its headers', async (context) => {
    const { relay, client, expect } = await start(context, language, { keys: { k: { strict: true } }, ...SHORT });
    await expect.poll(() => client.next('k')).toBeDefined();
    relay.between = async (_, forward) => {
      const reply = await forward();
      return { ...reply, headers: { ...reply.headers, 'content-length': 100_000 } };
    };
    expect(await outcome(client.next('k'))).toBe('STORE_UNAVAILABLE');

    relay.between = (_, forward) => forward();
    expect(Number(await client.next('k'))).toBeGreaterThan(2);
  });

  it.concurrent("waits out its token's limit if there is time", async (context) => {
    const server = withToken({ limits: { idsPerMinute: 600 } });
    const { relay, client, expect } = await start(context, language, { server, token: TOKEN, timeoutMs: 8000 });
    const ids = [...(await client.take('k', 595)), ...(await client.take('k', 25))];
    expectRising(ids);
    // A client that did not wait would send hundreds.
    expect(relay.of('ranges').length).toBeLessThan(40);
    expect(await outcome(client.take('k', 600))).toBe('RATE_LIMITED');
  });

  it.concurrent('refills ahead for a key in use, and wastes little of an idle or a small one', async (context) => {
    const keys = { busy: {}, idle: {}, capped: { step: 10, maxStep: 100 }, small: { max: 999 } };
    const { server, relay, client, polled, expect } = await start(context, language, { keys });
    await client.take('busy', 900);
    await client.next('idle');
    await client.threads('capped', 1, 1000);
    await client.take('small', 5);
    await polled();

    const nextElsewhere = async (key) => {
      const { ranges } = await (await fetch(`${server.url}/v1/ranges/${key}?count=1`, { method: 'POST' })).json();
      return Number(ranges[0].first);
    };
    expect(await nextElsewhere('idle')).toBe(1001);
    expect(await nextElsewhere('capped')).toBeLessThan(1380 + 400);
    expect(await nextElsewhere('small')).toBeLessThan(20);
    expect(relay.of('ranges').some(({ headers }) => headers['idmint-ahead'] === '1')).toBe(true);
    await server.stop();
    expect(await client.take('busy', 900)).toEqual(span(901, 900));
  });

  it.concurrent('does not gather the rest of a key for a take that must fail', async (context) => {
    const { server, client, expect } = await start(context, language, { keys: { k: { max: 100_000 } } });
    expect(await outcome(client.take('k', 500_000))).toBe('EXHAUSTED');
    expect(Number(await client.next('k'))).toBeLessThan(1000);
    const { ids } = await (await fetch(`${server.url}/v1/ids/k`)).json();
    expect(Number(ids[0])).toBeLessThan(5000);
  });

  it.concurrent('gives the highest ID that there is, and then no more', async (context) => {
    const { client, expect } = await start(context, language, { keys: { k: { start: `${HIGHEST - 29n}` } } });
    const ids = await client.take('k', 10);
    expect(await outcome(client.take('k', 21))).toBe('EXHAUSTED');
    while (ids.length < 30) ids.push(await client.next('k'));
    expect(ids).toEqual(span(HIGHEST - 29n, 30));
    expect(await outcome(client.next('k'))).toBe('EXHAUSTED');
  });
}

/** The JavaScript client speaks JSON, also to older servers, and has a call of its own for snapshots. */
function plainTextClient(language) {
  it.concurrent('refuses an old reply even if it holds nothing to compare it with', async (context) => {
    const { relay, client, expect } = await start(context, language);
    relay.between = replayingRanges();
    expect(await client.next('k')).toBe('1');
    const second = drive(context, language, relay.url, SHORT);
    await expect
      .poll(() => second.next('k').catch((error) => error))
      .toMatchObject(fails('STORE_UNAVAILABLE', /nonce/));
  });

  it.concurrent('keeps what it holds while the store is away, and not once its token is refused', async (context) => {
    const { relay, client, polled, expect } = await start(context, language);
    await client.next('k');
    relay.between = async (_, forward) => ({ ...(await forward()), body: 'k error STORE_UNAVAILABLE It is down.\n' });
    await polled();
    expect(await client.next('k')).toBe('2');

    relay.between = () => ({ status: 401, headers: TEXT, body: 'UNAUTHORIZED The token is unknown.\n' });
    await polled();
    expect(await outcome(client.next('k'))).toBe('UNAUTHORIZED');
  });

  it.concurrent('says that an older server needs upgrading', async (context) => {
    const place = new Server();
    context.onTestFinished(() => place.stop());
    const port = await freePort();
    writeFileSync(
      join(place.folder, 'idmint.yaml'),
      JSON.stringify({ keys: ['k'], initialize: true, server: { port } }),
    );
    await place.start(process.execPath, [release(2).main, 'serve'], { ready: () => accepts(port) });

    const client = drive(context, language, `http://127.0.0.1:${port}`, SHORT);
    await context.expect.poll(() => client.next('k').catch((error) => error.message)).toMatch(/upgrade it to 0\.2\.0/);
  });

  it.concurrent('holds nothing under SnapStart', async (context) => {
    const env = { AWS_LAMBDA_INITIALIZATION_TYPE: 'snap-start' };
    const { relay, client, expect } = await start(context, language, { env });
    expect([await client.next('k'), await client.next('k')]).toEqual(['1', '2']);
    expect(relay.requests.map(({ route }) => route)).toEqual(['ids', 'ids']);
  });
}

afterAll(removeClasses);

for (const language of LANGUAGES) {
  describeWith({ ...language.programs, ...opensslPrograms }, `the client in ${language.name}`, () => {
    beforeAll(async () => void (await language.build?.()));
    everyClient(language);
    if (language.name !== 'JavaScript') plainTextClient(language);
  });
}
