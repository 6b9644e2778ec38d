import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { openMint } from '../../../src/index.js';
import { commandLine, refusal } from '../../harness/cli.js';
import { PATIENT_MS } from '../../harness/lab.js';

const SURE = '--this-cannot-be-undone';
const keys = {
  tickets: { scoped: true, strict: true },
  invoices: { kind: 'template', pattern: '{tenant}-{date:yyyyMM}-{seq:3}', scoped: true, strict: true },
  fiscal: { kind: 'template', pattern: 'FY{date:NNNN}-{seq}', yearStart: 10, strict: true },
};
const invoice = (scope, tenant, date) => ['invoices', { scope, params: { tenant, date } }];
const ticket = (scope) => ['tickets', { scope }];
const INVOICES = [
  invoice('eu/west', 'acme', '2020-12-01'),
  invoice('eu/west', 'acme', '2021-01-01'),
  invoice('eu/west', 'beta', '2020-01-01'),
  invoice('us', 'acme', '2020-01-01'),
];

/** The command line, on a store that has given one ID for each call. */
async function after(calls, files = {}) {
  const cli = commandLine(files, { IDMINT_STORE: 'sqlite:ids.db', IDMINT_TIMEOUT_MS: `${PATIENT_MS}` });
  const mint = await openMint({ store: `sqlite:${cli.folder}/ids.db`, initialize: true, timeoutMs: PATIENT_MS, keys });
  await Promise.all(calls.map((call) => mint.next(...call)));
  await mint.close();
  return cli;
}

describe('idmint keys counters', () => {
  it('prints what picks each counter, in a table or as JSON', async () => {
    const cli = await after(INVOICES.slice(0, 1));
    expect((await cli.output('keys counters invoices')).replace(/\S+Z$/m, 'TIME').split('\n')).toEqual([
      'SCOPE    tenant  PERIOD  RESERVED UP TO  USED  UPDATED',
      'eu/west  acme    202012  1               0.1%  TIME',
      '',
    ]);
    expect(await cli.json('keys counters invoices')).toMatchObject([
      { scope: 'eu/west', params: { tenant: 'acme' }, period: '2020-12', maxId: '1' },
    ]);

    expect(await cli.json('keys counters tickets')).toEqual([]);
    await refusal(cli.run('keys counters tickets'), 0, 'no counter in use');
    await refusal(cli.run('keys counters tikets --json'), 1, 'UNKNOWN_KEY');
  });

  it('names a fiscal year in the table as its IDs do', async () => {
    const cli = await after([['fiscal', { params: { date: '2026-10-01' } }]]);
    expect(await cli.output('next fiscal date=2026-12-01')).toBe('FY2027-2\n');
    expect(await cli.output('keys counters fiscal')).toMatch(/^2027 +2 /m);
  });

  it('lets no scope steer the terminal', async () => {
    const scope = 'a\u202eb "c" %s';
    const cli = await after([ticket(scope)]);
    expect(await cli.output('keys counters tickets')).toContain('a\\u202eb "c" %s  1');
    const json = await cli.output('keys counters tickets --json');
    expect(json).not.toContain('\u202e');
    expect(JSON.parse(json)).toMatchObject([{ scope }]);
  });

  it('goes on over many pages, and ends quietly when its reader does', async () => {
    const scopes = Array.from({ length: 2500 }, (_, i) => `${i}`.padStart(120, '0'));
    const cli = await after(scopes.map(ticket));
    expect((await cli.json('keys counters tickets')).map(({ scope }) => scope).sort()).toEqual(scopes);
    expect((await cli.output('keys counters tickets')).match(/^SCOPE/gm)).toHaveLength(1);

    const { child, ended } = cli.start('keys counters tickets');
    await once(child.stdout, 'data');
    child.stdout.destroy();
    expect(await ended).toMatchObject({ status: 0, stderr: '' });
  });
});

describe('idmint keys forget', () => {
  it('says what it would do and changes nothing, until it is confirmed', async () => {
    const cli = await after([...INVOICES, ticket('acme')], { 'idmint.yaml': 'keys: [declared]' });
    const unconfirmed = (words, ...parts) => refusal(cli.run(`keys forget ${words}`), 2, SURE, ...parts);
    await unconfirmed('tickets --scope acme', 'key "tickets" with scope "acme": 1 at present');
    await unconfirmed('tickets --scope acne', ': 0 at present');
    await unconfirmed('invoices --scope eu/west', ': 3 at present');
    await unconfirmed(
      'invoices tenant=ACME --before 2021-01-01',
      'with tenant "ACME" and a period that ended before 2021-01-01: 2 at present',
    );
    await refusal(cli.run('keys forget invoices --before 2999-01-01'), 2, 'still to come');

    await refusal(cli.run('keys forget declared --scope acme'), 1, 'UNKNOWN_KEY');
    expect(await cli.output('next tickets --scope acme')).toBe('2\n');
  });

  it('stops a scope that was never used', async () => {
    const cli = await after([]);
    expect(await cli.json(`keys forget tickets --scope=-a=b ${SURE}`)).toEqual({ removedRows: 0 });
    await refusal(cli.run('next tickets --scope=-a=b'), 1, 'KEY_RETIRED');
  });

  it('removes the counters that fit all that is given', async () => {
    const cli = await after(INVOICES);
    const printed = await cli.output(`keys forget invoices --scope eu/west tenant=acme --before 2021-01-01 ${SURE}`);
    expect(printed).toBe('Forgotten. Removed 1 row(s).\n');
    expect(await cli.json('keys counters invoices')).toHaveLength(3);
    await refusal(cli.run('next invoices --scope eu/west tenant=acme date=2020-12-01'), 1, 'KEY_RETIRED');
  });

  it("leaves none of the scope's text in a SQLite file", async () => {
    const cli = commandLine();
    const file = () => readFileSync(`${cli.folder}/idmint.db`, 'latin1');
    await cli.output('keys create t --scoped');
    for (const scope of ['departed', 'staying']) await cli.output(`next t --scope ${scope}`);
    expect(file()).toContain('departed');
    await cli.output(`keys forget t --scope departed ${SURE}`);
    expect(file()).not.toContain('departed');
  });

  it('takes no empty variable for a wider choice, quoted or not', async () => {
    const cli = await after(INVOICES);
    const before = '--before=2021-01-01';
    for (const [words, message] of [
      [[], 'Choose the counters'],
      [['--scope', '', before], 'scope: ""'],
      [['--scope', before], 'its value may be missing'],
      [['--scope', 'tenant=acme', before], 'its value may be missing'],
      [['--scope', 'us', '--scope', 'eu/west'], 'given twice'],
      [['tenant=', before], 'tenant: ""'],
      [['', before], 'is not a parameter'],
      [['tenant=acme', '--before', ''], 'before: ""'],
      [['--scope', 'us', '--before', 'tenant=acme'], 'before: "tenant=acme"'],
    ]) {
      await refusal(cli.run(['keys', 'forget', 'invoices', SURE, ...words]), 2, message);
    }
    expect(await cli.json('keys counters invoices')).toHaveLength(4);
  });
});
