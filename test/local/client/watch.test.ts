import { describe, it } from 'vitest';
import { termOf } from '../../../src/core/protocol.js';
import { repair } from '../../../src/engine/operations.js';
import { failure, gate, outcome, Rig, times } from '../../harness/rig.js';
import { Traffic } from './traffic.js';

/** A client that holds 1 to 1000 of `k`, whose polls the test can rewrite. */
async function start({ expect, onTestFinished }) {
  const rig = new Rig({ onFinished: onTestFinished });
  const server = await rig.serve({ keys: ['k'] });
  const traffic = new Traffic();
  const client = rig.connect({ urls: [server.url], fetch: traffic.fetch });
  const k = await client.generator('k', { as: 'number' });
  /** Has one poll after another rewritten by each of `edits`, and holds back the one after them. */
  const hear = async (...edits) => {
    const over = gate();
    let term;
    traffic.between = async ({ route }, send) => {
      // A range has the term of the poll before it.
      if (route === 'ranges') return Response.json({ ...(await (await send()).json()), term });
      if (route !== 'watch') return send();
      if (edits.length === 0) return over.open() ?? gate().opened;
      const edit = edits.shift();
      const news = await (await send()).json();
      edit(news);
      term = news.keys[0].term = termOf(news.keys[0], news.stores);
      return Response.json(news);
    };
    await over.opened;
  };
  const drops = () => traffic.of('ranges').length - 1;
  return { rig, server, traffic, client, k, hear, drops, expect };
}

const same = () => undefined;
const withKey = (fields) => (news) => Object.assign(news.keys[0], fields);
const withStores =
  (...stores) =>
  (news) =>
    Object.assign(news, { stores });

describe.concurrent('a client', () => {
  it.for([
    ['nothing changes', 0, [same, same]],
    ['a store is unknown for a while', 0, [withStores(null), same]],
    ['a store is seen for the first time', 0, [withStores('', '')]],
    ['the server cannot look the key up', 0, [withKey({ error: { code: 'STORE_UNAVAILABLE', detail: '' } })]],
    ['the epoch changes', 1, [withKey({ epoch: 'new' }), withKey({ epoch: 'new' })]],
    ['a store changes while it is unknown', 1, [withStores(null), withStores('r1')]],
    ['the store has lost the key', 1, [withKey({ error: { code: 'UNKNOWN_KEY', detail: '' } })]],
  ])('drops what it holds only as it must when %s', async ([, expected, edits], context) => {
    const { k, hear, drops, expect } = await start(context);
    await hear(...edits);
    expect([await k.next(), drops()]).toEqual([1 + 1000 * expected, expected]);
  });

  it('asks after all its keys in one request, and stops once closed', async (context) => {
    const { server, traffic, client, hear, expect } = await start(context);
    await server.engine.keys.create('events', { kind: 'snowflake' });
    await client.next('events');
    await hear(same);
    expect(traffic.of('watch').at(-1).body).toEqual({ keys: ['k', 'events'] });
    await client.close();
    const sent = traffic.requests.length;
    // Another client's polls show that enough time has passed.
    await (await start(context)).hear(same);
    expect(traffic.requests.length).toBe(sent);
  });

  it('honours an advance of one of more keys than a request takes', async ({ expect, onTestFinished }) => {
    const rig = new Rig({ onFinished: onTestFinished });
    const keys = times(1001, (i) => `k${i}`);
    const { url, engine } = await rig.serve({ keys });
    const client = rig.connect({ urls: [url] });
    await Promise.all(keys.map((key) => outcome(client.decode(key, '1'))));
    await client.next('k1000');
    await engine.keys.advance('k1000', 50_000);
    await expect.poll(() => client.next('k1000'), { interval: 100 }).toBe('50001');
  });

  it('drops a range that was on its way when an advance was heard', async (context) => {
    const { server, traffic, k, expect } = await start(context);
    const [granted, held] = [gate(), gate()];
    let polls = 0;
    traffic.between = async ({ route }, send) => {
      const reply = await send();
      if (route === 'ranges') await (granted.open() ?? held.opened);
      else if ((await reply.clone().json()).keys[0].past && ++polls === 2) held.open();
      return reply;
    };
    const waiting = k.take(1500);
    await granted.opened;
    await server.engine.keys.advance('k', 50_000);
    expect((await waiting)[0]).toBe(50_001);
  });

  it('hears of a change past a server that hangs', async ({ expect, onTestFinished }) => {
    const rig = new Rig({ onFinished: onTestFinished });
    const [a, b] = [await rig.serve({ keys: ['k'] }), await rig.serve()];
    const traffic = new Traffic();
    // A share of this time-out would outlast the test.
    const client = rig.connect({ urls: [a.url, b.url], fetch: traffic.fetch, timeoutMs: 3_600_000 });
    await client.next('k');
    traffic.between = ({ origin }, send) => (origin === a.url ? gate().opened : send());
    await b.engine.keys.retire('k');
    await expect.poll(() => outcome(client.next('k')), { interval: 100 }).toBe('KEY_RETIRED');
  });

  it.for([{ kind: 'ulid' }, { sharded: true }])(
    'refuses a key that it is told has %j, and no other',
    async (newer, context) => {
      const { rig, server, traffic, client, k, expect } = await start(context);
      await server.engine.keys.create('other');
      traffic.between = async ({ route }, send) => {
        if (route !== 'watch') return send();
        const news = await (await send()).json();
        for (const { name, definition } of news.keys) if (name === 'k') Object.assign(definition, newer);
        return Response.json(news);
      };
      await expect.poll(() => outcome(k.next()), { interval: 100 }).toBe('KEY_CONFLICT');
      await failure(
        rig.connect({ urls: [server.url], fetch: traffic.fetch }).next('k'),
        'KEY_CONFLICT',
        /Upgrade idmint/,
      );
      expect(await client.next('other')).toBe('1');
    },
  );

  it('polls again after a poll that is never answered', async (context) => {
    const { server, traffic, k, expect } = await start(context);
    const lost = gate();
    traffic.between = () => lost.open() ?? gate().opened;
    await lost.opened;
    traffic.between = (_, send) => send();
    await server.engine.keys.retire('k');
    await expect.poll(() => outcome(k.next()), { interval: 100 }).toBe('KEY_RETIRED');
  });

  it('stops when a restored store is fenced, and carries on above after the repair', async (context) => {
    const { rig, server, k, expect } = await start(context);
    const backup = structuredClone(rig.data.counters);
    const highest = (await k.take(5000)).at(-1);
    for (const [name, row] of backup) rig.data.counters.set(name, row);
    await failure(server.engine.take('k', 100_000), 'STORE_ROLLED_BACK');
    await expect.poll(() => outcome(k.next()), { interval: 100 }).toBe('STORE_ROLLED_BACK');
    await repair({ store: 'memory:' }, {}, rig.platform());
    await expect.poll(() => outcome(k.next()).then((id) => id > highest)).toBe(true);
  });
});
