// What a client must not mint from a template's ranges, and what asking for them must not cost.
import { expect, it } from 'vitest';
import { failure, outcome, Rig, sleep, times } from '../../harness/rig.js';
import { problem, Traffic } from './traffic.js';

const template = (pattern) => ({ kind: 'template', pattern, step: 100 });

async function start(k, options) {
  const rig = new Rig();
  const { url, engine } = await rig.serve({ keys: { k } });
  const traffic = new Traffic();
  return { rig, engine, traffic, client: rig.connect({ urls: [url], fetch: traffic.fetch, ...options }) };
}

it('stays above an advance that it heard of before its first range, which comes from a server that lags', async () => {
  const { rig, engine, traffic, client } = await start(template('A-{seq:9}'));
  // With no background work, this server does not poll the store.
  const lagging = await rig.serve({ background: false });
  await lagging.engine.next('k');
  await lagging.engine.keys.update('k', { step: 10 });
  await engine.keys.advance('k', 5000);

  traffic.between = ({ route }, send) => send(route === 'ranges' ? lagging.url : undefined);
  expect(Number((await client.next('k')).slice(2))).toBeGreaterThan(5000);
});

it('prints no range of a key that was lost and made again with another pattern', async () => {
  const { client, traffic } = await start(template('A-{seq:9}'));
  const given = await client.take('k', 100);

  // The same cluster, as a server sees it that never knew the first key.
  const { url } = await new Rig().serve({ keys: { k: template('B-{seq:9}') } });
  traffic.between = async (_, send) => new Response(await (await send(url)).text());
  const later = [];
  while (later.length < 1000 && later.at(-1) !== 'KEY_CONFLICT') later.push(await outcome(client.next('k')));

  expect(later.filter((id) => given.includes(id))).toEqual([]);
  expect(later.at(-1)).toBe('KEY_CONFLICT');
});

it('leaves a small key whole when one call asks for too much of it', async () => {
  const { client, engine } = await start(template('A-{seq:4}'));
  await failure(client.take('k', 20_000), 'EXHAUSTED');
  expect(Number((await engine.next('k')).slice(2))).toBeLessThan(200);
});

it('serves a take of as many as it holds, however small the key', async () => {
  const { client, traffic } = await start(template('A-{seq:4}'));
  const ids = await client.generator('k', { hold: 300 });
  expect([(await ids.take(300)).length, traffic.of('ids')]).toEqual([300, []]);
});

it('counts the wait for a range that is refused towards timeoutMs', async () => {
  const { client, traffic } = await start(template('A-{seq}'), { timeoutMs: 2000 });
  await client.decode('k', 'A-1');
  traffic.between = async ({ route }, send) => {
    if (route === 'watch') return send();
    await sleep(1400);
    return route === 'ranges' ? problem(400, 'INVALID_ARGUMENT') : send();
  };
  await failure(client.next('k'), 'STORE_UNAVAILABLE');
});

it("does not spend a token's limit on holding IDs for some scopes, while others need theirs", async () => {
  const rig = new Rig();
  const token = 'a-token-with-a-limit';
  const tokens = [{ name: 'app', token, role: 'mint', limits: { idsPerMinute: 6000 } }];
  const { url } = await rig.serve({ keys: { k: { scoped: true, step: 100 } }, server: { tokens } });
  const client = rig.connect({ urls: [url], token, timeoutMs: 5000 });

  const ids = await Promise.all(times(1000, (i) => outcome(client.next('k', { scope: `t${i}` }))));
  expect(ids.filter((id) => id !== '1').length).toBe(0);
});
