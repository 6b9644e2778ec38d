// A forgotten counter has no row, and must never get one again.
//
// 1. A forget locks out every call that may create a counter, until its transaction ends. It stores its decision, gives
//    the series' own row a new stamp, and only then removes rows.
// 2. A call that may create a counter holds the other side of that lock until its own transaction ends. It looks for a
//    decision, and then inserts with a statement that does nothing, or fails, if the stamp has changed meanwhile.
//
// So a new row is either committed before the forget looks for rows, or is never made. The stamp covers what the lock
// cannot: an old snapshot, a rollback during the call, and a forget in the call's own transaction.
//
// A version that has no forget is stopped by the wrapped definition, but for two races with a series' first forget.
// In both, the same forget again removes the row.
//
// - On PostgreSQL, its REPEATABLE READ or SERIALIZABLE transaction can start a forgotten counter again, if its snapshot
//   is older than the forget's commit and it had not used the table when the forget locked that. Only such a version
//   goes on counting in the row.
// - On MySQL, its call that is starting a counter can leave the row behind when the caller rolls back early. Under READ
//   COMMITTED or READ UNCOMMITTED, if that happens during the forget, any version can count in the row.
import { createHash, randomUUID } from 'node:crypto';
import { invalid, MintError } from '../core/errors.js';
import type { Choice } from '../core/keys/counter-names.js';
import { wrap } from './definition.js';
import { required } from './replies.js';
import type { Steps } from './steps.js';
import { COUNTER_PREFIX, fromHex, NAME_ROW, SERIES_ROW, type StoredSeries } from './table.js';

/** A decision's `last_number` is its `before` as a number like 20270101, or this if it has none. */
const EVERY_PERIOD = 99_999_999;
/** A new counter looks for a decision on every subset of its scope and parameters, so their count needs a bound. */
const MAX_PARAMS = 8;
/** PostgreSQL's `concat` takes at most 100 arguments. */
const DECISIONS_PER_READ = 32;
const COUNTERS_PER_PAGE = 1000;

export interface Forget {
  series: StoredSeries;
  choice: Choice;
}

/** How a dialect writes in the caller's transaction. */
export interface Writer {
  /** SQL that is true only while the transaction in which the call began is open. */
  isOpen: string;
  /** What follows an INSERT, so that it leaves an existing row as it is. */
  orKeep: string;
  /** What follows a SELECT, so that it sees rows that are newer than the transaction's snapshot. */
  latest: string;
  /** A subquery for the table's next `count` rows, where reading them from the table itself could be slow. */
  rowsAfter?(counter: string, count: number): string;
  write(sql: string): Steps<unknown>;
}

export function readForget(series: StoredSeries, options: unknown, nowMs: number): Forget {
  const choice = series.names.readChoice(options, nowMs);

  if (Object.keys(series.names.split('').params).length > MAX_PARAMS) {
    throw invalid(`Series "${series.name}" cannot forget, as more than ${MAX_PARAMS} parameters pick its counter.`);
  }
  return { series, choice };
}

/** `isFirst` is whether the series may still have counters whose definition is not wrapped. */
export function* storeDecision({ series, choice }: Forget, writer: Writer, isFirst: boolean): Steps<void> {
  const { table, key, definition } = series;
  const { literal } = table.syntax;
  const update = (change: string, rows: string): Steps<unknown> =>
    writer.write(`UPDATE ${table.name} SET ${change} WHERE ${rows} AND ${writer.isOpen}`);

  const row = decisionRow(series, choice.fields);
  const before = choice.before === undefined ? EVERY_PERIOD : Number(choice.before.replaceAll('-', ''));
  const values = `SELECT ${table.newRow(key, row, '', 0n)} FROM (SELECT 1) AS one WHERE ${writer.isOpen}`;
  yield* writer.write(`INSERT ${table.into} ${values} ${writer.orKeep}`);
  yield* update(`last_number = ${before}`, `${table.rowIs(key, row)} AND last_number < ${before}`);

  if (isFirst) yield* update(`definition = ${literal(wrap(definition))}`, countersAfter(series, NAME_ROW));
  yield* update(`definition = ${literal(wrap(definition, randomUUID()))}`, table.rowIs(key, SERIES_ROW));
}

/** Removes the chosen counters a page at a time, and gives their count. */
export function* removeCounters({ series, choice }: Forget, writer: Writer): Steps<number> {
  const { table, key } = series;
  const { literal, inHex } = table.syntax;
  const isChosen = (counter: string): boolean => {
    const fields = fieldsOf(series, counter);
    return choice.fields.every((field) => fields.includes(field)) && hasEnded(series, counter, choice.before);
  };

  let removed = 0;
  let after = NAME_ROW;
  for (;;) {
    const source =
      choice.counter === undefined
        ? `${writer.rowsAfter?.(after, COUNTERS_PER_PAGE) ?? table.name} WHERE ${countersAfter(series, after)}`
        : `${table.name} WHERE ${table.rowIs(key, COUNTER_PREFIX + choice.counter)}`;
    const found = `FROM ${source} ORDER BY counter LIMIT ${COUNTERS_PER_PAGE} ${writer.latest}`;
    const listed = yield { list: `SELECT ${table.reply(inHex('counter'))} ${found}` };
    const page = listed ? listed.split(' ').map(fromHex) : [];

    const chosen = page.filter(isChosen);
    const picked = `series = ${literal(key)} AND counter IN (${chosen.map(literal).join(', ')})`;
    if (chosen.length > 0) yield* writer.write(`DELETE FROM ${table.name} WHERE ${picked} AND ${writer.isOpen}`);
    removed += chosen.length;

    const last = page[COUNTERS_PER_PAGE - 1];
    if (last === undefined) return removed;
    after = last;
  }
}

/** Throws if a decision covers the counter. `lock` follows each read. */
export function* refuseForgotten(series: StoredSeries, counter: string, lock = ''): Steps<void> {
  const { table, key } = series;
  const rows = subsetsOf(fieldsOf(series, counter)).map((fields) => decisionRow(series, fields));

  while (rows.length > 0) {
    const values = rows.splice(0, DECISIONS_PER_READ).map((row) => table.valueIn(key, row, 'last_number', lock));
    const days = required(yield `SELECT ${table.reply(...values)}`).split(' ');
    if (!days.some((day) => Number(day) > 0 && hasEnded(series, counter, beforeOf(Number(day))))) continue;

    // This does not quote the counter, whose text was meant to go.
    throw new MintError(
      'KEY_RETIRED',
      `This counter of series "${series.name}" was forgotten, and would repeat its numbers if it started again. ` +
        'That cannot be undone. Check the scope, the parameters and the date.',
    );
  }
}

/** The `counter` of a decision's row. It sorts between the series' own row and its name row. */
function decisionRow({ key }: StoredSeries, fields: string[]): string {
  const hash = createHash('sha256').update(JSON.stringify([key, ...fields]));
  return `#forgotten-${hash.digest('hex')}`;
}

function beforeOf(lastNumber: number): string | undefined {
  if (lastNumber === EVERY_PERIOD) return undefined;
  const digits = String(lastNumber).padStart(8, '0');
  return `${digits.slice(0, 4)}-${digits.slice(4, 6)}-${digits.slice(6)}`;
}

function fieldsOf({ names }: StoredSeries, counter: string): string[] {
  return names.fieldsOf(counter.slice(COUNTER_PREFIX.length));
}

/** A choice with no `before` takes every period. */
function hasEnded({ names }: StoredSeries, counter: string, before: string | undefined): boolean {
  return before === undefined || names.endedBefore(counter.slice(COUNTER_PREFIX.length), before);
}

/** Every row of a series that sorts after its name row is a counter's. */
function countersAfter({ table, key }: StoredSeries, counter: string): string {
  return `series = ${table.syntax.literal(key)} AND counter > ${table.syntax.literal(counter)}`;
}

/** Each subset keeps the order of `fields`. */
function subsetsOf(fields: string[]): string[][] {
  let subsets: string[][] = [[]];
  for (const field of fields) subsets = [...subsets, ...subsets.map((subset) => [...subset, field])];
  return subsets;
}
