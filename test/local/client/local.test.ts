// What a client mints in its own process besides plain sequences, and when it leaves that to the servers.
import { describe, it } from 'vitest';
import { repair } from '../../../src/engine/operations.js';
import { expectRising, failure, gate, outcome, Rig, sleep, span, times } from '../../harness/rig.js';
import { problem, Traffic } from './traffic.js';

const template = (pattern, more) => ({ kind: 'template', pattern, step: 100, ...more });
const SNOWFLAKE = { kind: 'snowflake' };
const nodeOf = (id) => Number((BigInt(id) >> 12n) & 1023n);

/** A test with a server of the key `k`, and a client of that. */
function test(title, definition, body, { now, server, ...options } = {}) {
  it.concurrent(title, async ({ expect, onTestFinished }) => {
    const rig = new Rig({ now, onFinished: onTestFinished });
    await (await rig.open({ keys: { k: definition } })).close();
    const { url, engine, stop } = await rig.serve({ server });
    const traffic = new Traffic();
    const another = () => rig.connect({ urls: [url], fetch: traffic.fetch, ...options });
    await body({ rig, engine, stop, traffic, client: another(), another, expect });
  });
}

describe('a template or a scoped key', () => {
  for (const [what, definition, options, isLocal] of [
    ['a bounded template', template('{who:shared}-{r}-{seq:9}'), { params: { who: 'A', r: 7 } }, true],
    ['a scoped template', template('{date:yyyy}-{seq}', { scoped: true }), { scope: 'a/b &é' }, true],
    ['a template with a node number', template('{node:2}-{seq}'), undefined, true],
    ['a scoped sequence', { scoped: true, step: 100 }, { scope: 'a' }, true],
    ['a template whose step is 1', template('{seq}', { step: 1 }), undefined, false],
    ['a scoped sequence whose step is 1', { scoped: true, step: 1 }, { scope: 'a' }, false],
    ['a strict template', { kind: 'template', pattern: '{seq}', strict: true }, undefined, false],
    ['a scrambled template', template('{seq:9:scrambled}'), undefined, false],
  ]) {
    test(`is ${isLocal ? 'minted here' : 'fetched'} if it is ${what}`, definition, async (t) => {
      const { client, another, engine, traffic, expect } = t;
      const ids = [];
      for (const source of [client, another(), engine, client]) {
        for (let n = 0; n < 20; n++) ids.push(await source.next('k', options));
      }
      expect(new Set(ids).size).toBe(80);
      expect([traffic.of('ids').length, traffic.of('ranges').length > 0]).toEqual([isLocal ? 0 : 60, isLocal]);
      expect((await client.generator('k', options)).tryNext() !== undefined).toBe(isLocal);
    });
  }

  const dated = template('{date:yyyyMMdd}-{seq}', { timeZone: 'Asia/Kolkata' });
  test(
    "follows the store's clock across midnight, and uses each day's ranges for that day alone",
    dated,
    async ({ rig, client, another, engine, traffic, expect }) => {
      const sources = [client, another(), engine];
      const ids = [];
      const mintOne = async (source) => ids[ids.push(await source.next('k')) - 1];
      for (const source of sources) expect(await mintOne(source)).toMatch(/^20310301-/);

      rig.skipTo('2031-03-01T18:30:00Z');
      for (const source of sources) await expect.poll(() => mintOne(source), { interval: 5 }).toMatch(/^20310302-/);
      ids.push(...(await client.take('k', 500, { params: { date: '2031-03-01' } })), ...(await engine.take('k', 500)));

      expect(new Set(ids).size).toBe(ids.length);
      expect(ids).toContain('20310302-1');
      expect(traffic.of('ids')).toEqual([]);
    },
    { now: '2031-03-01T12:00:00Z' },
  );

  test('uses no range of another counter than its text picks', dated, async ({ client, traffic, expect }) => {
    traffic.between = async ({ route }, send) =>
      route === 'ranges' ? Response.json({ ...(await (await send()).json()), counter: '1999/01/01' }) : send();
    expect(await client.next('k')).toMatch(/-101$/);
    expect([traffic.of('ranges').length, traffic.of('ids').length]).toEqual([1, 1]);
  });

  test('refuses a replayed reply, though its ranges need not rise', template('{seq:9}'), async (t) => {
    const { client, another, traffic, expect } = t;
    let [kept, replays] = [undefined, 0];
    traffic.between = async ({ route }, send) => {
      if (route !== 'ranges') return send();
      if (kept && replays++ < 3) return kept.clone();
      const reply = await send();
      kept ??= reply.clone();
      return reply;
    };
    const ids = [await client.next('k'), await another().next('k'), ...(await client.take('k', 500))];
    expect([new Set(ids).size, replays > 3]).toEqual([502, true]);
  });

  test('gets every value of a small key, and then EXHAUSTED', template('{seq:3}'), async ({ client, expect }) => {
    const results = await Promise.all(times(1100, () => outcome(client.next('k'))));
    expect(results).toEqual([...span(1, 999).map((id) => id.padStart(3, '0')), ...times(101, () => 'EXHAUSTED')]);
  });

  const scoped = { scoped: true, step: 100 };
  test('drops a forgotten scope, and reserves nothing anew for an idle one', scoped, async (t) => {
    const { client, engine, expect } = t;
    await Promise.all(['gone', 'idle'].map((scope) => client.next('k', { scope })));
    await engine.keys.forget('k', { scope: 'gone' });
    await expect.poll(() => outcome(client.next('k', { scope: 'gone' })), { interval: 100 }).toBe('KEY_RETIRED');
    expect((await engine.keys.counter('k', { scope: 'idle' })).maxId).toBe('100');
  });

  test('is fetched once its step is lowered to 1', scoped, async ({ client, engine, traffic, expect }) => {
    await client.next('k', { scope: 'a' });
    await engine.keys.update('k', { step: 1 });
    await expect.poll(() => client.next('k', { scope: 'a' }), { interval: 100 }).toBe('101');
    expect(traffic.of('ids')).toHaveLength(1);
  });

  test('keeps a hold, with the parameters that it was given', template('{r}-{seq}'), async ({ client, expect }) => {
    const params = { r: 'a' };
    const ids = await client.generator('k', { params, hold: 500 });
    params.r = 'b';
    expect(times(500, () => ids.nextSync())).toEqual(span(1, 500).map((value) => `a-${value}`));
    expect(await ids.take(5000)).toEqual(span(501, 5000).map((value) => `a-${value}`));
  });
});

describe('a snowflake', () => {
  test('is minted under one number of the upper half, which is renewed', SNOWFLAKE, async (t) => {
    const { client, engine, traffic, expect } = t;
    const ids = await client.take('k', 20_000);
    await expect.poll(() => traffic.of('leases').length).toBeGreaterThan(2);
    ids.push(await client.next('k'), (await client.generator('k')).nextSync());

    expectRising(ids);
    expect(nodeOf(ids[0])).toBeGreaterThanOrEqual(512);
    expect((await engine.nodes()).at(-1).holder).toMatch(/^client@/);
    expect(traffic.of('ids')).toEqual([]);
  });

  test('takes no number for a client that only decodes', SNOWFLAKE, async ({ client, traffic, expect }) => {
    await client.decode('k', '1');
    await expect.poll(() => traffic.of('watch').length).toBeGreaterThan(1);
    expect(traffic.of('leases')).toEqual([]);
  });

  const twoNumbers = { kind: 'snowflake', layout: { nodeBits: 1 } };
  test('is fetched by a client that gets no number', twoNumbers, async ({ client, another, traffic, expect }) => {
    const [lucky, other] = [await client.next('k'), await another().take('k', 3)];
    const nodes = await Promise.all([lucky, ...other].map(async (id) => (await client.decode('k', id)).node));
    expect([nodes, traffic.counts('ids')]).toEqual([[1, 0, 0, 0], [3]]);
  });

  const token = 'a-token-with-a-limit';
  const limited = { tokens: [{ name: 'app', token, role: 'mint', limits: { idsPerMinute: 5 } }] };
  test(
    "is fetched under a token's limit, which a number of its own would escape",
    SNOWFLAKE,
    async ({ client, expect }) => {
      expect((await client.take('k', 5)).map(nodeOf)).toEqual([0, 0, 0, 0, 0]);
      await failure(client.take('k', 6), 'INVALID_ARGUMENT', 'idsPerMinute');
    },
    { token, server: limited },
  );

  test('is fetched while the store is down and the server has time left', SNOWFLAKE, async (t) => {
    const { rig, client, engine, expect } = t;
    await engine.next('k');
    rig.stopStore();
    expect(nodeOf(await client.next('k'))).toBe(0);
    rig.startStore();
    await expect.poll(async () => nodeOf(await client.next('k'))).toBeGreaterThanOrEqual(512);
  });

  test(
    'uses no time past the horizon in the reply, and none of a replayed reply',
    SNOWFLAKE,
    async ({ client, another, traffic, expect }) => {
      let kept;
      traffic.between = async ({ route }, send) => {
        if (route === 'ids') return problem(410, 'KEY_RETIRED');
        if (route !== 'leases') return send();
        kept ??= await send();
        return kept.clone();
      };
      const ids = await client.generator('k');
      const { loan } = await kept.clone().json();
      await failure(another().next('k'), 'KEY_RETIRED');

      let last;
      for (let id = await ids.next(); id !== 'KEY_RETIRED'; id = await outcome(sleep(5).then(ids.next))) last = id;
      expect((await client.decode('k', last)).time.getTime()).toBeLessThan(loan.horizonMs);
    },
    { timeoutMs: 20_000 },
  );

  test('takes another number when the reply to a renewal is lost', SNOWFLAKE, async ({ client, traffic, expect }) => {
    const ids = [await client.next('k')];
    traffic.between = async ({ route }, send) => {
      const reply = await send();
      if (route !== 'leases') return reply;
      traffic.between = (_, send) => send();
      return new Response('Bad Gateway', { status: 502 });
    };
    const mintOne = async () => nodeOf(ids[ids.push(await client.next('k')) - 1]);
    await expect.poll(mintOne, { interval: 20 }).not.toBe(nodeOf(ids[0]));
    expectRising(ids);
  });

  test('stops at a fence though it has time left, and goes on after the repair', SNOWFLAKE, async (t) => {
    const { rig, client, engine, traffic, expect } = t;
    await engine.keys.create('orders');
    const backup = structuredClone(rig.data.counters);
    await engine.take('orders', 5000);
    // A window that only the fence can end.
    traffic.between = ({ route, body }, send, sendAs) =>
      route === 'leases' ? sendAs({ ...body, windowMs: 300_000 }) : send();
    const first = await client.next('k');
    await expect.poll(async () => (await engine.nodes()).at(-1).horizon - rig.nowMs()).toBeGreaterThan(200_000);

    for (const [name, row] of backup) rig.data.counters.set(name, row);
    await failure(engine.take('orders', 100_000), 'STORE_ROLLED_BACK');
    await expect.poll(() => outcome(client.next('k')), { interval: 100 }).toBe('STORE_ROLLED_BACK');

    await repair({ store: 'memory:' }, {}, rig.platform());
    await expect.poll(async () => nodeOf(await client.next('k').catch(() => 0))).toBeGreaterThanOrEqual(512);
    expect(nodeOf(await client.next('k'))).not.toBe(nodeOf(first));
  });

  test('is minted under another number after a snapshot', SNOWFLAKE, async ({ client, traffic, expect }) => {
    const ids = await client.generator('k');
    const before = ids.nextSync();
    const renewal = gate();
    traffic.between = ({ route }, send) => (route === 'leases' ? renewal.opened.then(() => send()) : send());

    const resumed = client.afterSnapshot();
    expect(ids.tryNext()).toBeUndefined();
    renewal.open();
    await resumed;
    const after = ids.nextSync();
    expectRising([before, after]);
    expect(nodeOf(after)).not.toBe(nodeOf(before));
  });
});
