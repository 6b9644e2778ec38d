import { describe, expect, it } from 'vitest';
import { counterName, hasManyCounters } from '../../../src/core/keys/counters.js';
import { compare, define, lastValue, update } from '../../../src/core/keys/definition.js';
import { readNamed } from '../../../src/core/keys/key-fields.js';
import { call, definitionOf, templateOf } from './templates.js';

describe('a pattern', () => {
  it.each([
    ['{seq:3+}', 1n, '001'],
    ['{seq:3+}', 999n, '999'],
    ['{seq:3+}', 1000n, '1000'],
    ['{seq:5:base36}', 35n, '0000Z'],
    ['{seq:5:base36}', 60466175n, 'ZZZZZ'],
    ['{seq:base36}', 0n, '0'],
    ['{seq:base36}', 2n ** 63n - 1n, '1Y2P0IJ32E8E7'],
    ['{seq:2+:base32}', 18n, '0J'],
    ['{seq:base32}', 1234n, '16J'],
    ['{seq:base32}', 27n * 32n + 31n, 'VZ'],
    ['{seq:3:base62}', 35n * 62n + 36n, '0Za'],
    ['{seq:10}{check:mod97}', 120330001n, '012033000146'],
    ['{seq:10}{check:mod97}', 97n, '000000009797'],
    ['{seq:9}{check:mod11}', 261533n, '0002615339'],
    ['{seq:9}{check:mod11}', 6n, '0000000060'],
    ['{seq:9}{check:isbn10}', 80442957n, '080442957X'],
    ['CSQU{seq:6}{check:iso6346}', 305438n, 'CSQU3054383'],
    ['DE{check:iban}37040044{seq:10}', 532013000n, 'DE89370400440532013000'],
    ['DE{check:iban}37040044{seq:10}', 532013001n, 'DE62370400440532013001'],
    ['RF{check:iban}{seq}', 539007547034n, 'RF18539007547034'],
  ])('%s prints %s as %s, and reads that back', (pattern, value, id) => {
    const template = templateOf(pattern);
    expect(call(template, { value }).id).toBe(id);
    expect(id).toContain(template.decode(id).seq);
  });

  it.each([
    ['{seq:5:base36}', 60466175n],
    ['{seq:4:base32:scrambled}', 1048575n],
    ['{seq:2:base62}', 3843n],
    ['{seq:32:base62}', 2n ** 63n - 1n],
    ['{seq:3+}', 2n ** 63n - 1n],
  ])('%s ends at %s', (pattern, last) => expect(lastValue(definitionOf(pattern))).toBe(last));

  it.each([
    '{shop}{date:yy}{seq}',
    '{shop}X{seq}',
    '{node}1{seq}',
    '{a}{b}-{seq:3}',
    '{node}{c:1}X{seq}',
    '{shop}{seq:3+}',
    '{seq:base36}x{node}',
    '{a:text}-{b:text}-{seq}',
    '{a:text}-{seq}-{b:text}',
  ])('%s is refused, as its text splits in two ways', (pattern) => {
    expect(() => templateOf(pattern)).toThrow('both vary in width');
  });

  it.each([
    ['{seq:3:base36:scrambled}', 'from 4'],
    ['{seq:8+:scrambled}', 'from 6'],
    ['{seq:base32:scrambled}', 'from 4'],
    ['{seq:base32:base36}', 'two alphabets'],
    ['{seq:base36:5}', 'a width goes first'],
    ['{code:shared:8}{seq}', 'a width goes first'],
    ['{code:3+}-{seq}', 'from 1 to 32'],
    ['{code:text:text}-{seq}', '"text"'],
    ['{node:shared}-{seq}', 'only a width'],
    ['{date:MMMMM}{seq}', 'not a part of a date'],
    ['{seq}{check:constructor}', 'iso6346'],
  ])('%s is refused with %j', (pattern, advice) => expect(() => templateOf(pattern)).toThrow(advice));
});

describe('a period', () => {
  it.each([
    ['{date:yyyy}-{seq}', { yearStart: 7 }, 'which fiscal year'],
    ['{date:GGGG}-{seq}', { yearStart: 7 }, 'which fiscal year'],
    ['{date:yyyy-ww}-{seq}', {}, 'GGGG'],
    ['{date:yyyy-ww}-{seq}', { reset: 'never' }, 'GGGG'],
    ['{date:ww}-{seq}', {}, 'which week'],
    ['{date:yyMMdd}-{seq}', { reset: 'week' }, 'does not print the week'],
    ['{date:GGGG-MM}-{seq}', {}, 'which month'],
    ['{date:MMdd}-{seq}', { scoped: true }, 'which day'],
  ])('that %s does not decide with %j is refused', (pattern, more, advice) => {
    expect(() => definitionOf(pattern, more)).toThrow(advice);
  });

  it.each([
    ['{date:FF-NN}', { yearStart: 4 }, '2027-03-31', '26-27', '26'],
    ['{date:NNNN}', { yearStart: 10 }, '2026-10-01', '2027', '2026'],
    ['{date:FFFF-NNNN}', {}, '2026-10-01', '2026-2026', '2026'],
    ['{date:FF-NN}', { yearStart: 4 }, '2000-03-31', '99-00', '99'],
    ['{date:yyMM}', { yearStart: 4, reset: 'year' }, '2027-03-31', '2703', '26'],
    ['{date:GGGG-ww}', {}, '2024-12-30', '2025-01', '2025/01'],
    ['{date:GG-ww}', {}, '2021-01-03', '20-53', '20/53'],
    ['{date:GGGG-ww}', { reset: 'year' }, '2027-01-03', '2026-53', '2026'],
    ['{date:yyMMM}', {}, '2026-11-30', '26NOV', '26/11'],
  ])('of %s with %j on %s prints %s and is named %s', (pattern, more, date, text, counter) => {
    const template = templateOf(`${pattern}/{seq}`, more);
    expect(call(template, { params: { date } })).toEqual({ id: `${text}/1`, counter });
    expect(template.decode(`${text}/1`)).toEqual({ date: text, seq: '1' });
  });

  const inShanghai = templateOf('{shop}-{date:yyMMdd}-{seq:2}', { timeZone: 'Asia/Shanghai' });

  it.each([
    [undefined, 'acme/27/01/01'],
    ['2126-12-31', 'acme/26/12/31'],
    ['2026-12-31T23:00', 'acme/26/12/31'],
    ['2026-12-31T15:59:59.999999Z', 'acme/26/12/31'],
    ['2026-12-31T11:00:00-05:00', 'acme/27/01/01'],
    [new Date('2026-12-31T15:59:59Z'), 'acme/26/12/31'],
    [new Date('2026-12-31T16:00:00Z'), 'acme/27/01/01'],
  ])('is read from the date %j in the time zone of the key', (date, counter) => {
    const nowMs = Date.parse('2026-12-31T16:00:00Z');
    expect(call(inShanghai, { params: { shop: 'ACME', date }, nowMs }).counter).toBe(counter);
  });

  it.each([new Date(Number.NaN), new Date(8.64e15), '9999-12-31T23:00Z', '2026-02-30T00:00Z', 1798761600000])(
    'is not read from %j',
    (date) => expect(() => inShanghai.bind({ shop: 'a', date })).toThrow('params.date'),
  );
});

describe('a text parameter', () => {
  const template = templateOf('{series:text}-{seq}');

  it.each(['ΤΠΥ', 'CU2503-12033', 'हिन्दी', '𠮷'.repeat(32), 'a_b.c-'])('may be %s', (series) => {
    expect(template.decode(call(template, { params: { series } }).id)).toEqual({ series, seq: '1' });
  });

  it.each(['', 'a b', 'a/b', '😀', '\ud800', 'é'.repeat(33), new Date(0)])('may not be %j', (series) => {
    expect(() => template.bind({ series })).toThrow('params.series');
  });

  it('is printed in NFC, and counted without regard to case', () => {
    expect(call(template, { params: { series: 'E\u0301ΟΣ' } })).toEqual({ id: 'ÉΟΣ-1', counter: 'éοσ' });
    expect(call(template, { params: { series: 'éος' } }).counter).toBe('éοσ');
  });
});

describe('a scope', () => {
  const sequence = define({ scoped: true });
  const nameOf = (definition, scope) => counterName('k', definition, undefined, { scope }, 0);

  it.each(['kZ', ' a/b ', "'; --", 'e\u0301', '😀'.repeat(128)])('%j names a counter exactly', (scope) => {
    expect(nameOf(sequence, scope)).toBe(scope);
  });

  it.each([
    [42, '42'],
    [-0, '0'],
    [-7, '-7'],
    [2 ** 53 - 1, '9007199254740991'],
    [2n ** 64n, '18446744073709551616'],
  ])('%s names the counter of its decimal text', (scope, text) => expect(nameOf(sequence, scope)).toBe(text));

  it.each([undefined, null, '', 4.2, 2 ** 53, Number.NaN, true, 'a\n', '\0', '\ud800', 'a'.repeat(129)])(
    'may not be %j',
    (scope) => {
      expect(() => nameOf(sequence, scope)).toThrow('scope: ');
      expect(() => templateOf('{seq}', { scoped: true }).bind({}, scope)).toThrow('scope: ');
    },
  );

  it('is refused by a key that is not scoped', () => {
    expect(() => nameOf(define({}), 'a')).toThrow('not scoped');
    expect(() => templateOf('{scope}-{seq}').bind({ scope: 'a' }, 'a')).toThrow('not scoped');
  });

  it('and the parameters may name a counter in 600 bytes, and no more', () => {
    const template = templateOf('{a:text}/{date:yyyy}/{seq}', { scoped: true });
    const scope = '😀'.repeat(128);
    const a = `${'語'.repeat(27)}a`;
    expect(Buffer.byteLength(call(template, { scope, params: { a } }).counter)).toBe(600);
    expect(() => template.bind({ a: `${a}a` }, scope)).toThrow('601 bytes');
  });

  it('gives a key many counters, as a shared parameter does not', () => {
    const definitions = [sequence, definitionOf('{seq}', { scoped: true }), definitionOf('{who:shared}-{seq}')];
    expect(definitions.map(hasManyCounters)).toEqual([true, true, false]);
    expect(sequence.step).toBe(1);
  });
});

describe('maxLength', () => {
  it('refuses the parameters with which any value could pass it', () => {
    const template = templateOf('{series:text}/{seq:3+}', { max: 99_999, maxLength: 9 });
    expect(call(template, { params: { series: '𠮷𠮷𠮷' } }).id).toBe('𠮷𠮷𠮷/001');
    expect(() => template.bind({ series: 'ABCD' })).toThrow('can have 10 characters');
  });

  it.each([
    ['{seq}', 'set max'],
    ['{seq:3+}', 'set max'],
    ['INV-{a}-{seq:11}', 'need 17'],
    ['{node}-{seq:6}', 'need 17'],
  ])('of 16 is refused for %s', (pattern, advice) => {
    expect(() => definitionOf(pattern, { maxLength: 16 })).toThrow(advice);
  });

  it('lets max rise only within its digits', () => {
    const stored = definitionOf('{a}-{seq}', { max: 500, maxLength: 16 });
    expect(update('k', stored, { max: '999' }).max).toBe('999');
    expect(() => update('k', stored, { max: '1000' })).toThrow('cannot gain a digit');
  });
});

describe('an optional field', () => {
  const plain = definitionOf('{date:yyyyMM}{seq:4}');

  it('is not stored at its default, and does not conflict with its absence', () => {
    const defaults = { scoped: false, yearStart: 1 };
    expect(definitionOf(plain.pattern, defaults)).toStrictEqual(plain);
    expect(compare('k', plain, defaults)).toEqual([]);
  });

  it.each([{ scoped: true }, { yearStart: 4 }, { maxLength: 16 }])('%j is frozen', (field) => {
    expect(() => update('k', plain, field)).toThrow('frozen');
    expect(update('k', definitionOf(plain.pattern, field), { step: 2 })).toMatchObject(field);
  });

  it.each([{ kind: 'snowflake', scoped: true }, { yearStart: 4 }, { maxLength: 9 }, { above: 0 }])(
    'is refused in %j',
    (definition) => expect(() => define(readNamed(definition))).toThrow('no such field'),
  );
});

describe('decode', () => {
  it.each([
    ['{seq:9}{check:isbn10}', '080442957x', { seq: '080442957', check: 'X' }],
    ['ord_{seq:4:base32}', 'ORD_0a1z', { seq: '0A1Z' }],
    ['ΤΠΥ-{shop}-{date:yyMMM}-{seq:base62}', 'τπυ-aB-26nov-aZ', { shop: 'aB', date: '26NOV', seq: 'aZ' }],
    ['CSQU{seq:6}{check:iso6346}', 'csqu3054383', { seq: '305438', check: '3' }],
  ])('of %s takes the other case in %s', (pattern, id, fields) => {
    expect(templateOf(pattern).decode(id)).toEqual(fields);
  });

  it.each([
    ['{seq:3+}', '01', 'does not fit'],
    ['{seq:3+}', '0999', 'does not fit'],
    ['{seq:2:base32}', '0U', 'does not fit'],
    ['RF{check:iban}{seq}', 'RF18539007547035', 'wrong check'],
    ['{date:yyMMM}-{seq}', '26NOW-1', 'does not exist'],
    ['{date:yyMMMdd}-{seq}', '26NOV31-1', 'does not exist'],
    ['{date:GGGGww}-{seq}', '202753-1', 'does not exist'],
    ['{date:GGww}-{seq}', '2700-1', 'does not exist'],
    ['{date:FF-NN}-{seq}', '26-27-1', 'does not exist'],
  ])('of %s refuses %s', (pattern, id, problem) => expect(() => templateOf(pattern).decode(id)).toThrow(problem));
});
