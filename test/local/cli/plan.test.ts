import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { AS_SHIPPED, commandLine, refusal } from '../../harness/cli.js';
import { PATIENT_MS } from '../../harness/lab.js';
import { release } from '../../harness/release.js';

const MAIN_BRANCH = 'keys:\n  orders: { start: 1000 }\n  events: { kind: snowflake }\n  tickets: { scoped: true }\n';

/** A store with the keys of the main branch. */
async function deployed(env = {}) {
  const shared = { ...AS_SHIPPED, IDMINT_STORE: 'sqlite:ids.db', IDMINT_TIMEOUT_MS: `${PATIENT_MS}`, ...env };
  const cli = commandLine({ 'idmint.yaml': MAIN_BRANCH }, shared);
  await cli.output('init');
  return { ...cli, bytes: () => readFileSync(join(cli.folder, 'ids.db')).toString('base64') };
}

const actionsOf = ({ stdout }) => JSON.parse(stdout).keys.map(({ key, action }) => `${key} ${action}`);

describe('keys plan and keys apply', () => {
  it("show a pull request's changes, and then make them, but neither revive nor retire", async () => {
    const cli = await deployed();
    expect(await cli.run('keys plan')).toMatchObject({ status: 0, stdout: '' });
    await cli.output('keys retire events');
    const keys = ['orders: { step: "50", max: 9223372036854775807 }', 'events: { description: x }', 'users: {}'];
    cli.write('idmint.yaml', `\ufeffkeys:\r\n  ${keys.join('\r\n  ')}\r\n`);

    const before = cli.bytes();
    const plan = await cli.run('keys plan');
    expect(plan.status).toBe(3);
    expect(plan.stdout).toMatch(
      /\nevents +retired .*\norders +update +step 1000 -> 50\ntickets +undeclared .*\nusers +create/,
    );
    expect(cli.bytes()).toBe(before);

    expect(await cli.json('keys apply')).toMatchObject({
      applied: true,
      keys: [{ action: 'retired' }, { from: { step: 1000 }, to: { step: 50 } }, {}, { key: 'users', action: 'create' }],
    });
    expect(await cli.json('keys list')).toMatchObject([
      { name: 'events', retired: true, description: '' },
      { name: 'orders', step: 50, start: '1000' },
      { name: 'tickets', retired: false },
      { name: 'users' },
    ]);
    expect(await cli.json('keys plan')).toMatchObject({ applied: false, unchanged: 2 });
    const change = `${userInfo().username}@${hostname()}  update  step 1000 -> 50\n`;
    expect(await cli.output('keys show orders')).toContain(change);
  });

  it('list all that is wrong with a file, and apply none of it', async () => {
    const cli = await deployed();
    const keys = [
      'orders: { start: 1 }',
      'Events: { kind: snowflake }',
      'tickets: { max: 5 }',
      'bills: { kind: template, pattern: "{date:yyyymmdd}-{seq}" }',
      '"shop:eu": {}',
      'shop: { scoped: true }',
    ];
    cli.write('idmint.yaml', `keys:\n  ${keys.join('\n  ')}`);

    const before = cli.bytes();
    for (const command of ['keys plan --json', 'keys apply --json']) {
      const run = await cli.run(command);
      const refused = ['Events', 'bills', 'orders', 'shop', 'tickets'].map((key) => `${key} refuse`);
      expect(actionsOf(run).toSorted()).toEqual([...refused, 'shop:eu create'].toSorted());
      expect([run.status, JSON.parse(run.stdout).applied]).toEqual([1, false]);
      expect(run.stdout).toMatch(/only by case.*idmint.yaml:5: keys.bills.pattern.*frozen.*both exist.*cannot fall/s);
    }
    expect(cli.bytes()).toBe(before);
  });

  it('refuse a run with no declared keys, or with no store', async () => {
    const cli = await deployed();
    cli.write('idmint.yaml', 'tables: 1');
    await refusal(cli.run('keys plan'), 2, 'No keys are declared');

    const elsewhere = commandLine({ 'idmint.yaml': MAIN_BRANCH }, AS_SHIPPED);
    for (const command of ['keys plan', 'keys apply']) await refusal(elsewhere.run(command), 1, 'STORE_MISMATCH');
    expect(readdirSync(elsewhere.folder)).toEqual(['idmint.yaml']);
  });
});

describe('commands that only read', () => {
  const READS = {
    'keys plan': 3,
    'keys list': 0,
    'keys show typo': 1,
    'keys counter typo': 1,
    'keys counters typo': 1,
    'keys forget typo --scope a': 1,
    'decode typo 4194304': 0,
    'bounds typo --from 2027-01-01 --to 2027-01-02': 0,
    nodes: 0,
    doctor: 0,
  };
  const PULL_REQUEST = 'keys: { typo: { kind: snowflake }, other: {} }';

  async function readAll(cli) {
    for (const [command, status] of Object.entries(READS))
      expect((await cli.run(command)).status, command).toBe(status);
  }

  it('create no key and raise no format', async () => {
    const cli = commandLine({ 'idmint.yaml': 'keys: [orders]' }, { IDMINT_STORE: 'sqlite:ids.db' });
    await cli.output('next orders', { main: release(1).main });
    cli.write('idmint.yaml', PULL_REQUEST);
    const before = readFileSync(join(cli.folder, 'ids.db'));
    await readAll(cli);
    expect(readFileSync(join(cli.folder, 'ids.db')).equals(before)).toBe(true);
    expect((await cli.json('doctor')).geometry.format).toBe(1);
  });

  it('set up no store, even with initialize', async () => {
    const cli = commandLine({ 'idmint.yaml': PULL_REQUEST });
    await readAll(cli);
    expect(readdirSync(cli.folder)).toEqual(['idmint.yaml']);
  });
});

it('creates no other declared key for a command about one', async () => {
  const cli = commandLine({ 'idmint.yaml': 'keys: [a, b, typo]' });
  await cli.output('next a');
  await cli.output('keys advance b --past 5');
  const { stdout, stderr } = await cli.run('keys list --json');
  expect(JSON.parse(stdout).map(({ name }) => name)).toEqual(['a', 'b']);
  expect(stderr).toContain('lacks 1 declared key');
});

describe('keys show', () => {
  it('keeps the history of a pair through the restore of either', async () => {
    const cli = await deployed({ IDMINT_WITNESS: 'sqlite:witness.db' });
    for (const [step, name] of ['ids.db', 'witness.db'].entries()) {
      const file = join(cli.folder, name);
      copyFileSync(file, `${file}.backup`);
      await cli.output(`keys update orders --step ${step + 1}`);
      copyFileSync(`${file}.backup`, file);

      const { history, unlistedChanges } = await cli.json('keys show orders');
      expect([history.length, history.at(-1).to, unlistedChanges]).toEqual([step + 2, { step: step + 1 }, 0]);
    }
  });

  it('follows a move with the old config, and lists the changes from before and after it', async () => {
    const cli = await deployed();
    cli.write('idmint.yaml', `next: { store: 'sqlite:new.db' }\n${MAIN_BRANCH}`);
    await cli.output('migrate');
    await cli.output('keys update orders --step 5');
    expect(await cli.json('keys show orders')).toMatchObject({
      history: [{ action: 'create' }, { action: 'update' }],
      unlistedChanges: 0,
    });
  });

  it('counts the changes of release 2, which goes on using a key that has a history', async () => {
    const old = { main: release(2).main };
    const cli = commandLine({}, { IDMINT_STORE: 'sqlite:ids.db' });
    await cli.output('keys create orders', old);
    await cli.output('keys update orders --step 5');
    await cli.output('keys advance orders --past 70', old);
    expect(await cli.output('next orders', old)).toBe('71\n');
    expect(await cli.output('keys show orders')).toMatch(/DETAILS\n.*step 1000 -> 5\n2 other changes are not listed/);
  });
});
