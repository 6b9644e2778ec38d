import { describe, expect, it } from 'vitest';
import { record } from '../../../src/console/history.js';

const key = (name, minted, rate = 0) => ({ name, minted, rate, runwaySeconds: 60, used: 0.25 });
const answer = (minted, server = {}) => ({
  host: 'a',
  port: 1,
  pid: 1,
  workers: 2,
  keys: [key('k', minted)],
  ...server,
});
const replay = (...answers) => answers.reduce((history, status, i) => record(history, status, i * 2), new Map());
const rates = (history, address = 'a:1') => history.get(address).samples.map(({ keys }) => keys.get('k')?.rate);

describe("the console's history", () => {
  it('works out a rate from successive answers', () => {
    expect(rates(replay(answer(1000), answer(1100), answer(1100)))).toEqual([null, 50, 0]);
  });

  it('counts a key from zero when it first appears', () => {
    expect(rates(replay(answer(0, { keys: [] }), answer(10)))).toEqual([undefined, 5]);
  });

  it.each([
    ['b:1', { host: 'b' }],
    ['a:2', { port: 2 }],
  ])('keeps the counters of %s apart', (address, other) => {
    const history = replay(answer(0), answer(9000, other), answer(40), answer(9004, other));
    expect(rates(history)).toEqual([null, 10]);
    expect(rates(history, address)).toEqual([null, 1]);
  });

  it.each([
    ['a restart', answer(500, { pid: 2 })],
    ['a change of workers', answer(500, { workers: 1 })],
    ['a counter that fell', answer(5)],
  ])('leaves a gap at %s', (_, next) => {
    expect(rates(replay(answer(100), next))).toEqual([null, null]);
  });

  it("keeps time in order when the browser's clock goes back", () => {
    const history = record(replay(answer(0), answer(10), answer(20)), answer(30), 1);
    expect(history.get('a:1').samples.map(({ at }) => at)).toEqual([0, 1]);
    expect(rates(history)).toEqual([null, null]);
  });

  it('forgets old samples and silent hosts', () => {
    const history = replay(answer(0, { host: 'b' }), ...Array.from({ length: 400 }, (_, i) => answer(i)));
    expect([...history.keys()]).toEqual(['a:1']);
    expect(rates(history)).toHaveLength(150);
  });

  it('keeps the past of the busiest keys and of the chosen one', () => {
    const keys = Array.from({ length: 5000 }, (_, i) => key(`k${i}`, i, i));
    const { now, samples } = record(new Map(), answer(0, { keys }), 0, 'k7').get('a:1');
    const kept = [...samples[0].keys.keys()];
    expect([now.keys.size, kept.length, kept[0], kept.at(-1)]).toEqual([5000, 101, 'k4999', 'k7']);
  });
});
