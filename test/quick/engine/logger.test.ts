import { setImmediate as turn } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { openMint } from '../../../src/index.js';

const FAULTS = {
  throws() {
    throw new Error('The disk is full.');
  },
  rejects: () => Promise.reject(new Error('The collector is away.')),
  'never resolves': () => new Promise(() => {}),
};

it.each(Object.keys(FAULTS))('mints with no gap through a logger that %s', async (fault) => {
  const unhandled = [];
  const note = (error) => unhandled.push(error);
  process.on('unhandledRejection', note);
  onTestFinished(() => void process.off('unhandledRejection', note));
  function log(_fields, message) {
    this.messages.push(message);
    return FAULTS[fault]();
  }
  const logger = { messages: [], debug: log, info: log, warn: log, error: log };

  const mint = await openMint({ store: 'memory:', logger, keys: { orders: {}, events: { kind: 'snowflake' } } });
  expect(await mint.take('orders', 2)).toEqual(['1', '2']);
  expect(await mint.next('events')).toMatch(/^\d+$/);
  await mint.close();
  await turn();
  expect(logger.messages).toContain('reserved');
  expect(unhandled).toEqual([]);
});
