import { once } from 'node:events';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { commandLine } from '../../harness/cli.js';
import { open } from '../../harness/raw.js';
import { call, startService } from '../../harness/service.js';

const tokens = [
  { name: 'greedy', token: 'greedy-secret' },
  { name: 'shop', token: 'shop-secret' },
];
const AUTH = 'AUTH greedy-secret\r\n';
const post = (path, length) =>
  `POST ${path} HTTP/1.1\r\nAuthorization: Bearer greedy-secret\r\nContent-Length: ${length}\r\n\r\n`;

async function connect(port, bytes = '') {
  const connection = await open(port);
  onTestFinished(() => void connection.socket.destroy());
  connection.socket.write(bytes);
  return connection;
}

async function start(options = {}) {
  const service = await startService({ keys: ['orders'], ...options });
  onTestFinished(service.stop);
  return service;
}

describe('a server with a small heap', () => {
  async function serve() {
    const cli = commandLine({
      'idmint.yaml': JSON.stringify({ store: 'memory:', keys: ['orders'], server: { tokens } }),
    });
    const env = { NODE_OPTIONS: '--max-old-space-size=80 --max-semi-space-size=2' };
    const running = cli.start('serve --port 0 --resp-port 0', { env });
    await expect.poll(() => running.stdout).toContain('curl');
    const [, url, http, resp] = /(http:\/\/[\d.]+:(\d+)).* port (\d+)/.exec(running.stdout);
    return { url, running, ports: { http: Number(http), resp: Number(resp) } };
  }

  it.each([
    ['open transactions', 'resp', 150, `${AUTH}MULTI\r\n${'INCR orders\r\n'.repeat(9999)}`, 'token greedy'],
    ['half-sent commands', 'resp', 2000, `${AUTH}*2\r\n$4\r\nECHO\r\n$16000\r\n${'x'.repeat(15_000)}`, 'token greedy'],
    ['silent Redis connections', 'resp', 6200, '', 'strangers'],
    ['unfinished bodies', 'http', 100, post('/v1/watch', 2 ** 20) + ' '.repeat(1e6), 'token greedy'],
    ['unfinished headers', 'http', 1800, `GET / HTTP/1.1\r\n${'ab:cd\r\n'.repeat(2000)}`, 'strangers'],
  ])('closes %s, and serves others on old and new connections', async (_, protocol, count, text, caller) => {
    const { url, running, ports } = await serve();
    const old = await connect(ports.resp, 'AUTH shop-secret\r\n');
    await once(old.socket, 'data');

    const bytes = Buffer.from(text);
    async function connectOne() {
      const { socket } = await connect(ports[protocol], bytes);
      // A connection is a stranger's until its AUTH is read, so a server that fell behind would close those instead.
      if (text.startsWith(AUTH)) await new Promise((resolve) => socket.once('data', resolve).once('close', resolve));
    }
    for (let i = 0; i < count; i += 50) await Promise.all(Array.from({ length: 50 }, connectOne));
    await expect.poll(() => running.stderr).toContain(`"reason":"the budget was spent","caller":"${caller}"`);

    expect((await call(url, 'POST /v1/ids/orders', { token: 'shop-secret' })).body).toEqual({ ids: ['1'] });
    old.socket.write('INCR orders\r\n');
    await expect.poll(() => old.text).toBe('+OK\r\n:2\r\n');
    const fresh = await connect(ports.resp, 'AUTH shop-secret\r\nINCR orders\r\n');
    await expect.poll(() => fresh.text).toBe('+OK\r\n:3\r\n');
  });

  it('gives back what finished requests and transactions held', async () => {
    const { url, running, ports } = await serve();
    const queued = `MULTI\r\n${`ECHO ${'x'.repeat(10_000)}\r\n`.repeat(100)}`;
    const redis = await connect(ports.resp, `${AUTH}${`${queued}EXEC\r\n${queued}DISCARD\r\n`.repeat(40)}QUIT\r\n`);
    await redis.closed;
    expect(redis.text.match(/\$10000/g)).toHaveLength(4000);

    const body = '{"keys":[]}'.padEnd(2 ** 20);
    const http = await connect(ports.http);
    for (let i = 1; i <= 30; i++) {
      http.socket.write(post('/v1/watch', body.length) + body);
      await expect.poll(() => http.text.match(/200 OK/g), { interval: 2 }).toHaveLength(i);
      expect((await call(url, 'GET /v1/ids/orders?count=20000', { token: 'shop-secret' })).status).toBe(200);
    }
    expect(running.stderr).not.toContain('closed connections');
  });
});

describe('a connection that says nothing for 10 s', () => {
  async function startWithClock(server) {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    return start({ server: { respPort: 0, ...server } });
  }

  it('is closed, as is one with a wrong token, but not one that has logged in or checked health', async () => {
    const { port, respPort, logs } = await startWithClock({ tokens });
    const silent = [await connect(port), await connect(port, 'GET / HT'), await connect(respPort)];
    const wrong = await connect(respPort, 'AUTH wrong\r\n');
    const redis = await connect(respPort, AUTH);
    const checker = await connect(port, 'GET /healthz HTTP/1.1\r\n\r\n');
    await expect.poll(() => [wrong, redis, checker].every(({ text }) => text !== '')).toBe(true);

    vi.advanceTimersByTime(12_000);
    await Promise.all([...silent, wrong].map(({ closed }) => closed));
    expect(logs.filter(({ message }) => message === 'closed connections')).toMatchObject([{ connections: 4 }]);
    redis.socket.write('INCR orders\r\n');
    await expect.poll(() => redis.text).toBe('+OK\r\n:1\r\n');
  });

  it("stays open on the Redis port if it needs no token, as a pool's may", async () => {
    const { respPort } = await startWithClock({});
    const pooled = await connect(respPort);
    await once((await connect(respPort, 'PING\r\n')).socket, 'data');
    vi.advanceTimersByTime(120_000);
    pooled.socket.write('INCR orders\r\n');
    await expect.poll(() => pooled.text).toBe(':1\r\n');
  });
});

describe('a body', () => {
  /** As Python and PHP write JSON. */
  const escaped = (value) =>
    JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

  it.each(['/v1/ids/orders', '/v1/ranges/orders', '/v1/preview', '/tinyid/id/nextId', '/api/segment/get/orders'])(
    'of over 16 KiB is refused by %s before it is sent',
    async (path) => {
      const { port } = await start({ server: { compat: { tinyid: {}, leaf: {} } } });
      const caller = await connect(port, post(path, 16_385));
      await caller.closed;
      expect(caller.text).toMatch(/^HTTP\/1.1 413 .*longer than 16384 bytes/s);
    },
  );

  it('has room for the longest definition, parameters and names to watch', async () => {
    const { call } = await start();
    const definition = { kind: 'template', pattern: `${'单'.repeat(184)}{who:text}-{seq}`, scoped: true };
    const body = escaped({ ...definition, description: '单'.repeat(1000) });
    expect((await call('PUT /v1/keys/long', { body })).status).toBe(201);
    const mint = escaped({ scope: 'é'.repeat(128), params: { who: 'é'.repeat(32) } });
    expect((await call('POST /v1/ids/long', { body: mint })).status).toBe(200);

    for (const keys of [
      JSON.stringify(Array(1000).fill('𠀀'.repeat(128))),
      escaped(Array(1000).fill('单'.repeat(128))),
    ]) {
      expect((await call('POST /v1/watch', { body: `{"keys":${keys}}` })).body.keys).toHaveLength(1000);
    }
  });

  it('of very many values is refused unparsed', async () => {
    const { call } = await start();
    const reply = await call('POST /v1/watch', { body: `{"keys":[${'[],'.repeat(100_000)}` });
    expect(reply).toMatchObject({ status: 413, body: { detail: expect.stringContaining('values') } });
  });
});

it('takes 100 headers, and refuses more, as it would have to drop some', async () => {
  const { port } = await start();
  const ask = (count) => `GET /v1/keys HTTP/1.1\r\n${'a: b\r\n'.repeat(count)}\r\n`;
  const caller = await connect(port, ask(100) + ask(101) + ask(1000));
  await expect.poll(() => caller.text.match(/(?<=HTTP\/1.1 )\d+/g)).toEqual(['200', '431', '431']);
});

it('answers a transaction of the greatest length in order, and then what follows it', async () => {
  const { respPort } = await start({ server: { respPort: 0 } });
  const caller = await connect(respPort);
  caller.socket.end(`MULTI\r\n${'INCRBY orders 2\r\n'.repeat(10_000)}EXEC\r\nINCRBY orders 2\r\n`);
  await caller.closed;
  const ids = caller.text
    .split('*10000\r\n')[1]
    .match(/(?<=^:)\d+/gm)
    .map(Number);
  expect(ids).toHaveLength(10_001);
  expect(ids.filter((id, i) => id <= ids[i - 1])).toEqual([]);
});
