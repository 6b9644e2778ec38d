import { expect, it } from 'vitest';
import { eventually, expectDistinct, expectFlawless, expectRising, inLab } from '../../harness/lab.js';
import { EVENTS, nodeOf, timeOf } from './nodes.js';

const HOUR = 3600;
/** Far more than a busy machine's delays, and far less than any step of a clock here. */
const ROUGHLY_MS = 60_000;

const expectRoughly = (ms, expected) =>
  expect(Math.abs(ms - expected), `${ms} against ${expected}`).toBeLessThan(ROUGHLY_MS);
const warned = async (worker, field) =>
  (await worker.run(({ warnings }) => warnings)).findLast((line) => field in line);

/** Wall clocks that go wrong. A `shared` store has a true clock of its own; SQLite has only the process's. */
export function clockTests(store, shared) {
  const test = (title, body) => it(title, inLab(store, body));
  async function mintSome(worker) {
    const ids = await worker.take('events', 5000);
    if (shared) expectRoughly(timeOf(ids.at(-1)), Date.now());
    return ids;
  }

  for (const step of [-HOUR, HOUR]) {
    test(`mints on when the clock is stepped by ${step} s and back again`, async ({ fleet, clock, open }) => {
      const wall = clock();
      const load = fleet({ events: { ...EVENTS.keys.events, perSecond: 2000 } });
      const worker = await load.start({}, wall.env);
      const admin = await open();
      const record = async () => (await admin.nodes())[0];
      for (const offset of [step, 0]) {
        await load.progress(0.1);
        wall.set(offset);
        await eventually(async () => {
          const { clockOffsetMs, renewedAt } = await record();
          expectRoughly(clockOffsetMs, shared ? offset * 1000 : 0);
          expectRoughly(renewedAt.getTime(), Date.now() + (shared ? 0 : offset * 1000));
        });
        if (shared) expectRoughly((await warned(worker, 'clockOffsetMs')).clockOffsetMs, offset * 1000);
        await mintSome(worker);
      }
      expectRoughly((await record()).clockRollbackMs, HOUR * 1000);
      expectRoughly((await warned(worker, 'clockRollbackMs')).clockRollbackMs, HOUR * 1000);
      expect(await worker.status()).toMatchObject({ node: 0, keys: [{ waits: 0 }] });
      await expectFlawless(load);
    });
  }

  test('mints at once when the clock is an hour on or back at the next start', async ({ spawn, clock, open }) => {
    const wall = clock();
    const ids = [];
    for (const [offset, end] of [
      [0, 'kill'],
      [HOUR, 'stop'],
      [0, 'kill'],
      [-HOUR, 'stop'],
    ]) {
      const worker = await spawn(EVENTS, wall.set(offset).env);
      const some = await mintSome(worker);
      ids.push(...some);
      if (offset < 0) {
        const record = (await (await open()).nodes()).find(({ node }) => node === nodeOf(some[0]));
        expectRoughly(record.clockOffsetMs, shared ? offset * 1000 : 0);
        expect(record.clockRollbackMs).toBeGreaterThan(HOUR * 1000 - ROUGHLY_MS);
        expect(await warned(worker, 'clockRollbackMs')).toMatchObject({ clockRollbackMs: record.clockRollbackMs });
      }
      await worker[end]();
    }
    expectDistinct(ids);
  });

  test('restarts on a fixed number after kill -9, with the clock back 1 s and then 1 h', async ({ spawn, clock }) => {
    const wall = clock();
    const ids = [];
    for (const offset of [0, -1, -HOUR]) {
      // The time-out bounds the wait for the number.
      const worker = await spawn({ ...EVENTS, node: 3, timeoutMs: 15_000 }, wall.set(offset).env);
      ids.push(...(await mintSome(worker)));
      await worker.kill();
    }
    expect(new Set(ids.map(nodeOf))).toEqual(new Set([3]));
    expectRising(ids);
  });

  test('mints with the true time after a run whose clock was a day ahead', async ({ spawn, clock }) => {
    const ahead = await spawn(EVENTS, clock().set(24 * HOUR).env);
    expectRoughly(await ahead.run(() => Date.now()), Date.now() + 24 * HOUR * 1000);
    const ids = await mintSome(ahead);
    await ahead.stop();
    ids.push(...(await mintSome(await spawn(EVENTS))));
    expectRoughly(timeOf(ids.at(-1)), Date.now());
    expectDistinct(ids);
  });

  test('keeps rising, and lets timers run, when each clock reading may be 100 ms behind', async ({ spawn }) => {
    const worker = await spawn(EVENTS);
    const { minted, falls } = await worker.run(async ({ mint }) => {
      const trueNow = Date.now;
      Date.now = () => trueNow() - (Math.random() < 0.5 ? 100 : 0);
      const counts = { minted: 0, falls: 0, ticks: 0 };
      setInterval(() => counts.ticks++, 10);
      // It ends only if the timer keeps firing, and spans a poll and a renewal.
      for (let last = -1n; counts.ticks < 250; counts.minted++) {
        const id = await mint.next('events', { as: 'bigint' });
        if (id <= last) counts.falls++;
        last = id;
      }
      return counts;
    });
    expect(minted).toBeGreaterThan(1000);
    expect(falls).toBe(0);
  });
}
