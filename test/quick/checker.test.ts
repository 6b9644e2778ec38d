import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Call, History, type Progress } from '../checker/history.js';

const keys = { plain: {}, rising: { order: 'process', start: 5n, max: 100n }, strict: { order: 'strict' } } as const;
const open = () => new History({ keys, timeoutMs: 100, slackMs: 10 });
const call = (process, key, calledAtMs, returnedAtMs, ids?, more?): Call => ({
  process,
  key,
  calledAtMs,
  returnedAtMs,
  ids,
  ...more,
});

function failed(calls: Call[], progress?: Progress) {
  const history = open();
  for (const one of calls) history.record(one);
  return history.finish(progress).violations.map(({ check }) => check);
}

test('a sound history passes, in whatever order it is recorded', () => {
  const calls = [
    call('a', 'rising', 0, 1, [50n, [51n, 60n], 100n]),
    call('b', 'rising', 2, 9, [[7n, 49n]]),
    call('b', 'rising', 3, 4, [5n]),
    call('a', 'strict', 0, 5, [2n]),
    call('b', 'strict', 4, 6, [1n]),
    call('b', 'strict', 7, 8, [1n], { scope: 'other' }),
    call('a', 'plain', 0, 1, ['x', 'X', 9n, 5n]),
    call('a', 'plain', 2, 112, undefined, { error: 'STORE_UNAVAILABLE' }),
  ];
  const progress = { sinceMs: 0, processes: ['a', 'b'], keys: ['rising', 'strict'] };
  expect(failed(calls, progress)).toEqual([]);
  expect(failed(calls.toReversed(), progress)).toEqual([]);
});

test.each([
  ['repeat', 'a single ID twice', [call('a', 'plain', 0, 1, [1n]), call('b', 'plain', 0, 1, [1n])]],
  ['repeat', 'runs that share an end', [call('a', 'plain', 0, 1, [[1n, 9n]]), call('b', 'plain', 0, 1, [[9n, 20n]])]],
  ['repeat', 'an ID inside a run', [call('a', 'plain', 0, 1, [[1n, 2n ** 63n], 2n ** 60n])]],
  ['repeat', 'a text twice', [call('a', 'plain', 0, 1, ['x1']), call('b', 'plain', 0, 1, ['x1'])]],
  ['rising', 'a fall within a call', [call('a', 'rising', 0, 1, [9n, 8n])]],
  ['rising', 'a fall between calls', [call('a', 'rising', 2, 3, [8n]), call('a', 'rising', 0, 1, [9n])]],
  ['strict', 'a fall between processes', [call('a', 'strict', 0, 1, [9n]), call('b', 'strict', 2, 3, [8n])]],
  ['bounds', 'an ID below start', [call('a', 'rising', 0, 1, [4n])]],
  ['bounds', 'a run past max', [call('a', 'rising', 0, 1, [[99n, 101n]])]],
  ['wait', 'a late ID', [call('a', 'plain', 0, 111, [1n])]],
  ['wait', 'a late call in a spell', [call('a', 'plain', 0, 999, [1n], { waitedMs: 111 })]],
  ['wait', 'a call that never ends', [call('a', 'plain', 0, 5000)]],
  ['error', 'an error without a code', [call('a', 'plain', 0, 1, undefined, { error: 'TypeError: x' })]],
])('the %s check fails on %s', (check, _, calls) => {
  expect(failed(calls)).toEqual([check]);
});

test('the progress check fails on a process that gets only errors once faults stop', () => {
  const calls = [call('a', 'plain', 0, 60, [1n]), call('a', 'plain', 70, 71, [], { error: 'STORE_UNAVAILABLE' })];
  expect(failed(calls, { sinceMs: 50, processes: ['a'], keys: ['plain'] })).toEqual(['progress']);
});

test('a pause excuses only the time that it took, of the process that it stopped', () => {
  const history = open();
  for (const process of ['a', 'b', 'c']) history.record(call(process, 'plain', 100, 1100));
  history.paused('a', 150, 1090);
  history.paused('b', 0, 900);
  expect(history.finish().violations.map(({ message }) => message.slice(0, 13))).toEqual([
    'b waited 200 ',
    'c waited 1000',
  ]);
});

test('it counts the same repeats as a set of every ID does', () => {
  const runs = fc.array(fc.tuple(fc.nat(300), fc.nat(12)), { maxLength: 40 });
  const property = fc.property(runs, (drawn) => {
    const history = open();
    for (const [first, more] of drawn)
      history.record(call('a', 'plain', 0, 1, [[BigInt(first), BigInt(first + more)]]));
    const all = drawn.flatMap(([first, more]) => Array.from({ length: more + 1 }, (_, n) => first + n));
    expect(history.finish()).toMatchObject({ ids: all.length, repeats: all.length - new Set(all).size });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('it finds one repeat among a billion IDs', () => {
  const history = open();
  for (let n = 0n; n < 100_000n; n++) history.record(call('a', 'plain', 0, 1, [[n * 10_001n, n * 10_001n + 9999n]]));
  history.record(call('b', 'plain', 0, 1, [777_777_777n]));
  expect(history.finish()).toMatchObject({ ids: 1_000_000_001, repeats: 1 });
});
