// A call first inserts a ticket: a row that a rollback takes away. Its writes need the ticket, which it deletes last.
// Starting with a write also makes SQLite wait for the file's lock, where a transaction that has read would fail.
import { randomUUID } from 'node:crypto';
import { larger } from '../core/fields.js';
import { NAME_ROW } from './counters.js';
import { isWrapped, wrap } from './definition.js';
import { type Move, OutsideTransaction, type SqlDialect } from './dialect.js';
import { type Forget, refuseForgotten, removeCounters, storeDecision, type Writer } from './forgetting.js';
import { admit, plainSelect, register, signatureOf } from './registration.js';
import { messagesOf, optional, required } from './replies.js';
import { runSteps, type Steps } from './steps.js';
import { fromHex, SERIES_ROW, type StoredSeries, TABLE, toHex } from './table.js';

/** No series has an empty name. */
const TICKETS = '';

/**
 * A name with no schema reaches every database of the connection. A series with a schema is compared only with `main`,
 * so that attached databases can belong to different tenants.
 */
function earlierSchemas(schema: string | undefined): string {
  const hasTable = `EXISTS (SELECT 1 FROM pragma_table_info('${TABLE}', db.name))`;
  const condition = schema === undefined ? hasTable : `name = 'main' AND ${hasTable}`;
  return `(SELECT group_concat(name, char(10)) FROM pragma_database_list AS db WHERE ${condition})`;
}

const ADVICE = " A transaction that cannot await, such as better-sqlite3's, needs gaplessSync and nextSync.";

const says = (error: unknown, words: string): boolean => messagesOf(error).some((text) => text.includes(words));

export const sqlite: SqlDialect = {
  columns: `(
  series BLOB NOT NULL,
  counter BLOB NOT NULL,
  definition BLOB NOT NULL,
  last_number INTEGER NOT NULL,
  PRIMARY KEY (series, counter)
)`,
  quote: '"',
  literal: (text) => `X'${toHex(text)}'`,
  inHex: (column) => `hex(${column})`,
  concat: (values) => values.map((value) => `ifnull(${value}, '')`).join(' || '),
  earlierSchemas,
  isMissingTable: (error) => says(error, 'no such table'),
  // An advance takes no number, so it can finish inside a transaction that cannot await. A number must not: the caller
  // would get it only after that transaction has ended.
  move: (run, move) => runSteps(run, moveWithTicket(move), { atOnce: move.count === 0n }),
  forget: (run, forget) => runSteps(run, forgetWithTicket(forget), { atOnce: true }),
  sync: { move: moveWithTicket, forget: forgetWithTicket },
};

function moveWithTicket(move: Move): Steps<bigint | undefined> {
  return withTicket(move.series, (hasTicket) => moveCounter(move, hasTicket));
}

function forgetWithTicket(forget: Forget): Steps<number> {
  return withTicket(forget.series, (hasTicket) => forgetCounters(forget, hasTicket));
}

// Every write returns rows, since some drivers refuse `all` for one that does not.
function* withTicket<T>({ table }: StoredSeries, work: (hasTicket: string) => Steps<T>): Steps<T> {
  const ticket = randomUUID();
  const returning = `RETURNING ${table.reply()}`;
  const remove = `DELETE FROM ${table.name} WHERE ${table.rowIs(TICKETS, ticket)} ${returning}`;

  const issued = yield `INSERT ${table.into} VALUES (${table.newRow(TICKETS, ticket, '', 0n)}) ${returning}`;

  let result: T;
  try {
    required(issued);
    yield* requireTransaction();
    result = yield* work(`EXISTS ${table.valueIn(TICKETS, ticket, '1')}`);
  } catch (error) {
    try {
      yield remove;
    } catch {
      // The first error is the cause. A ticket that stays does no harm.
    }
    throw error;
  }

  if (optional(yield remove) === undefined) throw new OutsideTransaction(ADVICE);
  return result;
}

/** SQLite refuses this pragma in a transaction, and ignores it elsewhere. A savepoint would begin one and commit. */
function* requireTransaction(): Steps<void> {
  try {
    yield 'PRAGMA temp.synchronous = OFF';
  } catch (error) {
    if (says(error, 'inside a transaction')) return;
    // better-sqlite3 refuses `all` for a pragma that SQLite has accepted.
    if (!says(error, 'does not return data')) throw error;
  }
  throw new OutsideTransaction(ADVICE);
}

function* moveCounter(move: Move, hasTicket: string): Steps<bigint | undefined> {
  const { series, counter, initial, floor, count, limit } = move;
  const { table, key, definition } = series;
  const from = `max(last_number, ${floor})`;
  const raise = `SET last_number = ${from} + ${count} WHERE ${from} <= ${limit - count}`;
  const returning = `RETURNING ${table.reply('last_number')}`;

  const isRegistered = `${table.valueIn(key, NAME_ROW, 'definition')} = ${sqlite.literal(signatureOf(series))}`;
  const picked = `${table.rowIs(key, counter)} AND ${isRegistered} AND ${hasTicket}`;
  const moved = optional(yield `UPDATE ${table.name} ${raise} AND ${picked} ${returning}`);
  if (moved !== undefined) return BigInt(moved);

  // The counter is new, forgotten or full, the series is not registered as this one, or the ticket is gone.
  const stored = yield* startSeries(series, hasTicket);
  if (isWrapped(stored)) yield* refuseForgotten(series, counter);

  const hasSameStamp = `${table.valueIn(key, SERIES_ROW, 'definition')} = ${sqlite.literal(stored)}`;
  const text = isWrapped(stored) ? wrap(definition) : definition;
  const row = table.newRow(key, counter, text, larger(initial, floor) + count);
  const last = optional(yield `${upsert(series, row, `${hasTicket} AND ${hasSameStamp}`)} ${raise} ${returning}`);
  if (last !== undefined) return BigInt(last);

  // A forget that overlaps this call on its connection may have changed the stamp.
  return (yield* plainSelect(table)(hasSameStamp)) === '0' ? yield* moveCounter(move, hasTicket) : undefined;
}

/** The ticket has taken the file's one write lock, so no other connection can create a counter. */
function* forgetCounters(forget: Forget, hasTicket: string): Steps<number> {
  const writer: Writer = {
    isOpen: hasTicket,
    orKeep: 'ON CONFLICT DO NOTHING',
    latest: '',
    *write(sql) {
      yield `${sql} RETURNING 1`;
    },
  };
  const stored = yield* startSeries(forget.series, hasTicket);
  yield* storeDecision(forget, writer, !isWrapped(stored));
  return yield* removeCounters(forget, writer);
}

/** Admits and registers the series where needed, and gives the `definition` of its own row. */
function* startSeries(series: StoredSeries, hasTicket: string): Steps<string> {
  const { table, key } = series;
  const select = plainSelect(table);
  if (!(yield* select(table.definitionIn(key, SERIES_ROW)))) yield* admit(series, select);

  return yield* register(series, function* (row, text) {
    const keep = `SET last_number = 0 RETURNING ${table.reply(sqlite.inHex('definition'))}`;
    const stored = optional(yield `${upsert(series, table.newRow(key, row, text, 0n), hasTicket)} ${keep}`);
    if (stored === undefined) throw new OutsideTransaction(ADVICE);
    return fromHex(stored);
  });
}

function upsert({ table }: StoredSeries, row: string, condition: string): string {
  return `INSERT ${table.into} SELECT ${row} WHERE ${condition} ON CONFLICT DO UPDATE`;
}
