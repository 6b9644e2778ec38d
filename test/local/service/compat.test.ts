import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { startService } from '../../harness/service.js';

const KEYS = {
  orders: { step: 100 },
  订单: {},
  big: { start: '9007199254740993', step: 10 },
  tickets: { strict: true },
  events: { kind: 'snowflake', layout: 'leaf' },
  invoices: { kind: 'template', pattern: 'I{seq}' },
};
const TOKENS = [{ name: 'shop', token: 'shop+secret', keys: ['orders', 'absent'] }];
const COMPAT = { leaf: { snowflakeKey: 'events' }, tinyid: {} };

async function start({ server = {}, ...options } = {}) {
  const service = await startService({ keys: KEYS, ...options, server: { compat: COMPAT, ...server } });
  onTestFinished(service.stop);
  /** The body as it was sent, which must come with status 200. */
  async function text(path, init = {}) {
    const response = await fetch(service.url + path, init);
    expect([response.status, response.headers.get('cache-control')]).toEqual([200, 'no-store']);
    return response.text();
  }
  return { ...service, text, tinyid: (path, init = {}) => text(`/tinyid/id/${path}`, init) };
}

it('has no such routes unless they are set', async () => {
  const { call } = await start({ server: { compat: {} } });
  expect((await call('GET /api/segment/get/orders')).status).toBe(404);
  expect((await call('GET /tinyid/id/nextId?bizType=orders')).status).toBe(404);
});

describe("Leaf's routes", () => {
  it('answers the ID alone, to any method and body', async () => {
    const { text } = await start();
    expect(await text('/api/segment/get/orders')).toBe('1');
    expect(await text('/api/segment/get/orders/', { method: 'POST', body: 'not json' })).toBe('2');
    expect(await text('/api/segment/get/订单', { method: 'PUT' })).toBe('1');
    expect(await text('/api/segment/get/big')).toBe('9007199254740993');
  });

  it('draws every snowflake name from one key', async () => {
    const { text, engine } = await start();
    const ids = await Promise.all(['a', 'b', 'orders', 'a%20b'].map((name) => text(`/api/snowflake/get/${name}`)));
    expect(new Set(ids).size).toBe(4);
    expect(engine.status().keys.find(({ name }) => name === 'events').minted).toBe(4);
  });

  it('fails with 500, never with an ID of 0', async () => {
    const { call } = await start({ server: { compat: { leaf: {} } } });
    for (const path of ['segment/get/nope', 'segment/get/a%20b', 'segment/get/invoices', 'snowflake/get/a']) {
      expect(await call(`GET /api/${path}`)).toMatchObject({ status: 500, body: { status: 500 } });
    }
  });

  it('needs allowAnonymous where there are tokens, and says so', async () => {
    const closed = await start({ server: { tokens: TOKENS } });
    expect((await closed.call('GET /api/segment/get/orders')).status).toBe(500);
    expect((await closed.call('GET /api/segment/get/orders', { token: 'shop+secret' })).body).toBe('1');
    expect((await closed.call('GET /api/snowflake/get/orders', { token: 'shop+secret' })).status).toBe(500);
    expect(JSON.stringify(closed.logs)).toContain('allowAnonymous');
    const open = await start({ server: { tokens: TOKENS, allowAnonymous: true } });
    expect(await open.text('/api/segment/get/orders')).toBe('1');
  });

  it("decodes in the server's time zone", async () => {
    vi.stubEnv('TZ', 'Asia/Shanghai');
    onTestFinished(() => void vi.unstubAllEnvs());
    const { call } = await start();
    expect((await call('GET /decodeSnowflakeId?snowflakeId=1541815603606036480')).body).toEqual({
      timestamp: '1656432460105(2022-06-29 00:07:40.105)',
      workerId: '378',
      sequenceId: '0',
    });
    const { status, body } = await call('GET /decodeSnowflakeId?snowflakeId=x');
    expect([status, Object.keys(body)]).toEqual([200, ['errorMsg']]);
    expect((await call('GET /decodeSnowflakeId')).status).toBe(400);
  });
});

describe("Tinyid's routes", () => {
  it('gives exact numbers in all four forms', async () => {
    const { tinyid } = await start();
    expect(await tinyid('nextId?bizType=big&batchSize=2')).toBe(
      '{"data":[9007199254740993,9007199254740994],"code":200,"message":""}',
    );
    expect(await tinyid('nextIdSimple?bizType=big&token=any')).toBe('9007199254740995');
    expect(await tinyid('nextSegmentIdSimple?bizType=big')).toBe(
      '9007199254740995,9007199254740997,9007199254741005,1,0',
    );
    expect(await tinyid('nextSegmentId?bizType=big')).toBe(
      '{"data":{"maxId":9007199254741015,"loadingId":9007199254741007,"currentId":9007199254741005,"delta":1,' +
        '"remainder":0},"code":200,"message":""}',
    );
  });

  it('reads a form, and clamps the batch', async () => {
    const { tinyid } = await start();
    const form = { method: 'POST', body: new URLSearchParams({ bizType: '订单', batchSize: '3' }) };
    expect(await tinyid('nextIdSimple', form)).toBe('1,2,3');
    expect(await tinyid('nextId?bizType=orders&batchSize=0')).toBe('{"data":[],"code":200,"message":""}');
    expect((await tinyid('nextIdSimple?bizType=orders&batchSize=100001')).split(',')).toHaveLength(100_000);
  });

  it('answers the very request of the Java client', async () => {
    const { port } = await start({ server: { tokens: TOKENS } });
    const socket = connect(port, '127.0.0.1').setEncoding('utf8');
    onTestFinished(() => void socket.destroy());
    const request = [
      'POST /tinyid/id/nextSegmentIdSimple?token=shop+secret&bizType=orders HTTP/1.1',
      'Cache-Control: no-cache',
      'Pragma: no-cache',
      'User-Agent: Java/17.0.15',
      `Host: 127.0.0.1:${port}`,
      'Accept: text/html, image/gif, image/jpeg, */*; q=0.2',
      'Connection: keep-alive',
      'Content-type: application/x-www-form-urlencoded',
      'Content-Length: 0',
    ];
    socket.write(`${request.join('\r\n')}\r\n\r\n`);
    expect((await once(socket, 'data'))[0]).toMatch(/^HTTP\/1.1 200 .*\r\n\r\n0,20,100,1,0$/s);
  });

  it('gives segments that nobody else gets, on several lanes and with a step wider than a stripe', async () => {
    const { tinyid, engine } = await start({ tables: 3 });
    await engine.keys.update('orders', { step: 1000 });
    const ids = [];
    const caller = async () => {
      for (let round = 0; round < 15; round++) {
        const [current, loading, max] = (await tinyid('nextSegmentIdSimple?bizType=orders')).split(',').map(Number);
        expect([max - current, loading - current]).toEqual([100, 20]);
        for (let id = current + 1; id <= max; id++) ids.push(id);
        ids.push(...(await engine.take('orders', 37, { as: 'number' })));
      }
    };
    await Promise.all([caller(), caller(), caller()]);
    expect(new Set(ids).size).toBe(45 * 137);
  });

  it('fails with code 6 or an empty body', async () => {
    const { tinyid } = await start();
    const segments = ['tickets', 'events', 'invoices', 'nope', ''].map((key) => ['nextSegmentId', key]);
    for (const [route, key] of [...segments, ['nextId', 'invoices'], ['nextId', 'orders&batchSize=x']]) {
      expect(JSON.parse(await tinyid(`${route}?bizType=${key}`))).toMatchObject({ data: null, code: 6 });
      expect(await tinyid(`${route}Simple?bizType=${key}`)).toBe('');
    }
    expect(await tinyid('nextIdSimple?bizType=tickets')).toBe('1');
  });

  it('fails with code 5 for a token that is missing, wrong or for other keys, and logs none', async () => {
    const { tinyid, logs } = await start({ server: { tokens: TOKENS } });
    for (const query of ['bizType=orders', 'bizType=orders&token=secret', 'bizType=big&token=shop%2Bsecret']) {
      expect(await tinyid(`nextId?${query}`)).toBe('{"data":null,"code":5,"message":"token is error"}');
      expect(await tinyid(`nextSegmentIdSimple?${query}`)).toBe('');
    }
    expect(JSON.parse(await tinyid('nextId?bizType=absent&token=shop%2Bsecret')).code).toBe(6);
    expect(JSON.stringify(logs)).not.toContain('secret');
  });
});
