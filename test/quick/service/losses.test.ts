import { expect, it } from 'vitest';
import { addLosses } from '../../../src/server/figures/losses.js';

it.each([
  ['one loss that three workers found', [[0], [1], [2]], 1],
  ['a loss for each of two workers', [[0], [600]], 2],
  ['two losses, of which both workers found one', [[0, 600], [601]], 2],
  ['two losses in quick succession', [[0, 3], [1]], 2],
  ['none', [[], []], 0],
])('counts %s', (_, secondsByWorker, count) => {
  const reports = secondsByWorker.map((all) => ({
    store: 'a',
    count: all.length,
    foundAtMs: all.map((s) => s * 1000),
  }));
  expect(reports.reduce(addLosses).count).toBe(count);
});
