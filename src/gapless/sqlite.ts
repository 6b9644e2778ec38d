// A call first inserts a ticket: a row that a rollback takes away. Its writes need the ticket, and it deletes that last.
// Starting with a write also makes SQLite wait for the file's lock, where a transaction that has read would fail.
import { randomUUID } from 'node:crypto';
import { larger } from '../core/fields.js';
import {
  type Dialect,
  fromHex,
  INSERT,
  type Move,
  newRow,
  type Outcome,
  outsideTransaction,
  rowIs,
  rowToMove,
  SERIES_ROW,
  TABLE,
  toHex,
} from './dialect.js';
import { isError, type Query, required } from './query.js';

/** No series has an empty name. */
const TICKETS = '';

export const sqlite: Dialect = {
  createTable: `CREATE TABLE IF NOT EXISTS ${TABLE} (
  series BLOB NOT NULL,
  counter BLOB NOT NULL,
  definition BLOB NOT NULL,
  last_number INTEGER NOT NULL,
  PRIMARY KEY (series, counter)
)`,
  literal: (text) => `X'${toHex(text)}'`,
  rowText: "hex(definition) || ' ' || last_number",
  isMissingTable: (error) => isError(error, new RegExp(`no such table: ${TABLE}`)),
  move: moveCounter,
};

// Every statement returns rows, since some drivers refuse `all` for one that does not.
async function moveCounter(query: Query, move: Move): Promise<Outcome> {
  const ticket = randomUUID();
  const isTicket = rowIs(sqlite, TICKETS, ticket);
  const issued = await query(
    `${INSERT} VALUES (${sqlite.literal(TICKETS)}, ${sqlite.literal(ticket)}, X'', 0) RETURNING last_number`,
  );

  const canWrite = issued !== undefined && (await inTransaction(query));
  const outcome = canWrite ? await write(query, move, `EXISTS (SELECT 1 FROM ${TABLE} WHERE ${isTicket})`) : undefined;

  const returned = await query(`DELETE FROM ${TABLE} WHERE ${isTicket} RETURNING last_number`);
  required(issued);
  if (outcome === undefined || returned === undefined) throw outsideTransaction();
  return outcome;
}

/** SQLite refuses this pragma in a transaction, and ignores it elsewhere. A savepoint would begin one, and commit it. */
async function inTransaction(query: Query): Promise<boolean> {
  try {
    await query('PRAGMA temp.synchronous = OFF');
    return false;
  } catch (error) {
    return isError(error, /inside a transaction/);
  }
}

/** Gives undefined if the ticket is gone. */
async function write(query: Query, move: Move, hasTicket: string): Promise<Outcome | undefined> {
  const { counter, initial, floor, count, limit } = move;
  const from = `max(last_number, ${floor})`;
  const raise = `last_number = ${from} + ${count} WHERE ${from} <= ${limit - count}`;
  const returning = 'RETURNING CAST(last_number AS TEXT)';
  const moved = await query(
    `UPDATE ${TABLE} SET ${raise} AND ${rowToMove(sqlite, move)} AND ${hasTicket} ${returning}`,
  );
  if (moved !== undefined) return { definition: move.definition, last: BigInt(moved) };

  // The counter is new or full, the definition is another, or the ticket is gone.
  const upsert = (row: string): string => `${INSERT} SELECT ${row} WHERE ${hasTicket} ON CONFLICT DO UPDATE SET`;
  const stored = await query(
    `${upsert(newRow(sqlite, move, SERIES_ROW, 0n))} last_number = 0 RETURNING hex(definition)`,
  );
  if (stored === undefined) return undefined;
  const definition = fromHex(stored);
  if (definition !== move.definition) return { definition, last: undefined };

  const row = newRow(sqlite, move, counter, larger(initial, floor) + count);
  const last = await query(`${upsert(row)} ${raise} ${returning}`);
  return { definition, last: last === undefined ? undefined : BigInt(last) };
}
