import type { Definition } from '../keys/definition.js';
import type { Layout } from '../layout.js';
import type { CounterValue, KeyChanges, KeyDefinition } from './key-definition.js';
import type { MintStatus } from './status.js';

/** The type that an ID comes in. Custom keys, and keys with a pattern, give only strings. */
export type IdFormat = 'string' | 'bigint' | 'number';
export type Id = string | bigint | number;
export type IdOf<F extends IdFormat> = { string: string; bigint: bigint; number: number }[F];

/** A template's parameters by name. `date` stands in for now: a day like `2026-12-25`, an ISO time or a Date. */
export type Params = Readonly<Record<string, string | number | Date>>;

/** 1 to 128 characters, compared exactly. A whole number is the same scope as its decimal text. */
export type Scope = string | number | bigint;

/** Picks one of a key's counters. */
export interface CounterOptions {
  /** A scoped key needs one, and any other key refuses it. */
  scope?: Scope;
  params?: Params;
}

export interface IdOptions<F extends IdFormat = IdFormat> extends CounterOptions {
  /** Defaults to 'string'. A 'number' is never rounded: past 2^53 - 1 the call fails with NOT_SAFE_INTEGER. */
  as?: F;
}

export interface GeneratorOptions<F extends IdFormat = IdFormat> extends IdOptions<F> {
  /**
   * Keeps at least this many IDs in memory, so that one statement of this many rows can use `nextSync`. It lasts until
   * `close`, and of several holds on one counter the largest counts. For a template that starts again each period, the
   * next period's IDs are reserved a minute ahead.
   */
  hold?: number;
}

/** One key's IDs, in one format. A loop of `await next()` gives way to timers and I/O every few milliseconds. */
export interface IdGenerator<T extends Id = string> {
  /** The next ID from memory, or undefined if it would have to wait. It throws where `next` would fail at once. */
  tryNext(): T | undefined;
  next(): Promise<T>;
  /** 1 to 1,000,000 IDs. */
  take(count: number): Promise<T[]>;
}

/** What `generator` gives. It is a type of its own, so that a hand-written `IdGenerator` needs no `nextSync`. */
export interface SyncIdGenerator<T extends Id = string> extends IdGenerator<T> {
  /** The next ID from memory, as an ORM's column default needs it. With none there it throws a retryable error. */
  nextSync(): T;
}

/**
 * A `SyncIdGenerator` to a caller. The compiler checks a stand-in for an overloaded method with `F` as `any`, which
 * makes this `any` too, so the stand-in has only to fit the other overload.
 */
type GeneratorOf<F extends IdFormat> = Record<IdFormat, SyncIdGenerator<IdOf<F>>>[F];

export type DecodedId =
  | { kind: 'snowflake'; time: Date; node: number; sequence: number }
  | { kind: 'template'; fields: Record<string, string> };

/** Each end is a Date, Unix ms or an ISO time, which is in UTC unless it has an offset. Both are included. */
export interface TimeRange {
  from: Date | number | string;
  to: Date | number | string;
}

/** The lowest and the highest ID of a range of time. */
export interface Bounds {
  first: string;
  last: string;
}

/** What the library and the client have in common. Every failure is a `MintError`. */
export interface IdSource extends AsyncDisposable {
  /** The key's next ID. */
  next<F extends IdFormat = 'string'>(key: string, options?: IdOptions<F>): Promise<IdOf<F>>;
  /**
   * 1 to 1,000,000 IDs, all or none. They need not be consecutive. `timeoutMs` bounds the whole call, so a snowflake
   * gives no more than its layout allows in that time, and a custom key's slow function can fail it.
   */
  take<F extends IdFormat = 'string'>(key: string, count: number, options?: IdOptions<F>): Promise<IdOf<F>[]>;
  /** A generator that is already filled: the fastest way to mint. */
  generator<F extends IdFormat = 'string'>(key: string, options?: GeneratorOptions<F>): Promise<GeneratorOf<F>>;
  /** What a mock or a wrapper of `generator` must give: it may leave out `nextSync`. */
  generator<F extends IdFormat = 'string'>(key: string, options?: GeneratorOptions<F>): Promise<IdGenerator<IdOf<F>>>;
  /** The fields of a snowflake or template ID. A wrong check character is INVALID_ARGUMENT. */
  decode(key: string, id: Id): Promise<DecodedId>;
  /** The lowest and highest ID that a snowflake key can have in a range of time, for a query by ID. */
  bounds(key: string, range: TimeRange): Promise<Bounds>;
  /**
   * Call it first in each copy of a snapshot of the process's memory. At once it drops all that is held, giving nothing
   * back, then or at `close`. It resolves when it has reconnected, and filled each `hold` and each key's latest
   * generator again. Like a new process, a copy cannot notice that the store has lost reservations from before the
   * snapshot. On SnapStart you may manage keys and get generators before this call, but nothing is reserved.
   */
  afterSnapshot(): Promise<void>;
  /** Stops minting and gives back what it can. Later calls fail with CLOSED. */
  close(): Promise<void>;
}

export type KeyInfo = Definition & {
  name: string;
  retired: boolean;
  createdAt: Date;
  /** The highest counter value reserved in the stores that answered; null if there is none. */
  maxId: string | null;
  /** When `maxId` last moved. */
  updatedAt: Date | null;
  /** The share of the key's space that is gone, from 0 to 1: of a snowflake's time, or of a template's fullest counter. */
  used: number;
  /** For a snowflake: what its layout allows. The rate is for each node. */
  capacity?: { endsAt: Date; nodes: number; idsPerSecond: number };
  /** For a snowflake: its layout in full, also when that is a preset. */
  layoutFields?: Layout;
  /** Set if its pattern prints something that is unlikely to be meant. Each names the cure. */
  warnings?: string[];
  /** Set if the key needs a newer version of idmint. Its kind may then be unknown, and its other settings are left out. */
  problem?: string;
};

/** How far one counter has got. */
export type CounterInfo = Pick<KeyInfo, 'maxId' | 'updatedAt' | 'used'>;

/** One of a key's counters: what picks it, and how far it has got. */
export interface ListedCounter extends CounterInfo {
  /** Empty unless the key is scoped. */
  scope: string;
  /** In lower case, without those that are `shared`. */
  params: Record<string, string>;
  /** The pieces of the date that tell its period, coarsest first, such as `2027-01`. Empty if it never resets. */
  period: string;
}

/** Which counters to forget: those that fit all that is given. */
export interface ForgetOptions {
  scope?: Scope;
  /** Some or all of the parameters that pick a template's counter. */
  params?: Record<string, string | number>;
  /** A day like '2027-01-01', in the key's time zone and no later than today. Only periods that ended before it go. */
  before?: string;
}

/** The keys in the store. A change needs every database, and reaches running processes within 5 s. */
export interface Keys {
  /** Succeeds too if the key is there with no conflict. A retired key is revived, and carries on above all it gave. */
  create(name: string, definition?: KeyDefinition): Promise<KeyInfo>;
  get(name: string): Promise<KeyInfo>;
  /** Every key, retired ones too, by name. */
  list(): Promise<KeyInfo[]>;
  update(name: string, changes: KeyChanges): Promise<KeyInfo>;
  /** Makes later counter values exceed `past`. It never lowers one. The options pick the counter. */
  advance(name: string, past: CounterValue, options?: CounterOptions): Promise<KeyInfo>;
  /** How far one of the key's counters has got. The options pick it. */
  counter(name: string, options?: CounterOptions): Promise<CounterInfo>;
  /** Every counter of the key, in no set order. It reads a page at a time, each within `timeoutMs`. */
  counters(name: string): AsyncIterable<ListedCounter>;
  /**
   * Removes counters from every database. **It cannot be undone:** calls that would pick one get KEY_RETIRED for good.
   * `timeoutMs` bounds each step, and not the whole. A counter has a row in each lane and witness where it was used.
   */
  forget(name: string, which: ForgetOptions): Promise<{ removedRows: number }>;
  /** Stops the key from minting. Its counters are kept. */
  retire(name: string): Promise<KeyInfo>;
}

export interface NodeInfo {
  node: number;
  /** The process that last held it, as `host:pid`; null after a clean stop. */
  holder: string | null;
  /** IDs may have been made with this number up to this time. It is free once that has passed. */
  horizon: Date;
  renewedAt: Date;
  /** The holder's wall clock minus the store's. */
  clockOffsetMs: number;
  /** How far the holder last saw its wall clock go back; 0 if it never did. */
  clockRollbackMs: number;
}

export interface Mint extends IdSource {
  readonly keys: Keys;
  /** The node numbers that have ever been held, in the stores that answered. */
  nodes(): Promise<NodeInfo[]>;
  /** This process's state, with no I/O. */
  status(): MintStatus;
}

/** Prints a custom key's ID. The IDs are unique if it prints `index`, which never repeats, unambiguously. */
export type Strategy = (input: { timestamp: number; node: number; index: bigint }) => string;

/** The part of pino's interface that idmint uses. One that throws or rejects loses that line, and fails no call. */
export type Logger = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** A store with settings that its URL cannot hold. */
export interface StoreConfig {
  url: string;
  /** For PostgreSQL and MySQL. A function is called for each new connection. */
  password?: string | (() => string | Promise<string>);
  /** For PostgreSQL: where the tables are. Defaults to 'idmint'. */
  schema?: string;
}

/** What is left out stays as it is. The witness 'none' removes it. */
export type NextCluster = Partial<Pick<MintOptions, 'store' | 'witness' | 'tables'>>;

export interface MintOptions {
  /** `sqlite:PATH`, `mysql://`, `postgres://`, `zookeeper://` or `memory:`; or a list of independent databases. */
  store: string | StoreConfig | readonly (string | StoreConfig)[];
  /**
   * A second record of all that is reserved, so that no ID repeats when either database loses commits: another
   * database's URL, or 'peers' to have each database of `store` witnessed by the next. It is fixed at set-up.
   */
  witness?: string | StoreConfig;
  /** Counter tables in each database. Defaults to 1. */
  tables?: number;
  /** Where the cluster is to move. A running process goes on there once `idmint migrate` has moved it. */
  next?: NextCluster;
  /** Keys to create if they are absent, and to fill at start. Existing keys are checked, never changed. */
  keys?: Readonly<Record<string, KeyDefinition>> | readonly string[];
  /** A fixed node number. By default the store assigns one. */
  node?: number;
  /** For tests: true sets up an empty store, as `idmint init` does. A wiped database would then give its IDs again. */
  initialize?: boolean;
  strategies?: Readonly<Record<string, Strategy>>;
  /** The longest that a call waits for the store. Defaults to 5000. */
  timeoutMs?: number;
  logger?: Logger;
  /**
   * False is for serverless functions: nothing runs between calls, and a key is reserved only when it is used.
   * Two things still outlive a call: the last request of one that timed out, and the pings of ZooKeeper's driver.
   * The `maxId` of a key with several counters may lag until the process next checks its keys, or closes.
   */
  background?: boolean;
}
