import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { openMint } from '../../../src/index.js';
import { commandLine, MAIN, refusal } from '../../harness/cli.js';
import { expectDistinct, PATIENT_MS } from '../../harness/lab.js';
import { codeOf } from '../../harness/world.js';

it('brings back keys that a SQLite restore lost and a process made again, once it is given a margin', async () => {
  const cli = commandLine({ 'idmint.yaml': JSON.stringify({ store: 'sqlite:ids.db', timeoutMs: PATIENT_MS }) });
  const file = join(cli.folder, 'ids.db');
  // With no background, no commit can be under way while the file is copied or replaced.
  const options = { store: `sqlite:${file}`, initialize: true, background: false, timeoutMs: PATIENT_MS };
  const mint = await openMint({ ...options, keys: { tickets: { scoped: true } } });
  onTestFinished(() => mint.close());
  const createKeys = async () => {
    await mint.keys.create('orders', { strict: true });
    await mint.keys.create('events', { kind: 'snowflake' });
  };

  copyFileSync(file, `${file}.backup`);
  await createKeys();
  expect(await mint.take('orders', 3)).toEqual(['1', '2', '3']);
  const events = await mint.take('events', 2000);
  renameSync(`${file}.backup`, file);
  await createKeys();
  expect(await codeOf(mint.take('orders', 3))).toBe('STORE_ROLLED_BACK');
  expect(await codeOf(mint.take('events', 2000))).toBe('STORE_ROLLED_BACK');

  const plan = await cli.run('repair --dry-run');
  expect(plan).toMatchObject({ status: 0, stderr: expect.stringContaining('add --margin tickets=N.') });
  expect(plan.stdout).toMatch(/tickets +\(any other\) +- +- +needed +-/);
  await refusal(cli.run('repair'), 2, 'add --margin tickets=N.', 'Nothing was changed');

  await cli.output('repair --margin tickets=50 --margin orders=0');
  expect(await mint.take('orders', 3)).toEqual(['4', '5', '6']);
  expect(await mint.next('tickets', { scope: 'later' })).toBe('51');
  expectDistinct([...events, ...(await mint.take('events', 2000))]);
});

it('asks a person before it repairs a store again, and only warns a script', async () => {
  const cli = commandLine({ 'idmint.yaml': JSON.stringify({ store: 'sqlite:ids.db', keys: ['orders'] }) });
  await cli.output('next orders');
  expect((await cli.run('repair')).stderr).not.toContain('warning');

  // `script` gives the command a terminal.
  const command = `${process.execPath} ${MAIN} repair`;
  const person = spawn('script', ['-qec', command, '/dev/null'], { cwd: cli.folder });
  onTestFinished(() => person.kill());
  let screen = '';
  person.stdout.on('data', (text) => {
    screen += text;
  });
  await expect.poll(() => screen).toMatch(/was repaired \d+ s ago.*Repair again\? \[y\/N\]/s);
  person.stdin.write('\n');
  expect(await once(person, 'close')).toEqual([2, null]);
  expect(await cli.output('next orders')).toBe('1000002\n');

  expect(await cli.run('repair')).toMatchObject({ status: 0, stderr: expect.stringContaining('was repaired') });
  expect(await cli.output('next orders')).toBe('2000003\n');
});
