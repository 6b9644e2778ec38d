import { expect, it } from 'vitest';
import { findingsOf } from '../../../src/console/data/findings.js';

/** What the page finds when each of some servers reports its list of lanes. */
function messagesFor(lanesOfEach, losses = []) {
  const hosts = lanesOfEach.map((lanes) => ({
    status: { lanes, failing: [], losses, workers: 1, workersWanted: 1 },
    now: { at: 0 },
  }));
  const history = new Map(hosts.entries());
  return findingsOf({ history, shown: hosts[0], old: false, now: 0 }, {}).map(({ message }) => message);
}

it('tells once of a database that is down, however its servers and lanes word the cause', () => {
  const down = (lane, error) => ({ lane, store: 'a', state: 'down', error });
  const other = (state) => ({ lane: 2, store: 'b', state, error: 'b lost commits.' });
  const first = [down(0, 'a: read failed.'), down(1, 'a: timed out.'), other('up')];
  const second = [down(0, 'a: refused.'), down(1, 'a: refused.'), other('fenced')];
  expect(messagesFor([first, second])).toEqual([
    'Lanes 0, 1 are down. a: refused.',
    'Lane 2 is fenced. b lost commits.',
  ]);
});

it('tells once of a healed loss, with its time, but not beside a fence or after a day', () => {
  const lanes = (state) => [{ lane: 0, store: 'a', witness: 'w', state, error: 'Repair it.' }];
  const losses = (agoMs) => [{ store: 'w', count: 1, agoMs }];
  expect(messagesFor([lanes('up'), lanes('up')], losses(180_000))).toEqual([
    expect.stringMatching(/^w was found behind the other of its pair 1 time, the last 3 min ago.* needs no repair/),
  ]);
  expect(messagesFor([lanes('up'), lanes('fenced')], losses(180_000))).toEqual(['Lane 0 is fenced. Repair it.']);
  expect(messagesFor([lanes('up')], losses(90_000_000))).toEqual([]);
});
