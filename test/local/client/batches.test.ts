import { Readable } from 'node:stream';
import { describe, expect, it } from 'vitest';
import { failure, gate, outcome, Rig, sleep, times } from '../../harness/rig.js';
import { call } from '../../harness/service.js';
import { problem, Traffic } from './traffic.js';

const keys = {
  tenants: { scoped: true, strict: true },
  days: { scoped: true, step: 100 },
  slow: { strict: true },
  hidden: { kind: 'template', pattern: '{seq:9:scrambled}', step: 100 },
  cards: { kind: 'template', pattern: '{r}-{seq}', strict: true },
};

async function start({ server, servers = 1, ...options } = {}) {
  const rig = new Rig();
  const running = [];
  for (let n = 0; n < servers; n++) running.push(await rig.serve({ keys, server }));
  const urls = running.map(({ url }) => url);
  const traffic = new Traffic();
  const client = rig.connect({ urls, fetch: traffic.fetch, ...options });
  await Promise.all(Object.keys(keys).map((key) => outcome(client.decode(key, ''))));

  const sent = () => traffic.requests.filter(({ route }) => route !== 'watch');
  // The first call of a turn may go at once and alone, so another takes that place.
  const together = (...calls) => {
    const first = outcome(client.next('tenants', { scope: 'first' }));
    return [first, ...calls.map((args) => outcome(client.next(...args)))].slice(1);
  };
  return { rig, urls, traffic, client, sent, together };
}

describe('concurrent calls for different scopes and keys', () => {
  it.for([true, false])('share requests, with background: %s', async (background) => {
    const { client, sent } = await start({ background });
    const calls = times(1000, (i) => [
      client.next('tenants', { scope: `t${i}` }),
      client.next('days', { scope: `t${i}`, as: 'number' }),
      client.take('cards', 2, { params: { r: i } }),
    ]);

    expect(await Promise.all(calls.flat())).toEqual(times(1000, (i) => ['1', 1, [`${i}-1`, `${i}-2`]]).flat());
    expect(sent().length).toBeLessThan(60);
  });

  it('each get their own error, which the server counts', async () => {
    const { rig, together, traffic } = await start();
    await (await rig.open()).keys.forget('tenants', { scope: 'gone' });
    const calls = together(['tenants', { scope: 'gone' }], ['tenants', { scope: 'a' }], ['slow']);

    expect(await Promise.all(calls)).toEqual(['KEY_RETIRED', '1', '1']);
    expect(traffic.of('batch').length).toBeGreaterThan(0);
  });

  it('do not wait for one that the server cannot answer yet', async () => {
    const { rig, traffic, together } = await start();
    const store = gate();
    rig.before = (method) => method === 'reserve' && store.opened;

    const [slow, held] = together(['slow'], ['hidden']);
    expect(await held).toMatch(/^\d{9}$/);
    store.open();
    expect(await slow).toBe('1');
    expect(traffic.of('batch').at(-1).body.requests).toMatchObject([{ key: 'slow' }, { key: 'hidden' }]);
  });

  it('go on to the next server only if they got no answer', async () => {
    const { urls, traffic, together } = await start({ servers: 2 });
    traffic.between = async ({ origin, route, body }, send, sendAs) => {
      if (route !== 'batch' || origin !== urls[0]) return send();
      return sendAs({ ...body, requests: body.requests.slice(0, -1) });
    };
    const calls = together(...['a', 'b', 'c'].map((scope) => ['tenants', { scope }]));

    expect(await Promise.all(calls)).toEqual(['1', '1', '1']);
    expect(traffic.of('batch').at(-1)).toMatchObject({ origin: urls[1], body: { requests: [{ scope: 'c' }] } });
  });

  it('skip no number for the sake of one whose answer cannot be read', async () => {
    const { traffic, together } = await start();
    traffic.between = async ({ route }, send) => {
      if (route !== 'batch') return send();
      traffic.between = (_, send) => send();
      const lines = (await (await send()).text()).trim().split('\n');
      const [[first], ...others] = lines.flatMap((line) => JSON.parse(line).answers).sort();
      const answers = [[first, { code: 'INTERNAL', detail: 'This is a fault in idmint.' }], ...others];
      return new Response(`${JSON.stringify({ ...JSON.parse(lines[0]), answers })}\n`);
    };
    const [, ...others] = await Promise.all(together(...['a', 'b', 'c'].map((scope) => ['tenants', { scope }])));

    expect(others).toEqual(['1', '1']);
  });

  it.for([
    ['a stream of Node, as node-fetch does', (text) => Readable.from([Buffer.from(text)])],
    ['no stream', () => undefined],
  ])('work through a fetch that gives %s', async ([, bodyOf]) => {
    const { traffic, together } = await start({ timeoutMs: 5000 });
    traffic.between = async (_, send) => {
      const response = await send();
      const [{ ok, status, headers }, text] = [response, await response.text()];
      return { ok, status, headers, body: bodyOf(text), text: async () => text };
    };
    const calls = together(...['a', 'b', 'c'].map((scope) => ['tenants', { scope }]));

    expect(await Promise.all(calls)).toEqual(['1', '1', '1']);
  });

  it('end their request with the last answer, as a Worker may never read on', async () => {
    const { traffic, together, urls } = await start({ servers: 2, background: false, timeoutMs: 3000 });
    traffic.between = async ({ route }, send) => {
      if (route !== 'batch') return send();
      const bytes = new Uint8Array(await (await send()).arrayBuffer());
      return new Response(new ReadableStream({ start: (stream) => stream.enqueue(bytes) }));
    };
    expect(await Promise.all(together(...['a', 'b'].map((scope) => ['tenants', { scope }])))).toEqual(['1', '1']);

    // A request that was still open would go on to the next server after a third of `timeoutMs`.
    await sleep(1200);
    expect(traffic.of('batch').map(({ origin }) => origin)).toEqual([urls[0]]);
  });

  it('take nothing from a replayed reply', async () => {
    const { traffic, together } = await start();
    let [kept, replays] = [undefined, 0];
    traffic.between = async ({ route }, send) => {
      if (route !== 'batch') return send();
      if (kept && replays++ < 2) return new Response(kept);
      const text = await (await send()).text();
      kept ??= text;
      return new Response(text);
    };
    const round = () => Promise.all(together(...['a', 'b', 'c'].map((scope) => ['tenants', { scope }])));

    expect([await round(), await round(), replays > 0]).toEqual([['1', '1', '1'], ['2', '2', '2'], true]);
  });

  it('go alone, and at most 128 at a time, to a server that has no such route', async () => {
    const { traffic, client } = await start();
    let [underWay, most] = [0, 0];
    traffic.between = ({ route }, send) => {
      if (route === 'batch') return problem(404, 'INVALID_ARGUMENT');
      if (route !== 'ids') return send();
      most = Math.max(most, ++underWay);
      return send().finally(() => underWay--);
    };
    const ids = await Promise.all(times(600, (i) => client.next('tenants', { scope: `t${i}` })));

    expect(ids).toEqual(times(600, () => '1'));
    expect(most).toBeLessThanOrEqual(128);
  });

  it("are each held to the token's keys and limits", async () => {
    const token = 'a-token-for-one-team';
    const limits = { idsPerMinute: 5, newCountersPerMinute: 1000 };
    const server = { tokens: [{ name: 'team', token, role: 'mint', keys: ['tenants'], limits }] };
    const { urls, client } = await start({ server, token, timeoutMs: 10_000 });
    const results = await Promise.all(times(8, (i) => outcome(client.next('tenants', { scope: `t${i}` }))));
    expect(results.sort()).toEqual([...times(5, () => '1'), ...times(3, () => 'RATE_LIMITED')]);

    const requests = ['ids', 'ranges'].map((route) => ({ route, key: 'days', scope: 'a', count: 1 }));
    const { body } = await call(urls[0], 'POST /v1/batch', { token, body: { nonce: 'n', requests } });
    expect(body.answers.map(([, { code }]) => code)).toEqual(['FORBIDDEN', 'FORBIDDEN']);
    await failure(client.next('slow'), 'FORBIDDEN');
  });
});

describe('POST /v1/batch', () => {
  const ids = (count) => ({ route: 'ids', key: 'slow', count });

  it.for([
    ['no request', []],
    ['too many requests', times(501, () => ids(1))],
    ['too many IDs in all', [ids(100_000), ids(1)]],
    ['an unknown field', [{ ...ids(1), scop: 'a' }]],
    ['an unknown route', [{ ...ids(1), route: 'keys' }]],
  ])('refuses %s, and spends nothing', async ([, requests]) => {
    const { urls, client } = await start();
    const { status } = await call(urls[0], 'POST /v1/batch', { body: { nonce: 'n', requests } });
    expect([status, await client.next('slow')]).toEqual([400, '1']);
  });
});
