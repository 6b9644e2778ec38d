import type { CounterOptions, DecodedId, ForgetOptions, IdFormat, IdOf, IdOptions, Scope } from '../core/types/api.js';
import type { Refused } from '../core/types/define-keys.js';
import type { CounterValue, KeyDefinition } from '../core/types/key-definition.js';
import type { FormatOption, OptionsArgument, RulesOf } from '../core/types/key-options.js';
import type { Connection } from './connection.js';

/** 'mysql' is for MariaDB too. */
export type GaplessDialect = 'postgres' | 'mysql' | 'sqlite' | 'mongodb';

type PatternField = 'timeZone' | 'reset' | 'yearStart' | 'yearOffset' | 'dayStart' | 'alphabet' | 'maxLength';

/** With no `pattern`, the numbers are plain integers. */
export interface GaplessOptions extends Pick<KeyDefinition, 'pattern' | 'scoped' | PatternField> {
  dialect: GaplessDialect;
  /** Where the table is: a schema, a database on MySQL, or an attached one on SQLite. Defaults to the connection's. */
  schema?: string;
  /** The first value of each new counter. Defaults to 1. */
  start?: CounterValue;
  /** The last value of each counter. Defaults to 2^63 - 1. */
  max?: CounterValue;
}

/** What `forget` gives. A counter has one row. */
export interface Forgotten {
  removedRows: number;
}

/** `ForgetOptions`, checked against the definition `D`. */
type ForgetOptionsOf<D> = RulesOf<D>['counter'] extends { scope?: infer Given; params?: infer Params }
  ? { scope?: Given & Scope; params?: SomeOf<Params>; before?: string }
  : ForgetOptions;

type SomeOf<Params> =
  Params extends Refused<string>
    ? Params & Record<string, never>
    : { [Name in Exclude<keyof Params, 'date'> & string]?: string | number };

/** A refusal is a `MintError`, and spends nothing. The database's own errors pass through as they are. */
export interface GaplessSeries {
  /** The next number. It is spent only if the transaction commits, and its counter is locked until that ends. */
  next<F extends IdFormat = 'string'>(transaction: Connection, options?: IdOptions<F>): Promise<IdOf<F>>;
  /** 1 to 1,000,000 consecutive numbers, all or none. */
  take<F extends IdFormat = 'string'>(
    transaction: Connection,
    count: number,
    options?: IdOptions<F>,
  ): Promise<IdOf<F>[]>;
  /** A counter's latest value, taken or advanced to, without the pattern's text; else null. It needs no transaction. */
  last<F extends IdFormat = 'string'>(connection: Connection, options?: IdOptions<F>): Promise<IdOf<F> | null>;
  /** What `next` would give now. It locks and spends nothing, so another caller may take that number first. */
  peek<F extends IdFormat = 'string'>(connection: Connection, options?: IdOptions<F>): Promise<IdOf<F>>;
  /** Makes a counter's later values exceed `past`. It never lowers one. */
  advance(transaction: Connection, past: CounterValue, options?: CounterOptions): Promise<void>;
  /** Removes counters. **Once committed, it cannot be undone:** calls that would pick one get KEY_RETIRED for good. */
  forget(transaction: Connection, which: ForgetOptions): Promise<Forgotten>;
  /** The fields of a number of this pattern. A wrong check character is INVALID_ARGUMENT. */
  decode(number: string): Extract<DecodedId, { kind: 'template' }>;
}

/** A series whose calls are checked against its definition `D`. */
export interface TypedSeries<D> extends Pick<GaplessSeries, 'decode'> {
  /** The next number. It is spent only if the transaction commits, and its counter is locked until that ends. */
  next<F extends IdFormat = 'string'>(
    transaction: Connection,
    ...options: OptionsArgument<RulesOf<D>, FormatOption<RulesOf<D>, F>>
  ): Promise<IdOf<F>>;
  /** 1 to 1,000,000 consecutive numbers, all or none. */
  take<F extends IdFormat = 'string'>(
    transaction: Connection,
    count: number,
    ...options: OptionsArgument<RulesOf<D>, FormatOption<RulesOf<D>, F>>
  ): Promise<IdOf<F>[]>;
  /** A counter's latest value, taken or advanced to, without the pattern's text; else null. It needs no transaction. */
  last<F extends IdFormat = 'string'>(
    connection: Connection,
    ...options: OptionsArgument<RulesOf<D>, { as?: F }>
  ): Promise<IdOf<F> | null>;
  /** What `next` would give now. It locks and spends nothing, so another caller may take that number first. */
  peek<F extends IdFormat = 'string'>(
    connection: Connection,
    ...options: OptionsArgument<RulesOf<D>, FormatOption<RulesOf<D>, F>>
  ): Promise<IdOf<F>>;
  /** Makes a counter's later values exceed `past`. It never lowers one. */
  advance(transaction: Connection, past: CounterValue, ...options: OptionsArgument<RulesOf<D>>): Promise<void>;
  /** Removes counters. **Once committed, it cannot be undone:** calls that would pick one get KEY_RETIRED for good. */
  forget(transaction: Connection, which: ForgetOptionsOf<D>): Promise<Forgotten>;
}

/** What `gaplessSync` gives. It is a type of its own, so that a hand-written `GaplessSeries` needs no Sync calls. */
export interface SyncSeries extends GaplessSeries {
  /** `next` for a transaction that cannot await, such as better-sqlite3's. */
  nextSync<F extends IdFormat = 'string'>(transaction: Connection, options?: IdOptions<F>): IdOf<F>;
  /** The same for `take`. */
  takeSync<F extends IdFormat = 'string'>(transaction: Connection, count: number, options?: IdOptions<F>): IdOf<F>[];
  /** The same for `advance`. */
  advanceSync(transaction: Connection, past: CounterValue, options?: CounterOptions): void;
  /** The same for `forget`. */
  forgetSync(transaction: Connection, which: ForgetOptions): Forgotten;
}

/** A `SyncSeries` whose calls are checked against its definition `D`. */
export interface TypedSyncSeries<D> extends TypedSeries<D> {
  /** `next` for a transaction that cannot await, such as better-sqlite3's. */
  nextSync<F extends IdFormat = 'string'>(
    transaction: Connection,
    ...options: OptionsArgument<RulesOf<D>, FormatOption<RulesOf<D>, F>>
  ): IdOf<F>;
  /** The same for `take`. */
  takeSync<F extends IdFormat = 'string'>(
    transaction: Connection,
    count: number,
    ...options: OptionsArgument<RulesOf<D>, FormatOption<RulesOf<D>, F>>
  ): IdOf<F>[];
  /** The same for `advance`. */
  advanceSync(transaction: Connection, past: CounterValue, ...options: OptionsArgument<RulesOf<D>>): void;
  /** The same for `forget`. */
  forgetSync(transaction: Connection, which: ForgetOptionsOf<D>): Forgotten;
}
