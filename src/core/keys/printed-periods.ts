import { DAY_MS, type DateText, utcDate } from '../calendar.js';
import { printDate } from '../template/date-letters.js';
import { dayOf, type Years, yearsOf } from '../template/date-settings.js';
import type { Part } from '../template/parts.js';
import { parsePattern } from '../template/pattern.js';
import { Template } from '../template/template.js';
import { CounterNames } from './counter-names.js';
import type { Definition, TemplateDefinition } from './definition.js';
import { has } from './kinds.js';

const DAYS_IN_A_YEAR = 365.25;
/** No period lasts longer, so a search this far each way from one of a year's days meets all of that year's periods. */
const REACH_DAYS = 372;
/** In ms after midnight. Each letter that prints a time of day tells these apart. */
const TIMES_OF_DAY = [0, DAY_MS - 1];

/**
 * Returns a function that gives a counter's period as the key's IDs print it. The two can differ: the counter of
 * `FY{date:NNNN}` is named after the year in which it begins.
 */
export function periodPrinter(definition: Definition, nowMs: number): (period: string) => string {
  if (!has(definition, 'pattern')) return (period) => period;

  const parts = parsePattern(definition);
  const years = yearsOf(definition);
  const daysOf = dayFinder(definition, Math.floor(nowMs / DAY_MS));
  const printed = new Map([['', '']]);

  return (period) => {
    if (!printed.has(period)) {
      const days = daysOf(period);
      printed.set(period, days ? printDays(parts, years, days) : period);
    }
    return printed.get(period) as string;
  };
}

/** Returns a function that searches the calendar for a period's days, which are counted from 1970. */
function dayFinder(definition: TemplateDefinition, today: number): (period: string) => number[] | undefined {
  const template = new Template(definition);
  const names = new CounterNames(definition);
  const searches = new Map<number, Map<string, number[]>>();

  function periodOn(day: number): string {
    const date = utcDate(day * DAY_MS);
    return /^\d{4}$/.test(date.yyyy) ? names.showPeriod(template.periodOn(dayOf(date))) : '';
  }

  function searchAround(middle: number): Map<string, number[]> {
    const byPeriod = new Map<string, number[]>();
    for (let day = middle - REACH_DAYS; day <= middle + REACH_DAYS; day++) {
      const period = periodOn(day);
      const days = byPeriod.get(period) ?? [];
      days.push(day);
      byPeriod.set(period, days);
    }
    return byPeriod;
  }

  return (period) => {
    const ahead = yearsAhead(period, periodOn(today));
    const search = searches.get(ahead) ?? searchAround(today + Math.round(ahead * DAYS_IN_A_YEAR));
    searches.set(ahead, search);
    return search.get(period);
  };
}

/** How many years a period lies after the present one. If they have no year, any will do, as they come round again. */
function yearsAhead(period: string, present: string): number {
  const years = Number.parseInt(period, 10) - Number.parseInt(present, 10);
  return /^\d{4}/.test(present) ? years : ((years + 150) % 100) - 50;
}

/** What all IDs of these days print alike. If that is nothing, it is what the first and the last day print. */
function printDays(parts: Part[], years: Years, days: number[]): string {
  const timesOf = (day: number): DateText[] => TIMES_OF_DAY.map((time) => utcDate(day * DAY_MS + time));
  const sharedBy = (some: number[]): string => printShared(parts, years, some.flatMap(timesOf));
  return sharedBy(days) || `${sharedBy(days.slice(0, 1))} to ${sharedBy(days.slice(-1))}`;
}

/** The date letters that print alike on all the dates, with the text between them. Another field there becomes a space. */
function printShared(parts: Part[], years: Years, dates: DateText[]): string {
  let text = '';
  let between: string | undefined = '';
  for (const part of parts) {
    const texts = new Set(part.type === 'date' ? dates.map((date) => printDate(part.letters, date, years)) : []);
    if (texts.size === 1) {
      text += `${text && (between ?? ' ')}${[...texts][0]}`;
      between = '';
    } else between = part.type === 'literal' && between !== undefined ? between + part.text : undefined;
  }
  return text;
}
