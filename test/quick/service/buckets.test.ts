import { expect, it } from 'vitest';
import { Allowance } from '../../../src/server/limits/allowance.js';
import { Buckets } from '../../../src/server/limits/buckets.js';

const exactly = (count) => ({ least: count, most: count, ifSpare: count });

function start() {
  const clock = { ms: 0 };
  const buckets = new Buckets(() => clock.ms);
  const draw = (wish, perMinute = 600) => buckets.draw({ bucket: 'a', perMinute, returned: 0, ...wish });
  return { clock, buckets, draw };
}

it("holds a minute's worth, fills evenly, and says when there will be room", async () => {
  const { clock, draw } = start();
  expect(await draw(exactly(600))).toEqual({ granted: 600, waitMs: 0 });
  expect(await draw(exactly(30))).toEqual({ granted: 0, waitMs: 3000 });
  clock.ms = 3000;
  expect(await draw(exactly(30))).toEqual({ granted: 30, waitMs: 0 });
  clock.ms = 3_600_000;
  expect((await draw({ least: 1, most: 5000, ifSpare: 5000 })).granted).toBe(600);
});

it('spares only its upper half, and no crumbs', async () => {
  const { clock, draw } = start();
  const ahead = { least: 0, most: 0, ifSpare: 1000 };
  expect((await draw(ahead)).granted).toBe(300);
  clock.ms = 900;
  expect((await draw(ahead)).granted).toBe(0);
  clock.ms = 1000;
  expect((await draw(ahead)).granted).toBe(10);
  expect((await draw(exactly(300))).granted).toBe(300);
});

it('keeps what was used when the limit changes, and owes no more than a minute', async () => {
  const { draw } = start();
  await draw(exactly(500));
  expect((await draw({ least: 1, most: 1000, ifSpare: 1000 }, 1000)).granted).toBe(500);
  expect(await draw(exactly(10), 10)).toEqual({ granted: 0, waitMs: 60_000 });
});

it('gives workers the limit between them, however unevenly they ask', async () => {
  const { buckets } = start();
  const workers = [0, 1, 2, 3].map(() => new Allowance('a', 60_000, buckets));
  const take = async (worker, count) => (await workers[worker].take(exactly(count))).granted;

  const grants = await Promise.all(Array.from({ length: 400 }, (_, i) => take(i % 4, 1)));
  grants.push(await take(0, 59_000));
  for (let i = 0; i < 2000; i++) grants.push(await take(i % 4, 1));
  expect(grants.reduce((sum, granted) => sum + granted)).toBe(60_000);
});
