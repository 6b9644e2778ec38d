import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { tempFolder } from '../harness/folders.js';
import { programOf } from '../harness/pages.js';
import { Rig } from '../harness/rig.js';
import { sh } from '../harness/shell.js';
import { installPackages } from './apps.js';

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
const { newApp, tarballs } = installPackages();
const tarballOf = (name) => join(tarballs(), `${name}-${version}.tgz`);

it.each(['idmint', 'idmint-client', 'idmint-gapless'])('%s passes attw and publint', async (name) => {
  const app = await newApp();
  expect(await app.run(`npx attw --no-definitely-typed "${tarballOf(name)}"`)).toContain('No problems found');
  expect(await app.run(`npx publint --strict "${tarballOf(name)}"`)).toContain('All good');
});

describe('a small package, installed alone,', () => {
  /** Outside this checkout, where nothing else can be found. */
  async function installAlone(name) {
    const folder = tempFolder();
    await sh(folder, `echo {} > package.json; npm install "${tarballOf(name)}"`);
    return folder;
  }

  /** What `program` prints with `entry` loaded from `name`, by import and then by require. */
  function runBothWays(folder, name, program, env) {
    const line = `node --input-type=module -e "import * as entry from '${name}'; $PROGRAM"
      node --no-experimental-require-module -e "const entry = require('${name}'); $PROGRAM"`;
    return sh(folder, line, { ...env, PROGRAM: program });
  }

  it.each(['idmint-client', 'idmint-gapless'])('takes under 1 MB of disk, with no install script: %s', async (name) => {
    const folder = await installAlone(name);
    expect(Number.parseInt(await sh(folder, 'du -sk node_modules'), 10) * 1024).toBeLessThan(1_000_000);
    expect(readFileSync(join(folder, 'package-lock.json'), 'utf8')).not.toContain('hasInstallScript');
  });

  it.each(['client', 'gapless'])('has a README whose example gives the results in its comments: %s', async (name) => {
    const token = 'a-token-for-the-readme';
    const { url } = await new Rig().serve({ keys: ['orders'], server: { tokens: [{ name: 'readme', token }] } });
    const folder = await installAlone(`idmint-${name}`);
    const readme = readFileSync(join(folder, 'node_modules/@idmint', name, 'README.md'), 'utf8');

    const PROGRAM = programOf(readme).replace(/http:\/\/ids-\d:7070/g, url);
    await sh(folder, 'node --input-type=module -e "$PROGRAM"', { PROGRAM, IDMINT_TOKEN: token });
  });

  it('mints from a server', async () => {
    const { url } = await new Rig().serve({ keys: { orders: { strict: true } } });
    const program = `entry.connect({ urls: ['${url}'], timeoutMs: 60000 }).next('orders').then(console.log)`;
    expect(await runBothWays(await installAlone('idmint-client'), '@idmint/client', program)).toBe('1\n2\n');
  });

  it('numbers a gapless series', async () => {
    const program = `import(process.env.DRIVER).then(async ({ DatabaseSync }) => {
      const db = new DatabaseSync('shop.db');
      db.exec(entry.gaplessTable('sqlite') + '; BEGIN');
      const invoices = entry.gapless('invoices', { dialect: 'sqlite', pattern: 'INV-{seq}' });
      console.log(await invoices.next((sql) => db.prepare(sql).all()));
      db.exec('COMMIT');
    })`;
    const env = { DRIVER: import.meta.resolve('@photostructure/sqlite') };
    const printed = await runBothWays(await installAlone('idmint-gapless'), '@idmint/gapless', program, env);
    expect(printed).toBe('INV-1\nINV-2\n');
  });
});

it('gives errors that are instances of the MintError of every package and build', async () => {
  const app = await newApp({
    'main.js': `
      import { createRequire } from 'node:module';
      const names = ['idmint', 'idmint/client', 'idmint/gapless', '@idmint/client', '@idmint/gapless'];
      const imported = await Promise.all(names.map((name) => import(name)));
      const entries = [...imported, ...names.map(createRequire(import.meta.url))];

      const fail = async ({ openMint, connect, gapless }) => (openMint ?? connect ?? gapless)({});
      const errors = await Promise.all(entries.map((entry) => fail(entry).catch((error) => error)));
      const classes = [...new Set(entries.map(({ MintError }) => MintError))];
      const strangers = [null, 'text', Object.assign(new Error(), { name: 'MintError', code: 'CLOSED' })];
      class Own extends classes[0] {}

      console.log(JSON.stringify({
        copies: classes.length,
        errors: errors.filter((error) => classes.every((MintError) => error instanceof MintError)).length,
        strangers: strangers.filter((value) => classes.some((MintError) => value instanceof MintError)).length,
        subclass: [new Own('CLOSED', '') instanceof Own, errors[0] instanceof Own],
      }));`,
  });
  expect(JSON.parse(await app.run('node main.js'))).toEqual({
    copies: 6,
    errors: 10,
    strangers: 0,
    subclass: [true, false],
  });
});

it.each([
  ['commonjs', 'node'],
  ['node16', 'node16'],
])('compiles and runs as CommonJS with module %s and moduleResolution %s', async (module, moduleResolution) => {
  const app = await newApp({
    'package.json': {},
    'tsconfig.json': { compilerOptions: { module, moduleResolution, target: 'es2022', strict: true, types: ['node'] } },
    'main.ts': `
      import { connect as connectAlone } from '@idmint/client';
      import { gapless as gaplessAlone, MintError } from '@idmint/gapless';
      import { openMint } from 'idmint';
      import { type Client, connect } from 'idmint/client';
      import { type GaplessSeries, gapless } from 'idmint/gapless';

      async function main() {
        const clients: Client[] = [connect, connectAlone].map((open) => open({ urls: ['http://ids.invalid'] }));
        const series: GaplessSeries[] = [gapless, gaplessAlone].map((open) => open('n', { dialect: 'mysql' }));
        const mint = await openMint({ store: 'memory:', keys: ['orders'] });
        const id: bigint = await mint.next('orders', { as: 'bigint' });
        const code = await mint.next('nope').catch((error: unknown) => error instanceof MintError && error.code);
        console.log(\`\${clients.length} \${series.length} \${id} \${code}\`);
      }
      main();`,
  });
  expect(await app.run('npx tsc; node --no-experimental-require-module main.js')).toBe('2 2 1 UNKNOWN_KEY\n');
});
