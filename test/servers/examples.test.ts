import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, it, onTestFinished } from 'vitest';
import { commandLine } from '../harness/cli.js';
import { describeWith } from '../harness/needs.js';
import { postgresPrograms, startPostgres } from '../harness/postgres.js';

function run(program, example, args, env) {
  const file = fileURLToPath(new URL(`../../examples/${example}`, import.meta.url));
  return promisify(execFile)(program, [file, ...args], { env: { ...process.env, ...env } });
}

describeWith(postgresPrograms, 'the Kysely example', () => {
  it('saves rows under new IDs on each run', async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    const env = { DATABASE_URL: await postgres.newDatabase() };
    await commandLine().output(['init', '--store', env.DATABASE_URL]);
    const saved = async () => JSON.parse((await run(process.execPath, 'kysely.mjs', [], env)).stdout);
    expect([...(await saved()), ...(await saved())]).toEqual([
      { id: '1', order_id: '1', item: 'tea' },
      { id: '2', order_id: '1', item: 'cups' },
      { id: '3', order_id: '2', item: 'tea' },
      { id: '4', order_id: '2', item: 'cups' },
    ]);
  });
});
