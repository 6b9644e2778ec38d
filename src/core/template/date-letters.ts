import { DAY_MS, type DateText } from '../calendar.js';
import { dayOf, isCalendarYear, type Years } from './date-settings.js';

/** The letters that print the month other than as a number, and what each prints from January on. */
export const MONTH_NAMES = {
  MMM: ['JAN', 'FEB', 'MAR', 'APR', 'MAY', 'JUN', 'JUL', 'AUG', 'SEP', 'OCT', 'NOV', 'DEC'],
  R: ['I', 'II', 'III', 'IV', 'V', 'VI', 'VII', 'VIII', 'IX', 'X', 'XI', 'XII'],
};

/** The letters that print what a clock shows. They are the basic syntax, so this list never grows. */
export const CLOCK_LETTERS = ['yyyy', 'yy', 'MM', 'dd', 'HH', 'mm', 'ss', 'SSS'] as const;
const OTHER_LETTERS = ['MMM', 'FFFF', 'FF', 'NNNN', 'NN', 'GGGG', 'GG', 'ww', 'Q', 'DDD', 'R'] as const;
export const DATE_LETTERS = [...CLOCK_LETTERS, ...OTHER_LETTERS] as const;
export type DateLetters = (typeof DATE_LETTERS)[number];

export const TIME_OF_DAY: DateLetters[] = ['HH', 'mm', 'ss', 'SSS'];

export const isYear = (letters: DateLetters | undefined): boolean => /^[yFNG]/.test(letters ?? '');

/** What the letters print on a date. */
export function printDate(letters: DateLetters, date: DateText, years: Years): string {
  const { offset } = years;
  switch (letters) {
    case 'yyyy':
    case 'yy':
      return offset === 0 ? date[letters] : shiftYear(date[letters], offset);
    case 'FFFF':
    case 'FF':
      return lastDigits(fiscalYear(date, years) + offset, letters.length);
    case 'NNNN':
    case 'NN':
      return lastDigits(fiscalYear(date, years) + (isCalendarYear(years) ? 0 : 1) + offset, letters.length);
    case 'GGGG':
    case 'GG':
      return lastDigits(isoWeek(date).year + offset, letters.length);
    case 'Q':
      return String(Math.floor(((monthsSinceStart(date, years) + 12) % 12) / 3) + 1);
    case 'MMM':
    case 'R':
      return MONTH_NAMES[letters][Number(date.MM) - 1] as string;
    case 'ww':
      return lastDigits(isoWeek(date).week, 2);
    case 'DDD':
      return lastDigits(daysSinceNewYear(new Date(dayOf(date))) + 1, 3);
    default:
      return date[letters];
  }
}

/** A year of two or four digits, so many years on. */
export function shiftYear(year: string, by: number): string {
  return lastDigits(Number(year) + by, year.length);
}

/** The years beside 0000 and 9999 wrap round, so that a field never changes its width. */
function lastDigits(number: number, width: number): string {
  return String(number + 20_000).slice(-width);
}

/** Whole months since the fiscal year that begins in the date's calendar year. It is negative before that. */
function monthsSinceStart({ MM, dd }: DateText, { month, day }: Years): number {
  return Number(MM) - month - (Number(dd) < day ? 1 : 0);
}

function fiscalYear(date: DateText, years: Years): number {
  return Number(date.yyyy) - (monthsSinceStart(date, years) < 0 ? 1 : 0);
}

/** A week runs from Monday, and belongs to the year that has its Thursday. */
function isoWeek(date: DateText): { year: number; week: number } {
  const day = new Date(dayOf(date));
  const thursday = new Date(day.getTime() + (4 - (day.getUTCDay() || 7)) * DAY_MS);
  return { year: thursday.getUTCFullYear(), week: Math.floor(daysSinceNewYear(thursday) / 7) + 1 };
}

function daysSinceNewYear(day: Date): number {
  return (day.getTime() - new Date(day).setUTCMonth(0, 1)) / DAY_MS;
}
