import type { StoreOptions } from '../ledger/store.js';

/** What the names of a store's tables start with. */
export function tablePrefix({ scratch }: StoreOptions): string {
  return scratch ? `idmint_scratch_${scratch}_` : 'idmint_';
}

export function requireScratch({ scratch }: StoreOptions): void {
  if (!scratch) throw new Error('Only scratch data can be erased.');
}
