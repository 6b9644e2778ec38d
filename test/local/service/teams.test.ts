import { expect, it, onTestFinished } from 'vitest';
import { firstWords, redisLines } from '../../harness/redis-lines.js';
import { startService } from '../../harness/service.js';

const KEYS = { 'search.docs': {}, 'search.days': { scoped: true }, searches: {}, payroll: { max: 1000 }, open: {} };
const TOKENS = [
  { name: 'search', token: 'search-mint', keys: ['search.*'] },
  { name: 'search-ops', token: 'search-admin', role: 'admin', keys: ['search.*'] },
  { name: 'prometheus', token: 'reader', role: 'read' },
  { name: 'finance', token: 'finance-mint' },
];
const SERVER = { tokens: TOKENS, respPort: 0, compat: { leaf: true, tinyid: true } };

async function start(server = SERVER) {
  const service = await startService({ keys: KEYS, server });
  const redis = await redisLines(service.respPort);
  onTestFinished(() => {
    redis.close();
    return service.stop();
  });
  return { ...service, redis };
}

/** Whether each way of minting gave an ID. Its first call puts IDs in memory, so the second takes the fast path. */
async function mints({ call, respPort }, token, key) {
  const ok = async (route) => (await call(route, { token })).status === 200;
  const tinyid = async (route) =>
    (await call(`GET /tinyid/id/${route}?bizType=${key}&token=${token ?? ''}`)).body !== '';
  const redis = await redisLines(respPort);
  const replies = await redis.say(token ? `AUTH ${token}` : 'SELECT 0', `INCR ${key}`, `INCRBY ${key} 2`);
  redis.close();

  const outcomes = [
    await ok(`GET /v1/ids/${key}`),
    await ok(`GET /v1/ids/${key}`),
    await ok(`POST /v1/ranges/${key}?count=5`),
    await ok(`GET /api/segment/get/${key}`),
    await tinyid('nextIdSimple'),
    await tinyid('nextSegmentIdSimple'),
    ...replies.slice(1).map((reply) => reply.startsWith(':')),
  ];
  return [...new Set(outcomes)].join();
}

it('a prefix opens the keys that begin with it, on every protocol', async () => {
  const service = await start();
  expect(await mints(service, 'search-mint', 'search.docs')).toBe('true');
  expect(await mints(service, 'search-mint', 'searches')).toBe('false');
  expect(await mints(service, 'search-admin', 'searches')).toBe('false');
  const replies = await service.redis.say('AUTH search-mint', 'INCR search.days:1', 'INCR searches');
  expect(firstWords(replies)).toEqual(['+OK', ':1', '-NOPERM']);
});

it('the role read sees every key, and neither mints nor changes one', async () => {
  const service = await start();
  const token = 'reader';
  expect(await mints(service, token, 'open')).toBe('false');
  for (const route of ['GET /v1/keys', 'GET /v1/status', 'GET /metrics', 'GET /console/keys', 'GET /console/status'])
    expect(JSON.stringify((await service.call(route, { token })).body), route).toContain('payroll');
  expect((await service.call('DELETE /v1/keys/open', { token })).status).toBe(403);

  const seed = await service.redis.say('AUTH reader', 'SETNX search.days:1 5');
  expect(firstWords(seed)).toEqual(['+OK', '-NOPERM']);
  expect(service.engine.status().keys.filter(({ minted }) => minted > 0)).toEqual([]);
});

it('a limited admin manages its own keys, and no others', async () => {
  const { call, engine } = await start();
  const status = async (route, body) => (await call(route, { token: 'search-admin', body })).status;
  const changes = async (key) => [
    await status(`PUT /v1/keys/${key}`, { scoped: true }),
    await status(`POST /console/keys/${key}2`, {}),
    await status(`PATCH /v1/keys/${key}`, { step: 5 }),
    await status(`POST /v1/keys/${key}/advance`, { past: 9, scope: 'a' }),
    await status(`GET /v1/keys/${key}/counters`),
    await status(`POST /v1/keys/${key}/forget`, { scope: 'a' }),
    await status(`DELETE /v1/keys/${key}`),
  ];
  expect(await changes('search.new')).toEqual([201, 201, 200, 200, 200, 200, 200]);
  expect(new Set([...(await changes('payroll')), ...(await changes('absent'))])).toEqual(new Set([403]));
  expect(await engine.keys.get('payroll')).toMatchObject({ retired: false, step: 1000 });
});

it('a clash of names does not show a limited admin the other key', async () => {
  const { call, engine } = await start({ ...SERVER, tokens: [{ token: 'team', role: 'admin', keys: ['plan'] }] });
  await engine.keys.create('plan:merger');
  const { body } = await call('PUT /v1/keys/plan', { token: 'team', body: { scoped: true } });
  expect(body).toMatchObject({ code: 'KEY_CONFLICT', detail: expect.not.stringContaining('merger') });
});

it.each(['search-mint', 'search-admin'])('%s learns of no other key or token', async (token) => {
  const { call } = await start();
  // These leave a finding, a failure and figures that name the key.
  await call('GET /v1/ids/payroll?count=990', { token: 'finance-mint' });
  await call('GET /v1/ids/payroll?count=990', { token: 'finance-mint' });

  const routes = ['/v1/keys', '/v1/status', '/metrics', '/console/keys', '/console/status', '/console/checkup'];
  for (const route of routes) {
    const text = async (asker) => JSON.stringify((await call(`GET ${route}`, { token: asker })).body);
    expect(await text('reader'), route).toContain('payroll');
    expect(await text(token), route).not.toMatch(/payroll|searches|finance/);
  }
  expect((await call('GET /v1/ids/search.s', { token })).body.detail).not.toContain('searches');
});

it('allowAnonymous opens the keys that it lists, and no others', async () => {
  const service = await start({ ...SERVER, allowAnonymous: ['open', 'search.*'] });
  expect(await mints(service, undefined, 'open')).toBe('true');
  expect(await mints(service, undefined, 'search.docs')).toBe('true');
  expect(await mints(service, undefined, 'searches')).toBe('false');
  for (const route of ['GET /v1/ids/payroll', 'GET /v1/ids/absent', 'GET /v1/keys/open'])
    expect((await service.call(route)).status).toBe(401);
  const replies = await service.redis.say('INCR payroll', 'AUTH finance-mint', 'INCR payroll');
  expect(firstWords(replies)).toEqual(['-NOAUTH', '+OK', ':1']);
});

it('the list holds with no tokens too', async () => {
  const service = await start({ ...SERVER, tokens: [], allowAnonymous: ['open'] });
  expect(await mints(service, undefined, 'open')).toBe('true');
  expect(await mints(service, undefined, 'searches')).toBe('false');
  expect((await service.call('GET /v1/keys')).body.map(({ name }) => name)).toEqual(['open']);
});

it('a reload takes a token, or a key of it, from an open Redis connection and its queued MULTI', async () => {
  const { redis, reload, engine } = await start();
  expect(await redis.say('AUTH finance-mint', 'INCR open', 'INCR payroll')).toEqual(['+OK', ':1', ':1']);

  reload({ tokens: [{ ...TOKENS[3], keys: ['open'] }] });
  expect(firstWords(await redis.say('INCR open', 'INCR payroll'))).toEqual([':2', '-NOPERM']);

  await redis.say('MULTI', 'INCR open');
  reload({ tokens: [TOKENS[0]] });
  expect(firstWords(await redis.say('EXEC', 'INCR open'))).toEqual(['-NOAUTH', '-NOAUTH']);
  expect(await engine.next('open')).toBe('3');
});

it.each(['EXEC', 'DISCARD'])(
  'a caller whose token is replaced within a MULTI can log in again after %s',
  async (end) => {
    const { redis, reload } = await start();
    await redis.say('AUTH finance-mint', 'MULTI', 'INCR open');
    reload({ tokens: [{ name: 'finance', token: 'renewed' }] });
    expect(firstWords(await redis.say(end, 'AUTH renewed', 'INCR open'))).toEqual(['-NOAUTH', '+OK', ':1']);
  },
);

it('the log names the token that got each range', async () => {
  const { call, redis, logs } = await start();
  await call('POST /v1/ranges/search.days?count=1&scope=a', { token: 'search-mint' });
  await call('GET /tinyid/id/nextSegmentId?bizType=open&token=finance-mint');
  await redis.say('AUTH finance-mint', 'INCRBY searches 1000');
  expect(logs.filter(({ message }) => message === 'range given')).toMatchObject([
    { level: 'info', token: 'search', key: 'search.days', scope: 'a', first: '1', last: '1', count: 1 },
    { level: 'info', token: 'finance', key: 'open', first: '1', last: '1000', count: 1000 },
    { level: 'info', token: 'finance', key: 'searches', first: '1', last: '1000', count: 1000 },
  ]);
});
