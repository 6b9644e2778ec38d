import { afterAll, beforeAll, expect, it } from 'vitest';
import { eventually, expectFlawless, inLab, times } from '../../harness/lab.js';
import { describeWith } from '../../harness/needs.js';
import { STORES } from '../../harness/stores.js';
import { BUSY_KEYS } from './outages.js';

describeWith({ ...STORES.mysql.programs, ...STORES.mariadb.programs }, 'lanes on two MySQL servers', () => {
  let stores = [];
  beforeAll(async () => {
    stores = await Promise.all([STORES.mysql.start(), STORES.mariadb.start()]);
  });
  afterAll(() => Promise.all(stores.map((store) => store.stop())));

  for (const [title, victim, fault, cure] of [
    ['killed', 0, 'kill', 'restart'],
    ['frozen', 1, 'freeze', 'thaw'],
  ]) {
    const body = async ({ url, fleet, open, until }) => {
      const { server } = stores[victim];
      const store = [url, await stores[1 - victim].newUrl()];
      const load = fleet(BUSY_KEYS, { store, tables: 2, timeoutMs: 5000 });
      await (await open({ store, tables: 2 })).close();
      // Node numbers are dealt to the databases in turn, so each server keeps that of one process.
      await load.start();
      await load.start();
      await load.progress();
      const lanesOf = async (worker) => (await worker.status()).lanes;
      const isVictim = (lane) => lane.store.includes(`:${server.port}/`);
      const victimIndex = (await lanesOf([...load.workers][0])).findIndex(isVictim);

      until(server, 'thaw');
      await server[fault]();
      await times(2, () => load.start());
      await load.progress();
      const before = new Map();
      for (const worker of load.workers) {
        await eventually(async () => {
          const { node, lanes } = await worker.status();
          expect(node % 2).toBe(1 - victimIndex);
          expect(lanes.map(({ state }) => state)).toEqual(lanes.map((lane) => (isVictim(lane) ? 'down' : 'up')));
          before.set(worker, lanes);
        });
      }
      await load.progress();

      await server[cure]();
      for (const worker of load.workers) {
        await eventually(async () => {
          for (const { lane, state, reservations } of await lanesOf(worker)) {
            expect(state).toBe('up');
            expect(reservations).toBeGreaterThan(before.get(worker)[lane].reservations);
          }
        });
      }
      await expectFlawless(load);
    };
    it(
      `cost callers and new processes nothing while one is ${title}, and take it back unaided`,
      inLab(() => stores[victim], body),
    );
  }
});
