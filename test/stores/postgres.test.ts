import { afterAll, beforeAll } from 'vitest';
import { openStore } from '../../src/stores/open-store.js';
import { describeWith } from '../harness/needs.js';
import { pgBouncerPrograms, startPgBouncer, startPostgres } from '../harness/postgres.js';
import { storeSuite } from './suite.js';

describeWith(pgBouncerPrograms, 'PostgreSQL', () => {
  let server;
  let pooler;
  beforeAll(async () => {
    server = await startPostgres();
    pooler = await startPgBouncer(server);
  });
  afterAll(() => Promise.all([server?.stop(), pooler?.stop()]));
  storeSuite('direct', async () => {
    const url = await server.newDatabase();
    return (options) => openStore(url, options);
  });
  storeSuite('PgBouncer', async () => {
    const url = await pooler.newDatabase();
    return (options) => openStore(url, options);
  });
});
