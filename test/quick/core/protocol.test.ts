import { expect, it } from 'vitest';
import { storeTermOf } from '../../../src/core/protocol.js';

it("gives each state of a store's databases a term of its own", () => {
  const states = ['', 'fenced', 'r1', 'r2'];
  const all = states.flatMap((a) => states.flatMap((b) => states.map((c) => storeTermOf([a, b, c]))));
  expect(new Set(all).size).toBe(states.length ** 3);
});
