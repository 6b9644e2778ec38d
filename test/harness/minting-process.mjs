// The child's side of processes.ts. An uncaught error or rejection ends it, as it would a user's program.
import { runInThisContext } from 'node:vm';
import { startLoad } from './load.mjs';

const { openMint } = await import(process.env.LIBRARY_UNDER_TEST ?? '../../dist/index.js');
const warnings = [];
const note = (fields, message) => warnings.push({ ...fields, message });
const logger = { debug() {}, info() {}, warn: note, error: note };
const strategies = { tagged: ({ index }) => `T${index}` };
let stopLoad;

const scope = {
  mint: undefined,
  warnings,
  /** With `urls`, its `mint` is a client of those servers. */
  async open({ urls, ...options }) {
    scope.mint = urls
      ? (await import('../../dist/client/index.js')).connect({ urls, timeoutMs: options.timeoutMs })
      : await openMint({ initialize: true, ...options, logger, strategies });
  },
  load(journal, plans) {
    stopLoad = startLoad(scope.mint, journal, plans);
  },
  async close() {
    await stopLoad?.();
    await scope.mint?.close();
  },
};

process.on('disconnect', () => process.exit());
process.on('message', async ({ call, source, args }) => {
  try {
    process.send({ call, value: await runInThisContext(`(${source})`)(scope, ...args) });
  } catch (error) {
    process.send({ call, error: { code: error.code, message: error.message } });
  }
});
