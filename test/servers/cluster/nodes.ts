import { expect, it } from 'vitest';
import { eventually, expectDistinct, expectRising, inLab, times } from '../../harness/lab.js';

export const EVENTS = { keys: { events: { kind: 'snowflake' } } };
export const nodeOf = (id) => Number((BigInt(id) >> 12n) & 1023n);
export const timeOf = (id) => Date.UTC(2026, 0) + Number(BigInt(id) >> 22n);

/** How node numbers pass from process to process. */
export function nodeTests(store) {
  const test = (title, body) => it(title, inLab(store, body));

  test('gives 5 processes with one configuration 5 node numbers', async ({ spawn }) => {
    const workers = await times(5, () => spawn(EVENTS));
    const ids = await Promise.all(workers.map((worker) => worker.take('events', 100_000)));
    expect(ids.map(([id]) => nodeOf(id)).sort()).toEqual([0, 1, 2, 3, 4]);
    expectDistinct(ids.flat());
  });

  test('frees a number at once after a clean stop, and at its horizon after a crash', async ({ spawn, open }) => {
    const admin = await open();
    const stopped = await spawn(EVENTS);
    const ids = await stopped.take('events', 10_000);
    await stopped.stop();
    const killed = await spawn(EVENTS);
    ids.push(...(await killed.take('events', 10_000)));
    await killed.kill();
    const [{ horizon, holder }] = await admin.nodes();
    expect(holder).toMatch(new RegExp(`:${killed.pid}$`));
    const heir = await eventually(async () => {
      const mint = await open(EVENTS);
      const { node } = mint.status();
      if (node !== 0) await mint.close();
      expect(node).toBe(0);
      return mint;
    });
    ids.push(await heir.next('events'));
    expect(timeOf(ids.at(-1))).toBeGreaterThanOrEqual(horizon.getTime());
    expect(new Set(ids.map(nodeOf))).toEqual(new Set([0]));
    expectRising(ids);
  });

  test('repeats nothing when a process wakes after its number was given away', async ({ spawn, open }) => {
    const sleeper = await spawn(EVENTS);
    // It freezes itself, so it holds no lock of SQLite's, and mints again before any of its timers can run.
    const slept = sleeper.run(async ({ mint }) => {
      const events = await mint.generator('events');
      const before = await events.take(10_000);
      process.kill(process.pid, 'SIGSTOP');
      return [before, await events.take(100_000)];
    });
    const admin = await open();
    await eventually(async () => expect((await admin.nodes())[0].horizon.getTime()).toBeLessThan(Date.now()));
    const heir = await spawn(EVENTS);
    const inherited = heir.take('events', 100_000);
    sleeper.thaw();
    const [[before, after], others] = await Promise.all([slept, inherited]);
    expect([before, others, after].map((ids) => [...new Set(ids.map(nodeOf))])).toEqual([[0], [0], [1]]);
    expectRising([...before, ...after]);
    expectDistinct([...before, ...after, ...others]);
  });

  test('refuses a fixed number while its holder runs, and hands it on after kill -9', async ({ spawn }) => {
    const fixed = { ...EVENTS, node: 7 };
    const holder = await spawn(fixed);
    await expect(spawn(fixed)).rejects.toMatchObject({
      code: 'NODE_IN_USE',
      message: expect.stringContaining(`:${holder.pid}`),
    });
    const ids = await holder.take('events', 1000);
    await holder.kill();
    ids.push(...(await (await spawn({ ...fixed, timeoutMs: 15_000 })).take('events', 1000)));
    expect(new Set(ids.map(nodeOf))).toEqual(new Set([7]));
    expectRising(ids);
  });

  test("reads a layout's epoch alike in every host time zone", async ({ spawn }) => {
    const keys = { events: { kind: 'snowflake', layout: { epoch: '2026-01-01T00:00:00' } } };
    const id = `${(86_400_000n << 22n) | (5n << 12n) | 9n}`;
    for (const [TZ, offset] of Object.entries({ 'Pacific/Kiritimati': -840, UTC: 0, 'Pacific/Honolulu': 600 })) {
      const worker = await spawn({ keys }, { TZ });
      expect(await worker.run(() => new Date().getTimezoneOffset())).toBe(offset);
      const decoded = await worker.run(({ mint }, id) => mint.decode('events', id), id);
      expect(decoded).toEqual({ kind: 'snowflake', time: new Date('2026-01-02T00:00Z'), node: 5, sequence: 9 });
      expect(Math.abs(timeOf((await worker.take('events', 1))[0]) - Date.now())).toBeLessThan(60_000);
    }
  });
}

/** It starts 60 processes, so not every store runs it. */
export function restartTest(store) {
  const body = async ({ spawn }) => {
    const keys = { events: { kind: 'snowflake', layout: { nodeBits: 3 } } };
    const start = async () => {
      const worker = await spawn();
      // A crashed process's number is parked until its horizon, and a start may have to wait for that.
      return { worker, ids: await eventually(() => worker.take('events', 100)) };
    };
    await (await spawn({ keys })).stop();
    const minted = await times(5, async (line) => {
      const all = [];
      for (let i = 0; i < 10; i++) {
        const { worker, ids } = await start();
        all.push(...ids);
        await ((line + i) % 2 ? worker.kill() : worker.stop());
      }
      return all;
    });
    const live = await times(8, start);
    expectDistinct([...minted.flat(), ...live.flatMap(({ ids }) => ids)]);
    await expect(spawn({ keys })).rejects.toMatchObject({ code: 'NO_FREE_NODE' });
  };
  it('serves 50 starts from 8 numbers though half are killed, and refuses a ninth live process', inLab(store, body));
}
