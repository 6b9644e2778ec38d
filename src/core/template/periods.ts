import { FieldError } from '../fields.js';
import type { DateLetters } from './date-letters.js';
import { type DateSettings, isCalendarYear, type Years, yearsOf } from './date-settings.js';
import { isExtended, type Part, partsOf } from './parts.js';

export type Reset = (typeof RESETS)[number];
export const RESETS = ['never', 'year', 'quarter', 'month', 'week', 'day'] as const;

/** These name counters, so none may be a field that a key or a gapless series can change. */
interface Settings extends DateSettings {
  pattern: string;
  reset: Reset;
  scoped?: true;
}

const CALENDAR_YEARS: DateLetters[] = ['yyyy', 'yy'];
export const FISCAL_YEARS: DateLetters[] = ['FFFF', 'FF', 'NNNN', 'NN'];
const ISO_YEARS: DateLetters[] = ['GGGG', 'GG'];

const MONTHS: DateLetters[] = ['MM', 'MMM', 'R'];

const LETTERS_OF: Record<Reset, DateLetters[]> = {
  never: [],
  year: [...CALENDAR_YEARS, ...FISCAL_YEARS, ...ISO_YEARS],
  quarter: ['Q', ...MONTHS],
  month: MONTHS,
  week: ['ww'],
  day: ['dd', 'DDD'],
};

const lettersIn = (parts: Part[]): DateLetters[] => partsOf(parts, 'date').map(({ letters }) => letters);
const among = (printed: DateLetters[], wanted: DateLetters[]): DateLetters[] =>
  wanted.filter((letters) => printed.includes(letters));

/** The periods that the parts print, coarsest first, after 'never'. */
export function printedPeriods(parts: Part[]): Reset[] {
  return RESETS.filter((reset) => reset === 'never' || among(lettersIn(parts), LETTERS_OF[reset]).length > 0);
}

/**
 * The pieces of the date that name a period's counter, coarsest first. An ID's text decides each of them, so IDs that
 * look alike share a counter. It refuses settings under which that cannot be.
 */
export function periodLetters(parts: Part[], settings: Settings): DateLetters[] {
  const { pattern, reset } = settings;
  const printed = lettersIn(parts);
  const periods = printedPeriods(parts);
  if (!periods.includes(reset)) {
    const advice = `Print it, or use one of: ${periods.join(', ')}.`;
    throw new FieldError(['reset'], `${pattern} does not print the ${reset}, so IDs would repeat. ${advice}`);
  }
  if (printed.includes('ww') && periods.includes('year') && among(printed, ISO_YEARS).length === 0) {
    const advice = 'Print GGGG or GG, the year that the week belongs to.';
    throw new FieldError(['pattern'], `ww does not fit the year in ${pattern}, as a week can span two. ${advice}`);
  }
  if (reset === 'never') return [];
  if (namesCountersAsPrinted(parts, settings)) return lettersAsPrinted(printed, reset);

  const years = yearsOf(settings);
  const letters = decidedLetters(printed, reset, years);
  if (letters) return letters;
  const period = reset === 'year' ? 'fiscal year' : reset;
  const cure = cureFor(reset, years);
  throw new FieldError(['reset'], `${pattern} does not tell which ${period} it is. ${cure}, or change reset.`);
}

/**
 * A key with only the basic syntax names its counters by the date's pieces just as it prints them. Stored counters bear
 * those names, and one that was named otherwise would start again, so what this and `lettersAsPrinted` give is fixed.
 */
function namesCountersAsPrinted(parts: Part[], settings: Settings): boolean {
  const { yearStart, yearOffset, dayStart, scoped, reset } = settings;
  return !yearStart && !yearOffset && !dayStart && !scoped && reset !== 'quarter' && !parts.some(isExtended);
}

/** It takes whatever is printed, even a day with no month. */
function lettersAsPrinted(printed: DateLetters[], reset: Reset): DateLetters[] {
  const letters: DateLetters[] = ['yyyy', 'yy'];
  if (reset !== 'year') letters.push('MM');
  if (reset === 'day') letters.push('dd');
  return among(printed, letters);
}

/** Undefined if what is printed leaves the period open. */
function decidedLetters(printed: DateLetters[], reset: Reset, years: Years): DateLetters[] | undefined {
  const prints = (...wanted: DateLetters[]): boolean => among(printed, wanted).length > 0;
  /** A year that follows from `sources`, in as many digits as they print. */
  const year = (long: DateLetters, short: DateLetters, sources: DateLetters[]): DateLetters | undefined => {
    const found = among(printed, sources);
    if (found.length === 0) return undefined;
    return found.some((letters) => letters.length === 4) ? long : short;
  };

  // If the year starts on 6 April, April lies in two fiscal years and in two quarters, and only the day tells which.
  // DDD never does: day 091 is 1 April, but 31 March in a leap year, and yy leaves open whether 00 is one.
  const monthTellsQuarter = prints(...MONTHS) && (years.day === 1 || prints('dd'));
  // If the year starts in February, its last quarter lies in two calendar years.
  const quartersFitCalendar = years.day === 1 && years.month % 3 === 1;

  // Once the text tells whether a date is before yearStart, the calendar year and the fiscal year follow from each other.
  const yearsFollow = isCalendarYear(years) || monthTellsQuarter || (prints('Q') && quartersFitCalendar);
  const calendarYear = year('yyyy', 'yy', [...CALENDAR_YEARS, ...(yearsFollow ? FISCAL_YEARS : [])]);
  const fiscalYear = year('FFFF', 'FF', [...FISCAL_YEARS, ...(yearsFollow ? CALENDAR_YEARS : [])]);
  const isoYear = year('GGGG', 'GG', ISO_YEARS);

  switch (reset) {
    case 'year': {
      const letters = isCalendarYear(years) ? (calendarYear ?? isoYear) : fiscalYear;
      return letters && [letters];
    }
    case 'quarter':
      return fiscalYear && (prints('Q') || monthTellsQuarter) ? [fiscalYear, 'Q'] : undefined;
    case 'month':
      return calendarYear && [calendarYear, 'MM'];
    case 'week':
      return isoYear && [isoYear, 'ww'];
    default:
      if (prints(...MONTHS) && prints('dd')) return calendarYear && [calendarYear, 'MM', 'dd'];
      return calendarYear && prints('DDD') ? [calendarYear, 'DDD'] : undefined;
  }
}

function cureFor(reset: Exclude<Reset, 'never'>, { day }: Years): string {
  const cures = {
    year: `Print FFFF or FF, or the ${day === 1 ? 'month' : 'month and dd'} beside yyyy`,
    quarter: 'Print FFFF or FF beside Q',
    month: `Print ${day === 1 ? 'yyyy, yy or a fiscal year' : 'yyyy or yy'} beside the month`,
    week: 'Print GGGG or GG beside ww',
    day: 'Print yyyy or yy beside DDD, or the month and a year beside dd',
  };
  return cures[reset];
}
