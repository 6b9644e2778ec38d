import { hostname } from 'node:os';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { open, send } from '../../harness/raw.js';
import { startService } from '../../harness/service.js';
import { world } from '../../harness/world.js';

let service;
let call;
let names = 0;

beforeAll(async () => {
  service = await startService({
    keys: {
      orders: {},
      events: { kind: 'snowflake' },
      invoices: { kind: 'template', pattern: '{tenant}/№"{seq:3}', strict: true },
      quoted: { kind: 'template', pattern: '№"\\{seq}', step: 100 },
    },
  });
  ({ call } = service);
});
afterAll(() => service.stop());

async function newKey(definition = {}) {
  const name = `key${++names}`;
  await service.engine.keys.create(name, definition);
  return name;
}

function expectProblem({ status, headers, body }, wanted, code, detail = /./) {
  expect({ status, type: headers['content-type'] }).toEqual({
    status: wanted,
    type: expect.stringMatching(/^application\/problem\+json/),
  });
  expect(body).toMatchObject({ status, code, retryable: false, detail: expect.stringMatching(detail) });
}

describe('a scope', () => {
  it('picks the counter to mint from, advance and read', async () => {
    const created = await call('PUT /v1/keys/bills', {
      body: { kind: 'template', pattern: '{a}-{seq}', scoped: true },
    });
    expect(created).toMatchObject({ status: 201, body: { scoped: true } });
    await call('POST /v1/keys/bills/advance', { body: { past: 40, scope: 'é/1', params: { a: 'x' } } });
    const query = '?scope=%C3%A9%2F1&param.a=x';
    expect((await call(`GET /v1/keys/bills/counter${query}`)).body.maxId).toBe('40');
    expect((await call(`GET /v1/ids/bills${query}`)).body.ids).toEqual(['x-41']);
    expect((await call('GET /v1/ids/bills?scope=other&param.a=x')).body.ids).toEqual(['x-1']);
  });

  it('is refused where it is missing, empty, doubled, wrongly encoded or not wanted', async () => {
    const key = await newKey({ scoped: true });
    for (const route of ['GET /v1/ids/KEY', 'POST /v1/ranges/KEY', 'GET /v1/keys/KEY/counter']) {
      const ask = (name, query) => call(`${route.replace('KEY', name)}?${query}`);
      for (const query of ['', 'scope=', 'scope=a&scope=b', 'scoep=a', 'scope=caf%E9']) {
        expectProblem(await ask(key, query), 400, 'INVALID_ARGUMENT', /scope/);
      }
      expectProblem(await ask('orders', 'scope=a'), 400, 'INVALID_ARGUMENT', /not scoped/);
    }
    expect((await call(`GET /v1/keys/${key}`)).body.maxId).toBeNull();
  });

  it('has ranges of its own', async () => {
    const key = await newKey({ scoped: true });
    const ranges = async (query) => (await call(`POST /v1/ranges/${key}?count=10&${query}`)).body.ranges;
    expect([await ranges('scope=a'), await ranges('scope=b')]).toEqual([
      [{ first: '1', last: '10' }],
      [{ first: '1', last: '10' }],
    ]);
    expect(await ranges('scope=a&after=50')).toEqual([{ first: '51', last: '60' }]);
    expect((await call(`GET /v1/ids/${key}?scope=b`)).body.ids).toEqual(['11']);

    // What one scope has reached does not vouch for another's `after`.
    await service.engine.keys.advance(key, 9_000_000, { scope: 'a' });
    expect(await ranges('scope=a&after=9000000')).toEqual([{ first: '9000001', last: '9000010' }]);
    expectProblem(await call(`POST /v1/ranges/${key}?scope=b&after=9000000`), 400, 'INVALID_ARGUMENT', /far above/);
  });

  it('is made up for a preview', async () => {
    const definition = { pattern: '{date:yyyyMM}-{seq}', scoped: true };
    const { body } = await call('POST /v1/preview', { body: { definition, params: { date: '2026-12-25' } } });
    expect(body).toMatchObject({ id: '202612-1' });
  });
});

describe('IDs', () => {
  it('come as JSON or as lines, alike whether or not the request had to wait, and are never cached', async () => {
    const key = await newKey();
    const text = { accept: 'text/plain' };
    const replies = [
      await call(`GET /v1/ids/${key}`),
      await call(`GET /v1/ids/${key}`),
      await call(`POST /v1/ids/${key}?count=2&_=17`),
      await call(`GET /v1/ids/${key}`, { headers: text }),
      await call(`GET /v1/ids/${key}?count=2`, { headers: text }),
      await call(`GET /v1/ids/${key}`, { headers: { accept: 'application/json, text/plain, */*' } }),
    ];
    expect(replies.map(({ body }) => body)).toEqual([
      { ids: ['1'] },
      { ids: ['2'] },
      { ids: ['3', '4'] },
      '5\n',
      '6\n7\n',
      { ids: ['8'] },
    ]);
    expect(new Set(replies.map(({ headers }) => headers['cache-control']))).toEqual(new Set(['no-store']));
    expect(replies[1].headers['content-type']).toBe(replies[0].headers['content-type']);
    expect(replies[3].headers['content-type']).toBe(replies[4].headers['content-type']);
  });

  it('are exact above 2^53, and stay text whatever a template prints', async () => {
    expect((await call(`GET /v1/ids/${await newKey({ start: '9007199254740993' })}`)).body.ids).toEqual([
      '9007199254740993',
    ]);
    expect((await call('GET /v1/ids/quoted')).body.ids).toEqual(['№"\\1']);
  });

  it('take parameters, and decode', async () => {
    const [id] = (await call('POST /v1/ids/invoices?param.tenant=007')).body.ids;
    expect(id).toBe('007/№"001');
    const decoded = await call(`GET /v1/decode/invoices/${encodeURIComponent(id)}`);
    expect(decoded.body).toEqual({ kind: 'template', fields: { tenant: '007', seq: '001' } });
    const { body } = await call(`GET /v1/decode/events/${(await call('GET /v1/ids/events')).body.ids[0]}`);
    expect(body).toMatchObject({ kind: 'snowflake', node: 0, time: expect.stringMatching(/Z$/) });
  });

  it('come 100,000 at a time', async () => {
    const { body } = await call(`GET /v1/ids/${await newKey()}?count=100000`);
    expect([body.ids.length, body.ids.at(-1)]).toEqual([100_000, '100000']);
  });

  it.each(['application/json', 'application/x-www-form-urlencoded', 'text/xml', 'nonsense', ''])(
    'come for an empty POST of type "%s"',
    async (type) => {
      for (const headers of [{ 'content-length': '0' }, { 'transfer-encoding': 'chunked' }]) {
        const reply = await send(service.port, 'POST /v1/ids/orders?count=1', {
          headers: { 'content-type': type, ...headers },
        });
        expect(reply.status).toBe(200);
      }
    },
  );

  it('are not used up by HEAD or by a wrong request', async () => {
    const key = await newKey();
    const path = `/v1/ids/${key}`;
    await call(`GET ${path}`);
    expect(await call(`HEAD ${path}`)).toMatchObject({ status: 405, headers: { allow: 'GET, POST' } });
    for (const count of ['0', '1.5', '100001', '1e3', '', '-1', '1&count=2']) {
      expectProblem(await call(`GET ${path}?count=${count}`), 400, 'INVALID_ARGUMENT', /^count: .* 1 to 100000/);
    }
    expectProblem(await call(`GET ${path}?cuont=2`), 400, 'INVALID_ARGUMENT', /Did you mean "count"/);
    expectProblem(await call(`GET ${path}?param.a=2`), 400, 'INVALID_ARGUMENT', /not a template/);
    expect((await call(`POST ${path}`, { body: {} })).body.ids).toEqual(['2']);
  });

  it('fail with the code of the cause', async () => {
    expectProblem(await call('GET /v1/ids/order'), 404, 'UNKNOWN_KEY', /Did you mean "orders"/);
    expectProblem(await call('GET /v1/ids/invoices'), 400, 'INVALID_ARGUMENT', /tenant/);
    const key = await newKey({ max: 1 });
    await call(`GET /v1/ids/${key}`);
    expectProblem(await call(`GET /v1/ids/${key}`), 409, 'EXHAUSTED');
  });

  it.each(['constructor', '__proto__', 'a:b.c-d', '𠮷'.repeat(128)])('come for a key named %s', async (name) => {
    const path = encodeURIComponent(name);
    expect((await call(`PUT /v1/keys/${path}`)).body.name).toBe(name);
    for (const id of ['1', '2']) expect((await call(`GET /v1/ids/${path}`)).body.ids).toEqual([id]);
  });
});

describe('the body of a request for IDs', () => {
  const TEMPLATE = { kind: 'template', pattern: '{a}-{b}-{seq}', scoped: true, strict: true };
  const mint = async (path, body, headers) => (await call(`POST /v1/ids/${path}`, { body, headers })).body;

  it('takes a count, parameters and a scope, which pick the same counter as in a query', async () => {
    const key = await newKey(TEMPLATE);
    const params = { a: 'x', b: 7 };
    expect(await mint(key, { count: 2, params, scope: 'é 100%' })).toEqual({ ids: ['x-7-1', 'x-7-2'] });
    expect(await mint(`${key}?param.a=x&param.b=7&scope=%C3%A9+100%25`)).toEqual({ ids: ['x-7-3'] });
    expect(await mint(key, { params, scope: 'other' }, { accept: 'text/plain' })).toBe('x-7-1\n');
  });

  it('is heeded when IDs are in memory, whatever its type, and when it comes in chunks', async () => {
    const key = await newKey();
    await mint(key);
    expect(await mint(key, { count: 2 }, { 'content-type': 'application/x-www-form-urlencoded' })).toEqual({
      ids: ['2', '3'],
    });
    const chunked = { headers: { 'transfer-encoding': 'chunked' }, body: '{"count": 2}' };
    expect((await send(service.port, `POST /v1/ids/${key}`, chunked)).text).toBe('{"ids":["4","5"]}');

    const scoped = await newKey({ scoped: true, step: 100 });
    const ids = [];
    for (const scope of ['a', 'a', 'b', 'a']) ids.push(...(await mint(scoped, { scope })).ids);
    expect(ids).toEqual(['1', '2', '1', '3']);
  });

  it.each(['', ' \r\n', 'null', '{}', '{"params": {}}'])('leaves it all to the query if it is %j', async (body) => {
    const key = await newKey();
    expect([await mint(key, body), await mint(`${key}?count=2`, body)]).toEqual([{ ids: ['1'] }, { ids: ['2', '3'] }]);
  });

  it('is ignored on GET', async () => {
    const request = { headers: { 'content-length': 11 }, body: '{"count":2}' };
    expect((await send(service.port, `GET /v1/ids/${await newKey()}`, request)).text).toBe('{"ids":["1"]}');
  });

  it('adds to the query, and may repeat it', async () => {
    const key = await newKey(TEMPLATE);
    expect(await mint(`${key}?count=2&param.a=x`, { params: { b: 7 }, scope: 's' })).toEqual({
      ids: ['x-7-1', 'x-7-2'],
    });
    expect(await mint(`${key}?scope=s&param.a=x&param.b=7`, { count: 1 })).toEqual({ ids: ['x-7-3'] });
    const body = { count: 1, params: { a: 'x', b: 7 }, scope: 's' };
    expect(await mint(`${key}?count=1&scope=s&param.b=7`, body)).toEqual({ ids: ['x-7-4'] });
  });

  it.each([
    ['count=1', { count: 2 }, /^count: it is 1 in the query and 2 in the body/],
    ['scope=S', {}, /^scope: it is "S" in the query and "s" in the body/],
    ['param.b=07', {}, /^params\.b: it is "07" in the query and 7 in the body/],
    ['param.constructor=1', {}, /has no parameter "constructor"/],
    ['', { count: 0 }, /^count: 0 is not a whole number from 1 to 100000/],
    ['', { count: 1.5 }, /^count: 1.5 is not/],
    ['', { count: 100_001 }, /^count: 100001 is not/],
    ['', { count: null }, /^count: null is not/],
    ['', { cuont: 2 }, /^cuont: .* Did you mean "count"/],
    ['', { as: 'number' }, /^as: .* Use one of: count, params, scope/],
    ['', { scope: 5.5 }, /^scope: 5.5 is not a whole number/],
    ['', { scope: true }, /^scope: true is not text/],
    ['', { scope: '' }, /^scope: "" is not text of 1 to 128/],
    ['', { scope: undefined }, /^scope: this key is scoped/],
    ['', { params: ['x'] }, /^params: \["x"\] is not a map/],
    ['', { params: { a: 'x' } }, /^params\.b: this parameter is missing/],
    ['', { params: { a: 'x', b: true } }, /^params\.b: true is not text or a number/],
    ['', { params: { a: 'x', b: 2 ** 53 } }, /^params\.b: /],
    ['', 'count=2', /not JSON/],
    ['', '2', /^body: 2 is not a JSON object/],
  ])('is refused, and spends no ID, with the query "%s" and %j', async (query, wrong, detail) => {
    const key = await newKey(TEMPLATE);
    const right = { params: { a: 'x', b: 7 }, scope: 's' };
    const body = typeof wrong === 'string' ? wrong : { ...right, ...wrong };
    expectProblem(await call(`POST /v1/ids/${key}?${query}`, { body }), 400, 'INVALID_ARGUMENT', detail);
    expect(await mint(key, right)).toEqual({ ids: ['x-7-1'] });
  });

  it('keeps its turn among pipelined requests', async () => {
    const key = await newKey();
    await mint(key);
    const head = `/v1/ids/${key} HTTP/1.1\r\nHost: localhost\r\n`;
    const connection = await open(service.port);
    connection.socket.write(`POST ${head}Content-Length: 11\r\n\r\n{"count":2}GET ${head}Connection: close\r\n\r\n`);
    await connection.closed;
    expect(connection.text.match(/{.*?}/g)).toEqual(['{"ids":["2","3"]}', '{"ids":["4"]}']);
  });
});

it('gives ranges above `after`, of sequence keys that are not strict', async () => {
  const key = await newKey();
  const first = await call(`POST /v1/ranges/${key}?count=10`);
  expect(first).toMatchObject({
    body: { ranges: [{ first: '1', last: '10' }] },
    headers: { 'cache-control': 'no-store' },
  });
  expect((await call(`POST /v1/ranges/${key}?count=5&after=5000`)).body.ranges).toEqual([
    { first: '5001', last: '5005' },
  ]);
  expectProblem(await call(`POST /v1/ranges/${key}?after=9000000000000`), 400, 'INVALID_ARGUMENT', /far above/);
  expectProblem(await call(`POST /v1/ranges/${key}?count=1000000001`), 400, 'INVALID_ARGUMENT', /^count/);
  expectProblem(await call(`POST /v1/ranges/${key}?aftr=1`), 400, 'INVALID_ARGUMENT', /"after"/);
  expectProblem(await call(`POST /v1/ranges/${await newKey({ strict: true })}`), 400, 'INVALID_ARGUMENT', /strict/);
});

describe('the registry', () => {
  it('creates, changes, advances, retires and revives a key', async () => {
    const path = '/v1/keys/users';
    expect(await call(`PUT ${path}`, { body: { start: 10 } })).toMatchObject({ status: 201, body: { start: '10' } });
    expect((await call(`PUT ${path}`, { body: { start: '10' } })).status).toBe(200);
    expectProblem(await call(`PUT ${path}`, { body: { start: 11 } }), 409, 'KEY_CONFLICT');
    expect((await call(`PATCH ${path}`, { body: '\uFEFF{"step": "5"}\r\n' })).body.step).toBe(5);
    await call(`POST ${path}/advance`, { body: { past: '9007199254740993' } });
    expect((await call('GET /v1/ids/users')).body.ids).toEqual(['9007199254740994']);
    expect((await call(`DELETE ${path}`)).body.retired).toBe(true);
    expectProblem(await call('GET /v1/ids/users'), 410, 'KEY_RETIRED');
    expect((await call('GET /v1/keys')).body).toContainEqual((await call(`GET ${path}`)).body);
    expect((await call(`PUT ${path}`)).status).toBe(201);
  });

  it.each([
    ['PUT /v1/keys/bad', '{"start": 9007199254740993}', /^start: .* as a string/],
    ['PUT /v1/keys/bad', '{"max": 1e999}', /^max: /],
    ['POST /v1/keys/orders/advance', '{"past": 9007199254740993}', /^past: .* as a string/],
    ['POST /v1/keys/orders/advance', undefined, /^past: it is missing/],
    ['POST /v1/keys/orders/advance', { past: 1, parms: {} }, /Did you mean "params"/],
    ['PUT /v1/keys/bad', { strat: 1 }, /Did you mean "start"/],
    ['PUT /v1/keys/bad', { step: [] }, /^step: \[\] is not a whole number/],
    ['PUT /v1/keys/bad', [], /^body: \[\] is not a JSON object/],
    ['PUT /v1/keys/bad', '{"start": ', /not JSON/],
    ['PUT /v1/keys/bad', Buffer.from('{"description": "\xe9"}', 'latin1'), /UTF-8/],
    ['PUT /v1/keys/bad', `{"step": ${'['.repeat(8000)}${']'.repeat(8000)}}`, /^step: /],
    ['POST /v1/ids/orders', `${'['.repeat(8000)}${']'.repeat(8000)}`, /not a JSON object/],
    ['POST /v1/ranges/orders', { count: 2 }, /no body/],
    ['PUT /v1/keys/a%20b', undefined, /not a key name/],
  ])('refuses a wrong %s (%#)', async (route, body, detail) => {
    expectProblem(await call(route, { body }), 400, 'INVALID_ARGUMENT', detail);
    expect((await call('GET /v1/keys/bad')).status).toBe(404);
  });
});

describe('watching', () => {
  it("shows advances and revivals, and never a key's secret", async () => {
    const key = await newKey({ kind: 'template', pattern: '{seq:8:scrambled}' });
    const watch = async () => (await call('POST /v1/watch', { body: { keys: [key] } })).body;
    const before = await watch();
    const { id, definition } = await service.engine.record(key);
    expect(before).toEqual({
      keys: [{ name: key, definition, retired: false, past: null, epoch: `${id}.0`, term: `${id}.0` }],
      stores: [''],
      nowMs: expect.any(Number),
    });
    await service.engine.keys.advance(key, 50);
    await service.engine.keys.retire(key);
    expect((await watch()).keys[0]).toMatchObject({ retired: true, past: '50' });
    await service.engine.keys.create(key);
    expect((await watch()).keys[0]).toMatchObject({ retired: false, epoch: `${id}.1` });
  });

  it('reports each bad name by itself, and takes 1,000 of the longest', async () => {
    const { body } = await call('POST /v1/watch', { body: { keys: ['nothing', 'orders', 'a b'] } });
    expect(body.keys.map(({ error }) => error?.code)).toEqual(['UNKNOWN_KEY', undefined, 'INVALID_ARGUMENT']);
    const keys = Array(1000).fill('𠮷'.repeat(128));
    expect((await call('POST /v1/watch', { body: { keys } })).body.keys).toHaveLength(1000);
    expectProblem(await call('POST /v1/watch', { body: { keys: [...keys, 'a'] } }), 400, 'INVALID_ARGUMENT', /1000/);
  });

  it('shows the fence and the repair', async () => {
    const { platform, data } = world();
    const own = await startService({ store: 'a' }, platform());
    onTestFinished(own.stop);
    const storesWith = async (changes) => {
      const stored = data('a').sections.get('cluster').get('stamp.1');
      stored.body = JSON.stringify({ ...JSON.parse(stored.body), ...changes });
      await own.engine.keys.list();
      return (await own.call('POST /v1/watch', { body: { keys: [] } })).body.stores;
    };
    expect(await storesWith({ state: 'fenced' })).toEqual(['fenced']);
    expect(await storesWith({ state: 'open', repair: 'r1' })).toEqual(['r1']);
  });
});

it('lists a key of a kind that is newer than the server, and refuses to mint it', async () => {
  const { platform, edit } = world();
  const own = await startService({ store: 'a', keys: ['k'] }, platform());
  onTestFinished(own.stop);
  edit('a', 'keys.1', 'k', (record) => ({ ...record, revision: 2, definition: { kind: 'ulid' } }));

  expect((await own.call('GET /v1/keys')).body).toMatchObject([
    { name: 'k', kind: 'ulid', problem: expect.stringContaining('Upgrade') },
  ]);
  expectProblem(await own.call('POST /v1/ids/k'), 409, 'KEY_CONFLICT', /Upgrade idmint/);
  expect((await own.call('POST /v1/watch', { body: { keys: ['k'] } })).body.keys[0].error.code).toBe('KEY_CONFLICT');
});

it('previews a template, making up what parameters are missing', async () => {
  const preview = (definition, params) => call('POST /v1/preview', { body: { definition, params } });
  const definition = { kind: 'template', pattern: '{region:6}{date:yyyyMMdd}-{tenant}-{seq:3}', start: 7 };
  expect((await preview(definition, { date: '2026-02-03', tenant: 'acme' })).body).toEqual({
    id: '12345620260203-acme-007',
    params: { region: '123456', date: '2026-02-03', tenant: 'acme' },
  });
  expectProblem(await preview({ pattern: '{a}' }), 400, 'INVALID_ARGUMENT', /no \{seq\}/);
  expectProblem(await preview({ kind: 'sequence' }), 400, 'INVALID_ARGUMENT', /template/);
});

it('says whose figures it shows', async () => {
  const { body } = await call('GET /v1/status');
  expect(body).toMatchObject({ host: hostname(), workers: 1, ready: true, node: 0, lanes: [{ state: 'up' }] });
  expect(body.keys.map(({ name }) => name)).toContain('orders');
});

describe('errors of HTTP itself are problems too', () => {
  it('for a wrong route, method or escape, without the query', async () => {
    expectProblem(await call('GET /nowhere?token=hush'), 404, 'INVALID_ARGUMENT', /no route "\/nowhere"\./);
    expectProblem(await call('GET /v1/ranges/orders'), 405, 'INVALID_ARGUMENT', /Use POST/);
    expectProblem(
      await call('GET /v1/ids/%E4%zz?token=hush'),
      400,
      'INVALID_ARGUMENT',
      /^The URL is not percent-encoded/,
    );
  });

  it('for a URL or headers past the limit', async () => {
    expectProblem(await call(`GET /v1/ids/${'a'.repeat(8001)}`), 414, 'INVALID_ARGUMENT');
    expectProblem(await call(`GET /v1/ids/orders?_=${'a'.repeat(8000)}`), 414, 'INVALID_ARGUMENT');
    expectProblem(await call('GET /healthz', { headers: { large: 'a'.repeat(17_000) } }), 431, 'INVALID_ARGUMENT');
  });

  it.each([
    [
      'a body past the limit, before it is sent',
      'PUT /v1/keys/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1048577\r\n\r\n',
      413,
    ],
    ['what is not HTTP', 'INCR orders\r\n\r\n', 400],
  ])('for %s', async (_, bytes, status) => {
    const connection = await open(service.port);
    connection.socket.write(bytes);
    await connection.closed;
    const [head, body] = connection.text.split('\r\n\r\n');
    expect(head).toMatch(new RegExp(`^HTTP/1.1 ${status} .*application/problem\\+json`, 's'));
    expect(JSON.parse(body)).toMatchObject({ status, code: 'INVALID_ARGUMENT', retryable: false });
  });

  it('for a fault of our own, whose cause goes to the log without the query', async () => {
    vi.spyOn(service.engine, 'nodes').mockRejectedValueOnce(new TypeError('broken'));
    const reply = await call('GET /v1/nodes?token=hush');
    expectProblem(reply, 500, 'INTERNAL', /^This is a fault/);
    expect(service.logs.at(-1)).toMatchObject({ level: 'error', route: '/v1/nodes', reason: 'broken' });
    expect(JSON.stringify(service.logs)).not.toContain('hush');
  });
});

it('answers every operation as its OpenAPI document says', async () => {
  const document = (await call('GET /openapi.json')).body;
  expect(document.openapi).toBe('3.1.0');
  const faultOf = (value, schema) => {
    const whole = JSON.stringify({ ...schema, $defs: document.components.schemas });
    return z.fromJSONSchema(JSON.parse(whole.replaceAll('#/components/schemas/', '#/$defs/'))).safeParse(value).error;
  };
  const key = await newKey();
  const scoped = await newKey({ scoped: true });
  await service.engine.next(scoped, { scope: 'acme' });
  const examples = {
    decodeId: { path: '/v1/decode/events/123456789' },
    getBounds: { path: '/v1/bounds/events?from=2026-02-01&to=2026-03-01' },
    advanceKey: { body: { past: 5 } },
    listCounters: { path: `/v1/keys/${scoped}/counters` },
    forgetCounters: { path: `/v1/keys/${scoped}/forget`, body: { scope: 'acme' } },
    watchKeys: { body: { keys: ['orders', 'events', 'invoices', 'nothing'] } },
    previewTemplate: { body: { definition: { pattern: '{a}-{date:yyyyMMdd}-{seq}' } } },
  };
  await newKey({ kind: 'snowflake', layout: { nodeBits: 9 } });
  const operations = Object.entries(document.paths).flatMap(([path, item]) =>
    Object.entries(item).map((entry) => [path, ...entry]),
  );
  expect(operations).toHaveLength(23);
  for (const [path, method, { operationId, responses }] of operations) {
    const example = examples[operationId] ?? {};
    const reply = await call(`${method.toUpperCase()} ${example.path ?? path.replace('{key}', key)}`, example);
    const { schema } = responses[reply.status].content[reply.headers['content-type'].split(';')[0]];
    expect(faultOf(reply.body, schema), operationId).toBeUndefined();
  }
  const { schema } = document.paths['/v1/ids/{key}'].get.responses.default.content['application/problem+json'];
  expect(faultOf((await call('GET /v1/ids/nothing')).body, schema)).toBeUndefined();
});

it('names the schema of every body and reply, lists none that is not used, and lists the error codes', async () => {
  const { paths, components } = (await call('GET /openapi.json')).body;
  const operations = Object.values(paths).flatMap(Object.values);
  for (const { operationId, requestBody, responses } of operations) {
    for (const { content, description } of [requestBody ?? [], Object.values(responses)].flat()) {
      const { schema } = content['application/json'] ?? content['application/problem+json'] ?? {};
      if (schema) expect((schema.items ?? schema).$ref, operationId).toBeDefined();
      expect(description, operationId).not.toBe('Default Response');
    }
  }

  const used = JSON.stringify({ paths, components }).match(/(?<=#\/components\/schemas\/)\w+/g);
  expect(new Set(used)).toEqual(new Set(Object.keys(components.schemas)));
  expect(components.schemas.ErrorCode.enum).toEqual(expect.arrayContaining(['UNKNOWN_KEY', 'CLOSED', 'INTERNAL']));

  const needBody = operations.filter(({ requestBody }) => requestBody?.required).map(({ operationId }) => operationId);
  expect(needBody.sort()).toEqual(['advanceKey', 'forgetCounters', 'previewTemplate', 'watchKeys']);
});
