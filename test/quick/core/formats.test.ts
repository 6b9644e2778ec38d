import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { CounterNames } from '../../../src/core/keys/counter-names.js';
import { compare, define, lastValue, snowflakePatternOf, update } from '../../../src/core/keys/definition.js';
import { readNamed } from '../../../src/core/keys/key-fields.js';
import { printingOf } from '../../../src/core/keys/printing.js';
import { call, definitionOf, templateOf } from './templates.js';

describe('a definition', () => {
  it.each([
    ['{date:FFMM}-{seq}', { yearStart: '04-06' }, 'which month'],
    ['{date:yyMM}-{seq}', { yearStart: '04-06', reset: 'year' }, 'month and dd'],
    ['{date:FFDDD}-{seq}', { yearStart: 4 }, 'which day'],
    ['{date:yyyy}Q{date:Q}-{seq}', { yearStart: 2 }, 'which quarter'],
    ['{date:yyyy}Q{date:Q}-{seq}', { yearStart: '04-06' }, 'which quarter'],
    ['Q{date:Q}-{seq}', {}, 'which quarter'],
    ['{date:R}{seq}', { reset: 'never' }, 'both vary in width'],
    ['{date:R}/{seq:3}', { reset: 'never', maxLength: 7 }, 'need 8'],
    ['{seq}', { yearStart: '02-29' }, 'yearStart: '],
    ['{seq}', { yearStart: '13-01' }, 'yearStart: '],
    ['{seq}', { yearStart: '6/4' }, 'written like 04-06'],
    ['{seq}', { dayStart: '24:00' }, 'dayStart: '],
    ['{seq}', { dayStart: 4 }, 'written like 04:00'],
    ['{seq}', { yearOffset: 1.5 }, 'yearOffset: '],
    ['{seq:custom}', {}, 'alphabet: {seq:custom} needs one'],
    ['{seq:base32}', { alphabet: 'AB' }, 'does not use it'],
    ['{seq:custom}', { alphabet: 'ABA' }, 'A twice'],
    ['{seq:custom}', { alphabet: 'A' }, '2 to 62'],
    ['{seq:custom}', { alphabet: 'A-Z' }, 'ASCII letters and digits'],
    ['{seq:6:custom:scrambled}', { alphabet: 'CDFHJ279' }, 'from 7'],
    ['{seq:4:base25:scrambled}', {}, 'from 5'],
    ['{seq:base62:lower}', {}, 'cannot have lower'],
    ['{a:text:digits}-{seq}', {}, 'both text and digits'],
  ])('%s with %j is refused', (pattern, more, problem) => expect(() => definitionOf(pattern, more)).toThrow(problem));

  const plain = definitionOf('{date:yyyyMM}{seq:4:custom}', { alphabet: 'AB' });

  it('has one spelling for each setting', () => {
    const defaults = { alphabet: 'AB', yearStart: '01-01', yearOffset: '0', dayStart: '0:00' };
    expect(definitionOf(plain.pattern, defaults)).toStrictEqual(plain);
    expect(compare('k', plain, readNamed(defaults))).toEqual([]);
    expect(readNamed({ yearStart: '04-01', dayStart: ' 4:00:00' })).toEqual({ yearStart: 4, dayStart: '04:00' });
  });

  it.each([{ yearStart: '04-06' }, { yearOffset: 543 }, { dayStart: '04:00' }, { alphabet: 'BA' }])(
    'freezes %j, which changes what it prints',
    (field) => {
      expect(() => update('k', plain, field)).toThrow('frozen');
      expect(printingOf(define({ ...plain, ...field }))).not.toBe(printingOf(plain));
    },
  );
});

describe('an alphabet', () => {
  it.each([
    ['{seq:3:base25}', {}, 1n, '225'],
    ['{seq:3:base25}', {}, 25n ** 3n - 1n, 'ZZZ'],
    ['{seq:2+:base25}', {}, 625n, '522'],
    ['{seq:base25}', {}, 0n, '2'],
    ['{seq:4:base36:lower}', {}, 35n, '000z'],
    ['{seq:custom}', { alphabet: 'xy' }, 2n ** 63n - 1n, 'y'.repeat(63)],
  ])('%s with %j prints %s as %s, and reads that back', (pattern, more, value, id) => {
    expect(call(templateOf(pattern, more), { value }).id).toBe(id);
    expect(templateOf(pattern, more).decode(id)).toEqual({ seq: id });
  });

  it('sets the last value', () => {
    expect(lastValue(definitionOf('{seq:6:custom}', { alphabet: 'CDFHJ279' }))).toBe(8n ** 6n - 1n);
  });

  it('agrees with BigInt for small values and large ones', () => {
    const template = templateOf('{seq:base36:lower}');
    const property = fc.property(fc.bigInt(0n, 2n ** 63n - 1n), fc.bigInt(0n, 20n), (high, shift) => {
      expect(call(template, { value: high >> shift }).id).toBe((high >> shift).toString(36));
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe('decode', () => {
  it.each([
    ['{seq:8:base32}', 'oIl0-ab cd', { seq: '0110ABCD' }],
    ['LOT-{seq:4:base32:lower}', 'lot-OL - AB', { seq: '01ab' }],
    ['{shop}-{seq:2+:base32}', 'OIL-1-O-l', { shop: 'OIL', seq: '101' }],
    ['{seq:4:base32}{check:mod97-10}', 'OO-OI-95', { seq: '0001', check: '95' }],
    ['{seq:4:base25}', 'bc-df', { seq: 'BCDF' }],
    ['{seq}/{date:R}/{date:yyyy}', '1/viii/2026', { seq: '1', date: 'VIII2026' }],
    ['{constructor}-{seq}', 'a-1', { constructor: 'a', seq: '1' }],
  ])('of %s takes %s', (pattern, id, fields) => expect(templateOf(pattern).decode(id)).toEqual(fields));

  it.each([
    ['{seq:4:base32}', {}, 'AB-C', 'does not fit'],
    ['{seq:4:base25}', {}, 'BCDO', 'does not fit'],
    ['{seq:4:base36}', {}, 'AB-CD', 'does not fit'],
    ['{seq:2+:base25}', {}, '252', 'does not fit'],
    ['{region:6:digits}{seq}', {}, '11O1051', 'does not fit'],
    ['{date:yyyy.R}-{seq}', {}, '2026.IIII-1', 'does not exist'],
    ['{date:yyyy.R.MM}-{seq}', {}, '2026.II.03-1', 'does not exist'],
    ['{date:yyyyQ}-{seq}', {}, '20265-1', 'does not exist'],
    ['{date:yyyyDDD}-{seq}', {}, '2027366-1', 'does not exist'],
    ['{date:yyyyMMdd}-{seq}', { yearOffset: 543 }, '25720229-1', 'does not exist'],
    ['{date:HHmm}-{seq}', {}, '2400-1', 'does not exist'],
  ])('of %s with %j refuses %s', (pattern, more, id, problem) => {
    expect(() => templateOf(pattern, more).decode(id)).toThrow(problem);
  });
});

it('does not forget a day that has yet to end by dayStart', () => {
  const names = new CounterNames(definitionOf('{date:yyyyMMdd}-{seq}', { dayStart: '04:00' }));
  const choose = (time) => names.readChoice({ before: '2027-01-09' }, Date.parse(`2027-01-09T${time}Z`));
  expect(() => choose('03:59')).toThrow('still to come');
  expect(choose('04:00').before).toBe('2027-01-09');
});

describe("a snowflake's pattern", () => {
  const snowflake = (pattern, layout = 'default') => define(readNamed({ kind: 'snowflake', pattern, layout }));

  it.each([
    ['iss_{id:base32:lower}', 'default', 'iss_0000000000010'],
    ['{id:base32}', 'js-safe', '00000000010'],
    ['{{{id}}}!', 'default', '{0000000000000000032}!'],
    ['{id:base62}', 'default', '0000000000W'],
  ])('%s on the layout %s prints 32 as %s', (pattern, layout, id) => {
    expect(snowflakePatternOf(snowflake(pattern, layout)).print(32n)).toBe(id);
  });

  it.each(['a{id}z', '{id:base25}', '{id:base32:lower}', '{id:base36}', '{id:base62}'])(
    '%s sorts as the integers do, and reads them back',
    (text) => {
      const pattern = snowflakePatternOf(snowflake(text));
      const property = fc.property(fc.bigInt(0n, 2n ** 63n - 5001n), fc.bigInt(1n, 5000n), (low, step) => {
        const [first, second] = [pattern.print(low), pattern.print(low + step)];
        expect([first < second, pattern.read(first), pattern.read(second)]).toEqual([true, low, low + step]);
      });
      fc.assert(property, { seed: 1, numRuns: 300 });
    },
  );

  it.each(['iss_8000000000000', 'iss_000000000001', 'bug_0000000000001', 1n])('does not read %s', (id) => {
    expect(() => snowflakePatternOf(snowflake('iss_{id:base32}')).read(id)).toThrow('does not fit');
  });

  it.each([
    ['iss_', 'has no {id}'],
    ['', 'has no {id}'],
    ['{id}{id}', 'appears twice'],
    ['{seq}', 'only field is {id}'],
    ['{id:13:base32}', 'The layout sets its width'],
    ['{id:custom}', 'takes only one of'],
  ])('%j is refused', (pattern, problem) => expect(() => snowflake(pattern)).toThrow(problem));

  it('is frozen, and part of what the key prints', () => {
    expect(() => update('k', snowflake(undefined), { pattern: '{id}' })).toThrow('frozen');
    expect(() => update('k', snowflake('a{id}'), { pattern: 'b{id}' })).toThrow('another prefix');
    expect(new Set([undefined, 'a{id}', 'b{id}'].map((pattern) => printingOf(snowflake(pattern)))).size).toBe(3);
  });
});

it('tells of {name:text} when a plain parameter is refused a value that would fit that', () => {
  const template = templateOf('{tenant}-{seq}');
  expect(() => template.bind({ tenant: 'org_2abc' })).toThrow('{tenant:text}');
  expect(() => template.bind({ tenant: 'a b' })).toThrow(/letters and digits\.$/);
});
