import type { MintError } from '../../core/errors.js';
import { foldName } from '../../core/keys/names.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import { problemWith, requireReadable } from '../../ledger/format/versions.js';
import type { Ledger, LedgerListener } from '../../ledger/ledger.js';
import { ROWS_AT_ONCE } from '../../ledger/store.js';
import { KeysInUse } from '../../minting/keys-in-use.js';
import { inParallel } from '../../runtime/async.js';
import { LiveKey, type Wiring } from './live-key.js';
import { canTakeOver, clashBetween, replaced } from './replaced-keys.js';

/** A key that may not mint for now, and why. */
interface Suspended {
  key: LiveKey;
  reason: MintError;
}

/**
 * The keys that this process uses, kept in step with what the ledger learns. Only a key's `LiveKey` knows what the
 * process has given of it, so one that must stop is suspended, and not forgotten.
 */
export class LiveKeys implements LedgerListener {
  readonly inUse = new KeysInUse<LiveKey>();
  /** By folded name. */
  readonly #suspended = new Map<string, Suspended>();
  /** Known from the first key on. */
  #ledger: Ledger | undefined;

  all(): LiveKey[] {
    return [...this.inUse.all(), ...Array.from(this.#suspended.values(), ({ key }) => key)];
  }

  add(record: KeyRecord, wiring: Wiring): LiveKey {
    const suspended = this.#suspended.get(foldName(record.name));
    if (suspended) throw suspended.reason;

    const key = new LiveKey(requireReadable(record), wiring);
    this.#ledger = wiring.ledger;
    this.inUse.add(record.name, key);
    return key;
  }

  /** Brings each key's root counter level with the highest of its other counters. It never rejects. */
  async mirrorOthers(): Promise<void> {
    const scoped = this.inUse.all().filter(({ hasManyCounters }) => hasManyCounters);
    await inParallel(scoped, ROWS_AT_ONCE, ({ root }) => root.mirrorOthers());
  }

  onKeyChanged(record: KeyRecord, old: KeyRecord): void {
    const key = this.inUse.get(old.name) ?? this.#suspended.get(foldName(old.name))?.key;
    if (!key) return;
    this.inUse.remove(old.name);
    this.#suspended.delete(foldName(old.name));

    const reason = problemWith(record) ?? clashBetween(key, record);
    if (reason) {
      this.#suspend(key, reason);
    } else if (record.id === key.record.id || canTakeOver(key, record, (this.#ledger as Ledger).cluster.geometry)) {
      // The revisions of two keys cannot be compared.
      if (record.id !== key.record.id) key.record = record;
      key.update(record);
      this.inUse.add(record.name, key);
    } else {
      // The repair has lifted the counters past those of both keys, so the next call can wire the key anew.
      key.end(replaced(record.name));
    }
  }

  onRevocation(): void {
    for (const key of this.inUse.all()) key.dropRevoked();
  }

  /** A suspended key follows when it next reserves, as its rows may be another key's until then. */
  onMove(): void {
    for (const key of this.inUse.all()) key.followMove();
  }

  onPoll(): Promise<void> {
    return this.mirrorOthers();
  }

  #suspend(key: LiveKey, reason: MintError): void {
    // A suspended key hears of no advance or fence. So it is treated as retired, which drops the IDs that it holds.
    key.update({ ...key.record, retired: true });
    key.stop(reason);
    this.#suspended.set(foldName(key.record.name), { key, reason });
  }
}
