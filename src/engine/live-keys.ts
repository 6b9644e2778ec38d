import type { Id, IdFormat, SyncIdGenerator } from '../core/api.js';
import { MintError } from '../core/errors.js';
import type { KeyRecord } from '../ledger/format/key-record.js';
import { problemWith, requireReadable } from '../ledger/format/versions.js';
import type { LedgerListener } from '../ledger/ledger.js';
import { inParallel } from '../runtime/async.js';
import { LiveKey, type Wiring } from './live-key.js';

/** The keys that this process uses, kept in step with what the ledger learns. */
export class LiveKeys implements LedgerListener {
  readonly #byName = new Map<string, LiveKey>();
  #lastName = '';
  #lastFormat: IdFormat = 'string';
  #lastGenerator: SyncIdGenerator<Id> | undefined;

  get(name: string): LiveKey | undefined {
    return this.#byName.get(name);
  }

  all(): LiveKey[] {
    return [...this.#byName.values()];
  }

  add(record: KeyRecord, wiring: Wiring): LiveKey {
    const key = new LiveKey(requireReadable(record), wiring);
    this.#byName.set(record.name, key);
    return key;
  }

  /** Undefined if the key is not in use here. */
  generator(name: string, as: IdFormat, params: unknown, scope: unknown): SyncIdGenerator<Id> | undefined {
    if (params === undefined && scope === undefined) return this.plainGenerator(name, as);
    return this.#byName.get(name)?.generator(as, params, scope);
  }

  /** The same with no parameters and no scope. Most programs ask for one key again and again. */
  plainGenerator(name: string, as: IdFormat): SyncIdGenerator<Id> | undefined {
    if (name !== this.#lastName || as !== this.#lastFormat || this.#lastGenerator === undefined) {
      this.#lastGenerator = this.#byName.get(name)?.generator(as, undefined);
      this.#lastName = name;
      this.#lastFormat = as;
    }
    return this.#lastGenerator;
  }

  /** Brings each key's root counter level with the highest of its other counters. It never rejects. */
  async mirrorScopes(): Promise<void> {
    const scoped = this.all().filter(({ hasManyCounters }) => hasManyCounters);
    await inParallel(scoped, 8, ({ root }) => root.mirrorScopes());
  }

  onKeyChanged(record: KeyRecord, old: KeyRecord): void {
    const problem = problemWith(record);
    if (problem) {
      this.#end(old.name, problem);
    } else if (record.id !== old.id) {
      const message = `Key "${old.name}" was lost from the store and made again. Run idmint repair, and get a new generator.`;
      this.#end(old.name, new MintError('STORE_ROLLED_BACK', message));
    } else {
      this.#byName.get(old.name)?.update(record);
    }
  }

  onRevocation(): void {
    for (const key of this.#byName.values()) key.dropRevoked();
  }

  onPoll(): Promise<void> {
    return this.mirrorScopes();
  }

  #end(name: string, error: MintError): void {
    this.#byName.get(name)?.end(error);
    this.#byName.delete(name);
    this.#lastGenerator = undefined;
  }
}
