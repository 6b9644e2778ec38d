import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeSnowflake, encodeSnowflake, readLayout, resolveLayout } from '../../../src/core/layout.js';

const baidu = { epoch: 1474300800000, unitMs: 1000, timeBits: 29, nodeBits: 21, sequenceBits: 13 };

// From Wikipedia's "Snowflake ID", Discord's API reference and the README of baidu/uid-generator.
test.each([
  ['twitter', 1541815603606036480n, '2022-06-28T16:07:40.105Z', 378, 0],
  ['leaf', 1541815603606036480n, '2022-06-28T16:07:40.105Z', 378, 0],
  ['discord', 175928847299117063n, '2016-04-30T11:18:25.796Z', 32, 7],
  [baidu, 180363646902239241n, '2017-01-19T04:15:46Z', 4, 9],
])('layout %j reads and writes the published ID %s', (name, id, iso, node, sequence) => {
  const layout = resolveLayout(readLayout(name));
  expect(decodeSnowflake(layout, `${id}`)).toEqual({ time: new Date(iso), node, sequence });
  expect(encodeSnowflake(layout, (Date.parse(iso) - layout.epoch) / layout.unitMs, node, sequence)).toBe(id);
});

test('sonyflake puts 8 bits of sequence above 16 of node', () => {
  expect(encodeSnowflake(resolveLayout('sonyflake'), 1, 2, 3)).toBe(0x01_03_0002n);
});

test('the last ID of js-safe is the last safe integer', () => {
  expect(encodeSnowflake(resolveLayout('js-safe'), 2 ** 38 - 1, 127, 255)).toBe(BigInt(Number.MAX_SAFE_INTEGER));
});

test('any accepted layout decodes what it encodes, within 63 bits, and orders IDs by time', () => {
  const layouts = fc
    .record({
      epoch: fc.nat(2e9),
      unitMs: fc.integer({ min: 1, max: 1000 }),
      timeBits: fc.integer({ min: 1, max: 42 }),
      nodeBits: fc.nat(30),
      sequenceBits: fc.nat(30),
      nodeLast: fc.boolean(),
    })
    .map((layout) => ({ ...layout }));
  const field = fc.oneof(fc.constantFrom(0n, -1n), fc.bigInt(0n, 2n ** 42n));
  const property = fc.property(layouts, field, field, field, (given, ...drawn) => {
    const widths = [given.timeBits, given.nodeBits, given.sequenceBits];
    if (widths[0] + widths[1] + widths[2] > 63) return void expect(() => readLayout(given)).toThrow('at most 63');
    const layout = resolveLayout(readLayout(given));
    const [tick, node, sequence] = drawn.map((value, at) => Number(BigInt.asUintN(widths[at], value)));
    const id = encodeSnowflake(layout, tick, node, sequence);
    expect(decodeSnowflake(layout, id)).toEqual({ time: new Date(given.epoch + tick * given.unitMs), node, sequence });
    expect(id).toBeLessThan(2n ** 63n);
    expect(id).toBeLessThan(encodeSnowflake(layout, tick + 1, 0, 0));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
