import { expect, test } from 'vitest';
import { warningsOf } from '../../../src/core/warnings.js';
import { definitionOf } from './templates.js';

test.each([
  ['{date:yyyymmdd}{seq}', {}, 'write MM'],
  ['{date:MMMM}{seq}', {}, 'MMM for JAN'],
  ['{date:dddd}{seq}', {}, 'Write dd'],
  ['{date:yy-yy}{seq}', {}, 'FF-NN'],
  ['{date:yyyy}-{date:yy}/{seq}', {}, 'FF-NN'],
  ['{date:FF-NN}{seq}', {}, 'Set yearStart'],
  ['{date:yyyyMM}{seq}', { yearStart: 4 }, 'Set reset to year'],
  ['{country:2}{check:mod97-10}{bank:8}{seq:10}', {}, '{check:iban}'],
  ['ΤΠΥ{seq:6}{check:mod97-10}', {}, 'other than A to Z in ΤΠΥ'],
  ['RF{check:iban}{series:text}-{seq}', {}, 'other than A to Z in {series:text}'],
  ['{seq:6:base36}{check:luhn}', {}, '{check:mod97-10}'],
])('%s with %j gets one warning, which says %j', (pattern, more, cure) => {
  expect(warningsOf(definitionOf(pattern, more))).toEqual([expect.stringContaining(cure)]);
});

test.each([
  ['{date:yyyyMMdd}-{date:HHmmss}-{seq}', {}],
  ['{date:yyyy}/{date:yyyyMMdd}-{seq}', {}],
  ['{date:yyyy-MM-MMM}-{seq}', {}],
  ['{date:FF-NN}/{seq}', { yearStart: 4 }],
  ['{date:yyyyMM}{seq}', { yearStart: 4, reset: 'year' }],
  ['{country:2}{check:iban}{bank:8}{seq:10}', {}],
  ['INV{seq:6:base36}{check:mod97-10}Ω', {}],
])('%s with %j gets no warning', (pattern, more) => expect(warningsOf(definitionOf(pattern, more))).toEqual([]));
