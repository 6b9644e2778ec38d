import { Socket } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { Budget } from '../../../src/server/budget/budget.js';
import { Turns } from '../../../src/server/budget/turns.js';

const MB = 1e6;

function start(size = {}) {
  const budget = new Budget(console, { bytes: 100 * MB, connections: 1000, ...size });
  onTestFinished(() => budget.close());
  const open = (name, load = 0) => {
    const holder = budget.open(new Socket(), MB);
    if (name) holder.belongTo({ name });
    holder.count(load);
    return holder;
  };
  return { budget, open, openMany: (count, name) => Array.from({ length: count }, () => open(name)) };
}

const closedOf = (holders) => holders.flatMap(({ socket }, i) => (socket.destroyed ? [i] : []));

it('takes from the token that holds most, although another has the largest connection', () => {
  const { open, openMany } = start();
  const single = open('shop', 30 * MB);
  const many = openMany(70, 'greedy');
  expect([closedOf([single]), closedOf(many)]).toEqual([[], [0, 1, 2, 3, 4, 5]]);
});

it("takes a token's largest connection, and then the one that has been quiet for longest", () => {
  const { budget, open, openMany } = start();
  const holders = [...openMany(90, 'shop'), open('shop', 3 * MB)];
  holders[40].notePassing(1000);
  budget.count(5 * MB);
  expect(closedOf(holders)).toEqual([]);
  budget.count(2 * MB);
  expect(closedOf(holders)).toEqual([0, 40, 90]);
});

it('takes from strangers before a token that holds more, the oldest first', () => {
  const { openMany } = start();
  const callers = openMany(70, 'shop');
  const strangers = openMany(31);
  expect([closedOf(callers), closedOf(strangers)]).toEqual([[], [0, 1, 2, 3, 4, 5]]);
});

it('lets a new connection in when one token has spent the budget', () => {
  const { open, openMany } = start();
  const greedy = openMany(100, 'greedy');
  expect([closedOf([open()]), closedOf(greedy).length]).toEqual([[], 6]);
});

it('keeps to the number of files that it may open', () => {
  const { open, openMany } = start({ connections: 20 });
  const caller = open('shop');
  expect([closedOf(openMany(20)), closedOf([caller])]).toEqual([[0, 1], []]);
});

it('gets back all that a closed connection held, and only once', async () => {
  const { open, openMany } = start();
  const holder = open('shop', 90 * MB);
  await new Promise((resolve) => holder.socket.destroy().once('close', resolve));
  holder.count(-90 * MB);
  const holders = openMany(100, 'shop');
  expect(closedOf(holders)).toEqual([]);
  open('shop');
  expect(closedOf(holders)).not.toEqual([]);
});

it('gives parties their turns in rotation, and the event loop a turn between long jobs', async () => {
  const { open } = start();
  const turns = new Turns();
  const order = [];
  const add = (name) =>
    turns.add(open(name), () => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
      order.push(name);
      setImmediate(() => order.push('-'));
    });
  for (const name of 'aaab') add(name);
  await expect.poll(() => order.join('')).toBe('a-b-a-a-');
});
