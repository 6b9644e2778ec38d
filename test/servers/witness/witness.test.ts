// These tests share a file so that each kind of server is started once.
import { afterAll, beforeAll, describe } from 'vitest';
import { dumpPrograms } from '../../harness/mysql.js';
import { describeWith } from '../../harness/needs.js';
import { standbyPrograms } from '../../harness/postgres-standby.js';
import { STORES } from '../../harness/stores.js';
import { commandTests } from './commands.js';
import { lossTests } from './losses.js';

const programs = Object.assign(
  {},
  dumpPrograms,
  standbyPrograms,
  ...Object.values(STORES).map((store) => store.programs),
);

describeWith(programs, 'with a witness', () => {
  const stores = {};
  beforeAll(() =>
    Promise.all(
      Object.entries(STORES).map(async ([kind, { start }]) => {
        stores[kind] = await start();
      }),
    ),
  );
  afterAll(() => Promise.all(Object.values(stores).map((store) => store.stop())));

  describe('no ID repeats when', () => lossTests(stores));
  commandTests(stores);
});
