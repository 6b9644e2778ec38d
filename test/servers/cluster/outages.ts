import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { eventually, expectDistinct, expectRising, inLab, span, times } from '../../harness/lab.js';
import { ZOOKEEPER_SESSION_MS } from '../../harness/stores.js';
import { EVENTS, timeOf } from './nodes.js';

const UNAVAILABLE = { name: 'MintError', code: 'STORE_UNAVAILABLE', retryable: true };
const TENS = { orders: { step: 10, maxStep: 10 } };
const STRICT = { tickets: { strict: true } };
const SHORT_MS = 1500;

/** Keys of every kind, held so briefly that half a second of minting needs the store. */
export const BUSY_KEYS = {
  orders: { step: 100, maxStep: 100, perSecond: 1000 },
  events: { kind: 'snowflake', perSecond: 1000 },
  parcels: { kind: 'template', pattern: '{depot}-{seq}', step: 10, maxStep: 10, perSecond: 50, params: { depot: 'A' } },
  legacy: { kind: 'custom', strategy: 'tagged', step: 10, maxStep: 10, perSecond: 50 },
};

/** A set-up may not fit a short time-out on a busy machine. */
const openImpatient = (open, options) => eventually(() => open({ timeoutMs: SHORT_MS, ...options }));

/** One process is cut off from the store, which others could still use. */
export function cutOffTests(store) {
  const test = (title, body) => it(title, inLab(store, body));

  test('outlives an outage of nearly runwaySeconds, after minting steadily for that long', async ({ spawn, link }) => {
    const way = await link();
    const keys = { orders: { step: 10, runwaySeconds: 4 }, events: { kind: 'snowflake', runwaySeconds: 4 } };
    const worker = await spawn({ store: way.url, keys });
    /** 1,000 a second of each key, catching up after a pause. Gives the number of calls that had to wait. */
    const mintFor = async ({ mint }, ms) => {
      const waits = () => mint.status().keys.reduce((sum, key) => sum + key.waits, 0);
      const [begunMs, before] = [performance.now(), waits()];
      for (let minted = 0; minted < ms; minted++) {
        if (minted > performance.now() - begunMs) await new Promise((resolve) => setTimeout(resolve, 10));
        await mint.next('orders');
        await mint.next('events');
      }
      return waits() - before;
    };
    await worker.run(mintFor, 4000);
    await way.cut();
    expect(await worker.run(mintFor, 3400)).toBe(0);
  });

  test('mints snowflakes through an outage up to the horizon, and again after it', async ({ open, link }) => {
    const way = await link();
    const mint = await openImpatient(open, { ...EVENTS, store: way.url });
    const admin = await open();
    const ids = [await mint.next('events')];
    await way.cut();
    const ownHorizonMs = Date.now() + mint.status().keys[0].runwaySeconds * 1000;
    let failure;
    let askedAtMs;
    while (!failure) {
      await sleep(5);
      askedAtMs = Date.now();
      await mint.next('events').then(
        (id) => ids.push(id),
        (error) => (failure = error),
      );
    }
    expect(failure).toMatchObject(UNAVAILABLE);
    const [{ horizon, renewedAt }] = await admin.nodes();
    expect(timeOf(ids.at(-1))).toBeLessThan(horizon.getTime());
    expect(askedAtMs).toBeGreaterThan(ownHorizonMs - 500);
    // The stored horizon is further on if the cut took a renewal's reply.
    expect(ownHorizonMs).toBeGreaterThan(renewedAt.getTime());
    way.heal();
    ids.push(await eventually(() => mint.next('events')));
    expectRising(ids);
  });
}

/** The network between a process and a server misbehaves. `reserves` tells the bytes of a reservation. */
export function networkTests(store, reserves) {
  const test = (title, body) => it(title, inLab(store, body));

  for (const [title, arm] of [
    ['comes after the time-out', (proxy) => proxy.delayReply(reserves, SHORT_MS + 500)],
    ['is cut off after the commit', (proxy) => proxy.cutAfterRequest(reserves)],
  ]) {
    test(`leaves a gap when a reservation's reply ${title}`, async ({ open, link }) => {
      const proxy = await link();
      const other = await open();
      await other.keys.create('orders', TENS.orders);
      const mint = await openImpatient(open, { store: proxy.url, keys: TENS });
      const ids = [await eventually(() => mint.next('orders'))];
      const lost = Number((await other.keys.get('orders')).maxId) + 1;
      const faulted = arm(proxy);
      ids.push(...(await mint.take('orders', 9)));
      await faulted;
      await eventually(async () => expect(Number((await other.keys.get('orders')).maxId)).toBeGreaterThan(lost));
      for (const taker of [other, mint, other, mint]) ids.push(...(await eventually(() => taker.take('orders', 10))));
      expectDistinct(ids);
      expect(ids.filter((id) => span(lost, lost + 9).includes(id))).toEqual([]);
    });
  }

  test('times out while traffic is swallowed, and connects anew afterwards', async ({ open, link }) => {
    const proxy = await link();
    const mint = await openImpatient(open, { store: proxy.url, keys: STRICT });
    const ids = [await eventually(() => mint.next('tickets'))];
    proxy.swallow();
    for (let spentMs = 0; spentMs < 2 * ZOOKEEPER_SESSION_MS; spentMs += SHORT_MS) {
      await expect(mint.next('tickets')).rejects.toMatchObject(UNAVAILABLE);
    }
    expect(mint.status()).toMatchObject({ ready: false, lanes: [{ state: 'down' }] });
    proxy.heal();
    ids.push(await eventually(() => mint.next('tickets')));
    expectRising(ids);
    await eventually(() => expect(mint.status().lanes[0].state).toBe('up'));
  });
}

/** The server itself goes away, so these run one at a time. */
export function serverTests(store) {
  const test = (title, body) => it(title, inLab(store, body));

  test('fails in time once 4 busy processes run dry on a killed server, and recovers unaided', async (lab) => {
    const load = lab.fleet({ ...BUSY_KEYS, tickets: { strict: true, perSecond: 20 } }, { timeoutMs: SHORT_MS });
    await times(4, () => eventually(() => load.start()));
    await load.progress();
    await store().server.kill();
    await expect.poll(() => ['orders', 'parcels', 'legacy', 'tickets'].every((key) => load.isFailing(key))).toBe(true);
    await store().server.restart();
    const { violations, errors } = await load.finish();
    expect(violations).toEqual([]);
    expect(Object.keys(errors)).toEqual(['STORE_UNAVAILABLE']);
  });

  test('hides a restart from callers, while idle and during a reservation', async ({ spawn }) => {
    const { server } = store();
    const [idle, busy] = await times(2, () => spawn({ keys: STRICT }));
    expect([...(await idle.take('tickets', 1)), ...(await busy.take('tickets', 1))]).toEqual(['1', '2']);
    server.freeze();
    const reserving = busy.take('tickets', 1);
    await expect.poll(async () => (await busy.status()).keys[0].waiting).toBe(1);
    await server.restart();
    expect(await reserving).toEqual(['3']);
    expect(await idle.run(({ mint }) => mint.keys.get('tickets'))).toMatchObject({ maxId: '3' });
    expect(await idle.take('tickets', 1)).toEqual(['4']);
  });
}
