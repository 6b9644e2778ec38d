import { type DateText, utcDate } from '../calendar.js';
import { invalid, show } from '../errors.js';
import { CHECK_SCHEMES, checkBetween } from './check-characters.js';
import { type DateLetters, isYear, MONTH_NAMES, printDate, shiftYear } from './date-letters.js';
import type { Years } from './date-settings.js';
import type { Part } from './parts.js';
import { splitter } from './split.js';

/** With no `yearOffset`. */
type PrintedDate = Partial<Record<DateLetters, string>>;

/** Returns a function that gives the text of each of an ID's fields by name, as the template prints it. */
export function fieldReader(pattern: string, parts: Part[], years: Years): (id: unknown) => Record<string, string> {
  const split = splitter(parts);
  const plainYears = { ...years, offset: 0 };
  // With each name an own property, a parameter may be called `constructor`.
  const blank = Object.fromEntries(parts.filter(({ name }) => name).map(({ name }) => [name, '']));

  return (id) => {
    const texts = split(id);
    if (!texts) throw invalid(`id: ${show(id)} does not fit the pattern ${pattern}.`);

    const fields = { ...blank };
    let date: PrintedDate | undefined;
    for (const [i, part] of parts.entries()) {
      const text = texts[i] ?? '';
      if (part.name) fields[part.name] += text;
      if (part.type === 'check') {
        const check = checkBetween(CHECK_SCHEMES[part.scheme], texts.slice(0, i), texts.slice(i + 1));
        if (text !== check) throw invalid(`id: ${show(id)} has a wrong check character. Look for a typing mistake.`);
      }
      if (part.type === 'date') {
        date ??= {};
        date[part.letters] = years.offset && isYear(part.letters) ? shiftYear(text, -years.offset) : text;
      }
    }

    if (!date || dateExists(date, plainYears)) return fields;
    throw invalid(`id: the date in ${show(id)} does not exist. Look for a typing mistake.`);
  };
}

/** What a pattern leaves out is filled from a leap year, in which every day exists. */
const LEAP_YEAR: DateText = utcDate(Date.UTC(2000, 0));
const DAYS_IN_MONTH = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

const isUpTo = (text: string | undefined, most: number): boolean => text === undefined || (+text >= 1 && +text <= most);

function dateExists(date: PrintedDate, years: Years): boolean {
  const { HH = '00', mm = '00', ss = '00' } = date;
  const timeExists = +HH < 24 && +mm < 60 && +ss < 60;
  return timeExists && dayExists(date) && isUpTo(date.Q, 4) && weekExists(date, years) && fiscalYearExists(date, years);
}

function dayExists({ yyyy = LEAP_YEAR.yyyy, MM, MMM, R, dd, DDD }: PrintedDate): boolean {
  const months = [MM && +MM, MMM && MONTH_NAMES.MMM.indexOf(MMM) + 1, R && MONTH_NAMES.R.indexOf(R) + 1];
  const [month = 1, ...others] = months.filter((printed) => typeof printed === 'number');
  const days = DAYS_IN_MONTH[month - 1];
  if (days === undefined || others.some((other) => other !== month)) return false;

  const isLeapYear = +yyyy % 4 === 0 && (+yyyy % 100 !== 0 || +yyyy % 400 === 0);
  return isUpTo(dd, month === 2 && !isLeapYear ? 28 : days) && isUpTo(DDD, isLeapYear ? 366 : 365);
}

function weekExists({ GGGG, ww }: PrintedDate, years: Years): boolean {
  // 28 December is always in its year's last week.
  const last = GGGG && ww ? printDate('ww', { ...LEAP_YEAR, yyyy: GGGG, MM: '12', dd: '28' }, years) : '53';
  return isUpTo(ww, +last);
}

function fiscalYearExists({ FFFF, FF, NNNN, NN }: PrintedDate, years: Years): boolean {
  const first = FFFF ?? FF;
  const last = NNNN ?? NN;
  if (!first || !last) return true;

  const end = printDate('NNNN', { ...LEAP_YEAR, yyyy: first, MM: '12', dd: '31' }, years);
  const digits = Math.min(first.length, last.length);
  return end.slice(-digits) === last.slice(-digits);
}
