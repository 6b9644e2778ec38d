import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { partsOf } from '../../../src/core/template/parts.js';
import { parsePattern } from '../../../src/core/template/pattern.js';
import { blocksAfter } from '../../harness/pages.js';
import { compile, declarationsOf, ROOT } from './compiler.js';

const PROGRAMS = join(ROOT, 'test/local/types/programs');
const EXPECTED_ERROR = /\/\/ @ts-expect-error (.*)/;

const read = (...path) => readFileSync(join(...path), 'utf8');
const programs = Object.fromEntries(readdirSync(PROGRAMS).map((name) => [name, read(PROGRAMS, name)]));

/** The JavaScript examples of a page, as one program. */
function examplesOf(page) {
  const blocks = page.matchAll(/```js\n(.*?)```/gs);
  return Array.from(blocks, ([, code]) => code).join('');
}

/** Only the lines under a `@ts-expect-error` may fail, each with a message that holds the rest of that comment. */
function expectMarkedFaults(files, settings = {}) {
  const wanted = [];
  const unmarked = {};
  for (const name of Object.keys(files).sort()) {
    const lines = files[name].split('\n');
    for (const [index, line] of lines.entries()) {
      const text = EXPECTED_ERROR.exec(line)?.[1];
      if (text) wanted.push({ place: `${name}:${index + 2}`, message: expect.stringContaining(text) });
    }
    unmarked[name] = lines.map((line) => line.replace(EXPECTED_ERROR, '')).join('\n');
  }

  expect(wanted).not.toEqual([]);
  expect(compile(unmarked, { settings })).toEqual(wanted);
}

it('compiles right calls, and refuses wrong ones with a message that says why', () => {
  const inDocs = blocksAfter('library.md', '## Types').map(({ code }) => code);
  expectMarkedFaults({ ...programs, 'docs.ts': inDocs.join('') });
});

it('checks calls alike under a bundler and the stricter settings', () => {
  const { 'keys.ts': keys, 'calls.ts': calls, 'series.ts': series } = programs;
  const stricter = { exactOptionalPropertyTypes: true, noUncheckedIndexedAccess: true };
  const settings = { module: 'preserve', ...stricter };
  expectMarkedFaults({ 'keys.ts': keys, 'calls.ts': calls, 'series.ts': series }, settings);
});

it('reads the same parameters from a pattern as minting does', () => {
  const inDocs = read(ROOT, 'docs/templates.md').match(/(?<=[`'])[^\s`']*\{[^\s`']*\}[^\s`']*(?=[`'])/g);
  const patterns = [
    ...inDocs.flatMap((text) => [text, `${text}/{seq}`]),
    '{{{a}}}-{{b}}-{seq}',
    '{{{{a}}}}{seq}',
    '}}{a:2}{{{seq}',
    '{date:HH:mm}:{date:yyyy}/{a:text:shared}/{seq}',
    '{sequence}-{dates}-{Date}-{node_2}-{checked}-{seq}',
    `${Array.from('abcdefghijklmnop', (name) => `{${name}:1}`).join('')}{seq}`,
    `${'{{'.repeat(95)}{a}-{seq}`,
  ].filter(isValid);
  expect(patterns.length).toBeGreaterThan(40);

  const lines = ["import { defineKeys, openMint } from 'idmint';"];
  for (const pattern of new Set(patterns)) {
    const parts = parsePattern({ pattern });
    const names = partsOf(parts, 'param').map(({ name }) => name);
    const call = (given) =>
      `await mint.next('k', { ${given.length ? `params: { ${given.map((name) => `${name}: ''`)} }` : ''} });`;

    lines.push(`{ const mint = await openMint({ store: '', keys: defineKeys({ k: { pattern: '${pattern}' } }) });`);
    lines.push(call(names));
    for (const name of names)
      lines.push('// @ts-expect-error is missing', call(names.filter((other) => other !== name)));
    if (partsOf(parts, 'date').length === 0) lines.push('// @ts-expect-error date', call([...names, 'date']), '}');
    else lines.push(call([...names, 'date']), '}');
  }
  expectMarkedFaults({ 'patterns.ts': lines.join('\n') });
});

function isValid(pattern) {
  try {
    return parsePattern({ pattern }).length > 0;
  } catch {
    return false;
  }
}

it.each([
  ['1523d65', ['released.ts', 'released-mocks.ts']],
  ['1ee268d', ['released.ts', 'released-mocks.ts', 'released-gapless.ts']],
])("compiles what compiles against the release %s, such as that release's examples", async (commit, names) => {
  const folder = await declarationsOf(commit);
  const files = { 'process.d.ts': 'declare const process: { env: { IDMINT_TOKEN: string } };' };
  for (const name of names) files[name] = programs[name];
  for (const page of ['README.md', ...readdirSync(join(folder, 'docs')).map((name) => `docs/${name}`)]) {
    if (page.endsWith('.md')) files[`${page.replace('/', '-')}.ts`] = examplesOf(read(folder, page));
  }

  // The examples are JavaScript, and some of their lines never passed as TypeScript.
  const before = compile(files, { from: folder }).map(({ place }) => place);
  expect(before.filter((place) => !place.includes('.md.ts'))).toEqual([]);
  expect(compile(files).filter(({ place }) => !before.includes(place))).toEqual([]);
});
