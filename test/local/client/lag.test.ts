import { describe, expect, it } from 'vitest';
import { newParts } from '../../../src/client/parts.js';
import { RemoteKey } from '../../../src/client/remote-key.js';
import { define } from '../../../src/core/keys/definition.js';
import { newContext } from '../../../src/minting/context.js';
import { systemHost } from '../../../src/runtime/host.js';
import { outcome } from '../../harness/rig.js';

/** What a key gives after each of `polls`, a second apart. Each range is the next thousand. */
async function after(polls) {
  let [now, granted] = [0, 0];
  const host = { ...systemHost, monotonicMs: () => now };
  const requests = {
    send: async ({ read }) => read({ ranges: [{ first: `${granted++ * 1000 + 1}`, last: `${granted * 1000}` }] }),
  };
  const parts = { ...newParts({}, newContext({ host, timeoutMs: 60_000, background: true })), requests };
  const news = (fields) => ({ definition: define({}), retired: false, past: -1n, term: 'a', ...fields });
  const key = new RemoteKey('k', news(), parts);
  await key.minter.fill();
  const results = [];
  for (const poll of polls) {
    now += 1000;
    key.follow(news(poll));
    results.push(await outcome(key.generator('number').next()));
  }
  return results;
}

describe('a client whose servers lag each other', () => {
  const [old, retired, revived] = [{}, { retired: true, term: 'r' }, { term: 'b' }];

  it('drops what it holds once for one change, however long the lag lasts', async () => {
    const polls = [revived, old, revived, old, revived, old, revived, old];
    expect(await after(polls)).toEqual([1001, 1002, 1003, 1004, 1005, 1006, 1007, 1008]);
  });

  it('stays retired, and then stays revived', async () => {
    expect(await after([retired, old, retired, revived, retired, revived])).toEqual([
      ...['KEY_RETIRED', 'KEY_RETIRED', 'KEY_RETIRED'],
      ...[1001, 1002, 1003],
    ]);
  });

  it('stays above an advance', async () => {
    expect(await after([{ past: 500n }, old, { past: 100n }])).toEqual([501, 502, 503]);
  });

  it('believes an earlier state once the later one is no longer reported', async () => {
    expect(await after([retired, old, old, old, old])).toEqual([...Array(4).fill('KEY_RETIRED'), 1001]);
  });

  it('believes at once an earlier state that comes back long after', async () => {
    expect(await after([revived, revived, revived, revived, old])).toEqual([1001, 1002, 1003, 1004, 2001]);
  });
});
