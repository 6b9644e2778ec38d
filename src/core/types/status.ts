import type { KeyKind } from '../keys/kinds.js';

/** One key in this process. */
export interface KeyStatus {
  name: string;
  kind: KeyKind;
  /** Counter values in memory. A snowflake holds time instead. */
  held: number;
  /** How long it could go on at its present rate with no store; null if it holds values and is idle. */
  runwaySeconds: number | null;
  /** IDs a second, lately. */
  rate: number;
  minted: number;
  /** Calls that have had to wait for the store, and calls waiting now. */
  waits: number;
  waiting: number;
  /** The share of the key's space that this process knows to be gone, from 0 to 1. */
  used: number;
}

export interface LaneStatus {
  lane: number;
  /** The database, without secrets. */
  store: string;
  /** The database that witnesses it. The lane is up only if both are. */
  witness: string | null;
  table: number;
  /**
   * Its database answers or does not; is fenced, as it has lost commits and awaits a repair; has been migrated; or is a
   * mismatch: not the one that was set up, or of a newer format.
   */
  state: 'up' | 'down' | 'fenced' | 'moved' | 'mismatch';
  /** Why it is not up. */
  error: string | null;
  reservations: number;
  failures: number;
  /** How long its last reservation took. */
  latencyMs: number | null;
}

export interface MintStatus {
  /** Whether this process can mint: a lane is up, or some key has runway left. */
  ready: boolean;
  /** The node number that it holds. */
  node: number | null;
  /** Its wall clock minus the store's. */
  clockOffsetMs: number;
  /** The keys that it has used or declared. */
  keys: KeyStatus[];
  lanes: LaneStatus[];
  /** With a witness, for each database: how often this process has found it behind the other of its pair after a loss. */
  losses: { store: string; count: number }[];
  /** Whether this process has yet to finish bringing the databases of each pair level. */
  healing: boolean;
}
