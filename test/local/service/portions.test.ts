import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { systemPlatform } from '../../../src/engine/open.js';
import { openMint } from '../../../src/index.js';
import { tempFolder } from '../../harness/folders.js';
import { firstWords, redisLines } from '../../harness/redis-lines.js';
import { gate, Rig } from '../../harness/rig.js';
import { call, startService } from '../../harness/service.js';

const INT32 = 2 ** 31 - 1;
const PATIENT = { timeout: 30_000 };

async function start(options, platform) {
  const service = await startService({ ...options, server: { respPort: 0, compat: { tinyid: true } } }, platform);
  onTestFinished(service.stop);
  return service;
}

async function sharedStore(keys) {
  const store = `sqlite:${join(tempFolder(), 'ids.db')}`;
  const mint = await openMint({ store, initialize: true, keys });
  onTestFinished(() => mint.close());
  return { store, mint };
}

const maxId = async ({ engine }, key) => Number((await engine.keys.get(key)).maxId);

describe('one request', () => {
  it.each([1, 4])('gets at most a hundredth of what is left as ranges, with %i lanes', async (tables) => {
    const service = await start({ tables, keys: { k: { max: INT32, step: 100_000 } } });
    const before = await maxId(service, 'k');
    const { status } = await service.call('POST /v1/ranges/k?count=1000000000&need=1000000000');
    const spent = (await maxId(service, 'k')) - before;
    expect(status).toBe(200);
    expect(spent).toBeGreaterThan(INT32 / 110);
    expect(spent).toBeLessThan(INT32 / 98);
  });

  it('cannot skip more than maxStep with after, and what it skips counts', async () => {
    const service = await start({ keys: { k: { maxStep: 1000 } } });
    expect((await service.call('POST /v1/ranges/k?count=1&after=900000')).status).toBe(400);
    expect(await maxId(service, 'k')).toBe(1000);
    expect((await service.call('POST /v1/ranges/k?after=1600')).body.ranges).toEqual([{ first: '1601', last: '2000' }]);
  });

  it('is refused a large count of a small key on every protocol, and reserves nothing', async () => {
    const keys = {
      k: { max: 50_000, strict: true, step: 10 },
      bill: { kind: 'template', pattern: 'B{seq:4}', strict: true },
    };
    const { call, respPort, engine } = await start({ keys });
    const redis = await redisLines(respPort);
    onTestFinished(redis.close);

    expect((await call('GET /v1/ids/k?count=501')).body.detail).toMatch(/50000 IDs left .* at most 500,/);
    expect((await call('GET /v1/ids/k?count=60000')).body.code).toBe('EXHAUSTED');
    expect((await call('GET /v1/ids/bill?count=100')).status).toBe(400);
    expect((await call('GET /tinyid/id/nextId?bizType=k&batchSize=40000')).body.data).toBe(null);
    expect((await engine.keys.list()).map((key) => key.maxId)).toEqual([null, null]);

    const replies = await redis.say('INCRBY k 40000', 'INCRBY k 500', 'INCR k');
    expect(firstWords(replies)).toEqual(['-INVALID_ARGUMENT', ':500', ':501']);
    expect((await call('GET /v1/ids/bill?count=99')).body.ids).toHaveLength(99);
  });

  it('is measured by what others have left, which this server has not seen', async () => {
    const { store, mint } = await sharedStore({ k: { max: 100_000, step: 10 } });
    const { call } = await start({ store });
    await call('GET /v1/ids/k');
    await mint.take('k', 90_000);

    expect((await call('GET /v1/ids/k?count=500')).status).toBe(400);
    const [{ first, last }] = (await call('POST /v1/ranges/k?count=500&need=500')).body.ranges;
    expect(last - first + 1).toBeLessThanOrEqual(100);
  });

  it('may follow a client to another server, whose lanes are far behind', async () => {
    const store = `sqlite:${join(tempFolder(), 'ids.db')}`;
    const options = { store, tables: 2, keys: { k: { step: 10, maxStep: 10 } } };
    const [first, second] = [await start(options), await start(options)];
    const after = (await first.engine.take('k', 500)).at(-1);
    const { body } = await second.call(`POST /v1/ranges/k?count=10&need=10&after=${after}`);
    expect(Number(body.ranges[0].first)).toBeGreaterThan(Number(after));
  });

  it('may follow a client whose last range came from a database that is silent now', async () => {
    const store = ['a', 'b'].map((name) => `sqlite:${join(tempFolder(), `${name}.db`)}`);
    const options = { store, keys: { k: { max: 1_000_000, step: 100 } } };
    const stores = [];
    const openStore = async (...args) => stores[stores.push(await systemPlatform().openStore(...args)) - 1];
    const [first, second] = [await start(options), await start(options, { ...systemPlatform(), openStore })];

    const { ranges } = (await first.call('POST /v1/ranges/k?count=9000&need=9000')).body;
    const after = ranges.at(-1).last;
    const { lane } = first.logs.findLast(({ message }) => message === 'reserved');
    await stores.find(({ label }) => label === second.engine.status().lanes[lane].store).close();

    const { body } = await second.call(`POST /v1/ranges/k?after=${after}`);
    expect(Number(after)).toBeGreaterThan(9000);
    expect(Number(body.ranges[0].first)).toBeGreaterThan(Number(after));
    expect((await second.call('POST /v1/ranges/k?after=500000')).status).toBe(503);
  });
});

describe('idmint_key_used_ratio', () => {
  async function shares({ call }) {
    const lines = (await call('GET /metrics')).body.matchAll(/^idmint_key_used_ratio\{key="(.*)"\} (.*)$/gm);
    return Object.fromEntries(Array.from(lines, ([, key, used]) => [key, Number(used)]));
  }

  it('counts ranges and other processes, also on a server that has just started', async () => {
    const small = { max: 1000, strict: true };
    const { store, mint } = await sharedStore({ library: small, old: small, scopes: { ...small, scoped: true } });
    const first = await start({ store, keys: { ranges: { max: 1000, step: 900, runwaySeconds: 1 } } });
    await first.call('POST /v1/ranges/ranges?count=900&need=900');
    await mint.take('library', 950);
    await mint.take('scopes', 850, { scope: 'a' });
    await mint.take('old', 990);
    await mint.keys.retire('old');

    const used = (await mint.keys.get('ranges')).used;
    expect(used).toBeGreaterThanOrEqual(0.9);
    for (const service of [first, await start({ store })])
      await expect.poll(() => shares(service), PATIENT).toEqual({ library: 0.95, scopes: 0.85, ranges: used });
  });

  it('costs the store one reading for many scrapes, and keeps its value while the store hangs', async () => {
    const rig = new Rig();
    const { engine, url } = await rig.serve({ keys: { k: { max: 100, strict: true } } });
    const service = { call: (route) => call(url, route) };
    await engine.take('k', 90);

    rig.stopClock();
    rig.before = (method) => method === 'scan' && rig.skip(100);
    rig.calls.length = 0;
    for (let i = 0; i < 20; i++) await expect.poll(() => shares(service), PATIENT).toEqual({ k: 0.9 });
    expect(rig.calls.filter(({ method }) => method === 'scan')).toHaveLength(1);

    const hang = gate();
    rig.before = (method) => method === 'scan' && hang.opened;
    rig.skip(3000);
    expect(await shares(service)).toEqual({ k: 0.9 });
    expect(rig.calls.filter(({ method }) => method === 'scan')).toHaveLength(2);
    hang.open();
  });

  it('leaves out periods that have ended, and counters that are forgotten', async () => {
    const yearly = { kind: 'template', pattern: '{date:yyyy}-{seq}', max: 100, strict: true };
    const service = await start({ keys: { yearly, scopes: { max: 100, scoped: true, strict: true } } });
    const { engine } = service;
    await engine.take('yearly', 99, { params: { date: '2020-06-01' } });
    await engine.take('yearly', 20);
    await engine.take('scopes', 95, { scope: 'gone' });
    await engine.take('scopes', 30, { scope: 'stays' });
    expect((await engine.keys.list()).map(({ used }) => used)).toEqual([0.95, 0.99]);
    await engine.keys.forget('scopes', { scope: 'gone' });
    await expect.poll(() => shares(service), PATIENT).toEqual({ yearly: 0.2, scopes: 0.3 });
  });
});
