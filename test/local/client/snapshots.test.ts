import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { expectRising, failure, gate, outcome, Rig, times } from '../../harness/rig.js';
import { Traffic } from './traffic.js';

const KEYS = {
  sequence: {},
  strict: { strict: true },
  scoped: { scoped: true },
  template: { kind: 'template', pattern: '{node:1}-{seq}' },
  snowflake: { kind: 'snowflake' },
};

afterEach(() => vi.unstubAllEnvs());

async function start(options) {
  const rig = new Rig();
  const server = await rig.serve({ keys: KEYS });
  const traffic = new Traffic();
  return { rig, server, traffic, client: rig.connect({ urls: [server.url], fetch: traffic.fetch, ...options }) };
}

async function idsIn(reply) {
  const { ids, ranges } = await reply.clone().json();
  return ids ?? ranges.flatMap(({ first, last }) => times(last - first + 1, (i) => `${Number(first) + i}`));
}

function listen(channel, listener) {
  subscribe(channel, listener);
  onTestFinished(() => unsubscribe(channel, listener));
}

describe.for([true, false])("with background: %s, a client's afterSnapshot", (background) => {
  it.for(Object.keys(KEYS))('drops a reply that is under way for a %s', async (key) => {
    const { traffic, client } = await start({ background });
    const options = key === 'scoped' ? { scope: 'acme' } : undefined;
    const [granted, held] = [gate(), gate()];
    traffic.between = async ({ route, body }, send) => {
      const reply = await send();
      if (route === 'watch') return reply;
      // With no number, the client asks for IDs.
      if (route === 'leases') return Response.json({ nonce: body.nonce });
      traffic.between = (_, send) => send();
      granted.open(await idsIn(reply));
      return held.opened.then(() => reply);
    };
    const pending = outcome(client.take(key, 2, options));
    const copied = await granted.opened;

    const resumed = client.afterSnapshot();
    held.open();
    await resumed;
    const ids = [await pending, await client.take(key, 5, options)].flat();
    expect(ids.filter((id) => copied.includes(id))).toEqual([]);
  });

  it('drops the first part of a take that needs two requests', async () => {
    const { traffic, client } = await start({ background });
    const second = gate();
    traffic.between = ({ query }, send) =>
      query.count === '7' && traffic.of('ids').length === 2 ? (second.open() ?? gate().opened) : send();
    const pending = client.take('strict', 100_007, { as: 'number' });
    await second.opened;
    await client.afterSnapshot();
    expect((await pending)[0]).toBeGreaterThan(100_000);
  });

  it('drops its ranges, and fills its generators again', async () => {
    const { client } = await start({ background });
    const rows = await client.generator('sequence', { as: 'number', hold: background ? 400 : undefined });
    expect(rows.nextSync()).toBe(1);

    const resumed = client.afterSnapshot();
    expect(rows.tryNext()).toBeUndefined();
    await resumed;
    expect(times(400, () => rows.nextSync())[0]).toBe(1001);
    await client.close();
    await failure(client.afterSnapshot(), 'CLOSED');
  });

  it('is awaited under SnapStart before anything is fetched', async () => {
    const { rig, server, traffic } = await start();
    vi.stubEnv('AWS_LAMBDA_INITIALIZATION_TYPE', 'snap-start');
    const client = rig.connect({ urls: [server.url], fetch: traffic.fetch, background });
    const rows = await client.generator('sequence', { hold: background ? 2000 : undefined });
    for (const way of [() => rows.nextSync(), () => client.next('sequence'), () => client.take('snowflake', 2)]) {
      await failure(way, 'INVALID_CONFIG', 'afterSnapshot()');
    }
    expect([...traffic.of('ids'), ...traffic.of('ranges')]).toEqual([]);

    await client.afterSnapshot();
    expectRising(times(background ? 2000 : 1000, () => rows.nextSync()));
    expect(await client.next('strict')).toBe('1');
  });
});

describe('after a snapshot a client sends nothing on a connection', () => {
  it('that was open', async () => {
    const { client } = await start();
    const sockets = [];
    listen('undici:client:sendHeaders', ({ socket }) => sockets.push(socket));
    await client.next('strict');
    const old = sockets.splice(0);

    await client.afterSnapshot();
    await client.next('strict');
    expect(old.length).toBeGreaterThan(0);
    expect(sockets.filter((socket) => old.includes(socket))).toEqual([]);
  });

  it('that was being opened', async () => {
    const { client } = await start();
    const [opened, used] = [[], []];
    let resumed;
    listen('undici:client:connected', ({ socket }) => opened.push(socket));
    listen('undici:client:sendHeaders', ({ socket }) => used.push(socket));
    listen('undici:client:beforeConnect', () => {
      resumed ??= Promise.resolve().then(() => client.afterSnapshot());
    });

    expect(await client.next('strict')).toBe('1');
    await resumed;
    expect(used).not.toContain(opened[0]);
    expect(opened[0].destroyed).toBe(true);
  });
});
