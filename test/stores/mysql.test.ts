import { afterAll, beforeAll } from 'vitest';
import { openStore } from '../../src/stores/open-store.js';
import { mariaDbPrograms, mySqlPrograms, startMariaDb, startMySql } from '../harness/mysql.js';
import { describeWith } from '../harness/needs.js';
import { storeSuite } from './suite.js';

for (const [name, programs, start] of [
  ['MariaDB', mariaDbPrograms, startMariaDb],
  ['MySQL', mySqlPrograms, startMySql],
]) {
  describeWith(programs, name, () => {
    let server;
    beforeAll(async () => {
      server = await start();
    });
    afterAll(() => server?.stop());
    storeSuite(name, async () => {
      const url = await server.newDatabase();
      return (options) => openStore(url, options);
    });
  });
}
