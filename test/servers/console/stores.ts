import { afterAll, beforeAll, describe } from 'vitest';
import { describeWith } from '../../harness/needs.js';
import { postgresPrograms, startPostgres } from '../../harness/postgres.js';
import { describeInChromium } from './browser.js';
import { serve } from './service.js';

/** Runs the tests in memory, and on a server, whose answers take time. `body` is given the `serve` for each. */
export function describeOnStores(title, body) {
  describeInChromium(title, () => {
    describe('in memory', () => body(serve));

    describeWith(postgresPrograms, 'on PostgreSQL', () => {
      let postgres;
      beforeAll(async () => {
        postgres = await startPostgres();
      });
      afterAll(() => postgres?.stop());
      body(async (options) => serve({ store: await postgres.newDatabase(), ...options }));
    });
  });
}
