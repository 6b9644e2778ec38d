import { expect, test } from 'vitest';
import { numberFormat as ofGapless } from '../../../src/gapless/index.js';
import { numberFormat } from '../../../src/index.js';

const date = '2027-01-09';

test('both entry points export it', () => expect(ofGapless).toBe(numberFormat));

test.each([
  ['INV-{seq:4}', {}, date, '', 'INV-0007'],
  ['{date:yyyy}-{seq}', { timeZone: 'Asia/Tokyo' }, new Date('2026-12-31T15:00Z'), '2027', '2027-7'],
  ['{date:yyMM}-{seq}', {}, date, '27-01', '2701-7'],
  ['{date:yyMM}-{seq}', { reset: 'never' }, date, '', '2701-7'],
  ['{date:FF}Q{date:Q}-{seq}', { yearStart: '04-06' }, '2027-04-05', '26-4', '26Q4-7'],
  ['{date:yyyy}-{seq}', { yearOffset: 543 }, date, '2570', '2570-7'],
  ['{date:yyDDD}-{seq}', { dayStart: '04:00' }, `${date}T02:30`, '27-008', '27008-7'],
  ['{branch}/{seq:3:custom}', { alphabet: 'CDFHJ279' }, date, '', 'Oslo/CC9'],
])('%s with %j on %s has the period %j and prints %s', (pattern, options, day, period, number) => {
  const format = numberFormat(pattern, options);
  expect(format.period(day)).toBe(period);
  for (const value of ['7', 7, 7n]) expect(format.print(value, { params: { date: day, branch: 'Oslo' } })).toBe(number);
  expect(number).toContain(format.decode(number).fields.seq);
});

test('it lists the parameters that it prints, and needs each', () => {
  const format = numberFormat('{branch}-{who:2:shared}{date:yy}-{seq}');
  expect(format.params).toEqual(['branch', 'who']);
  expect(() => format.print(1, { params: { date, branch: 'a' } })).toThrow('params.who: this parameter is missing');
});

test.each(['{seq}', '{date:yyyy}-{seq}'])('%s never falls back on the clock', (pattern) => {
  const format = numberFormat(pattern);
  expect(() => format.period()).toThrow('date: it is missing');
  expect(() => format.period('9 January')).toThrow('date: "9 January" is not');
  expect(() => format.print(1)).toThrow('params.date: it is missing');
  expect(() => format.print(1, { params: { date: null } })).toThrow('params.date: null');
});

test.each([
  [undefined, {}, 'pattern: null is not text'],
  ['INV-{date:yyyy}', {}, 'has no {seq}'],
  ['{date:yyyymm}-{seq}', {}, 'prints minutes'],
  ['{date:MM}-{seq}', {}, 'which month'],
  ['{date:FFMM}-{seq}', { yearStart: '04-06' }, 'which month'],
  ['{node}-{seq}', {}, 'only a template key'],
  ['{timestamp}{seq}', {}, 'only a template key'],
  ['{seq:6:scrambled}', {}, 'only a template key'],
  ['{seq}', { timeZone: 'Paris' }, 'not a known time zone'],
  ['{seq}', { timezone: 'UTC' }, 'Did you mean "timeZone"'],
])('%s with %j is refused', (pattern, options, problem) => {
  const refusal = expect.objectContaining({ code: 'INVALID_ARGUMENT', message: expect.stringContaining(problem) });
  expect(() => numberFormat(pattern, options)).toThrow(refusal);
});

test('a value must be a count that fits', () => {
  const print = (value) => numberFormat('{seq:2}').print(value, { params: { date } });
  expect(print(99)).toBe('99');
  expect(() => print(100)).toThrow(expect.objectContaining({ code: 'EXHAUSTED' }));
  for (const value of [-1, 1.5, null, 'x', Promise.resolve(1)]) expect(() => print(value)).toThrow('value: ');

  const limited = numberFormat('{a}-{seq:2+}', { max: 999, maxLength: 6 });
  expect(() => limited.print(1, { params: { date, a: 'abc' } })).toThrow('maxLength is 6');
});
