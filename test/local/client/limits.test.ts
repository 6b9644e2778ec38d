import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connect } from '../../../src/client/index.js';
import { release } from '../../harness/release.js';
import { startService } from '../../harness/service.js';

const token = 'etl-secret';
const times = (count, call) => Promise.all(Array.from({ length: count }, call));

async function start(idsPerMinute, options, connectTo = connect) {
  const server = { tokens: [{ name: 'etl', token, limits: { idsPerMinute } }] };
  const service = await startService({ keys: { orders: {}, tickets: { strict: true } }, server });
  const statuses = [];
  const watched = async (url, init) => {
    const response = await fetch(url, init);
    if (!url.includes('/watch')) statuses.push(response.status);
    return response;
  };
  const client = connectTo({ urls: [service.url], token, timeoutMs: 30_000, fetch: watched, ...options });
  onTestFinished(() => client.close().then(service.stop));

  const useUp = () => service.call(`GET /v1/ids/tickets?count=${idsPerMinute}`, { token });
  return { client, statuses, useUp };
}

describe.each([
  ['orders', true],
  ['orders', false],
  ['tickets', true],
])('a client of %s with background %s', (key, background) => {
  it('waits out a limit, with few requests, even if its calls together could never fit', async () => {
    const { client, statuses } = await start(600, { background });
    const ids = await times(630, () => client.next(key));
    expect(new Set(ids).size).toBe(630);
    expect(statuses).toContain(429);
    expect(statuses.length).toBeLessThan(150);
  });

  it('fails at once with RATE_LIMITED if the wait would pass timeoutMs', async () => {
    const { client, statuses, useUp } = await start(1, { background });
    await useUp();
    await expect(client.next(key)).rejects.toMatchObject({ code: 'RATE_LIMITED', retryable: true });
    expect(statuses).toEqual([429]);
  });

  it('gives RATE_LIMITED to calls that run out of time behind others', async () => {
    const { client, useUp } = await start(60, { background, timeoutMs: 2500 });
    await client.decode(key, '1').catch(() => undefined);
    await useUp();
    const outcomes = await times(50, () =>
      client.next(key).then(
        () => 'an ID',
        ({ code }) => code,
      ),
    );
    expect(new Set(outcomes.filter((outcome) => outcome !== 'an ID'))).toEqual(new Set(['RATE_LIMITED']));
  });

  it('stops waiting when it is closed', async () => {
    const { client, statuses, useUp } = await start(3, { background });
    await useUp();
    const call = client.next(key).catch(({ code }) => code);
    await expect.poll(() => statuses, { timeout: 15_000 }).toEqual([429]);
    await client.close();
    expect(await call).toBe('CLOSED');
  });
});

it('a take that could never fit is told so', async () => {
  const { client } = await start(10);
  await expect(client.take('tickets', 11)).rejects.toThrow(/no wait can make room for 11/);
});

it("what a client holds ahead leaves room for the token's other calls", async () => {
  const { client, statuses } = await start(60);
  for (let i = 0; i < 10; i++) await client.next('orders');
  expect(await client.take('tickets', 28)).toHaveLength(28);
  expect(new Set(statuses)).toEqual(new Set([200]));
});

it('nextSync gets IDs from the half of the limit that is kept for callers', async () => {
  const { client } = await start(60);
  const orders = await client.generator('orders');
  const ids = [];
  const drain = () => {
    for (let id = orders.tryNext(); id !== undefined; id = orders.tryNext()) ids.push(id);
    return ids.length;
  };
  // The spare half alone would take 15 s to give this many.
  await expect.poll(drain, { timeout: 10_000 }).toBeGreaterThanOrEqual(45);
});

it("release 2's client, which knows no 429, tries again until there is room", async () => {
  const released = await import(join(release(2).folder, 'dist/client/index.js'));
  const { client, statuses, useUp } = await start(30, {}, released.connect);
  await useUp();
  expect(await client.next('orders')).toBe('1');
  expect(await client.next('tickets')).toBe('31');
  expect(statuses).toContain(429);
});
