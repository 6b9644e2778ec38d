// The fields of a template that say when its days and years begin, and how its years are numbered.

import { calendar, DAY_MS, type DateText, parseIso, utcDate } from '../calendar.js';
import { readInteger, wrong } from '../fields.js';

export interface DateSettings {
  timeZone: string;
  /** A month, or a day like `04-06`. */
  yearStart?: number | string;
  yearOffset?: number;
  /** A time like `04:00`. */
  dayStart?: string;
}

/** The month and day on which the fiscal year begins, and what is added to each year that is printed. */
export interface Years {
  month: number;
  day: number;
  offset: number;
}

/** The first of a month is stored as that month's number, so that one start has one spelling. */
export function readYearStart(value: unknown): number | string {
  const text = typeof value === 'string' ? value.trim() : '';
  // 2001 has no 29 February, on which only one year in four could begin.
  if (/^\d\d-\d\d$/.test(text) && parseIso(`2001-${text}`)) return text.endsWith('-01') ? +text.slice(0, 2) : text;
  try {
    return readInteger('yearStart', value, 1, 12);
  } catch {
    throw wrong('yearStart', value, 'a month from 1 to 12, or a month and day that every year has, written like 04-06');
  }
}

/** It takes `4:00`, and the `04:00:00` of an SQL column, for `04:00`. */
export function readDayStart(value: unknown): string {
  const time = typeof value === 'string' ? /^([01]?\d|2[0-3]):([0-5]\d)(?::00)?$/.exec(value.trim()) : null;
  if (!time) throw wrong('dayStart', value, 'a time from 00:00 to 23:59, written like 04:00');
  return `${time[1]}:${time[2]}`.padStart(5, '0');
}

export function yearsOf({ yearStart = 1, yearOffset = 0 }: Pick<DateSettings, 'yearStart' | 'yearOffset'>): Years {
  const [month = 1, day = 1] = String(yearStart).split('-').map(Number);
  return { month, day, offset: yearOffset };
}

export const isCalendarYear = ({ month, day }: Years): boolean => month === 1 && day === 1;

/** Returns a function that gives the date which a template prints at a Unix ms. */
export function clockOf({ timeZone, dayStart }: DateSettings): (ms: number) => DateText {
  const wallClock = calendar(timeZone);
  return dayStart ? (ms) => inItsDay(wallClock(ms), dayStart) : wallClock;
}

/** A time before `dayStart` belongs to the day before. Its hours and minutes stay as the wall clock shows them. */
export function inItsDay(date: DateText, dayStart: string | undefined): DateText {
  if (!dayStart || `${date.HH}:${date.mm}` >= dayStart) return date;

  const { yyyy, yy, MM, dd } = utcDate(Date.parse(dayOf(date)) - DAY_MS);
  return { ...date, yyyy, yy, MM, dd };
}

export const dayOf = ({ yyyy, MM, dd }: DateText): string => `${yyyy}-${MM}-${dd}`;
