import type { StoreConfig } from '../../core/types/api.js';
import { PEERS } from '../format/geometry.js';

export type Witness = StoreConfig | typeof PEERS;

/** The addresses at which a cluster is, or is to go. They come from the configuration, and never from a store. */
export interface Site {
  stores: StoreConfig[];
  witness: Witness | undefined;
  tables: number;
}

/** A witness that holds no lane comes last. */
export function databasesOf({ stores, witness }: Omit<Site, 'tables'>): StoreConfig[] {
  return witness && witness !== PEERS ? [...stores, witness] : stores;
}
