import type { HistoryEntry } from '../../core/types/history.js';
import type { StoredRecord } from '../store.js';

const MOST_ENTRIES = 20;

/** A record of the section `history`: a key's latest changes, the oldest first. */
export function parseHistory(stored: StoredRecord | undefined): HistoryEntry[] {
  return stored ? (JSON.parse(stored.body) as HistoryEntry[]) : [];
}

/** The latest entries of several copies, each once. Those of one time keep their order. */
export function latestOf(copies: HistoryEntry[][]): HistoryEntry[] {
  const entries = new Map(copies.flat().map((entry) => [JSON.stringify(entry), entry]));
  return [...entries.values()].sort((a, b) => Date.parse(a.at) - Date.parse(b.at)).slice(-MOST_ENTRIES);
}
