import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import ts from 'typescript';
import { describe, expect, it } from 'vitest';
import { AS_SHIPPED, commandLine } from '../../harness/cli.js';
import { programOf } from '../../harness/pages.js';
import { Rig } from '../../harness/rig.js';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

describe('the examples in', () => {
  it.each([
    'README.md',
    'docs/keys.md',
    'docs/templates.md',
    'docs/library.md',
    'docs/client.md',
    'docs/development.md',
  ])('%s give the results in their comments', async (page) => {
    const token = 'a-token-for-the-docs';
    const { url } = await new Rig().serve({
      keys: ['orders'],
      server: { tokens: [{ name: 'docs', token, role: 'mint' }] },
    });
    const text = readFileSync(ROOT + page, 'utf8');
    const cli = commandLine({}, AS_SHIPPED);
    for (const [, init] of text.matchAll(/^npx idmint (init --store \S+)/gm)) await cli.output(init);

    const script = `process.chdir(process.argv[1]);\n${programOf(text).replace(/http:\/\/ids-\d:7070/g, url)}`;
    const options = { cwd: ROOT, env: { ...process.env, IDMINT_TOKEN: token } };
    await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script, cli.folder], options);
  });
});

it('gives IDs the type that `as` names, in the library and the client', () => {
  const file = `${ROOT}types.mts`.replaceAll('\\', '/');
  const text = `
    import { type IdGenerator, openMint } from 'idmint';
    import { connect } from 'idmint/client';
    await using mint = await openMint({ store: 'memory:', keys: { k: { start: 1n } } });
    await using client = connect({ urls: ['http://localhost:7070'], fetch });
    for (const ids of [mint, client]) {
      const text: string = await ids.next('k', { params: { region: '110105' } });
      const bigints: bigint[] = await ids.take('k', 2, { as: 'bigint' });
      const numbers: IdGenerator<number> = await ids.generator('k', { as: 'number' });
      // @ts-expect-error
      const notANumber: number = await ids.next('k');
      // @ts-expect-error
      const notCertain: number = numbers.tryNext();
    }
    // @ts-expect-error
    await openMint({});`;
  const settings = { strict: true, module: 'nodenext', target: 'esnext', types: [], skipLibCheck: true };
  const { options } = ts.convertCompilerOptionsFromJson(settings, ROOT);
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => (name === file ? text : ts.sys.readFile(name));
  const faults = ts.getPreEmitDiagnostics(ts.createProgram([file], options, host));
  expect(faults.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, ' '))).toEqual([]);
});
