import { inspect } from 'node:util';
import { FF1 } from '@noble/ciphers/ff1.js';
import { describe, expect, it } from 'vitest';
import { aes } from '../../../src/engine/keys/aes.js';
import { Cursor } from '../../../src/minting/cursor.js';
import { ScrambledValues } from '../../../src/minting/scrambled-values.js';
import { Rig, span, times } from '../../harness/rig.js';

/** `batches` notes the size of each call to the cipher, from after `expected` was worked out. */
function scrambling(values) {
  const batches = [];
  const cipher = aes('00'.repeat(32));
  const counted = (blocks) => {
    batches.push(blocks.length / 16);
    return cipher(blocks);
  };
  const scrambled = new ScrambledValues(counted, { radix: 10, width: 8 });
  const expected = scrambled.of('', values);
  batches.length = 0;
  return { scrambled, expected, batches };
}

describe('scrambling ahead', () => {
  it('encrypts the values of the cursor together', () => {
    const { scrambled, expected, batches } = scrambling(span(1, 300).map(BigInt));

    const cursor = new Cursor();
    cursor.open(1n, 300);
    expect(times(300, () => scrambled.next('', cursor))).toEqual(expected);
    expect(batches).toEqual(times(20, () => 256));
  });

  it('doubles a batch while values come one by one in a row, and starts small after a jump', () => {
    const values = [...span(1, 7), 50, 99_999_997, 99_999_998, 99_999_999].map(BigInt);
    const { scrambled, expected, batches } = scrambling(values);

    const cursor = new Cursor();
    const alone = (value) => {
      cursor.open(value, 1);
      return scrambled.next('', cursor);
    };
    expect(values.map(alone)).toEqual(expected);
    expect(batches).toEqual([1, 2, 4, 1, 1, 2].flatMap((size) => times(10, () => size)));
  });

  it('shows only values that are held, through takes, an advance, a snapshot and midnight', async () => {
    const rig = new Rig({ now: '2026-12-25T12:00Z' });
    rig.stopClock();
    const pattern = '{date:yyMMdd}-{seq:8:scrambled}';
    const mint = await rig.open({ keys: { k: { kind: 'template', pattern, step: 5000, maxStep: 5000 } } });
    const [, secret] = /"secret":"(\w{64})"/.exec(inspect(rig.data, { depth: null }));

    const unscrambled = (id) => {
      const [day, digits] = id.split('-');
      const ff1 = FF1(10, Buffer.from(secret, 'hex'), Buffer.from(day.match(/../g).join('/')));
      return `${Number(ff1.decrypt(Array.from(digits, Number)).join(''))}`;
    };
    const oneByOne = async (count) => {
      const values = [];
      while (values.length < count) values.push(unscrambled(await mint.next('k')));
      return values;
    };

    expect(await oneByOne(300)).toEqual(span(1, 300));
    expect((await mint.take('k', 5)).map(unscrambled)).toEqual(span(301, 5));
    expect((await Promise.all(times(300, () => mint.next('k')))).map(unscrambled)).toEqual(span(306, 300));

    await mint.keys.advance('k', 620);
    expect(await oneByOne(50)).toEqual(span(621, 50));

    const reserved = BigInt((await mint.keys.counter('k')).maxId);
    await mint.afterSnapshot();
    expect(await oneByOne(50)).toEqual(span(reserved + 1n, 50));

    rig.skip(86_400_000);
    expect(await oneByOne(50)).toEqual(span(1, 50));
  });
});
