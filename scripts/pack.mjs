// Packs what is in dist as idmint, @idmint/client and @idmint/gapless.
//   node scripts/pack.mjs [FOLDER]
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import ts from 'typescript';

const destination = resolve(process.argv[2] ?? '.');
// With its scripts, npm would build again, under any test that is using dist.
const { scripts, ...idmint } = JSON.parse(readFileSync('package.json', 'utf8'));

pack(idmint, [...idmint.files, 'README.md']);
packEntryPoint('client', 'A client of idmint servers, which hand out IDs that never repeat');
packEntryPoint('gapless', 'Invoice numbers with none missing, taken in your own transaction');

/** Makes `idmint/NAME` a package of its own, with only the files that it uses. */
function packEntryPoint(name, description) {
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

  const code = filesReached('src', `${name}/index.ts`).map((file) => file.replace(/\.ts$/, '.js'));
  const types = filesReached('dist', `${name}/index.d.ts`);
  const bothBuilds = [...code, ...types].flatMap((file) => [`dist/${file}`, `dist/cjs/${file}`]);
  pack(manifest, [...bothBuilds, 'dist/cjs/package.json']);
}

/** The files of `folder` that `entry` imports, however indirectly, and itself. */
function filesReached(folder, entry) {
  const program = ts.createProgram([join(folder, entry)], { module: ts.ModuleKind.NodeNext, noLib: true, types: [] });
  const files = program.getSourceFiles().map(({ fileName }) => relative(folder, fileName));
  return files.filter((file) => !file.startsWith('..'));
}

function pack(manifest, paths) {
  const folder = mkdtempSync(join(tmpdir(), 'idmint-pack-'));
  try {
    for (const path of [...paths, 'LICENSE']) cpSync(path, join(folder, path), { recursive: true });
    writeFileSync(join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);

    const options = { cwd: folder, stdio: 'inherit' };
    execFileSync('npm', ['pack', '--loglevel=warn', '--pack-destination', destination], options);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
