// What the service tells its console. The server's routes are checked against these types, and the page reads them.
// They are no part of the API.

import type { Named } from '../keys/key-fields.js';
import type { CounterInfo, DecodedId, KeyInfo, ListedCounter, NodeInfo } from './api.js';
import type { KeyStatus, MintStatus } from './status.js';

/** A value as it comes out of JSON, where a time is an ISO string. */
type Parsed<T> = T extends Date ? string : T extends object ? { [Field in keyof T]: Parsed<T[Field]> } : T;

/** A key of any kind, with what follows from its pattern, so that the page need not parse one. */
export interface DescribedKey extends Omit<KeyInfo, 'kind'>, Omit<Named, keyof KeyInfo> {
  /** It is not one of `KINDS` if the key needs a newer idmint. */
  kind: string;
  /** `max`, or less if the pattern has no room for that. */
  last?: string;
  /** If so, `used` is that of its fullest counter in use, and `maxId` the highest that any has ever reserved. */
  manyCounters?: boolean;
  /** One that is `shared` is printed, but picks no counter. */
  params?: { name: string; width?: number; shared?: boolean }[];
  /** Whether the pattern prints a date. */
  dated?: boolean;
}

export type Key = Parsed<DescribedKey>;
export type Decoded = Parsed<DecodedId>;
export type Counter = Pick<CounterInfo, 'maxId' | 'used'>;

export interface NamedCounter extends Counter, Pick<ListedCounter, 'scope' | 'params' | 'period'> {
  /** The period as the key's IDs print it. */
  printedPeriod: string;
}

/** The counter that a scope and parameters pick. */
export interface PickedCounter extends NamedCounter {
  /** The instant at which it was picked. Given as the date, it picks the same period later on. */
  pickedAt: string;
}

export interface CounterPage {
  counters: NamedCounter[];
  cursor: string | null;
}

export interface KeyFigures extends KeyStatus {
  strict: boolean;
  retired: boolean;
}

/** Calls for IDs that failed alike. It holds no message, as one may quote a caller's scope or parameters. */
export interface FailingCalls {
  code: string;
  key: string | null;
  count: number;
  /** How long ago the last one failed. */
  agoMs: number;
  /** Whether the cause has gone since. */
  mended: boolean;
}

export interface Server {
  host: string;
  port: number;
}

/** The figures of one server's workers together. */
export interface Status extends Server, Pick<MintStatus, 'ready' | 'lanes' | 'healing'> {
  /** With a witness, for each database. `agoMs` tells when the last was found, if any was. */
  losses: { store: string; count: number; agoMs?: number }[];
  pid: number;
  storeTimeMs: number;
  workers: number;
  workersWanted: number;
  stopping: boolean;
  /** Whether this caller may change keys. */
  admin: boolean;
  /** Whether it may take IDs. */
  mints: boolean;
  strategies: string[];
  keys: KeyFigures[];
  failing: FailingCalls[];
}

export interface CheckedNode extends Omit<NodeInfo, 'horizon' | 'renewedAt'> {
  held: boolean;
  renewedAgoMs: number;
}

export interface Finding {
  /** A note tells of trouble that is over. */
  level: 'danger' | 'warning' | 'note';
  message: string;
  key?: string;
}

export interface Checkup extends Server {
  /** How long ago the worker that answered looked at the keys and nodes. */
  ageMs: number;
  findings: Finding[];
  findingCount: number;
  nodes: CheckedNode[];
  nodeCount: number;
  /** The databases that gave no node numbers. */
  unread: string[];
}
