import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { commandLine } from '../../harness/cli.js';
import { open } from '../../harness/raw.js';
import { call, startService } from '../../harness/service.js';

const TOKEN = 't'.repeat(32);
const KEYS = { orders: { start: '1000000000000000000' } };
const get = (path, headers = '') => `GET ${path} HTTP/1.1\r\nHost: localhost\r\n${headers}\r\n`;
const withToken = (path) => get(path, `Authorization: Bearer ${TOKEN}\r\n`);
const LAST = get('/healthz', 'Connection: close\r\n');
const BATCH = '/v1/ids/orders?count=100000';

async function start(options = {}) {
  const service = await startService({ keys: KEYS, timeoutMs: 60_000, ...options });
  onTestFinished(service.stop);
  return service;
}

async function connections(port, count) {
  const opened = await Promise.all(Array.from({ length: count }, () => open(port)));
  onTestFinished(() => {
    for (const { socket } of opened) socket.destroy();
  });
  return opened;
}

describe('a server with a 256 MB heap', () => {
  async function serve() {
    const server = { tokens: [{ name: 'shop', token: TOKEN, role: 'mint' }], compat: { tinyid: {} } };
    const cli = commandLine({
      'idmint.yaml': JSON.stringify({ store: 'memory:', timeoutMs: 60_000, keys: KEYS, server }),
    });
    const running = cli.start('serve --port 0 --resp-port 0', { env: { NODE_OPTIONS: '--max-old-space-size=256' } });
    await expect.poll(() => running.stdout).toContain('curl');
    const [, url, port, respPort] = /(http:\/\/[\d.]+:(\d+)).* port (\d+)/.exec(running.stdout);
    return { url, running, ports: { http: Number(port), resp: Number(respPort) } };
  }

  const nameOften = (bytes) =>
    `CLIENT SETNAME ${'n'.repeat(bytes)}\r\nMULTI\r\n${'CLIENT GETNAME\r\n'.repeat(10_000)}EXEC\r\n`;

  it.each([
    ['the OpenAPI document', 'http', 8, get('/openapi.json').repeat(1000)],
    ["the console's script", 'http', 8, get('/console.js').repeat(1000)],
    ['the metrics', 'http', 8, withToken('/metrics').repeat(1000)],
    ['large batches', 'http', 1, withToken(BATCH).repeat(90)],
    ["Tinyid's batches", 'http', 1, get(`/tinyid/id/nextId?bizType=orders&batchSize=100000&token=${TOKEN}`).repeat(90)],
    ['far past the limit', 'http', 100, 'GET / HTTP/1.1\r\n\r\n'.repeat(3600)],
    ["a Redis client's name", 'resp', 4, `AUTH ${TOKEN}\r\n${nameOften(16_000)}`],
  ])('outlives callers who pipeline %s and never read', async (_, protocol, count, requests) => {
    const { url, ports } = await serve();
    const callers = await connections(ports[protocol], count);
    // Once this is answered the server has accepted every caller, and so can read from all in one turn.
    await call(url, 'GET /healthz');
    for (const { socket } of callers) socket.pause().write(requests);
    // Each takes some turns of the server's event loop, in which it goes on with the others.
    for (let i = 0; i < 30; i++) {
      expect((await call(url, 'POST /v1/ids/orders', { token: TOKEN })).status).toBe(200);
    }
    const { body } = await call(url, 'GET /metrics', { token: TOKEN });
    expect(Number(/^idmint_memory_bytes (\d+)/m.exec(body)[1])).toBeLessThan(600e6);
  });

  it.each([
    ['http', 120, 'GET /console.js HTTP/1.1\r\n\r\n'.repeat(1000)],
    ['resp', 200, `AUTH ${TOKEN}\r\n${nameOften(512).repeat(3)}`],
  ])('closes %s connections that together hold too much, and serves others', async (protocol, count, requests) => {
    const { url, running, ports } = await serve();
    for (const { socket } of await connections(ports[protocol], count)) socket.pause().write(requests);
    await expect.poll(() => running.stderr).toContain('closed connections');
    expect((await call(url, 'POST /v1/ids/orders', { token: TOKEN })).status).toBe(200);
  });

  it('serves 80 large batches that are asked for at once', async () => {
    const { ports } = await serve();
    const callers = await connections(ports.http, 80);
    for (const { socket } of callers) socket.write(withToken(BATCH) + LAST);
    await Promise.all(callers.map(({ closed }) => closed));
    for (const { text } of callers) expect(text.match(/200 OK|"\]\}/g)).toEqual(['200 OK', '"]}', '200 OK']);
  });
});

it('answers a long pipeline of all kinds of request in order, also if the caller has closed its side', async () => {
  const { port } = await start({ keys: ['orders'] });
  const [caller] = await connections(port, 1);
  const post = 'POST /v1/watch HTTP/1.1\r\nContent-Length: 11\r\n\r\n{"keys":[]}';
  const round = get('/v1/ids/orders?count=3') + get('/v1/ids/orders').repeat(2) + post + get('/nothing');
  caller.socket.end(round.repeat(190) + get('/healthz').repeat(10));
  await caller.closed;
  const statuses = caller.text.match(/(?<=HTTP\/1.1 )\d+/g).join(' ');
  expect(statuses).toBe(`${'200 200 200 200 404 '.repeat(190)}${'200 '.repeat(10)}`.trim());
  const ids = caller.text.match(/\{"ids":.*?\}/g).flatMap((body) => JSON.parse(body).ids);
  expect(ids).toEqual(Array.from({ length: 950 }, (_, i) => `${i + 1}`));
});

it('serves callers who pipeline more than it reads in one turn', async () => {
  const { port } = await start();
  const callers = await connections(port, 12);
  for (const { socket } of callers) socket.write('GET /v1/ids/orders HTTP/1.1\r\n\r\n'.repeat(1000) + LAST);
  await Promise.all(callers.map(({ closed }) => closed));
  expect(new Set(callers.flatMap(({ text }) => text.match(/"\d{19}"/g))).size).toBe(12_000);
});

it('closes a connection with more than 1,000 requests waiting, and mints for none of them', async () => {
  const { port, engine, logs } = await start();
  const [caller] = await connections(port, 1);
  caller.socket.write(get('/healthz') + get('/v1/ids/orders').repeat(1001));
  await caller.closed;
  expect(logs).toContainEqual(expect.objectContaining({ limit: 1000 }));
  expect(engine.status().keys[0].minted).toBe(0);
});

it('neither reads from nor mints for a caller that does not read, and goes on once it does', async () => {
  const { port, engine, call } = await start();
  const [caller] = await connections(port, 1);
  const padded = get('/healthz', `Padding: ${'x'.repeat(15_000)}\r\n`);
  caller.socket.pause().write(get(BATCH).repeat(20) + padded.repeat(900) + LAST);
  for (let i = 0; i < 100; i++) await call('GET /healthz');
  expect(engine.status().keys[0].minted).toBeLessThan(1_000_000);
  expect(caller.socket.writableLength).toBeGreaterThan(0);
  caller.socket.resume();
  await caller.closed;
  expect(caller.text.match(/200 OK/g)).toHaveLength(921);
});

describe('as minutes pass', () => {
  async function startWithClock() {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    const service = await start({ server: { respPort: 0 } });
    const closings = () => service.logs.filter(({ reason }) => reason === 'replies were not being read');
    return { ...service, closings };
  }

  it.each([
    ['port', get(BATCH).repeat(20)],
    ['respPort', `ECHO ${'x'.repeat(16_000)}\r\n`.repeat(2000)],
  ])('closes a connection to its %s that does not read, and leaves an idle one', async (port, requests) => {
    const service = await startWithClock();
    const [stalled, idle] = await connections(service[port], 2);
    for (const { socket } of [stalled, idle]) {
      socket.write(port === 'port' ? get('/healthz') : 'PING\r\n');
      await once(socket, 'data');
    }
    stalled.socket.pause().write(requests);
    await expect.poll(() => vi.advanceTimersByTime(61_000) && service.closings()).toMatchObject([{ connections: 1 }]);
    stalled.socket.resume();
    await stalled.closed;
    idle.text = '';
    idle.socket.write(port === 'port' ? LAST : 'QUIT\r\n');
    await idle.closed;
    expect(idle.text).toContain('OK');
  });

  it('serves a reader that takes several of them over one reply', async () => {
    const { port, engine, closings } = await startWithClock();
    const [slow] = await connections(port, 1);
    vi.spyOn(engine, 'take').mockResolvedValueOnce(['x'.repeat(60_000_000)]);
    slow.socket.write(get('/v1/ids/orders?count=2') + LAST);
    for (let megabytes = 10; megabytes <= 50; megabytes += 10) {
      while (slow.text.length < megabytes * 1e6) await once(slow.socket, 'data');
      vi.advanceTimersByTime(50_000);
      expect(closings()).toEqual([]);
    }
    await slow.closed;
    expect(slow.text.slice(-1000)).toMatch(/x"\]\}HTTP\/1.1 200 OK/);
  });
});

it('stops calling a slow strategy once the caller has left', async () => {
  let calls = 0;
  function slow({ index }) {
    calls++;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    return `${index}`;
  }
  const { port } = await start({ keys: { slow: { kind: 'custom', strategy: 'slow' } }, strategies: { slow } });
  const [caller] = await connections(port, 1);
  caller.socket.write(get('/v1/ids/slow?count=100000'));
  await expect.poll(() => calls).toBeGreaterThan(0);
  caller.socket.destroy();
  const callsAtLeaving = calls;
  await sleep(1000);
  expect(calls - callsAtLeaving).toBeLessThan(100);
});
