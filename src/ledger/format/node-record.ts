import type { StoredRecord } from '../store.js';

/** A node number as it is stored, under its number. Times are Unix ms. */
export interface NodeRecord {
  /** `host:pid`; null after a clean stop. */
  holder: string | null;
  /** New for each claim, so a holder that finds its own has had the number throughout. */
  claim: string;
  /** No ID has been made with this number at or after this time. */
  horizonMs: number;
  /** By the store's clock. */
  renewedAtMs: number;
  host: string;
  clockOffsetMs: number;
  clockRollbackMs: number;
}

/** The record of a number that no process holds. */
export const UNHELD: NodeRecord = {
  holder: null,
  claim: '',
  horizonMs: 0,
  renewedAtMs: 0,
  host: '',
  clockOffsetMs: 0,
  clockRollbackMs: 0,
};

export interface StoredNode extends NodeRecord {
  node: number;
  version: number;
}

export const horizonOf = (record: NodeRecord | undefined): number => record?.horizonMs ?? 0;

/** Of a number's records at its home and at the witness, the one that reaches further. */
export function furthest<T extends NodeRecord>(home: T | undefined, witnessed: T | undefined): T | undefined {
  return horizonOf(witnessed) > horizonOf(home) ? witnessed : home;
}

export function parseNode({ name, body, version }: StoredRecord): StoredNode {
  return { ...(JSON.parse(body) as NodeRecord), node: Number(name), version };
}
