import { expect, it } from 'vitest';
import { CounterNames } from '../../../src/core/keys/counter-names.js';
import { counterName, templateOf } from '../../../src/core/keys/counters.js';
import { define } from '../../../src/core/keys/definition.js';
import { periodPrinter } from '../../../src/core/keys/printed-periods.js';

it.each([
  [{ pattern: 'FY{date:NNNN}-{seq}', yearStart: 4 }, '2026-04-01', '2027'],
  [{ pattern: 'FY{date:NNNN}-{seq}', yearStart: 4 }, '1931-03-31', '1931'],
  [{ pattern: 'INV/{date:FF-NN}/{seq}', yearStart: 4 }, '2000-03-31', '99-00'],
  [{ pattern: '{date:yyyyMMdd-HHmm}-{seq}' }, '2028-02-29', '20280229'],
  [{ pattern: '{date:MMM}/{seq:4}/{date:yy}' }, '2031-12-31', 'DEC 31'],
  [{ pattern: '{date:yyyy/MM/dd}-{seq}', reset: 'month' }, '2026-01-01', '2026/01'],
  [{ pattern: '{date:yyyyMM}-{seq}', reset: 'year', yearStart: 4 }, '2027-01-01', '202604 to 202703'],
  [{ pattern: '{date:GGGG}W{date:ww}-{seq}' }, '2027-01-01', '2026W53'],
  [{ pattern: '{date:yyyy}Q{date:Q}-{seq:4}' }, '2026-04-01', '2026Q2'],
  [{ pattern: 'L{date:yyDDD}-{seq:3}', dayStart: '04:00' }, '2027-02-19', '27050'],
  [{ pattern: '{seq:3}/DS/{date:R}/{date:yyyy}' }, '2026-08-30', 'VIII/2026'],
  [{ pattern: '{seq:3}/DS/{date:R}/{date:yyyy}', reset: 'year' }, '2026-08-30', '2026'],
  [{ pattern: 'PO{date:NNNN}/{seq:4}', yearStart: 10, yearOffset: 543 }, '2026-10-01', '2570'],
  [{ pattern: 'INV/{date:FF-NN}/{seq:4}', yearStart: '04-06' }, '2027-04-05', '26-27'],
  [{ pattern: '{date:yyyy}-{seq}' }, '9999-12-31', '9999'],
  [{ pattern: '{date:yyyy}-{seq}' }, '0000-01-01', '0000'],
  [{ pattern: '{date:MM}-{seq}' }, '2026-05-05', '05'],
  [{ pattern: '{date:yyyy}-{seq}', reset: 'never' }, '2026-05-05', ''],
])('labels the period of %o on %s as %s', (fields, date, label) => {
  const definition = define({ kind: 'template', ...fields });
  const counter = counterName('k', definition, templateOf(definition), { params: { date } }, 0);
  const { period } = new CounterNames(definition).split(counter);
  for (const today of ['2027-01-01T00:00Z', '2027-04-01T12:00Z', '2028-12-31T23:59Z']) {
    expect(periodPrinter(definition, Date.parse(today))(period)).toBe(label);
  }
});
