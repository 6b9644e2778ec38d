// What is particular to each language: installing, the README's example, forks, interrupts and argument types.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { tempFolder } from '../../harness/folders.js';
import { CLIENTS, compileJava, JDK, PYTHON_ENV, PYTHONS } from '../../harness/languages.js';
import { describeWith } from '../../harness/needs.js';
import { Rig } from '../../harness/rig.js';
import { sh } from '../../harness/shell.js';

const HERE = dirname(fileURLToPath(import.meta.url));
const TOKEN = 'a-token-for-the-docs';

/** Follows a client's README in a copy of its folder. A comment after a statement is what that prints. */
async function followReadme(language, { before = '', file, command }) {
  const { url } = await new Rig().serve({
    keys: { orders: {}, receipts: { scoped: true }, invoices: { kind: 'template', pattern: '{tenant}-{seq:6}' } },
    server: { tokens: [{ name: 'docs', token: TOKEN, role: 'mint' }] },
  });
  const folder = tempFolder();
  cpSync(join(CLIENTS, language), join(folder, 'clients', language), { recursive: true });
  const readme = readFileSync(join(CLIENTS, language, 'README.md'), 'utf8');
  const [install, example] = Array.from(readme.matchAll(/```\w+\n(.*?)```/gs), ([, code]) => code);
  writeFileSync(join(folder, file), example.replace(/http:\/\/ids-\d:7070/g, url));

  const printed = await sh(folder, `${before}\n{\n${install}} >&2\n${command}`, { IDMINT_TOKEN: TOKEN });
  expect(printed.trim().split('\n')).toEqual(example.match(/(?<=\) {2}# |; \/\/ ).*/g));
  return folder;
}

for (const [name, python] of Object.entries(PYTHONS)) {
  describeWith({ [name]: python }, name, () => {
    it('passes its own cases', async () => {
      const { url } = await new Rig().serve({
        keys: { orders: {}, strict: { strict: true }, receipts: { scoped: true } },
      });
      const report = await sh(HERE, `"${python}" python_cases.py 2>&1`, { ...PYTHON_ENV, IDMINT_URL: url });
      expect(report).toMatch(/^Ran [1-9]\d* tests.*\n\nOK$/m);
    });
  });
}

describeWith({ 'Python 3.10': PYTHONS['Python 3.10'] }, 'the Python package', () => {
  it('installs with pip, with its types, and runs the example', async () => {
    const before = `"${PYTHONS['Python 3.10']}" -m venv fresh; . fresh/bin/activate`;
    const folder = await followReadme('python', { before, file: 'example.py', command: 'python example.py' });

    const { version } = JSON.parse(readFileSync(join(CLIENTS, '../package.json'), 'utf8'));
    const files = await sh(folder, 'cd fresh/lib/python3.10/site-packages; ls -d idmint/py.typed idmint-*');
    expect(files.trim().split('\n').sort()).toEqual([`idmint-${version}.dist-info`, 'idmint/py.typed']);
  });
});

describeWith(JDK, 'Java', () => {
  it('builds a jar and runs the example', async () => {
    await followReadme('java', { file: 'Example.java', command: 'java -cp idmint.jar ../../Example.java' });
  });

  it('passes its own cases', async () => {
    const keys = {
      orders: {},
      strict: { strict: true },
      receipts: { scoped: true },
      events: { kind: 'snowflake' },
      padded: { kind: 'template', pattern: '{seq:6}' },
      last: { start: `${2n ** 63n - 100n}` },
    };
    const { url } = await new Rig().serve({ keys });
    const folder = tempFolder();
    await compileJava(folder, new URL('JavaCases.java', import.meta.url));
    expect(await sh(folder, `java -ea JavaCases ${url} 2>&1`)).toBe('passed\n');
  });
});
