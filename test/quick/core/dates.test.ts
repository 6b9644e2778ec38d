// Date letters and their options, against a walk over the days that uses none of their code.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MintError } from '../../../src/core/errors.js';
import { CounterNames } from '../../../src/core/keys/counter-names.js';
import { parsePattern } from '../../../src/core/template/pattern.js';
import { periodLetters } from '../../../src/core/template/periods.js';
import { call, definitionOf, templateOf } from './templates.js';

const DAY_MS = 86_400_000;
const STARTS = [1, 2, 3, 4, 12, '01-15', '04-06', '11-30', '12-31'];
const RESETS = ['year', 'quarter', 'month', 'week', 'day'];
const NAMES = 'JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC'.split(' ');
const ROMAN = 'I II III IV V VI VII VIII IX X XI XII'.split(' ');
const pad = (number, width) => String(number).padStart(width, '0').slice(-width);

/** Each day from `first` to the end of `last`, with what each letter prints, and a number for each kind of period. */
function walk(first, last, yearStart, offset = 0) {
  const [startMonth, startDay = 1] = String(yearStart).split('-').map(Number);
  const days = [];
  let [fiscal, quarter, nextQuarter, isoYear, week, ofYear] = [0, 0, 0, 0, 0, 0];

  // The two years before only set the counts going.
  for (let ms = Date.UTC(first - 2, 0); ms < Date.UTC(last + 1, 0); ms += DAY_MS) {
    const date = new Date(ms);
    const [year, month, day] = [date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate()];
    ofYear = month === 1 && day === 1 ? 1 : ofYear + 1;
    if (month === startMonth && day === startDay) [fiscal, quarter] = [year, 0];
    if (quarter === 0 || ms === nextQuarter) {
      quarter++;
      // A quarter that would start on 30 February starts on 1 March.
      const due = startMonth - 1 + 3 * quarter;
      nextQuarter = Math.min(Date.UTC(fiscal, due, startDay), Date.UTC(fiscal, due + 1));
    }
    if (date.getUTCDay() === 1) {
      const ofThursday = new Date(ms + 3 * DAY_MS).getUTCFullYear();
      [isoYear, week] = [ofThursday, ofThursday === isoYear ? week + 1 : 1];
    }
    if (year < first) continue;

    const prints = { MM: pad(month, 2), MMM: NAMES[month - 1], R: ROMAN[month - 1], dd: pad(day, 2) };
    Object.assign(prints, { ww: pad(week, 2), DDD: pad(ofYear, 3), Q: `${quarter}` });
    const years = { y: year, F: fiscal, N: yearStart === 1 ? fiscal : fiscal + 1, G: isoYear };
    for (const [letter, number] of Object.entries(years)) {
      for (const width of [2, 4]) prints[letter.repeat(width)] = pad(number + offset, width);
    }
    const periods = { year: fiscal, isoYear, quarter: fiscal * 4 + quarter, month: year * 12 + month, day: ms };
    days.push({ iso: date.toISOString().slice(0, 10), prints, periods: { ...periods, week: isoYear * 99 + week } });
  }
  return days;
}

function accepted(work) {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof MintError)) throw error;
  }
}

/** Fails if one key comes with two values. */
function oneValueEach() {
  const seen = new Map();
  return (key, value) => {
    if ((seen.get(key) ?? value) !== value) throw new Error(`${key} stands for ${seen.get(key)} and for ${value}`);
    seen.set(key, value);
  };
}

test.each(STARTS)('with yearStart %s, every mix of letters is refused or decides its counter', (yearStart) => {
  const LETTERS = ['yyyy', 'yy', 'FFFF', 'FF', 'NN', 'GG', 'MM', 'ww', 'dd', 'DDD', 'Q'];
  // 2000 is a leap year and 2100 is not, and both print as 00.
  const days = [walk(1999, 2001, yearStart), walk(2023, 2029, yearStart), walk(2099, 2101, yearStart)].flat();
  /** For the letters of a name, the mixes that are known to decide them. Any mix that holds one of those does too. */
  const deciding = new Map();

  for (let mix = 1; mix < 2 ** LETTERS.length; mix++) {
    const printed = LETTERS.filter((_, i) => mix & (1 << i));
    const pattern = `{date:${printed.join('.')}}-{seq}`;
    const parts = parsePattern({ pattern });
    for (const reset of RESETS) {
      const name = accepted(() => periodLetters(parts, { pattern, reset, yearStart, scoped: true }));
      const known = deciding.get(`${name}`) ?? [];
      if (!name || known.some((smaller) => (smaller & mix) === smaller)) continue;

      const note = oneValueEach();
      const textOf = (letters, { prints }) => letters.map((each) => prints[each]).join();
      for (const day of days) note(`${pattern}, reset ${reset}: ${textOf(printed, day)}`, textOf(name, day));
      deciding.set(`${name}`, [...known, mix]);
    }
  }
  expect([...deciding.keys()]).toEqual(expect.arrayContaining(['FF,Q', 'yy,DDD', 'yyyy,MM,dd', 'GG,ww']));
});

const definitions = fc.record({
  letters: fc.shuffledSubarray('yyyy yy FFFF FF NNNN NN GGGG GG MM MMM R ww dd DDD Q'.split(' '), {
    minLength: 1,
    maxLength: 5,
  }),
  reset: fc.constantFrom(undefined, ...RESETS),
  yearStart: fc.constantFrom(...STARTS),
  yearOffset: fc.constantFrom(0, 543, -1911, 73),
  dayStart: fc.constantFrom(undefined, '04:00'),
});

test('a template prints and decodes each day, counts by period, and knows which periods are over', () => {
  const property = fc.property(definitions, ({ letters, ...more }) => {
    const pattern = `{date:${letters.join('.')}}-{seq}`;
    const definition = accepted(() => definitionOf(pattern, { ...more, scoped: true }));
    fc.pre(definition !== undefined);
    const [template, names] = [templateOf(pattern, definition), new CounterNames(definition)];
    const isIsoYear = definition.reset === 'year' && !/[yFN]/.test(letters.join());
    const periodOf = ({ periods }) => periods[isIsoYear ? 'isoYear' : definition.reset];

    const days = walk(2026, 2028, more.yearStart, more.yearOffset);
    const then = days[460];
    const [counterOfId, counterOfPeriod, periodOfCounter] = [oneValueEach(), oneValueEach(), oneValueEach()];
    const wrong = days.filter((day) => {
      const { id, counter } = call(template, { scope: 's', params: { date: day.iso } });
      counterOfId(id, counter);
      counterOfPeriod(periodOf(day), counter);
      periodOfCounter(counter, periodOf(day));

      const text = letters.map((each) => day.prints[each]).join('.');
      return (
        id !== `${text}-1` ||
        template.decode(id).date !== text ||
        names.join(names.split(counter)) !== counter ||
        names.endedBefore(counter, then.iso) !== periodOf(day) < periodOf(then) ||
        template.isAfter(counter, Date.parse(`${then.iso}T12:00Z`)) !== periodOf(day) > periodOf(then)
      );
    });
    expect(wrong.map(({ iso }) => iso)).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 120 });
});

test.each([
  ['America/New_York', '2027-03-14'],
  ['America/New_York', '2027-11-07'],
  ['Europe/Berlin', '2027-10-31'],
  ['America/Santiago', '2027-04-04'],
  ['America/Santiago', '2027-09-05'],
  ['Australia/Lord_Howe', '2027-04-04'],
  ['Antarctica/Troll', '2027-10-31'],
  ['Asia/Kathmandu', '2028-03-01'],
  ['Pacific/Kiritimati', '2028-01-01'],
])('in %s around %s, a day starts by the wall clock', (timeZone, day) => {
  const wall = new Intl.DateTimeFormat('sv-SE', { timeZone, dateStyle: 'short', timeStyle: 'short' });
  const instants = Array.from({ length: 4 * 72 }, (_, i) => Date.parse(day) - DAY_MS + i * 900_000);
  const shown = instants.map((ms) => wall.format(ms).split(' '));

  for (const dayStart of ['00:30', '01:45', '02:30', '04:00', '23:30']) {
    const template = templateOf('{date:yyyy-MM-dd HH:mm}/{seq}', { timeZone, dayStart });
    const daily = templateOf('{date:yyyy-MM-dd}/{seq}', { timeZone, dayStart });
    const used = new Set();

    for (const [i, nowMs] of instants.entries()) {
      const [wallDay, time] = shown[i];
      const itsDay = new Date(Date.parse(wallDay) - (time < dayStart ? DAY_MS : 0)).toISOString().slice(0, 10);
      const expected = { id: `${itsDay} ${time}/1`, counter: itsDay.replaceAll('-', '/') };
      expect(call(template, { nowMs })).toEqual(expected);
      for (const date of [new Date(nowMs), `${wallDay}T${time}`]) {
        expect(call(template, { params: { date } })).toEqual(expected);
        expect(call(daily, { params: daily.withDayOnly({ date }) }).id).toBe(`${itsDay}/1`);
      }

      // A repair gives no margin to a counter that it takes to be still unused.
      used.add(expected.counter);
      expect([...used].filter((counter) => template.isAfter(counter, nowMs))).toEqual([]);
    }
  }
});
