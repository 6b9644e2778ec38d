import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { gapless } from '../../../src/gapless/index.js';
import { gaplessSuite, open, setUp } from '../../harness/gapless-suite.js';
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

  it('commits two SERIALIZABLE transactions that start neighbouring counters', async () => {
    const series = gapless('n', { dialect: 'postgres', scoped: true });
    const first = await setUp('postgres', () => server.newDatabase());
    const second = await open(first.url);
    // PostgreSQL tracks reads by the index page, so the new counters must not share one with the series' own row.
    await first.commit((tx) => series.next(tx, { scope: 'a' }));
    await first.rows(`INSERT INTO idmint_gapless SELECT series, counter || copy, definition, 1
      FROM idmint_gapless, generate_series(1, 5000) AS copy WHERE counter <> ''; ANALYZE idmint_gapless`);

    for (const db of [first, second]) await db.begin('SERIALIZABLE');
    await series.next(first.connection, { scope: 'x' });
    await series.next(second.connection, { scope: 'y' });
    await series.next(first.connection, { scope: 'z' });
    for (const db of [first, second]) await db.rows('COMMIT');
    for (const scope of ['x', 'y', 'z']) expect(await series.last(first.connection, { scope })).toBe('1');
  });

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
