import { type DateText, utcDate } from '../../core/calendar.js';
import { patternOf, templateOf } from '../../core/keys/counters.js';
import type { Definition } from '../../core/keys/definition.js';
import type { Part } from '../../core/template/parts.js';
import type { Template } from '../../core/template/template.js';

const DAY_MS = 86_400_000;
const YEAR_MS = 365.25 * DAY_MS;
/** No period lasts longer, so a search this far each way from one of a year's days meets all of that year's periods. */
const REACH_DAYS = 372;
/** In ms after midnight. Each letter that prints a time of day tells these apart. */
const TIMES_OF_DAY = [0, DAY_MS - 1];

/**
 * Returns a function that gives a counter's period as the key's IDs print it. The two can differ: the counter of
 * `FY{date:NNNN}` is named after the year in which it begins. A template prints only dates, so the function searches the
 * calendar for the period's days.
 */
export function periodPrinter(definition: Definition, nowMs: number): (period: string) => string {
  const template = templateOf(definition);
  if (!template) return (period) => period;

  const parts = patternOf(definition);
  const todayMs = nowMs - (nowMs % DAY_MS);
  const searches = new Map<number, Map<string, number[]>>();
  const printed = new Map([['', '']]);

  return (period) => {
    if (!printed.has(period)) {
      const years = yearsAhead(period, template.periodOn(utcDate(todayMs)));
      const search =
        searches.get(years) ?? daysByPeriod(template, todayMs + Math.round((years * YEAR_MS) / DAY_MS) * DAY_MS);
      searches.set(years, search);
      const days = search.get(period);
      printed.set(period, days ? printDays(template, parts, days) : period);
    }
    return printed.get(period) as string;
  };
}

/** How many years a period lies after the present one. If they have no year, any will do, as they come round again. */
function yearsAhead(period: string, [presentYear = '']: string[]): number {
  const years = Number.parseInt(period, 10) - Number(presentYear) || 0;
  return presentYear.length === 4 ? years : ((years + 150) % 100) - 50;
}

/** The midnights in UTC around `middleMs`, by the period that they fall in. */
function daysByPeriod(template: Template, middleMs: number): Map<string, number[]> {
  const byPeriod = new Map<string, number[]>();
  for (let day = -REACH_DAYS; day <= REACH_DAYS; day++) {
    const ms = middleMs + day * DAY_MS;
    const period = template.periodOn(utcDate(ms)).join('-');
    const days = byPeriod.get(period) ?? [];
    days.push(ms);
    byPeriod.set(period, days);
  }
  return byPeriod;
}

/** What all IDs of these days print alike. If that is nothing, it is what the first and the last day print. */
function printDays(template: Template, parts: Part[], days: number[]): string {
  const timesOf = (ms: number): DateText[] => TIMES_OF_DAY.map((time) => utcDate(ms + time));
  const sharedBy = (dates: DateText[]): string => printShared(template, parts, dates);
  const ends = [days[0], days.at(-1)] as number[];
  return sharedBy(days.flatMap(timesOf)) || ends.map((ms) => sharedBy(timesOf(ms))).join(' to ');
}

/** The date letters that print alike on all the dates, with the text between them. Anything else between is left out. */
function printShared(template: Template, parts: Part[], dates: DateText[]): string {
  let text = '';
  let between: string | undefined = '';
  for (const part of parts) {
    const texts = new Set(part.type === 'date' ? dates.map((date) => template.printDate(part.letters, date)) : []);
    if (texts.size === 1) {
      text += `${text && (between ?? ' ')}${[...texts][0]}`;
      between = '';
    } else between = part.type === 'literal' && between !== undefined ? between + part.text : undefined;
  }
  return text;
}
