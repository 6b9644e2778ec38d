import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Stripes } from '../../../src/core/stripes.js';

const shapes = fc.record({
  start: fc.constantFrom(0n, 1n, 977n, 2n ** 63n - 1000n),
  width: fc.integer({ min: 1, max: 9 }),
  lanes: fc.integer({ min: 1, max: 6 }),
});
const seeded = { seed: 1, numRuns: 150 };

/** Deals three rounds of IDs to the lanes one by one, with no arithmetic in common with `Stripes`. */
function forEachLane(check: (stripes: Stripes, ids: bigint[], start: bigint, end: bigint) => void) {
  const property = fc.property(shapes, ({ start, width, lanes }) => {
    const dealt = Array.from({ length: lanes }, () => []);
    let id = start;
    for (let round = 0; round < 3; round++) for (const hand of dealt) for (let n = 0; n < width; n++) hand.push(id++);
    for (const [lane, ids] of dealt.entries()) check(new Stripes(start, width, lanes, lane), ids, start, id);
  });
  fc.assert(property, seeded);
}

test('four lanes of width 100 own 1-100, 101-200, 201-300 and 301-400, and then the first owns 401', () => {
  const lanes = [0, 1, 2, 3].map((lane) => new Stripes(1n, 100, 4, lane));
  expect(lanes.flatMap((lane) => [lane.idOf(1n), lane.idOf(100n)]).join()).toBe('1,100,101,200,201,300,301,400');
  expect(lanes[0].idOf(101n)).toBe(401n);
});

test('the lanes share out every ID once, each in rising order', () => {
  forEachLane((stripes, ids, start) => expect(ids.map((_, n) => stripes.idOf(start + BigInt(n)))).toEqual(ids));
});

test("valueUpTo counts a lane's IDs up to any ID", () => {
  forEachLane((stripes, ids, start, end) => {
    const all = Array.from({ length: Number(end - start) + 2 }, (_, n) => start - 2n + BigInt(n));
    const counts = all.map((id) => BigInt(ids.filter((own) => own <= id).length));
    expect(all.map((id) => stripes.valueUpTo(id) - start + 1n)).toEqual(counts);
  });
});

test('a run is as long as its IDs are consecutive', () => {
  forEachLane((stripes, ids, start) => {
    const lengths = ids.map((first, at) => ids.slice(at).filter((id, n) => id === first + BigInt(n)).length);
    const last = start - 1n + BigInt(ids.length);
    expect(ids.map((_, at) => Number(stripes.runLength(start - 1n + BigInt(at), last)))).toEqual(lengths);
  });
});
