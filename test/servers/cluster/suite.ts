import { afterAll, beforeAll, describe } from 'vitest';
import { faketimePrograms } from '../../harness/clock.js';
import { describeWith } from '../../harness/needs.js';
import { STORES } from '../../harness/stores.js';
import { clockTests } from './clocks.js';
import { counterTests } from './counters.js';
import { failoverTest } from './failover.js';
import { nodeTests, restartTest } from './nodes.js';
import { cutOffTests, networkTests, serverTests } from './outages.js';

/** What the library promises on one kind of store, shown with real processes and a real server. */
export function clusterSuite(name) {
  const { title, programs, start, startSet = start, reserves } = STORES[name];
  const hasServer = name !== 'sqlite';
  describeWith({ ...programs, ...faketimePrograms }, title, () => {
    let running;
    const store = () => running;
    beforeAll(async () => {
      running = await startSet();
    });
    afterAll(() => running?.stop());

    if (['mariadb', 'mysql', 'postgres'].includes(name)) failoverTest(store, start);
    if (hasServer) serverTests(store);
    // These mostly wait.
    describe.concurrent('node numbers, clocks and lost links', () => {
      if (name === 'sqlite') restartTest(store);
      nodeTests(store);
      clockTests(store, hasServer);
      cutOffTests(store);
      if (hasServer) networkTests(store, reserves);
    });
    // The outer block keeps these, which load the machine, from running beside those above.
    describe('counters', () => describe.concurrent('that processes share', () => counterTests(store)));
  });
}
