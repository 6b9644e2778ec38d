// Runs the program of docs/tenants.md.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, it, onTestFinished } from 'vitest';
import { gaplessTable } from '../../../src/gapless/index.js';
import { commandLine } from '../../harness/cli.js';
import { describeWith } from '../../harness/needs.js';
import { exampleAfter, programOf } from '../../harness/pages.js';
import { postgresPrograms, startPostgres } from '../../harness/postgres.js';

const PAGE = readFileSync(new URL('../../../docs/tenants.md', import.meta.url), 'utf8');
const sqlAfter = (heading) => JSON.stringify(exampleAfter('tenants.md', heading, 'sql'));

describeWith(postgresPrograms, 'the page on tenants', () => {
  it('gives the results in its comments, and finds deleted invoices but not voided ones', async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    const url = await postgres.newDatabase();
    await commandLine().output(['init', '--store', url]);

    const script = `import pg from 'pg';
      const client = new pg.Client(process.env.DATABASE_URL);
      await client.connect();
      await client.query(${JSON.stringify(gaplessTable('postgres'))});
      await client.query(${sqlAfter('## Invoices')});
      ${programOf(PAGE)}

      const forgotten = await saveInvoice('acme', '2027-01-15').catch((error) => error.code);
      for (let count = 0; count < 4; count++) await saveInvoice('globex', '2027-01-15');
      const voided = await client.query(${sqlAfter('### Voiding')}.replace('acme', 'globex'));
      await client.query('DELETE FROM invoices WHERE seq IN (2, 4)');
      const missing = [await missingInvoices('globex', 2027), await missingInvoices('globex', 2028)];
      console.log(JSON.stringify({ forgotten, voided: voided.rowCount, missing }));
      await Promise.all([client.end(), mint.close()]);`;
    const env = { ...process.env, DATABASE_URL: url };
    const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { env });
    expect(JSON.parse(stdout)).toEqual({ forgotten: 'KEY_RETIRED', voided: 1, missing: [[2, 4], []] });
  });
});
