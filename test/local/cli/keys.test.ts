import { describe, expect, it } from 'vitest';
import { commandLine, refusal } from '../../harness/cli.js';

const inStore = (files = {}) => commandLine(files, { IDMINT_STORE: 'sqlite:ids.db' });

describe('idmint keys', () => {
  it('takes a key through its life', async () => {
    const cli = inStore();
    expect((await cli.run('keys list')).stderr).toContain('There are no keys');
    const created = await cli.json('keys create orders --start 9007199254740993 --step 10 --max-step 50');
    expect(created).toMatchObject({ name: 'orders', start: '9007199254740993', step: 10, maxStep: 50, maxId: null });
    expect((await cli.run('keys create orders')).stderr).toContain('exists already');
    expect(await cli.output('next orders')).toBe('9007199254740993\n');
    const updated = await cli.json('keys update orders --max-step none --runway-seconds 60 --description Web');
    expect(updated).toMatchObject({ step: 10, maxStep: null, runwaySeconds: 60, description: 'Web' });
    await cli.output('keys advance orders --past 9007199254750000');
    await cli.output('keys advance orders --past 5');
    expect((await cli.json('keys retire orders')).retired).toBe(true);
    await refusal(cli.run('next orders'), 1, 'KEY_RETIRED', 'idmint keys create orders');
    expect((await cli.output('keys list')).split('\n')[1]).toMatch(
      /^orders +sequence +retired +9007199254750000 +0% +Web$/,
    );
    await cli.output('keys create orders');
    expect(await cli.output('next orders')).toBe('9007199254750001\n');
  });

  it('mints, advances and reads one scope of a key', async () => {
    const file = "keys:\n  bills: { kind: template, pattern: '{date:FF-NN}/{seq:4}', yearStart: 4, scoped: true }";
    const cli = inStore({ 'idmint.yaml': file });
    await cli.output('keys advance bills --past 40 --scope acme-corp date=2027-03-31');
    expect(await cli.output('next bills --scope acme-corp date=2026-04-01')).toBe('26-27/0041\n');
    expect(await cli.output('keys counter bills --scope acme-corp date=2026-12-31')).toMatch(/^maxId +41\n/);
    await refusal(cli.run('next bills'), 2, 'scope');
  });

  it('takes the fields of business numbers as flags', async () => {
    const flags = '--kind template --pattern {date:FFMM}{seq:3} --scoped --year-start 4 --max-length 9 --json';
    const stdout = await inStore().output(`keys create bills ${flags}`);
    expect(JSON.parse(stdout)).toMatchObject({ scoped: true, yearStart: 4, maxLength: 9 });
  });

  it("checks a snowflake against an older system's IDs, and prints its bounds", async () => {
    const cli = inStore();
    const create = 'keys create events --kind snowflake --above 9007199254740991 --layout';
    await refusal(cli.run(`${create} js-safe`), 2, '--above', 'Use the layout');
    await cli.output(`${create} twitter`);
    const bounds = await cli.json('bounds events --from 1288834974658 --to 2010-11-04T01:42:54.659Z');
    expect(bounds).toEqual({ first: `${2 ** 22}`, last: `${3 * 2 ** 22 - 1}` });
  });

  it("continues one tenant's invoices from an older system", async () => {
    const cli = inStore();
    await cli.output('keys create invoices --kind template --pattern {tenant}-{date:yyyy}-{seq:6} --strict');
    await cli.output('keys advance invoices --past 4710 tenant=acme date=2026-01-01');
    expect(await cli.output('next invoices tenant=acme date=2026-12-25')).toBe('acme-2026-004711\n');
    expect(await cli.output('next invoices tenant=zeta date=2026-12-25')).toBe('zeta-2026-000001\n');
  });

  it("shows a layout's end, nodes and rate, and never a template's secret", async () => {
    const cli = inStore();
    await cli.output('keys create events --kind snowflake --layout {"nodeBits":8}');
    expect(await cli.output('keys show events')).toMatch(/endsAt +2095-09-07.*\nnodes +256\nidsPerSecond +4096000\n\n/);
    const shown = await cli.output('keys create k --kind template --pattern {seq:8:scrambled} --json');
    expect(shown).not.toMatch(/secret|[0-9a-f]{32}/);
  });

  it('creates a key from both the flags and the config file, unless they disagree', async () => {
    const cli = inStore({ 'idmint.yaml': 'keys: { orders: { step: 10 }, users: { start: 5 } }' });
    await refusal(cli.run('keys create users --start 6'), 2, '--start: the config file');
    expect(await cli.json('keys create orders --start 500')).toMatchObject({ start: '500', step: 10 });
    expect((await cli.json('keys list')).map(({ name, start }) => name + start)).toEqual(['orders500']);
  });

  it('lets the other keys work while one conflicts with the config file', async () => {
    const cli = inStore();
    await cli.output('keys create users');
    cli.write('idmint.yaml', 'keys: { orders: {}, users: { start: 5 } }');
    expect(await cli.run('next orders')).toMatchObject({ stdout: '1\n', stderr: '' });
    await refusal(cli.run('next users'), 1, 'KEY_CONFLICT', 'start');
  });

  it('treats the names of built-in properties, and control characters in a description, as text', async () => {
    const cli = inStore();
    for (const name of ['constructor', '__proto__']) {
      await refusal(cli.run(`next ${name}`), 1, 'UNKNOWN_KEY');
      await cli.output(['keys', 'create', name, '--description', 'a\n\x1b[2Jb']);
      expect(await cli.output(`next ${name}`)).toBe('1\n');
    }
    expect(await cli.output('keys list')).toContain('a\\u000a\\u001b[2Jb');
  });

  it('refuses a wrong call by the name of its flag', async () => {
    const cli = inStore();
    await cli.output('keys create orders');
    await refusal(cli.run('keys create k --max-step 0'), 2, '--max-step: "0" is not');
    await refusal(cli.run('keys create k --kind snowflak'), 2, '--kind', 'Did you mean "snowflake"?');
    await refusal(cli.run('keys create k --pattern {seq}'), 2, '--pattern: a sequence key has no such field');
    await refusal(cli.run('keys create k --kind snowflake --layout {nodeBits:8}'), 2, '--layout', 'JSON');
    await refusal(cli.run('keys create k --kind template --pattern {shop}0{seq}'), 2, '--pattern');
    await refusal(cli.run('keys create Orders'), 1, 'KEY_CONFLICT', 'only by case');
    await refusal(cli.run('keys update orders'), 2, 'Name a field');
    await refusal(cli.run('keys update orders --start 5'), 1, 'KEY_CONFLICT', 'frozen');
    await refusal(cli.run('keys advance orders --past 1e3'), 2, '--past');
    expect((await cli.json('keys list')).length).toBe(1);
  });
});

describe('the command line', () => {
  const commandsIn = (help) =>
    Array.from(help.split('Commands:')[1]?.matchAll(/^ {2}(?!help|idmint)(\w+)/gm) ?? [], (m) => m[1]);

  it('has an example in the help of every command', async () => {
    const cli = commandLine();
    const top = commandsIn(await cli.output('--help'));
    const all = [...top, ...commandsIn(await cli.output('keys --help')).map((name) => `keys ${name}`)];
    expect(all).toHaveLength(25);
    for (const name of all) expect(await cli.output(`${name} --help`)).toContain(`Example:\n  idmint ${name}`);
  });

  it.each([[[]], ['nxet'], ['next'], ['keys'], ['next k --stor x'], ['keys advance k']])(
    'exits with 2 on %j',
    async (args) => {
      expect(await commandLine().run(args)).toMatchObject({ status: 2, stdout: '' });
    },
  );
});
