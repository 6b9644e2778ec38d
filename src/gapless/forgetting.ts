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
import { randomUUID } from 'node:crypto';
import type { Choice } from '../core/keys/counter-names.js';
import { COUNTER_PREFIX, NAME_ROW } from './counters.js';
import { decisionOf, decisionRowsFor, isChosen, refuseCovered } from './decisions.js';
import { wrap } from './definition.js';
import { required } from './replies.js';
import type { Steps } from './steps.js';
import { fromHex, SERIES_ROW, type StoredSeries } from './table.js';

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

/** `isFirst` is whether the series may still have counters whose definition is not wrapped. */
export function* storeDecision({ series, choice }: Forget, writer: Writer, isFirst: boolean): Steps<void> {
  const { table, key, definition } = series;
  const { literal } = table.syntax;
  const update = (change: string, rows: string): Steps<unknown> =>
    writer.write(`UPDATE ${table.name} SET ${change} WHERE ${rows} AND ${writer.isOpen}`);

  const { row, day } = decisionOf(series, choice);
  const values = `SELECT ${table.newRow(key, row, '', 0n)} FROM (SELECT 1) AS one WHERE ${writer.isOpen}`;
  yield* writer.write(`INSERT ${table.into} ${values} ${writer.orKeep}`);
  yield* update(`last_number = ${day}`, `${table.rowIs(key, row)} AND last_number < ${day}`);

  if (isFirst) yield* update(`definition = ${literal(wrap(definition))}`, countersAfter(series, NAME_ROW));
  yield* update(`definition = ${literal(wrap(definition, randomUUID()))}`, table.rowIs(key, SERIES_ROW));
}

/** Removes the chosen counters a page at a time, and gives their count. */
export function* removeCounters({ series, choice }: Forget, writer: Writer): Steps<number> {
  const { table, key } = series;
  const { literal, inHex } = table.syntax;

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

    const chosen = page.filter((counter) => isChosen(series, choice, counter));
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
  const rows = decisionRowsFor(series, counter);

  while (rows.length > 0) {
    const values = rows.splice(0, DECISIONS_PER_READ).map((row) => table.valueIn(key, row, 'last_number', lock));
    const days = required(yield `SELECT ${table.reply(...values)}`).split(' ');
    refuseCovered(series, counter, days.map(Number));
  }
}

/** Every row of a series that sorts after its name row is a counter's. */
function countersAfter({ table, key }: StoredSeries, counter: string): string {
  return `series = ${table.syntax.literal(key)} AND counter > ${table.syntax.literal(counter)}`;
}
