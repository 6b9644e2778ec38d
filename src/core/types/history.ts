/** One change to a key. */
export interface HistoryEntry {
  /** An ISO time, by the store's clock. */
  at: string;
}
