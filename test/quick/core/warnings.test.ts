import { expect, test } from 'vitest';
import { warningsOf } from '../../../src/core/template/warnings.js';
import { call, definitionOf, templateOf } from './templates.js';

const APRIL = { yearStart: 4 };

test.each([
  ['{date:yyyymmdd}{seq}', {}, 'write MM'],
  ['{date:yyyy}{date:mm}{date:dd}{seq}', {}, 'write MM'],
  ['{date:yyyymmddHHmmss}{seq}', {}, 'write MM'],
  ['{date:yyyy-mm-dd}T{date:HH}{seq}', {}, 'write MM'],
  ['{date:ddmm}-{date:HHmm}-{seq}', {}, 'write MM'],
  ['{date:yyyymm-HHmmss}-{seq}', {}, 'write MM'],
  ['{date:yyyyMMddHHMMss}{seq}', {}, 'write mm'],
  ['{date:HHMM-ddMMyy}-{seq}', {}, 'write mm'],
  ['{date:HHMMyyyyMMdd}-{seq}', {}, 'write mm'],
  ['{date:yyyyMMdd}-{date:HH:MM}-{seq}', {}, 'write mm'],
  ['{date:MMMM}{seq}', {}, 'MMM for JAN'],
  ['{date:dddd}{seq}', {}, 'Write dd'],
  ['{date:yy-yy}{seq}', {}, 'FF-NN'],
  ['{date:yyyy}-{date:yy}/{seq}', {}, 'FF-NN'],
  ['FY{date:yy}-FY{date:yy}/{seq}', {}, '{date:yy-}{date:yy}'],
  ['{date:FF-NN}{seq}', {}, 'Set yearStart'],
  ['{date:yyyyMM}{seq}', APRIL, 'Set reset to year'],
  ['{seq}', APRIL, 'remove yearStart'],
  ['{country:2}{check:mod97-10}{bank:8}{seq:10}', {}, '{check:iban}'],
  ['{account:8}{check:luhn}-{seq}', {}, '{digits:1}'],
  ['ΤΠΥ{seq:6}{check:mod97-10}', {}, 'other than A to Z in ΤΠΥ'],
  ['ΤΠΥ{seq:6:base36}{check:mod97-10}', {}, 'put that text after'],
  ['RF{check:iban}{series:text}-{seq}', {}, 'other than A to Z in {series:text}'],
  ['{seq:6:base36}{check:luhn}', {}, '{check:mod97-10}'],
  ['{seq:6:base25}{check:luhn}', {}, '{check:mod97-10}'],
  ['{seq:6:custom}{check:luhn}', { alphabet: 'C279' }, '{check:mod97-10}'],
  ['{date:yyyyQQ}{seq}', {}, 'Q{date:Q}'],
  ['{date:yyyyMM}{seq}', { yearStart: '04-06' }, 'Set reset to year'],
  ['{date:MM}{seq}', { yearOffset: 543, reset: 'never' }, 'remove yearOffset'],
  ['{date:HHmm}{seq}', { dayStart: '04:00' }, 'remove dayStart'],
  ['{date:yyyy+543}{seq}', {}, 'Set yearOffset'],
])('%s with %j gets one warning, which says %j', (pattern, more, cure) => {
  expect(warningsOf(definitionOf(pattern, more))).toEqual([expect.stringContaining(cure)]);
});

test.each([
  ['NNNN+543', APRIL, 'no arithmetic'],
  ['yyyy + 543', {}, 'no arithmetic'],
  ['543+yyyy', {}, 'no arithmetic'],
  ['yyyy-1911MMdd', {}, 'no arithmetic'],
  ['yyyy-1911', {}, 'no arithmetic'],
  ['yyyy\u22122018', {}, 'no arithmetic'],
  ['yyyy＋543', {}, 'no arithmetic'],
  ['yyyy-(1)', {}, 'no arithmetic'],
  ['yyyy%100', {}, 'no arithmetic'],
  ['HHmm+08:00', {}, 'timeZone'],
  ['2:yyyy', {}, 'width'],
  ['yyyy:2', {}, 'width'],
  [' yyyy', {}, 'follow the colon'],
  ["yyyy'-'MM", {}, 'quotes'],
  ["'yyyyMM'", {}, 'quotes'],
  ['"yyyy"', {}, 'quotes'],
  ['yyyy[年]', {}, 'escapes'],
  ['yyyy\\/MM', {}, 'escapes'],
  ['%yy%MM', {}, 'prefixes'],
  ['yyyy\u041c\u041cdd', {}, 'ASCII'],
  ['ｙｙｙｙMM', {}, 'ASCII'],
  ['ååååMM', {}, 'ASCII'],
])('{date:%s} is a mistake, and the message has an accepted way to print the same', (format, more, cure) => {
  const pattern = `{date:${format}}/{seq}`;
  const warning = warningsOf(definitionOf(pattern, more)).find((text) => text.includes(cure));

  const rewritten = `${/If you mean that text, write (.*)\.$/.exec(warning)[1]}/{seq}`;
  expect(warningsOf(definitionOf(rewritten, more))).toEqual([]);
  expect(call(templateOf(rewritten, more), {})).toEqual(call(templateOf(pattern, more), {}));
});

test.each([
  ['{date:yyyyMMdd}-{date:HHmmss}-{seq}', {}],
  ['{date:yyyy-MM-dd HH:mm:ss.SSS}-{seq}', {}],
  ['{date:yyMMdd}{date:HH}h{date:mm}-{seq}', {}],
  ['{date:yyyyMMdd}-{date:mmss}-{seq}', {}],
  ['{date:HH-MMdd}-{seq}', {}],
  ['{date:ssmmHH-ddMMyy}-{seq}', {}],
  ['{date:yyyyMMdd-HH-MMM}-{seq}', {}],
  ['{date:HH}{date:MM}-{seq}', {}],
  ['{date:yyyy}/{date:yyyyMMdd}-{seq}', {}],
  ['{date:yy-}{date:yy}-{seq}', {}],
  ['{date:yyyy/}INV{date:yy}{seq}', {}],
  ['{date:yyyy-MM-MMM}-{seq}', {}],
  ['{date:yyyy年MM月dd日}{seq}', {}],
  ['{date:yyyy년 MM월}-{seq}', {}],
  ['{date:dd.MM.yyyyг.}-{seq}', {}],
  ["{date:MMM'yy}-{seq}", {}],
  ['{date:20yy_MM}#{seq}', {}],
  ['{date:MM/20yy}-{seq}', {}],
  ['{date:yyyy-MM-01}-{seq}', {}],
  ['{date:yyyyMMdd HH:00}-{seq}', {}],
  ['{date:yyyy}+543-{seq}', {}],
  ['{year:4}-{seq}', {}],
  ['{date:FF-NN}/{seq}', APRIL],
  ['{date:FFFF~NN年度}/{seq}', APRIL],
  ['{date:yyyyMM}{seq}', { yearStart: 4, reset: 'year' }],
  ['{date:yyyy}Q{date:Q}-{seq}', APRIL],
  ['{date:yyyyMM}{seq}', { yearStart: 2, reset: 'quarter' }],
  ['{seq:6:custom}{check:luhn}', { alphabet: '23456789' }],
  ['{country:2}{check:iban}{bank:8}{seq:10}', {}],
  ['{account:8}{digits:1}-{seq}', {}],
  ['ΤΠΥ{seq:6}{check:mod97}', {}],
  ['{seq:6:base36}{check:iso6346}', {}],
  ['INV{seq:6:base36}{check:mod97-10}Ω', {}],
])('%s with %j gets no warning', (pattern, more) => expect(warningsOf(definitionOf(pattern, more))).toEqual([]));
