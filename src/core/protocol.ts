/** The header in which a server names its cluster, so that a client can refuse the IDs of a second one. */
export const CLUSTER_HEADER = 'idmint-cluster';

/** Marks a request for ranges that no caller is waiting for. A token's limit gives it only what it can spare. */
export const AHEAD_HEADER = 'idmint-ahead';

/** The most keys in one poll, and the most requests in one batch. */
export const MAX_WATCHED = 1000;
export const MAX_BATCHED = 500;

/** What can end the use of a key's ranges, apart from its store. */
export interface KeyState {
  epoch: string;
  past: string | null;
  retired: boolean;
}

/** By database: a text that changes when what it granted must be dropped, or null if that is not known. */
export type StoreStates = (string | null)[];

/**
 * Changes at each fence and repair. A repair gives all databases one state, and only those that differ from it are
 * named. So a server that has not seen one of them arrives at the same text.
 */
export function storeTermOf(stores: StoreStates): string {
  const shared = stores.find((state) => state !== null && state !== 'fenced') ?? '';
  const others = stores.map((state, index) => (state === null || state === shared ? '' : `-${index}.${state}`));
  return `${shared && `-${shared}`}${others.join('')}`;
}

/** The one text under which a key's ranges may be used. Every server of a store arrives at the same. */
export function termOf({ epoch, past, retired }: KeyState, stores: StoreStates): string {
  return `${epoch}${retired ? '-retired' : ''}${storeTermOf(stores)}${past === null ? '' : `_${past}`}`;
}

/** The term for a holder that itself drops what the key was advanced past, and so keeps the rest of its ranges. */
export function withoutPast(term: string): string {
  return term.replace(/_\d+$/, '');
}

/** The part of a key's term that tells it from one that was lost and made again under its name. */
export function keyIdIn(term: string): string {
  return term.replace(/\..*/, '');
}

/** A claim on a node number, as a client names it to have it renewed. */
export interface HeldClaim {
  node: number;
  /** Only its holder knows it, and each renewal gives a new one. */
  claim: string;
  horizonMs: number;
}

/** The time that one write reserved for a client: from `startMs` up to `horizonMs`. */
export interface Loan extends HeldClaim {
  startMs: number;
  /** By the store's clock. */
  nowMs: number;
}
