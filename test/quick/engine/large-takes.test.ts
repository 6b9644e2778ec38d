import { setTimeout as sleep } from 'node:timers/promises';
import { FF1 } from '@noble/ciphers/ff1.js';
import { expect, it, onTestFinished } from 'vitest';
import { openEngine, systemPlatform } from '../../../src/engine/open.js';
import { systemHost } from '../../../src/runtime/host.js';

const TIMEOUT_MS = 60_000;
const CALL_MS = 1000;
const LATE = { code: 'STORE_UNAVAILABLE', message: expect.stringContaining('Take fewer at a time') };

/** Each call of its strategy moves the clock on by `CALL_MS`. */
async function open() {
  const clock = { calls: 0, skippedMs: 0 };
  const host = { ...systemHost, monotonicMs: () => systemHost.monotonicMs() + clock.skippedMs };
  function slow({ index }) {
    clock.calls++;
    clock.skippedMs += CALL_MS;
    return `${index}`;
  }
  const keys = {
    slow: { kind: 'custom', strategy: 'slow' },
    scrambled: { kind: 'template', pattern: '{shop}-{seq:10:scrambled}' },
  };
  const options = { store: 'memory:', timeoutMs: TIMEOUT_MS, strategies: { slow }, keys };
  const engine = await openEngine(options, { ...systemPlatform(), host });
  onTestFinished(() => engine.close());
  return { engine, clock };
}

it("gives 100,000 scrambled IDs, each the FF1 of its counter under its own shop's name", async () => {
  const { engine } = await open();
  const secret = Buffer.from((await engine.record('scrambled')).secret, 'hex');
  const shops = ['a', 'b'];
  const takes = await Promise.all(shops.map((shop) => engine.take('scrambled', 100_000, { params: { shop } })));
  for (const [i, shop] of shops.entries()) {
    expect(new Set(takes[i]).size).toBe(100_000);
    for (const value of [1, 256, 257, 54_321, 100_000]) {
      const digits = FF1(10, secret, Buffer.from(shop)).encrypt(Array.from(`${value}`.padStart(10, '0'), Number));
      expect(takes[i][value - 1]).toBe(`${shop}-${digits.join('')}`);
    }
  }
});

it.each([
  [1, 100_000],
  [5, 400_000],
  [300, 100],
])('stops %i take(s) of %i from a slow strategy at timeoutMs', async (takes, count) => {
  const { engine, clock } = await open();
  const errors = await Promise.all(
    Array.from({ length: takes }, () => engine.take('slow', count).catch((error) => error)),
  );
  await sleep(50);
  expect(clock.calls).toBeLessThanOrEqual(TIMEOUT_MS / CALL_MS + 1);
  for (const error of errors) expect(error).toMatchObject(LATE);
  expect(await engine.take('slow', 3)).toHaveLength(3);
});

it('stops scrambling at timeoutMs, and draws nothing for takes that are still waiting for their turn', async () => {
  const { engine, clock } = await open();
  const take = () => engine.take('scrambled', 1_000_000, { params: { shop: 'a' } }).catch((error) => error);
  const takes = [take(), take(), take()];
  const minted = () => engine.status().keys.find(({ name }) => name === 'scrambled').minted;
  while (minted() === 0) await systemHost.turn();
  clock.skippedMs += TIMEOUT_MS;
  for (const error of await Promise.all(takes)) expect(error).toMatchObject(LATE);
  expect(minted()).toBe(1_000_000);
});
