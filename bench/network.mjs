// The rows that load a server from another process.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { CARD } from './counters.mjs';
import { compare, MAIN, median, run } from './measure.mjs';

export const TOKEN = 'a-token-for-the-benchmark-only';
const CONNECTIONS = '50';
const script = (name) => fileURLToPath(new URL(name, import.meta.url));
/** redis-benchmark picks one of these for each command, by putting 12 random digits in place of `__rand_int__`. */
const INCR_KEYS = Array.from({ length: 10 }, (_, i) => `orders-${`${i}`.padStart(12, '0')}`);
const MS_IN = { us: 0.001, ms: 1, s: 1000 };

export async function startIdmint({ start, freePort, accepts }, store, options = {}) {
  const [port, respPort] = [await freePort(), await freePort()];
  const tokens = [{ name: 'bench', token: TOKEN, role: 'mint' }];
  const keys = Object.fromEntries(['orders', ...INCR_KEYS].map((name) => [name, { start: 2 ** 32 }]));
  const settings = { port, respPort, tokens, ...options };
  const config = { store, initialize: true, keys: { ...keys, cards: CARD }, server: settings };
  await start((server) => {
    writeFileSync(`${server.folder}/idmint.yaml`, JSON.stringify(config));
    return server.start(process.execPath, [MAIN, 'serve'], {
      ready: () => accepts(port).then(() => accepts(respPort)),
    });
  });
  return { url: `http://127.0.0.1:${port}`, respPort };
}

async function listening({ start, freePort, accepts }, program, args) {
  const port = await freePort();
  await start((server) => server.start(program, args(port), { ready: () => accepts(port) }));
  return port;
}

const redis = (servers, ...args) =>
  listening(servers, 'redis-server', (port) => ['--bind', '127.0.0.1', '--port', `${port}`, '--save', '', ...args]);

const wrk =
  (url, { idsEach = 1, connections = CONNECTIONS, lua = 'reconnect.lua' } = {}) =>
  async () => {
    const report = await run('wrk', [
      '-t1',
      '-c',
      connections,
      '-d1s',
      '--latency',
      '--script',
      script(lua),
      '-H',
      `Authorization: Bearer ${TOKEN}`,
      url,
    ]);
    if (/Non-2xx|Socket errors/.test(report)) throw new Error(report);
    const msAt = (percent) => {
      const [, time, unit] = new RegExp(`^ +${percent}%\\s+([\\d.]+)(\\w+)`, 'm').exec(report);
      return time * MS_IN[unit];
    };
    const value = Number(/Requests\/sec:\s+([\d.]+)/.exec(report)[1]) * idsEach;
    return { value, tailMs: msAt(99), medianMs: msAt(50) };
  };

/** redis-benchmark stops at the first error reply. */
const incr =
  (port, depth, auth = []) =>
  async () => {
    const load = ['-c', CONNECTIONS, '-P', `${depth}`, '-n', depth > 1 ? '400000' : '30000'];
    const csv = await run('redis-benchmark', [
      '-h',
      '127.0.0.1',
      '-p',
      `${port}`,
      ...auth,
      ...load,
      '--csv',
      '-r',
      `${INCR_KEYS.length}`,
      'INCR',
      'orders-__rand_int__',
    ]);
    const figures = JSON.parse(`[${csv.trim().split('\n').at(-1)}]`);
    return { value: Number(figures[1]), tailMs: Number(figures[6]) };
  };

export async function httpRows(servers, { url }) {
  const constant = await listening(servers, process.execPath, (port) => [
    '-e',
    `require('node:http').createServer((_, reply) => reply.end('{"ids":["4294967296"]}')).listen(${port}, '127.0.0.1')`,
  ]);
  const http = await compare(wrk(`${url}/v1/ids/orders`), wrk(`http://127.0.0.1:${constant}/`));

  const runs = [];
  const batches = async () => {
    runs.push(await wrk(`${url}/v1/ids/orders?count=1000`, { idsEach: 1000 })());
    return runs.at(-1);
  };
  const httpBatch = await compare(batches, incr(await redis(servers), 16));
  const warm = runs.slice(1);
  const httpTail = {
    ratios: warm.map(({ tailMs, medianMs }) => tailMs / medianMs),
    ours: { value: median(warm.map(({ tailMs }) => tailMs)) },
    baseline: { value: median(warm.map(({ medianMs }) => medianMs)) },
  };

  let year = 1950;
  const many = { connections: '256' };
  const cards = () => wrk(`${url}/v1/ids/cards?param.date=${year++}-01-01`, { ...many, lua: 'cards.lua' })();
  return { http, httpBatch, httpTail, httpCards: await compare(cards, wrk(`${url}/v1/ids/orders`, many)) };
}

export async function respRows(servers, { respPort }) {
  const durable = await redis(servers, '--appendonly', 'yes', '--appendfsync', 'always');
  const volatile = await redis(servers);
  const ours = (depth) => incr(respPort, depth, ['-a', TOKEN]);
  return {
    incr: await compare(ours(1), incr(durable, 1)),
    incrDeep: await compare(ours(16), incr(durable, 16)),
    incrVolatile: await compare(ours(1), incr(volatile, 1)),
    incrDeepVolatile: await compare(ours(16), incr(volatile, 16)),
  };
}
