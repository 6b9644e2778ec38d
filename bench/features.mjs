// A row for each feature that no other group times, against the plain call of the same interface.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { DatabaseSync } from '@photostructure/sqlite';
import { gaplessSync, gaplessTable } from '../dist/gapless/index.js';
import { openMint } from '../dist/index.js';
import { compare, MAIN, rate, run } from './measure.mjs';
import { startIdmint, TOKEN } from './network.mjs';

/** These rows look for gaps of several times, for which short turns do. */
const TURN_MS = 40;
/** For work that takes a good part of a second. */
const FEW_ROUNDS = 3;
const BATCH = 2000;
/** A slow row should show as a figure, and not end the run. */
const PATIENT = { timeoutMs: 60_000 };
/** A connection is closed if more than 1,000 of its HTTP requests wait. */
const PIPELINE = 500;

const template = (pattern, more) => ({ kind: 'template', pattern, step: 1000, ...more });
const KEYS = {
  plain: template('AB{date:yyyyMMdd}{seq:12}'),
  verhoeff: template('AB{date:yyyyMMdd}{seq:12}{check:verhoeff}'),
  iban: template('DE{check:iban}37040044{seq:10}'),
  base62: template('AB{seq:8:base62}'),
  quotes: template('Q-{who:shared}-{seq:12}'),
  tickets: template('{seq:12}', { scoped: true }),
  hidden: template('{seq:12:scrambled}', { scoped: true }),
  tenants: { scoped: true, strict: true },
  days: { scoped: true, step: 1000 },
  events: { kind: 'snowflake' },
};

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const SCOPES = times(3000, (i) => `tenant${i}`);
/** A document a second. */
const dated = (i) => ({ params: { date: new Date(Date.UTC(2026, 0) + i * 1000) } });
const inTurns = (batch) => async () => ({ value: await rate(batch, TURN_MS) });

/** Each string's last character is added to this, which makes V8 build the whole string. */
let consumed = 0;
function consume(result) {
  if (typeof result === 'string') consumed += result.charCodeAt(result.length - 1);
}

function oneByOne(call) {
  let calls = 0;
  return inTurns(async () => {
    for (let i = 0; i < BATCH; i++) consume(await call(calls++));
    return BATCH;
  });
}

const together = (count, call) => inTurns(async () => (await Promise.all(times(count, call))).length);

const taking = (take) =>
  inTurns(async () => {
    const ids = await take();
    ids.forEach(consume);
    return ids.length;
  });

export async function featureRows(servers, mysql, folder) {
  const store = await mysql.newDatabase();
  const mint = await openMint({
    ...PATIENT,
    initialize: true,
    store,
    keys: { ...KEYS, custom: { kind: 'custom', strategy: 'legacy' } },
    strategies: { legacy: ({ node, index }) => `N${node}-${index.toString(36)}` },
  });
  const service = await startIdmint(servers, store, { compat: { leaf: { snowflakeKey: 'events' }, tinyid: {} } });
  const rows = {
    ...(await printingRows(mint)),
    ...(await managingRows(mint, mysql)),
    ...(await routeRows(service, mint)),
    ...(await redisRows(service)),
    ...(await seriesRows()),
    ...(await shellRows(mysql, folder)),
  };
  await mint.close();

  if (consumed === 0) throw new Error('No ID was read');
  return rows;
}

async function printingRows(mint) {
  const plain = oneByOne(() => mint.next('plain'));
  const beside = (call) => compare(oneByOne(call), plain);
  const [id, snowflake] = [await mint.next('verhoeff'), await mint.next('events')];

  async function roundScopes(key) {
    await Promise.all(SCOPES.map((scope) => mint.next(key, { scope })));
    return oneByOne((i) => mint.next(key, { scope: SCOPES[i % SCOPES.length] }));
  }
  return {
    base62: await beside(() => mint.next('base62')),
    verhoeff: await beside(() => mint.next('verhoeff')),
    iban: await beside(() => mint.next('iban')),
    backDated: await beside((i) => mint.next('plain', dated(i))),
    sharedParam: await beside((i) => mint.next('quotes', { params: { who: `u${i}` } })),
    custom: await beside(() => mint.next('custom')),
    decodeTemplate: await beside(() => mint.decode('verhoeff', id)),
    decodeSnowflake: await beside(() => mint.decode('events', snowflake)),
    bounds: await beside(() => mint.bounds('events', { from: '2026-03-01', to: '2026-03-02T12:00Z' })),
    scrambledScopes: await compare(await roundScopes('hidden'), await roundScopes('tickets')),
    largeTake: await compare(
      taking(() => mint.take('plain', 100_000)),
      taking(() => mint.take('plain', 1000)),
    ),
  };
}

async function managingRows(mint, mysql) {
  let past = 0;
  const advancing = (count) => together(count, (i) => mint.keys.advance('tenants', ++past, { scope: SCOPES[i] }));
  const reading = together(1000, (i) => mint.keys.counter('tenants', { scope: SCOPES[i] }));
  const minting = together(1000, (i) => mint.next('tenants', { scope: SCOPES[i] }));

  const withKeys = async (count) =>
    openMint({ ...PATIENT, initialize: true, store: await mysql.newDatabase(), keys: times(count, (i) => `key-${i}`) });
  const [many, few] = [await withKeys(3000), await withKeys(300)];
  const atTenTimes = (keysOf) => compare(...[many, few].map((one) => inTurns(async () => (await keysOf(one)).length)));

  const rows = {
    advanceTogether: await compare(advancing(1000), advancing(100), FEW_ROUNDS),
    counterTogether: await compare(reading, minting, FEW_ROUNDS),
    listKeys: await atTenTimes((one) => one.keys.list()),
    status: await atTenTimes((one) => one.status().keys),
  };
  await Promise.all([many.close(), few.close()]);
  return rows;
}

/**
 * Sends all the requests at once, so that the server sets the pace and not this process. `failure` matches a reply that
 * went wrong, and `end` the reply to `last`.
 */
function pipelined(port, requests, { first = '', last, end, failure }) {
  const bytes = Buffer.from(requests.join('') + last);
  return async () => {
    const socket = createConnection({ port, host: '127.0.0.1', noDelay: true }).setEncoding('latin1');
    await once(socket, 'connect');
    socket.write(first);
    const chunks = socket[Symbol.asyncIterator]();

    const value = await rate(async () => {
      socket.write(bytes);
      let replies = '';
      while (!replies.endsWith(end)) {
        const chunk = await chunks.next();
        if (chunk.done) throw new Error('The server closed the connection');
        replies += chunk.value;
      }
      if (failure.test(replies)) throw new Error(failure.exec(replies)[0]);
      return requests.length;
    }, TURN_MS);
    socket.destroy();
    return { value };
  };
}

async function routeRows({ url }, mint) {
  const request = (method, path, body = '') =>
    `${method} ${path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${TOKEN}\r\n` +
    `Content-Length: ${body.length}\r\n\r\n${body}`;
  const end = await (await fetch(`${url}/healthz`)).text();
  const protocol = { last: request('GET', '/healthz'), end, failure: /HTTP\/1.1 [^2].*|"code":[^2].*/ };
  const route = (...parts) => pipelined(new URL(url).port, Array(PIPELINE).fill(request(...parts)), protocol);
  const beside = (...parts) => compare(route(...parts), route('GET', '/v1/ids/orders'));

  return {
    httpBody: await beside('POST', '/v1/ids/quotes', '{"params":{"who":"AB"}}'),
    httpDecode: await beside('GET', `/v1/decode/verhoeff/${await mint.next('verhoeff')}`),
    httpRanges: await beside('POST', '/v1/ranges/orders'),
    httpWatch: await beside('POST', '/v1/watch', '{"keys":["orders"]}'),
    leaf: await beside('GET', '/api/segment/get/orders'),
    tinyid: await beside('GET', `/tinyid/id/nextId?bizType=orders&token=${TOKEN}`),
  };
}

async function redisRows({ respPort }) {
  const command = (...words) => `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;
  const protocol = { first: command('AUTH', TOKEN), last: command('PING'), end: '+PONG\r\n', failure: /^-.*/m };
  const sending = (make) => pipelined(respPort, times(1000, make), protocol);
  const incr = sending(() => command('INCR', 'orders'));
  const beside = (make) => compare(sending(make), incr);
  const batch = [['MULTI'], ['INCR', 'days:today'], ['EXPIRE', 'days:today', '86400'], ['EXEC']];

  return {
    incrTemplate: await beside(() => command('INCR', 'plain')),
    incrBy: await beside(() => command('INCRBY', 'orders', '10')),
    multi: await beside((i) => command(...batch[i % batch.length])),
    incrScopes: await beside((i) => command('INCR', `days:${SCOPES[i]}`)),
  };
}

/** In memory, so that the row shows the printing and not a commit. */
async function seriesRows() {
  const db = new DatabaseSync(':memory:');
  db.exec(`${gaplessTable('sqlite')}; BEGIN`);
  const takeOf = (series) => taking(() => series.takeSync(db, 10_000));
  const gaplessTake = await compare(
    takeOf(gaplessSync('printed', { dialect: 'sqlite', pattern: 'INV/{date:FF-NN}/{seq}', yearStart: 4 })),
    takeOf(gaplessSync('integers', { dialect: 'sqlite' })),
  );
  db.close();
  return { gaplessTake };
}

async function shellRows(mysql, folder) {
  async function msOf(config, ...args) {
    const begun = performance.now();
    await run('sh', ['-c', '"$@" > /dev/null', 'sh', process.execPath, MAIN, ...args, '--config', config]);
    return performance.now() - begun;
  }

  let stores = 0;
  function newConfig(keys) {
    const path = `${folder}/features-${stores++}`;
    writeFileSync(`${path}.yaml`, JSON.stringify({ store: `sqlite:${path}.db`, initialize: true, keys }));
    return `${path}.yaml`;
  }

  async function importing(count) {
    const source = await mysql.newDatabase();
    const table = 'CREATE TABLE leaf_alloc (biz_tag VARCHAR(128) PRIMARY KEY, max_id BIGINT)';
    await mysql.query(`${table}; INSERT INTO leaf_alloc VALUES ${times(count, (i) => `('tag${i}', 1000)`)}`, source);
    return async () => ({ value: await msOf(newConfig({}), 'import', 'leaf', '--from', source, '--margin', '10') });
  }

  const config = newConfig({ orders: {} });
  const next = (count) => async () => ({ value: await msOf(config, 'next', 'orders', '-n', `${count}`) });
  return {
    commandMany: await compare(next(1_000_000), next(1), FEW_ROUNDS),
    commandImport: await compare(await importing(3000), await importing(300), FEW_ROUNDS),
  };
}
