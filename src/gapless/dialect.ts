import { MintError } from '../core/errors.js';
import type { Query } from './query.js';

export const TABLE = 'idmint_gapless';

/** Its columns are those of `newRow`. */
export const INSERT = `INSERT INTO ${TABLE} (series, counter, definition, last_number)`;

/** The `counter` of a series' own row, which fixes its definition. Every other `counter` starts with a slash. */
export const SERIES_ROW = '';

/** One change to one counter: it goes to the larger of its value and `floor`, plus `count`. */
export interface Move {
  series: string;
  counter: string;
  /** What the series' own row must hold, or is to hold if there is none. */
  definition: string;
  /** The value of a counter that has no row. A move from it stays within `limit`. */
  initial: bigint;
  floor: bigint;
  count: bigint;
  /** The counter does not move if it would pass this. */
  limit: bigint;
}

export interface Outcome {
  /** The series' definition in the database. */
  definition: string;
  /** The counter's new value; undefined if it did not move, for another definition or for the limit. */
  last: bigint | undefined;
}

export interface Dialect {
  createTable: string;
  /** SQL for any text. It is written in hex, which no setting of a session and no ORM's placeholders can misread. */
  literal(text: string): string;
  /** SQL for one text that holds a row's `definition` in hex, a space, and its `last_number`. */
  rowText: string;
  isMissingTable(error: unknown): boolean;
  /**
   * Makes the move in the caller's transaction, and leaves the counter locked until that ends.
   *
   * The transaction can end between any two statements: the caller rolls back because something else failed, or the
   * server does for a deadlock. A write sent after that would commit without its document and leave a gap. So a test
   * for a transaction is not enough: the statement that moves the counter must itself do nothing after a rollback.
   *
   * Calls may overlap on one transaction, and nothing tells that two `query` functions lead to the same one.
   */
  move(query: Query, move: Move): Promise<Outcome>;
}

export const toHex = (text: string): string => Buffer.from(text).toString('hex');
export const fromHex = (digits: string): string => Buffer.from(digits, 'hex').toString();

/** SQL that picks one row. */
export function rowIs({ literal }: Dialect, series: string, counter: string): string {
  return `series = ${literal(series)} AND counter = ${literal(counter)}`;
}

/** SQL that picks a move's counter, if it has the move's definition. A counter's is always a copy of its series'. */
export function rowToMove(dialect: Dialect, { series, counter, definition }: Move): string {
  return `${rowIs(dialect, series, counter)} AND definition = ${dialect.literal(definition)}`;
}

/** SQL for a new row's `series`, `counter`, `definition` and `last_number`. */
export function newRow({ literal }: Dialect, { series, definition }: Move, counter: string, last: bigint): string {
  return `${literal(series)}, ${literal(counter)}, ${literal(definition)}, ${last}`;
}

export function outsideTransaction(options?: { cause: unknown }): MintError {
  return new MintError(
    'INVALID_ARGUMENT',
    'A gapless number needs an open transaction, and this connection is in none, or it ended during the call. ' +
      'Pass the connection that ran BEGIN and not a pool, and await the call before COMMIT or ROLLBACK.',
    options,
  );
}
