// The port between a series and the database that keeps its counters.
import type { Choice, CounterNames } from '../core/keys/counter-names.js';

/** The `counter` of the row that fixes a series' spelling and definition. */
export const NAME_ROW = '#name';
/** A real counter's starts with this, and sorts after every other row of its series. Its name may be empty. */
export const COUNTER_PREFIX = '/';

/** A series as any database knows it. */
export interface NamedSeries {
  /** As the caller spells it. */
  name: string;
  /** The `series` of its rows, which is the same for every spelling, so that only one spelling can be in use. */
  key: string;
  /** Its frozen fields, as they are stored. */
  definition: string;
  /** What its pattern prints wrongly, each with its cure. */
  faults: string[];
  names: CounterNames;
}

/** One change to one counter: it goes to the larger of its value and `floor`, plus `count`. */
export interface Change {
  counter: string;
  /** The value of a counter that has no row. A move from it stays within `limit`. */
  initial: bigint;
  floor: bigint;
  count: bigint;
  /** The counter does not move if it would pass this. */
  limit: bigint;
}

/**
 * The counters of one series. Each call takes what the caller gave as its transaction, unchecked. It refuses a series
 * that is stored with another spelling or definition, and a counter that is forgotten.
 */
export interface Counters {
  /**
   * Makes the change in the caller's transaction, and keeps others from the counter until that ends. It gives the new
   * value, or undefined if that would pass the limit. It admits and registers the series first, where needed.
   *
   * The transaction can end at any moment: the caller rolls back because something else failed, or the server does. A
   * write sent after that would commit without its document and leave a gap, so it must do nothing.
   */
  move(transaction: unknown, change: Change): Promise<bigint | undefined>;
  /** Forgets counters in the caller's transaction, and gives how many it removed. The rules of `move` hold for it. */
  forget(transaction: unknown, choice: Choice): Promise<number>;
  /** A counter's value, or undefined if it has no row. It writes nothing, so it needs no transaction. */
  read(connection: unknown, counter: string): Promise<bigint | undefined>;
  /** The same calls with no promises, for a database that has such drivers. */
  sync?: {
    move(transaction: unknown, change: Change): bigint | undefined;
    forget(transaction: unknown, choice: Choice): number;
  };
}

export type Dialect = (series: NamedSeries, schema: string | undefined) => Counters;
