import { cpSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';
import { commandLine } from '../harness/cli.js';
import { tempFolder } from '../harness/folders.js';
import { describeWith } from '../harness/needs.js';
import { filesAfter, RECIPES_INIT, transcriptAfter } from '../harness/pages.js';
import { postgresPrograms, startPostgres } from '../harness/postgres.js';
import { accepts, freePort, Server } from '../harness/servers.js';
import { installPackages, OFFLINE } from './apps.js';

const FRAMEWORKS = fileURLToPath(new URL('.', import.meta.url));
const { newApp } = installPackages();

describe('esbuild', () => {
  it('runs the recipe', async () => {
    const app = await newApp(filesAfter('recipes.md', '### esbuild'));
    const { commands, printed } = transcriptAfter('recipes.md', '### esbuild');
    const env = { DATABASE_URL: 'sqlite:ids.db' };
    await app.run(RECIPES_INIT, env);
    expect(await app.run(commands, env)).toBe(printed);
  });

  it('bundles the client and gapless series, which have no driver', async () => {
    const app = await newApp({
      'main.js': `
        import { connect } from 'idmint/client';
        import { gapless } from 'idmint/gapless';
        console.log(typeof connect, gapless('n', { dialect: 'sqlite', pattern: 'INV-{seq}' }).decode('INV-7').kind);`,
    });
    await app.run('npx esbuild main.js --bundle --platform=node --format=esm --outfile=out.js');
    expect(await app.run('rm -r node_modules; node out.js')).toBe('function template\n');
  });

  it.each(['main.mjs', 'main.cjs'])("leaves MongoDB's driver out of %s, and says to install it", async (main) => {
    const load = main === 'main.mjs' ? "import { openMint } from 'idmint';" : "const { openMint } = require('idmint');";
    const app = await newApp({
      [main]: `${load} openMint({ store: 'mongodb://127.0.0.1:${await freePort()}/ids' })
        .catch((error) => console.log(error.code, error.message));`,
    });
    // No package can be found from there.
    const bundle = join(tempFolder(), 'out.cjs');
    await app.run(`npx esbuild ${main} --bundle --platform=node --outfile=${bundle}`);
    expect(await app.run(`node ${bundle}`)).toMatch(/^INVALID_CONFIG .*npm install mongodb@7/);
  });

  it("refuses another major version of MongoDB's driver, which the install allows", async () => {
    const app = await newApp({
      'main.cjs': `require('idmint').openMint({ store: 'mongodb://127.0.0.1:${await freePort()}/ids' })
        .catch((error) => console.log(error.code, error.message));`,
      'out/node_modules/mongodb/index.js': `exports.MongoClient = class {
        options = { metadata: { driver: { version: '6.22.0' } } };
      };`,
    });
    await app.run('npx esbuild main.cjs --bundle --platform=node --outfile=out/main.cjs');
    expect(await app.run('node out/main.cjs')).toMatch(/^INVALID_CONFIG .*version 6.22.0, and idmint needs 7/);
  });

  // The URLs name no server: a driver that did load would refuse them.
  it.each([
    ['esm', 'sqlite:ids.db', '@photostructure/sqlite'],
    ['esm', 'postgres:', 'pg'],
    ['esm', 'mysql:', 'mysql2'],
    ['esm', 'zookeeper:', 'node-zookeeper-client'],
    ['cjs', 'sqlite:ids.db', '@photostructure/sqlite'],
  ])('says what to mark external, each time that an %s bundle opens %s', async (format, store, driver) => {
    const app = await newApp({
      'package.json': {},
      'main.mjs': `
        import { MintError, openMint } from 'idmint';
        const describe = (error) => [error instanceof MintError, error.code, error.message, 'cause' in error];
        const open = () => openMint({ store: '${store}' }).catch(describe);
        open().then(async (first) => console.log(JSON.stringify([first, await open()])));`,
    });
    const bundle = format === 'esm' ? 'out.mjs' : 'out.cjs';
    await app.run(`npx esbuild main.mjs --bundle --platform=node --format=${format} --outfile=${bundle}`);

    const advice = expect.stringMatching(`driver ${driver} could not be loaded.*--external:idmint`);
    const refusal = [true, 'INVALID_CONFIG', advice, true];
    expect(JSON.parse(await app.run(`node ${bundle}`))).toEqual([refusal, refusal]);
  });
});

describe('Next.js', { timeout: 600_000 }, () => {
  const { 'next.config.js': recipeConfig, ...routes } = filesAfter('recipes.md', '### Next.js');

  /** Builds the recipe's route with a config. Gives a function that serves the result from another folder. */
  async function build(config) {
    const app = await newApp({
      ...routes,
      'given.config.js': config,
      // agentUpgrade is its update check.
      'next.config.js': `import given from './given.config.js';
        export default { ...given, outputFileTracingRoot: '${FRAMEWORKS}', experimental: { agentUpgrade: false } };`,
    });
    await app.run('npx next build');

    return async function serve(store) {
      const server = new Server();
      onTestFinished(() => server.stop());
      cpSync(join(app.folder, '.next/standalone'), server.folder, { recursive: true, verbatimSymlinks: true });

      const port = await freePort();
      const env = { ...OFFLINE, HOSTNAME: '127.0.0.1', PORT: port, DATABASE_URL: store };
      const main = join(relative(FRAMEWORKS, app.folder), 'server.js');
      await server.start(process.execPath, [main], { env, ready: () => accepts(port) });
      return { server, post: () => fetch(`http://127.0.0.1:${port}/orders`, { method: 'POST' }) };
    };
  }

  describeWith(postgresPrograms, 'with the settings of the recipe', () => {
    it('mints from PostgreSQL and from SQLite', async () => {
      const postgres = await startPostgres();
      onTestFinished(() => postgres.stop());
      const serve = await build(recipeConfig);

      for (const store of [await postgres.newDatabase(), `sqlite:${tempFolder()}/ids.db`]) {
        await commandLine().output(['init', '--store', store]);
        const { server, post } = await serve(store);
        const replies = [await (await post()).text(), await (await post()).text()];
        expect(replies, server.log).toEqual(['{"id":"1"}', '{"id":"2"}']);
      }
    });
  });

  it('says what to mark external without them', async () => {
    const serve = await build("export default { output: 'standalone' };");
    const { server, post } = await serve('sqlite:ids.db');
    expect((await post()).status).toBe(500);
    await expect.poll(() => server.log).toMatch(/MintError.*could not be loaded.*serverExternalPackages: \['idmint'\]/);
  });
});
