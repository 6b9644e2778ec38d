// Folders like a user's project, with idmint installed from its packed tarballs.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { sh } from '../harness/shell.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** Under this package, so that an app finds the frameworks and their commands. */
const APPS = fileURLToPath(new URL('.apps', import.meta.url));
const INSTALL_MS = 900_000;

/** No framework may reach beyond this machine. */
export const OFFLINE = {
  npm_config_offline: 'true',
  npm_config_yes: 'false',
  NEXT_TELEMETRY_DISABLED: '1',
  // Next.js would ask the registry how to mend a lockfile that does not list it.
  NEXT_IGNORE_INCORRECT_LOCKFILE: '1',
  // Prisma's telemetry and update check.
  CHECKPOINT_DISABLE: '1',
  // Prisma would download this engine, which only its migrations run.
  PRISMA_SCHEMA_ENGINE_BINARY: '/usr/bin/false',
};

function newFolder() {
  mkdirSync(APPS, { recursive: true });
  return mkdtempSync(join(APPS, 'app-'));
}

/**
 * Packs and installs the three packages, once for a test file. `tarballs()` is the folder that holds them.
 *
 *     const { newApp } = installPackages();
 *     const app = await newApp({ 'main.mjs': "import 'idmint';" });
 *     await app.run('node main.mjs');
 */
export function installPackages() {
  let installed;
  beforeAll(async () => {
    installed = newFolder();
    await sh(ROOT, `node scripts/pack.mjs "${installed}"`);
    await sh(installed, 'echo {} > package.json; npm install ./*.tgz');
  }, INSTALL_MS);
  afterAll(() => rmSync(installed, { recursive: true }));

  async function newApp(files) {
    const folder = newFolder();
    onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
    await sh(folder, `cp -al "${installed}/node_modules" .`);

    function write(name, content) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
    }
    for (const [name, content] of Object.entries({ 'package.json': { type: 'module' }, ...files }))
      write(name, content);

    return { folder, write, run: (line, env) => sh(folder, line, { ...OFFLINE, ...env }) };
  }

  return { newApp, tarballs: () => installed };
}
