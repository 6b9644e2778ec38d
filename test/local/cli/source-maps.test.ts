import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { commandLine } from '../../harness/cli.js';

it('gives stack traces that name lines of the source, under --enable-source-maps', async () => {
  const cli = commandLine({
    'idmint.yaml': 'strategies: { trace: ./trace.mjs }\nkeys: { traces: { kind: custom, strategy: trace } }',
    'trace.mjs': 'export default () => JSON.stringify(new Error().stack);',
  });
  const stack = await cli.output('next traces', { env: { NODE_OPTIONS: '--enable-source-maps' } });
  expect(stack).toContain('src/minting/printers.ts');
  const [, line] = /printers\.ts:(\d+)/.exec(stack);
  expect(readFileSync('src/minting/printers.ts', 'utf8').split('\n')[line - 1]).toContain('strategy(');
});
