import type { StoredRecord } from '../store.js';

/**
 * A repair's margin for a template's counters that had no row: they start above `past`, unless their period began
 * after `atMs`. It is stored in every database under the key's folded name, and only ever rises.
 */
export interface Baseline {
  past: string;
  atMs: number;
}

export const parseBaseline = ({ body }: StoredRecord): Baseline => JSON.parse(body) as Baseline;

export function higherBaseline(a: Baseline, b: Baseline = a): Baseline {
  return { past: BigInt(a.past) > BigInt(b.past) ? a.past : b.past, atMs: Math.max(a.atMs, b.atMs) };
}
