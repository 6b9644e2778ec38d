import { afterAll, beforeAll, expect, it } from 'vitest';
import { AS_SHIPPED, commandLine } from '../../harness/cli.js';
import { PATIENT_MS } from '../../harness/lab.js';
import { describeWith } from '../../harness/needs.js';
import { postgresPrograms, startPostgres } from '../../harness/postgres.js';

describeWith(postgresPrograms, 'keys in git, on PostgreSQL', () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres?.stop());

  async function deployed() {
    const url = await postgres.newDatabase();
    const env = { ...AS_SHIPPED, IDMINT_STORE: url, IDMINT_TIMEOUT_MS: `${PATIENT_MS}` };
    const cli = commandLine({ 'idmint.yaml': 'keys: [orders]' }, env);
    await cli.output('init');
    cli.write('idmint.yaml', 'keys: { orders: { step: 5 }, users: {} }');
    return { cli, url };
  }

  it('plans and shows with a login that may only read', async () => {
    const { cli, url } = await deployed();
    await postgres.query("CREATE ROLE ci LOGIN PASSWORD 'secret' IN ROLE pg_read_all_data");
    const asCi = { env: { IDMINT_STORE: url.replace('//idmint:', '//ci:') } };

    expect(await cli.run('keys plan', asCi)).toMatchObject({ status: 3, stderr: expect.stringMatching(/^1 key.*\n$/) });
    expect((await cli.json('keys show orders', asCi)).history).toHaveLength(1);
    expect((await cli.run('keys apply', asCi)).status).toBe(1);
  });

  it('tells which keys it could not change, and finishes when it is run again', async () => {
    const { cli, url } = await deployed();
    const table = 'ALTER TABLE idmint.records';
    await postgres.query(`${table} ADD CONSTRAINT fault CHECK (name <> 'users') NOT VALID`, url);
    const { status, stdout, stderr } = await cli.run('keys apply --json');
    expect([status, JSON.parse(stdout).keys[1]]).toMatchObject([1, { key: 'users', action: 'failed' }]);
    expect(stderr).toContain('apply again');

    await postgres.query(`${table} DROP CONSTRAINT fault`, url);
    await cli.output('keys apply');
    expect(await cli.json('keys plan')).toMatchObject({ keys: [], unchanged: 2 });
  });
});
