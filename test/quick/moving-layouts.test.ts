import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { checkLayoutIsAbove, decodeSnowflake, endMs, readLayout, resolveLayout } from '../../src/core/layout.js';

const PAGE = readFileSync(new URL('../../docs/moving.md', import.meta.url), 'utf8');
const NOW = Date.UTC(2027, 0);
const ms = BigInt(NOW);

// What each system gives at that time on worker 5 with sequence 7, by its own arithmetic.
it.each([
  ['MyBatis-Plus', ((ms - 1288834974657n) << 22n) | (5n << 12n) | 7n],
  ['Instagram', ((ms - 1314220021721n) << 23n) | (5n << 10n) | 7n],
  ['yitter', ((ms - 1582136402000n) << 12n) + (5n << 6n) + 7n],
  ['Baidu', ((ms / 1000n - 1474300800n) << 34n) | (5n << 13n) | 7n],
])('the layout that the docs give for %s reads its IDs and goes on above them', (system, id) => {
  const [, text, year] = new RegExp(`^\\| ${system}.*\\| \`(.*)\` +\\| (\\d+)`, 'm').exec(PAGE);
  const layout = resolveLayout(readLayout(parse(text)));
  expect(decodeSnowflake(layout, id)).toEqual({ time: new Date(NOW), node: 5, sequence: 7 });
  expect(new Date(endMs(layout)).getUTCFullYear()).toBe(Number(year));

  checkLayoutIsAbove(layout, `${id}`, NOW + layout.unitMs);
  const later = { ...layout, epoch: layout.epoch + 60_000 };
  expect(() => checkLayoutIsAbove(later, `${id}`, NOW + layout.unitMs)).toThrow('not above');
});
