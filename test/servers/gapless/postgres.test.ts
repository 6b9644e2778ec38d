import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { gaplessSuite } from '../../harness/gapless-suite.js';
import { describeWith } from '../../harness/needs.js';
import { exampleAfter } from '../../harness/pages.js';
import { pgBouncerPrograms, startPgBouncer, startPostgres } from '../../harness/postgres.js';
import { lockSuite } from './locks.js';

describeWith(pgBouncerPrograms, 'a gapless series on PostgreSQL', () => {
  let server;
  let pooler;
  beforeAll(async () => {
    server = await startPostgres({ args: ['--deadlock_timeout=100ms'] });
    pooler = await startPgBouncer(server);
  });
  afterAll(() => Promise.all([pooler?.stop(), server?.stop()]));

  gaplessSuite('postgres', () => server.newDatabase());
  lockSuite('postgres', () => server);

  it('saves the invoice of the first example in the docs, and lets its process exit', async () => {
    const url = await server.newDatabase();
    const script = `import pg from 'pg';
      const client = new pg.Client('${url}');
      await client.connect();
      await client.query('CREATE TABLE invoices (tenant text, number text)');
      ${exampleAfter('gapless.md', '# Gapless series')}
      await client.end();`;
    await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script]);
    expect(await server.query('SELECT * FROM invoices', url)).toEqual([{ tenant: 'acme', number: 'INV/26-27/0001' }]);
  });

  describe('behind PgBouncer', () => gaplessSuite('postgres', () => pooler.newDatabase()));
});
