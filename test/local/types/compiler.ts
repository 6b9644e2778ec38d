// The TypeScript compiler, run on programs that import a built package from their own node_modules.
import { cpSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { tempFolder } from '../../harness/folders.js';
import { sh } from '../../harness/shell.js';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const SETTINGS = { strict: true, declaration: true, module: 'nodenext', target: 'esnext', types: [] };

/** The faults in `files`, a map of names to text, each as `{ place: 'name:line', message }`. */
export function compile(files, { from = ROOT, settings = {} } = {}) {
  const folder = tempFolder();
  // A copy, as behind a link the compiler could name types that the package does not export.
  for (const part of ['package.json', 'dist']) {
    cpSync(join(from, part), join(folder, 'node_modules/idmint', part), { recursive: true });
  }
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);

  const { options } = ts.convertCompilerOptionsFromJson(
    { ...SETTINGS, skipDefaultLibCheck: true, ...settings },
    folder,
  );
  const program = ts.createProgram(
    Object.keys(files).map((name) => join(folder, name)),
    options,
  );
  return ts.getPreEmitDiagnostics(program).map(({ file, start, messageText }) => ({
    place: file && `${relative(folder, file.fileName)}:${file.getLineAndCharacterOfPosition(start).line + 1}`,
    message: ts.flattenDiagnosticMessageText(messageText, ' '),
  }));
}

/** A folder with the files of `commit`, and its declarations in `dist`. */
export async function declarationsOf(commit) {
  const folder = tempFolder();
  await sh(ROOT, `git archive ${commit} | tar -x -C "${folder}"; ln -s "$PWD/node_modules" "${folder}"`);
  await sh(folder, 'node_modules/.bin/tsc --emitDeclarationOnly --noCheck');
  return folder;
}
