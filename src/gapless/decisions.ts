// A decision is the stored record of a forget. These are the rules that every database shares.
import { createHash } from 'node:crypto';
import { invalid, MintError } from '../core/errors.js';
import type { Choice } from '../core/keys/counter-names.js';
import { COUNTER_PREFIX, type NamedSeries } from './counters.js';

/** A decision's `last_number` is its `before` as a number like 20270101, or this if it has none. */
const EVERY_PERIOD = 99_999_999;
/** A new counter looks for a decision on every subset of its scope and parameters, so their count needs a bound. */
const MAX_PARAMS = 8;

export function readChoice(series: NamedSeries, options: unknown, nowMs: number): Choice {
  const choice = series.names.readChoice(options, nowMs);

  if (Object.keys(series.names.split('').params).length > MAX_PARAMS) {
    throw invalid(`Series "${series.name}" cannot forget, as more than ${MAX_PARAMS} parameters pick its counter.`);
  }
  return choice;
}

/** The row that records a choice, and the least that its `last_number` must become. */
export function decisionOf(series: NamedSeries, { fields, before }: Choice): { row: string; day: number } {
  const day = before === undefined ? EVERY_PERIOD : Number(before.replaceAll('-', ''));
  return { row: decisionRow(series, fields), day };
}

export function isChosen(series: NamedSeries, choice: Choice, counter: string): boolean {
  const fields = fieldsOf(series, counter);
  return choice.fields.every((field) => fields.includes(field)) && hasEnded(series, counter, choice.before);
}

/** The rows of all the decisions that could cover a counter. */
export function decisionRowsFor(series: NamedSeries, counter: string): string[] {
  return subsetsOf(fieldsOf(series, counter)).map((fields) => decisionRow(series, fields));
}

/** Throws if one of those covers the counter. `days` are their `last_number`s, with 0 for a row that is missing. */
export function refuseCovered(series: NamedSeries, counter: string, days: number[]): void {
  if (!days.some((day) => day > 0 && hasEnded(series, counter, beforeOf(day)))) return;

  // This does not quote the counter, whose text was meant to go.
  throw new MintError(
    'KEY_RETIRED',
    `This counter of series "${series.name}" was forgotten, and would repeat its numbers if it started again. ` +
      'That cannot be undone. Check the scope, the parameters and the date.',
  );
}

/** The `counter` of a decision's row. It sorts between the series' own row and its name row. */
function decisionRow({ key }: NamedSeries, fields: string[]): string {
  const hash = createHash('sha256').update(JSON.stringify([key, ...fields]));
  return `#forgotten-${hash.digest('hex')}`;
}

function beforeOf(lastNumber: number): string | undefined {
  if (lastNumber === EVERY_PERIOD) return undefined;
  const digits = String(lastNumber).padStart(8, '0');
  return `${digits.slice(0, 4)}-${digits.slice(4, 6)}-${digits.slice(6)}`;
}

function fieldsOf({ names }: NamedSeries, counter: string): string[] {
  return names.fieldsOf(counter.slice(COUNTER_PREFIX.length));
}

/** A choice with no `before` takes every period. */
function hasEnded({ names }: NamedSeries, counter: string, before: string | undefined): boolean {
  return before === undefined || names.endedBefore(counter.slice(COUNTER_PREFIX.length), before);
}

/** Each subset keeps the order of `fields`. */
function subsetsOf(fields: string[]): string[][] {
  let subsets: string[][] = [[]];
  for (const field of fields) subsets = [...subsets, ...subsets.map((subset) => [...subset, field])];
  return subsets;
}
