import fc from 'fast-check';
import { expect, test } from 'vitest';
import { scramble } from '../../../src/core/scramble.js';

// The key of NIST's FF1 samples for AES-256.
const secret = '2b7e151628aed2a6abf7158809cf4f3cef4359d8d580aa4f7f036d6f04fc6a94';

test("it is FF1, with the scope as the tweak: NIST's samples 7 and 8", () => {
  expect(scramble('0123456789', secret, '')).toBe('6657667009');
  expect(scramble('0123456789', secret, '9876543210')).toBe('1001623463');
});

test('its outputs never change, as issued IDs depend on them', () => {
  const inputs = [
    ['000001', ''],
    ['999999', ''],
    ['00000001', 'acme/2026'],
    ['00000001', 'acme/2027'],
    ['1'.padStart(32, '0'), 'x'],
  ];
  expect(inputs.map(([digits, scope]) => scramble(digits, secret, scope))).toMatchInlineSnapshot(`
    [
      "478044",
      "334546",
      "37173939",
      "31045195",
      "59075623921113649649669744833690",
    ]
  `);
});

test('it permutes all strings of three digits, under any secret and scope', () => {
  const all = Array.from({ length: 1000 }, (_, n) => `${n}`.padStart(3, '0'));
  const property = fc.property(fc.uint8Array({ minLength: 32, maxLength: 32 }), fc.string(), (key, scope) => {
    const scrambled = all.map((digits) => scramble(digits, Buffer.from(key).toString('hex'), scope));
    expect(scrambled).not.toEqual(all);
    expect(scrambled.sort()).toEqual(all);
  });
  fc.assert(property, { seed: 1, numRuns: 3 });
});

test('it keeps the width and never joins two values at six digits, where chance would join about 18', () => {
  const scrambled = Array.from({ length: 6000 }, (_, n) => scramble(`${n}`.padStart(6, '0'), secret, 'acme'));
  expect(new Set(scrambled.filter((text) => /^\d{6}$/.test(text))).size).toBe(6000);
});
