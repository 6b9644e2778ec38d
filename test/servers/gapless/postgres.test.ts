import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { promisify } from 'node:util';
import { escapeIdentifier } from 'pg';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { gapless, gaplessTable } from '../../../src/gapless/index.js';
import { forgetSuite } from '../../harness/gapless-forget.js';
import { refusal, registrationSuite } from '../../harness/gapless-registration.js';
import { gaplessSuite, open, setUp, watchStatements } from '../../harness/gapless-suite.js';
import { describeWith } from '../../harness/needs.js';
import { exampleAfter } from '../../harness/pages.js';
import { pgBouncerPrograms, startPgBouncer, startPostgres } from '../../harness/postgres.js';
import { forgetRaceSuite } from './forget-races.js';
import { lockSuite } from './locks.js';
import { upgradeSuite } from './upgrade.js';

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
  forgetSuite('postgres', () => server.newDatabase());
  forgetRaceSuite('postgres', () => server);
  upgradeSuite('postgres', () => server.newDatabase());
  registrationSuite(
    'postgres',
    () => server.newDatabase(),
    ({ rows }, name) => rows(`CREATE SCHEMA ${escapeIdentifier(name)}`),
  );

  it.each([
    ['app, public', 'public'],
    ['app', 'public'],
    ['app, shop', 'shop'],
  ])('does not start again in a new table on the search path %s, when it was in %s', async (path, schema) => {
    const { rows, commit } = await open(await server.newDatabase());
    const series = gapless('n', { dialect: 'postgres' });
    await rows(`CREATE SCHEMA app; CREATE SCHEMA shop; SET search_path = ${schema}; ${gaplessTable('postgres')}`);
    await commit((tx) => series.take(tx, 4));

    await rows(`SET search_path = ${path}; ${gaplessTable('postgres')}`);
    await expect(commit((tx) => series.next(tx))).rejects.toEqual(refusal('STORE_MISMATCH', `schema: "${schema}"`));
    expect(await rows('SELECT * FROM idmint_gapless')).toEqual([]);
  });

  it("lets a new tenant count from 1 beside public's series, once it has the series' own rows", async () => {
    const { rows, commit } = await setUp('postgres', () => server.newDatabase());
    await commit((tx) => gapless('n', { dialect: 'postgres' }).take(tx, 4));
    await rows(`CREATE SCHEMA acme; ${gaplessTable('postgres', { schema: 'acme' })}`);
    await rows(exampleAfter('gapless.md', '### A table for each tenant', 'sql'));
    expect(await commit((tx) => gapless('n', { dialect: 'postgres', schema: 'acme' }).next(tx))).toBe('1');
  });

  it('gives a client one statement at a time for calls that overlap, and lets them outlive a refusal', async () => {
    const { connection, commit } = await setUp('postgres', () => server.newDatabase());
    const series = gapless('n', { dialect: 'postgres' });
    const required = createRequire(import.meta.url)('idmint/gapless').gapless('n', { dialect: 'postgres' });
    const rival = gapless('n', { dialect: 'postgres', scoped: true });
    const mostAtOnce = watchStatements(connection);

    const calls = (tx) => [series.next(tx), rival.next(tx, { scope: 'a' }), required.next(tx), series.next(tx)];
    const outcomes = await commit((tx) => Promise.allSettled(calls(tx)));
    expect(outcomes.map(({ value, reason }) => value ?? reason.code)).toEqual(['1', 'KEY_CONFLICT', '2', '3']);
    expect(mostAtOnce()).toBe(1);
  });

  it("gives one statement at a time to a transaction that shows only a context, as pg-promise's does", async () => {
    const { connection, commit, rows } = await setUp('postgres', () => server.newDatabase());
    const series = gapless('n', { dialect: 'postgres' });
    const tx = { query: rows, ctx: { inTransaction: true } };
    const mostAtOnce = watchStatements(connection);
    expect(await commit(() => Promise.all([tx, tx, tx].map((one) => series.next(one))))).toEqual(['1', '2', '3']);
    expect(mostAtOnce()).toBe(1);
  });

  it.each(['client', 'function'])('does not pile up tickets in a long transaction, given a %s', async (given) => {
    const { connection, begin, rows } = await setUp('postgres', () => server.newDatabase());
    const series = gapless('n', { dialect: 'postgres' });
    await begin();
    for (let call = 0; call < 20; call++) await series.next(given === 'client' ? connection : rows);
    const [{ tickets }] = await rows("SELECT current_setting('idmint.tickets') AS tickets");
    expect(tickets).toMatch(/^(<\w+>)?$/);
  });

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
