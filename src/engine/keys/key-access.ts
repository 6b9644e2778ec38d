import type { HistoryEntry } from '../../core/types/history.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import type { Ledger } from '../../ledger/ledger.js';
import type { Groups } from '../../runtime/groups.js';
import type { LiveKey } from './live-key.js';

/** What the operations on keys need of the engine. */
export interface KeyAccess {
  /** A migration replaces its `cluster` and `registry`, so neither may be kept from one call to the next. */
  ledger: Ledger;
  /** Runs one call of the public interface, within `timeoutMs`. After a migration it may run `work` a second time. */
  call<T>(work: () => Promise<T>): Promise<T>;
  /** The entries that wait for each key's history. */
  notes: Groups<HistoryEntry, void>;
  wired(record: KeyRecord): LiveKey;
  mirrorOthers(): Promise<void>;
}
