import { describe, expect, it, onTestFinished } from 'vitest';
import { tempFolder } from '../../harness/folders.js';
import { send } from '../../harness/raw.js';
import { firstWords, redisLines } from '../../harness/redis-lines.js';
import { startService } from '../../harness/service.js';
import { serve } from '../../harness/serving.js';

const KEYS = {
  orders: {},
  tickets: { strict: true },
  days: { scoped: true },
  bills: { kind: 'template', pattern: '{tenant}-{seq:6}' },
};
const token = 'etl-secret';
const tokensWith = (limits) => [
  { name: 'etl', token, limits },
  { name: 'shop', token: 'shop-secret' },
];

/** Small limits fill so slowly that a test's own length does not count. */
async function start(limits) {
  const server = { tokens: tokensWith(limits), respPort: 0, compat: { leaf: true, tinyid: true } };
  const service = await startService({ keys: KEYS, server });
  const redis = await redisLines(service.respPort);
  await redis.say(`AUTH ${token}`);
  onTestFinished(() => {
    redis.close();
    return service.stop();
  });

  const ask = (route) => service.call(route, { token });
  const metrics = async () => (await ask('GET /metrics')).body.split('\n');
  return { ...service, redis, ask, metrics, status: async (route) => (await ask(route)).status };
}

describe('idsPerMinute', () => {
  it('is shared by every way of minting, and refuses on each', async () => {
    const { ask, status, redis, call, metrics } = await start({ idsPerMinute: 8 });
    const routes = ['GET /v1/ids/orders', 'POST /v1/ranges/orders?count=1', 'GET /api/segment/get/orders'];
    const tinyid = ['nextId', 'nextSegmentId'].map((path) => `GET /tinyid/id/${path}?bizType=orders&token=${token}`);
    for (const route of routes) expect(await status(route)).toBe(200);
    expect(await redis.say('INCR orders', 'INCRBY orders 2')).toEqual([':4', ':6']);
    expect((await ask(tinyid[0])).body.data).toEqual([7]);
    expect((await ask(tinyid[1])).body.data).toMatchObject({ currentId: 7, maxId: 8 });

    for (const route of routes)
      expect(await ask(route)).toMatchObject({
        status: 429,
        headers: { 'retry-after': expect.stringMatching(/^[1-8]$/) },
      });
    for (const route of tinyid) expect((await ask(route)).body).toMatchObject({ data: null, code: 6 });
    expect(firstWords(await redis.say('INCR orders', 'INCRBY orders 2'))).toEqual(['-RATE_LIMITED', '-RATE_LIMITED']);
    expect((await call('GET /v1/ids/orders', { token: 'shop-secret' })).body).toEqual({ ids: ['9'] });
    expect(await metrics()).toEqual(
      expect.arrayContaining([
        'idmint_token_ids_total{token="etl"} 8',
        'idmint_token_ids_total{token="shop"} 1',
        'idmint_token_refusals_total{token="etl",reason="idsPerMinute"} 7',
        'idmint_token_refusals_total{token="shop",reason="idsPerMinute"} 0',
      ]),
    );
  });

  it('counts the IDs of the fast paths', async () => {
    const { status, redis, metrics } = await start({ idsPerMinute: 60_000 });
    for (let i = 0; i < 5; i++) await Promise.all([status('GET /v1/ids/orders'), redis.say('INCR orders')]);
    expect(await metrics()).toContain('idmint_token_ids_total{token="etl"} 10');
  });

  it('says how long to wait, or that no wait would do', async () => {
    const { ask } = await start({ idsPerMinute: 10 });
    const never = { code: 'INVALID_ARGUMENT', retryable: false, detail: expect.stringContaining('no wait') };
    expect((await ask('GET /v1/ids/orders?count=11')).body).toMatchObject(never);
    expect((await ask('POST /v1/ranges/orders?count=11&need=11')).body).toMatchObject(never);

    expect((await ask('GET /v1/ids/orders?count=10')).body.ids[0]).toBe('1');
    const { body, headers } = await ask('GET /v1/ids/orders?count=5');
    expect(body).toMatchObject({ status: 429, code: 'RATE_LIMITED', retryable: true });
    expect(Number(headers['retry-after'])).toBeGreaterThan(20);
    expect(Number(headers['retry-after'])).toBeLessThanOrEqual(30);
  });

  it('does not count a request that fails', async () => {
    const { status } = await start({ idsPerMinute: 3 });
    expect(await status('POST /v1/ranges/tickets?count=3&need=3')).toBe(400);
    expect(await status('GET /v1/ids/orders?count=3&param.x=1')).toBe(400);
    expect(await status('GET /v1/ids/orders?count=3')).toBe(200);
  });

  it('serves as many of a pipeline as fit, in order', async () => {
    const { redis } = await start({ idsPerMinute: 6 });
    const replies = await redis.say('INCR tickets', 'INCRBY tickets 3', ...Array(4).fill('INCR tickets'));
    expect(firstWords(replies)).toEqual([':1', ':4', ':5', ':6', '-RATE_LIMITED', '-RATE_LIMITED']);
  });

  it('keeps half of the limit from those who only hold ahead', async () => {
    const { call, status } = await start({ idsPerMinute: 10 });
    const ahead = () => call('POST /v1/ranges/orders', { token, headers: { 'idmint-ahead': '1' } });
    expect((await ahead()).body.ranges).toEqual([{ first: '1', last: '5' }]);
    expect((await ahead()).body.ranges).toEqual([]);
    expect(await status('GET /v1/ids/tickets?count=5')).toBe(200);
  });

  it('outlasts a reload, as do the figures, also for a new token of the same name', async () => {
    const { status, reload, call } = await start({ idsPerMinute: 4 });
    await status('GET /v1/ids/orders?count=4');
    reload({ tokens: [{ name: 'etl', token: 'new', limits: { idsPerMinute: 6 } }] });

    const renewed = (route) => call(route, { token: 'new' });
    expect((await renewed('GET /v1/ids/orders?count=4')).status).toBe(429);
    expect((await renewed('GET /v1/ids/orders?count=2')).status).toBe(200);
    expect((await renewed('GET /metrics')).body).toContain('idmint_token_ids_total{token="etl"} 6\n');

    reload({ tokens: [{ name: 'etl', token: 'new' }] });
    expect((await renewed('GET /v1/ids/orders?count=100')).status).toBe(200);
  });

  it('holds for all workers together, and one request may take it all', async (test) => {
    const tokens = tokensWith({ idsPerMinute: 4 });
    const config = {
      store: 'sqlite:ids.db',
      keys: ['orders'],
      server: { port: 0, drainSeconds: 0, workers: 2, tokens },
    };
    const { port } = await serve(test, tempFolder(), { config });
    // Each new connection goes to the next worker.
    const ask = (route) => send(port, route, { headers: { authorization: `Bearer ${token}` } });

    expect((await ask('GET /v1/ids/orders?count=4')).status).toBe(200);
    for (let i = 0; i < 4; i++) expect((await ask('GET /v1/ids/orders?count=2')).status).toBe(429);
    expect((await ask('GET /metrics')).text).toContain('{token="etl",reason="idsPerMinute"} 4\n');
  });
});

describe('newCountersPerMinute', () => {
  const names = async (engine, key) => {
    const counters = [];
    for await (const { scope, params } of engine.keys.counters(key)) counters.push(scope || params.tenant);
    return counters.sort();
  };

  it('stops new scopes and parameters on every path, and writes no row for them', async () => {
    const { status, redis, engine, metrics } = await start({ newCountersPerMinute: 3 });
    const burst = await Promise.all(Array.from({ length: 20 }, () => status('GET /v1/ids/days?scope=a')));
    expect(new Set(burst)).toEqual(new Set([200]));
    expect(await redis.say('SETNX days:b 0', 'INCR days:b')).toEqual([':0', ':1']);
    expect(await status('GET /v1/ids/bills?param.tenant=acme')).toBe(200);

    for (const route of [
      'GET /v1/ids/days?scope=c',
      'POST /v1/ranges/days?scope=c',
      'GET /v1/ids/bills?param.tenant=x',
    ])
      expect(await status(route)).toBe(429);
    for (const command of ['INCR days:c', 'INCR days:c', 'INCRBY days:d 2', 'SETNX days:e 5'])
      expect(firstWords(await redis.say(command))).toEqual(['-RATE_LIMITED']);

    for (const route of ['GET /v1/ids/days?scope=a', 'GET /v1/ids/bills?param.tenant=ACME', 'GET /v1/ids/orders'])
      expect(await status(route)).toBe(200);
    expect([await names(engine, 'days'), await names(engine, 'bills')]).toEqual([['a', 'b'], ['acme']]);
    expect(await metrics()).toContain('idmint_token_refusals_total{token="etl",reason="newCountersPerMinute"} 7');
  });

  it('does not count a counter that the store has, though this server has never used it', async () => {
    const { status, engine } = await start({ newCountersPerMinute: 0 });
    await engine.keys.advance('days', 7, { scope: 'old' });
    expect(await status('GET /v1/ids/days?scope=old')).toBe(200);
    expect(await status('GET /v1/ids/days?scope=new')).toBe(400);
  });
});
