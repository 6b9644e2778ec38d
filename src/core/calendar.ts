import { show } from './errors.js';
import { FieldError } from './fields.js';

/** A local date and time, under the letters that print each part. */
export type DateText = Record<'yyyy' | 'yy' | 'MM' | 'dd' | 'HH' | 'mm' | 'ss' | 'SSS', string>;

export const DAY_MS = 86_400_000;

const ISO = /^(\d{4})-(\d\d)-(\d\d)(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?(?:\.(\d{1,9}))?(Z|[+-][\d:]+)?)?$/;
/** The forms of an offset that Intl takes on Node 24, with a true minus sign among them. On Node 20 it takes none. */
const OFFSET = /^([+\u2212-])([01]\d|2[0-3])(?::?([0-5]\d))?$/;

/** An ISO date or time as Unix ms, UTC unless it has an offset. Undefined if there is no such day or time. */
export function parseIso(text: string): { ms: number; zoned: boolean } | undefined {
  const [, year, month, day, hours = 0, minutes = 0, seconds = 0, fraction = '', zone] = ISO.exec(text) ?? [];
  const date = new Date(0);
  // Date.UTC would take the year 0050 for 1950.
  date.setUTCFullYear(Number(year), Number(month) - 1, Number(day));
  // A Date takes 30 February for a day in March.
  if (date.getUTCMonth() !== Number(month) - 1) return undefined;

  const offsetMs = zone === undefined || zone === 'Z' ? 0 : parseOffset(zone);
  if (offsetMs === undefined) return undefined;
  const ms = date.setUTCHours(Number(hours), Number(minutes), Number(seconds), Number(`${fraction}000`.slice(0, 3)));
  return { ms: ms - offsetMs, zoned: zone !== undefined };
}

const TWO_DIGITS = Array.from({ length: 100 }, (_, n) => String(n).padStart(2, '0'));
const twoDigits = (n: number): string => TWO_DIGITS[n] as string;

/** The date that a clock in UTC shows at `ms`. It runs for each back-dated ID, and `toISOString` is slow. */
export function utcDate(ms: number): DateText {
  const date = new Date(ms);
  const year = date.getUTCFullYear();
  return {
    yyyy: String(year).padStart(4, '0'),
    yy: twoDigits(year % 100),
    MM: twoDigits(date.getUTCMonth() + 1),
    dd: twoDigits(date.getUTCDate()),
    HH: twoDigits(date.getUTCHours()),
    mm: twoDigits(date.getUTCMinutes()),
    ss: twoDigits(date.getUTCSeconds()),
    SSS: String(date.getUTCMilliseconds()).padStart(3, '0'),
  };
}

/** Returns a function that gives the date in `timeZone` at a Unix ms. */
export function calendar(timeZone: string): (ms: number) => DateText {
  // Intl takes tens of milliseconds to load its zones.
  if (timeZone === 'UTC') return utcDate;

  const fixedMs = parseOffset(timeZone);
  if (fixedMs !== undefined) return (ms) => utcDate(ms + fixedMs);

  const format = offsetFormat(timeZone);
  let second = Number.NaN;
  let offsetMs = 0;
  return (ms) => {
    if (Math.floor(ms / 1000) !== second) {
      second = Math.floor(ms / 1000);
      const [, offset = ''] = /GMT([+-]\d\d:\d\d)/.exec(format.format(ms)) ?? [];
      offsetMs = parseOffset(offset) ?? 0;
    }
    return utcDate(ms + offsetMs);
  };
}

/** A format is slow to make, and a program may call `numberFormat` for each number. There are about 600 zones. */
const offsetFormats = new Map<string, Intl.DateTimeFormat>();
const MAX_OFFSET_FORMATS = 1000;

function offsetFormat(timeZone: string): Intl.DateTimeFormat {
  const known = offsetFormats.get(timeZone);
  if (known) return known;

  try {
    const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
    if (offsetFormats.size < MAX_OFFSET_FORMATS) offsetFormats.set(timeZone, format);
    return format;
  } catch {
    const advice = 'Use a name like Asia/Shanghai, or an offset like +08:00.';
    throw new FieldError(['timeZone'], `${show(timeZone)} is not a known time zone. ${advice}`);
  }
}

/** In ms ahead of UTC; undefined if `text` is not an offset. */
function parseOffset(text: string): number | undefined {
  const [, sign, hours, minutes = 0] = OFFSET.exec(text) ?? [];
  if (!sign) return undefined;
  return (sign === '+' ? 60_000 : -60_000) * (Number(hours) * 60 + Number(minutes));
}
