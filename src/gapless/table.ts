// What the table holds. A row's `series` is the series' name in lower case, and its `counter` says what the row is:
//
// - Empty: the series' own row, with its `definition`.
// - `#name`: its name row, with the name as it is spelt, a space and the definition.
// - `#forgotten-` and a hash of a scope and parameters: a decision to forget, as forgetting.ts lays out.
// - A slash and a name: a counter, with its latest value in `last_number`.
//
// Once a series has forgotten, its own row and its counters have a wrapped `definition`, as definition.ts explains. On
// PostgreSQL the `last_number` of its name row is then 1. The text columns are binary on MySQL and SQLite.
import type { CounterNames } from '../core/keys/counter-names.js';
import { TAG_IN_SQL } from './replies.js';

export const TABLE = 'idmint_gapless';

/** The `counter` of a series' own row and of its name row. */
export const SERIES_ROW = '';
export const NAME_ROW = '#name';
/** A real counter's starts with this, and sorts after every other row of its series. Its name may be empty. */
export const COUNTER_PREFIX = '/';

/** A series as its table knows it. */
export interface StoredSeries {
  table: Table;
  /** As the caller spells it. */
  name: string;
  /** The `series` of its rows, which is the same for every spelling, so that only one spelling can be in use. */
  key: string;
  /** The `definition` of its own row and of its counters, until a forget wraps it. */
  definition: string;
  /** What its pattern prints wrongly, each with its cure. */
  faults: string[];
  names: CounterNames;
}

/** How a database spells what the statements of all dialects share. */
export interface Syntax {
  /** What follows the table's name in CREATE TABLE. */
  columns: string;
  /** The character that quotes a name. */
  quote: string;
  /** SQL for any text, in a form that no setting of a session and no ORM's placeholders can misread. */
  literal(text: string): string;
  /** SQL for a column's text in hex. */
  inHex(column: string): string;
  /** SQL that joins values into one text, in which NULL is empty. */
  concat(values: string[]): string;
  /** SQL for the schemas, one to a line, whose tables a series may have used before it came to one in `schema`. */
  earlierSchemas(schema: string | undefined): string | undefined;
}

export const toHex = (text: string): string => Buffer.from(text).toString('hex');
export const fromHex = (digits: string): string => Buffer.from(digits, 'hex').toString();

/** Pieces of SQL for the table in one schema, or for the one that the connection finds if `schema` is undefined. */
export class Table {
  readonly syntax: Syntax;
  readonly schema: string | undefined;
  /** As SQL writes it. */
  readonly name: string;

  constructor(syntax: Syntax, schema: string | undefined) {
    const { quote } = syntax;
    this.syntax = syntax;
    this.schema = schema;
    this.name = schema === undefined ? TABLE : `${quote}${schema.replaceAll(quote, quote + quote)}${quote}.${TABLE}`;
  }

  get create(): string {
    return `CREATE TABLE IF NOT EXISTS ${this.name} ${this.syntax.columns}`;
  }

  /** What follows INSERT. Its columns are those of `newRow`. */
  get into(): string {
    return `INTO ${this.name} (series, counter, definition, last_number)`;
  }

  newRow(series: string, counter: string, definition: string, last: bigint): string {
    return [...[series, counter, definition].map(this.syntax.literal), last].join(', ');
  }

  rowIs(series: string, counter: string): string {
    return `series = ${this.syntax.literal(series)} AND counter = ${this.syntax.literal(counter)}`;
  }

  /** A subquery for a value of one row. */
  valueIn(series: string, counter: string, value: string, lock = ''): string {
    return `(SELECT ${value} FROM ${this.name} WHERE ${this.rowIs(series, counter)} ${lock})`;
  }

  /** A subquery for the `definition` of one row, in hex. */
  definitionIn(series: string, counter: string, lock = ''): string {
    return this.valueIn(series, counter, this.syntax.inHex('definition'), lock);
  }

  /** One column that `required` and `optional` accept, with a space between each two values. */
  reply(...values: string[]): string {
    const spaced = values.flatMap((value, i) => (i === 0 ? [value] : ["' '", value]));
    return `${this.syntax.concat([TAG_IN_SQL, ...spaced])} AS found`;
  }
}
