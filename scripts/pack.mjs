// Packs what is in dist as idmint, @idmint/client and @idmint/gapless.
//   node scripts/pack.mjs [FOLDER]
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import ts from 'typescript';
import { build } from 'vite';

const destination = resolve(process.argv[2] ?? '.');
// With its scripts, npm would build again, under any test that is using dist.
const { scripts, ...idmint } = JSON.parse(readFileSync('package.json', 'utf8'));

await pack(idmint, [...idmint.files, 'README.md']);
await packEntryPoint('client', 'A client of idmint servers, which hand out IDs that never repeat');
await packEntryPoint('gapless', 'Invoice numbers with none missing, taken in your own transaction');

/** Makes `idmint/NAME` a package of its own, with its README and only the code that it uses. */
async function packEntryPoint(name, description) {
  const { version, license, type, engines, exports, dependencies } = idmint;
  const entryPoint = exports[`./${name}`];
  const manifest = {
    name: `@idmint/${name}`,
    version,
    description,
    license,
    type,
    engines,
    main: entryPoint.require.default,
    types: entryPoint.require.types,
    exports: { '.': entryPoint, './package.json': './package.json' },
    dependencies: { 'fastest-levenshtein': dependencies['fastest-levenshtein'] },
  };

  const types = filesReached('dist', `${name}/index.d.ts`).flatMap((file) => [`dist/${file}`, `dist/cjs/${file}`]);
  await pack(manifest, [...types, 'dist/cjs/package.json'], async (folder) => {
    cpSync(`src/${name}/README.md`, join(folder, 'README.md'));
    await bundle(name, manifest, folder);
  });
}

/** One file for each module format. As many small modules, the code would take three times as much of a user's disk. */
function bundle(name, { dependencies }, folder) {
  const output = (format, dir) => ({ format, dir: join(folder, dir, name), entryFileNames: 'index.js' });
  const rolldownOptions = {
    input: `dist/${name}/index.js`,
    external: Object.keys(dependencies),
    output: [output('es', 'dist'), output('cjs', 'dist/cjs')],
  };
  return build({ configFile: false, logLevel: 'warn', build: { ssr: true, emptyOutDir: false, rolldownOptions } });
}

/** The files of `folder` that `entry` imports, however indirectly, and itself. */
function filesReached(folder, entry) {
  const program = ts.createProgram([join(folder, entry)], { module: ts.ModuleKind.NodeNext, noLib: true, types: [] });
  const files = program.getSourceFiles().map(({ fileName }) => relative(folder, fileName));
  return files.filter((file) => !file.startsWith('..'));
}

async function pack(manifest, paths, addFiles = async () => {}) {
  const folder = mkdtempSync(join(tmpdir(), 'idmint-pack-'));
  try {
    for (const path of [...paths, 'LICENSE']) cpSync(path, join(folder, path), { recursive: true });
    await addFiles(folder);
    writeFileSync(join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);

    const options = { cwd: folder, stdio: 'inherit' };
    execFileSync('npm', ['pack', '--loglevel=warn', '--pack-destination', destination], options);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
