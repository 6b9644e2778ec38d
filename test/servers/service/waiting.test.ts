import { expect, it, onTestFinished, vi } from 'vitest';
import { Budget } from '../../../src/server/budget/budget.js';
import { ID_BYTES, Waiting } from '../../../src/server/waiting.js';
import { mariaDbPrograms, startMariaDb } from '../../harness/mysql.js';
import { describeWith } from '../../harness/needs.js';
import { open } from '../../harness/raw.js';
import { startService } from '../../harness/service.js';

vi.mock('node:v8', async (original) => ({
  ...(await original()),
  getHeapStatistics: () => ({ heap_size_limit: 40 * 2 ** 20 }),
}));
/** 15% of a budget of 16 MiB, at 4 KiB a request. */
const ROOM_FOR_A_KEY = 614;

it('caps each key and all together, never locks out a key that nobody waits for, and frees room', async () => {
  const budget = new Budget(console, { bytes: 100_000 * ID_BYTES, connections: 1 });
  onTestFinished(() => budget.close());
  const waiting = new Waiting(budget, (key) => key !== 'unknown');
  let fail;
  const outage = new Promise((_, reject) => {
    fail = reject;
  });
  const wait = (key, percent) => waiting.run(key, () => outage, percent * 1000);
  const tryKey = (key) => waiting.run(key, async () => 'ran').catch(({ code }) => code);
  const held = [wait('a', 15), wait('b', 1)];
  expect([await tryKey('a'), await tryKey('b'), await tryKey('unknown')]).toEqual(['STORE_UNAVAILABLE', 'ran', 'ran']);
  held.push(wait('c', 15), wait('d', 4));
  expect([await tryKey('b'), await tryKey('unknown'), await tryKey('warm')]).toEqual([
    'STORE_UNAVAILABLE',
    'STORE_UNAVAILABLE',
    'ran',
  ]);
  fail(new Error('down'));
  await Promise.allSettled(held);
  expect([await tryKey('a'), waiting.refused]).toEqual(['ran', 3]);
});

describeWith(mariaDbPrograms, 'with the store away', () => {
  it('caps waiting requests, stays ready while it can mint, and recovers', async () => {
    const database = await startMariaDb();
    onTestFinished(() => database.stop());
    const keys = { dry: { strict: true }, warm: { step: 100, maxStep: 100 } };
    const { call, respPort, engine, stop } = await startService({
      store: await database.newDatabase(),
      keys,
      timeoutMs: 60_000,
      server: { respPort: 0 },
    });
    onTestFinished(stop);
    const figures = (name) => engine.status().keys.find((key) => key.name === name);
    database.freeze();

    const flood = [];
    while (flood.length < ROOM_FOR_A_KEY) flood.push(await open(respPort));
    for (const { socket } of flood) socket.write('INCR dry\r\n');
    await expect.poll(() => figures('dry').waiting).toBe(ROOM_FOR_A_KEY);
    const refused = {
      status: 503,
      headers: { 'retry-after': '1' },
      body: { code: 'STORE_UNAVAILABLE', retryable: true },
    };
    for (const reply of await Promise.all(Array.from({ length: 50 }, () => call('POST /v1/ids/dry'))))
      expect(reply).toMatchObject(refused);
    expect(figures('dry').waiting).toBe(ROOM_FOR_A_KEY);
    expect((await call('GET /metrics')).body).toContain('idmint_waits_refused_total 50\n');
    expect((await call('GET /v1/ids/warm?count=2')).body.ids).toEqual(['1', '2']);
    expect((await call('POST /v1/watch', { body: { keys: ['dry'] } })).body.keys[0].retired).toBe(false);
    database.thaw();
    await expect.poll(() => flood.filter(({ text }) => text.startsWith(':')).length).toBe(ROOM_FOR_A_KEY);

    await database.kill();
    await expect.poll(async () => (await call('GET /v1/lanes')).body[0].state).toBe('down');
    expect((await call('GET /readyz')).status).toBe(200);
    await call(`GET /v1/ids/warm?count=${figures('warm').held}`);
    expect(await call('GET /readyz')).toMatchObject(refused);
    expect((await call('GET /healthz')).status).toBe(200);
    await database.restart();
    await expect.poll(async () => (await call('GET /readyz')).status).toBe(200);
    expect((await call('GET /v1/ids/warm')).status).toBe(200);
  });
});
