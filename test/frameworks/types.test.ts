// The programs of test/local/types, compiled against the packed tarballs by this package's older TypeScript.
import { readdirSync, readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { installPackages } from './apps.js';

const PROGRAMS = new URL('../local/types/programs/', import.meta.url);
const SETTINGS = { strict: true, declaration: true, skipDefaultLibCheck: true, target: 'esnext', types: [] };
const { newApp } = installPackages();

/** In the folder `small` they import the two small packages, so that keys pass from one package to another. */
function programs() {
  const files = {};
  for (const name of readdirSync(PROGRAMS)) {
    files[name] = readFileSync(new URL(name, PROGRAMS), 'utf8');
    files[`small/${name}`] = files[name].replaceAll("from 'idmint/", "from '@idmint/");
  }
  return files;
}

it.each([
  ['nodenext', 'nodenext'],
  ['esnext', 'node'],
])('checks calls with module %s and moduleResolution %s', async (module, moduleResolution) => {
  const compilerOptions = { ...SETTINGS, module, moduleResolution };
  const app = await newApp({ ...programs(), 'tsconfig.json': { compilerOptions } });
  // An unused `@ts-expect-error` is a fault too.
  expect(await app.run('npx tsc || true')).toBe('');
});

it("opens a mint from CommonJS with the keys of each entry point's defineKeys", async () => {
  const app = await newApp({
    'package.json': {},
    'tsconfig.json': { compilerOptions: { strict: true, module: 'commonjs', target: 'es2022', types: ['node'] } },
    'main.ts': `
      import * as client from '@idmint/client';
      import * as gapless from '@idmint/gapless';
      import { defineKeys, openMint } from 'idmint';

      const keys = {
        ...defineKeys({ orders: {} }),
        ...client.defineKeys({ seats: { scoped: true, start: 5 } }),
        ...gapless.defineKeys({ bills: { kind: 'template', pattern: '{shop}-{seq}' } }),
      };
      openMint({ store: 'memory:', keys }).then(async (mint) => {
        console.log(await mint.next('orders'), await mint.next('seats', { scope: 'acme' }));
        console.log(await mint.next('bills', { params: { shop: 'x' } }));
        // @ts-expect-error
        console.log(await mint.next('ordres').catch((error) => error.code));
      });`,
  });
  expect(await app.run('npx tsc; node --no-experimental-require-module main.js')).toBe('1 5\nx-1\nUNKNOWN_KEY\n');
});
