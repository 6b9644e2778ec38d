import { type DateText, parseIso, utcDate } from '../calendar.js';
import { FieldError, wrong } from '../fields.js';
import { inItsDay } from './date-settings.js';
import { alphabetOf, MAX_FIELD_WIDTH, PARAM_KINDS, type PartOf } from './parts.js';

const ONLY_TEXT = new RegExp(`^${PARAM_KINDS.text.alphabet}{1,${MAX_FIELD_WIDTH}}$`, 'u');
export const DAY_LENGTH = '2026-12-25'.length;

/** Returns a function that checks a caller's value for the parameter, and gives the text to print. */
export function paramReader(param: PartOf<'param'>): (value: unknown) => string {
  const { name, width, takes } = param;
  const fitting = new RegExp(`^${alphabetOf(param)}{${width ?? `1,${MAX_FIELD_WIDTH}`}}$`, 'u');
  const count = width === undefined ? `1 to ${MAX_FIELD_WIDTH}` : `exactly ${width}`;
  const wanted = `${count} ${PARAM_KINDS[takes].wanted}`;

  return (value) => {
    if (value === undefined) throw new FieldError([name], `this parameter is missing. Give ${wanted}.`);
    const given = typeof value === 'string' ? value : Number.isSafeInteger(value) ? String(value) : '';
    // NFC joins at most four code points into one, and is slow on a long run of marks.
    const text = takes === 'text' && given.length <= 8 * MAX_FIELD_WIDTH ? given.normalize('NFC') : given;
    if (fitting.test(text)) return text;

    // Tenants' IDs often look like org_2abc.
    const mayBeText = takes === 'ascii' && width === undefined && ONLY_TEXT.test(given);
    throw wrong(
      name,
      value,
      mayBeText ? `${wanted}. A new pattern can take this as {${name}:text}, or as a scope` : wanted,
    );
  };
}

/**
 * A day stands as it is written. So does a time with no offset, except that `dayStart` may put it in the day before. An
 * instant is read with `dateAt`, which is the template's clock.
 */
export function readDate(value: unknown, dateAt: (ms: number) => DateText, dayStart: string | undefined): DateText {
  const parsed = typeof value === 'string' ? parseIso(value) : undefined;
  const isDay = typeof value === 'string' && value.length === DAY_LENGTH;
  if (parsed && !parsed.zoned && (isDay || !dayStart)) return utcDate(parsed.ms);

  const ms = value instanceof Date ? value.getTime() : (parsed?.ms ?? Number.NaN);
  // The years 0 and 9999 are left out, as a time zone or `dayStart` could carry them past four digits.
  const year = new Date(ms).getUTCFullYear();
  if (year > 0 && year < 9999) return parsed && !parsed.zoned ? inItsDay(utcDate(ms), dayStart) : dateAt(ms);
  throw wrong('date', value, 'a day that exists, written like 2026-12-25, or a Date or an ISO time');
}
