import type { Named } from '../../core/keys/key-fields.js';
import { readName, unknownKey } from '../../core/keys/names.js';
import type { Author } from '../../core/types/history.js';
import { type KeyRecord, newKeyRecord } from '../../ledger/format/key-record.js';
import type { Change } from '../../ledger/keys/registry.js';
import type { Ledger } from '../../ledger/ledger.js';
import { deadline } from '../../runtime/async.js';
import { Groups } from '../../runtime/groups.js';
import type { KeyAccess } from './key-access.js';
import { defineNewKey } from './key-decisions.js';
import { type Effect, effectOfCreating, effectOfEditing, noteChange } from './key-history.js';
import { ScopedNames } from './scoped-names.js';

export interface Outcome {
  record: KeyRecord;
  /** Undefined if nothing changed. */
  effect: Effect | undefined;
}

/** Gives a key's next record, or the same one. It must be pure, as it runs again if a rival got in first. */
type Decide = (current: KeyRecord) => KeyRecord;

/** Stores the changes to keys that one process makes, whoever asked for them, and notes each in its key's history. */
export class KeyWriter {
  readonly #access: KeyAccess;
  readonly #ledger: Ledger;
  readonly #scopedNames: ScopedNames;
  readonly #groups = new Groups<Decide, Change>();
  #forgetting: Promise<unknown> = Promise.resolve();

  constructor(access: KeyAccess) {
    this.#access = access;
    this.#ledger = access.ledger;
    this.#scopedNames = new ScopedNames(access.ledger);
  }

  /** One call that makes a change, and then works out its reply. If the call runs again, a change is not made twice. */
  async perform<T>(
    author: () => Author,
    make: () => Promise<Outcome>,
    reply: (outcome: Outcome) => Promise<T>,
  ): Promise<T> {
    const { host, timeoutMs } = this.#ledger.cluster;
    const endMs = host.monotonicMs() + timeoutMs;
    let outcome: Outcome | undefined;
    let noting: Promise<void> | undefined;

    try {
      return await this.#access.call(async () => {
        outcome ??= await make();
        if (outcome.effect) noting ??= noteChange(this.#access, outcome.record, outcome.effect, author());
        return reply(outcome);
      });
    } finally {
      // The entry gets what is left of the call's time. If that runs out, the call does not fail.
      if (noting) await deadline(host, Math.max(0, endMs - host.monotonicMs()), noting).catch(() => undefined);
    }
  }

  /** A step for `perform` that creates the key if it is absent. `decide` is asked only about a key that another made. */
  creation(name: string, named: Named, decide: Decide): () => Promise<Outcome> {
    // A second run has the same record, and so knows the key if the first got as far as storing it.
    let ours: KeyRecord | undefined;
    const claim = async (): Promise<KeyRecord> => {
      ours ??= this.#newRecord(name, named);
      await this.#scopedNames.claim(name, ours.definition);
      return ours;
    };

    return async () => {
      // What is wrong with a new key matters only if the name turns out to be free.
      const [candidate] = await Promise.allSettled([claim()]);
      const change = await this.#ledger.registry
        .change(name, (current) => {
          if (current) return current.id === ours?.id ? current : decide(current);
          if (candidate.status === 'rejected') throw candidate.reason;
          return candidate.value;
        })
        .finally(() => this.#scopedNames.release(name));

      const { record } = change;
      const effect = record.id === ours?.id ? effectOfCreating(ours.definition, named) : effectOfEditing(change);
      return { record, effect };
    };
  }

  /** For an update or a retirement. */
  async edit(name: string, decide: Decide): Promise<Outcome> {
    const change = await this.change(name, decide);
    return { record: change.record, effect: effectOfEditing(change) };
  }

  /** The key's record, once every database has it. */
  async readToChange(name: string): Promise<KeyRecord> {
    return (await this.change(name, (current) => current)).record;
  }

  /** Changes a key that must exist. */
  change(name: string, decide: Decide): Promise<Change> {
    const { cluster, registry } = this.#ledger;
    return registry.change(readName(name), (current) => {
      if (current?.name === name) return decide(current);
      const known = registry.all().map((key) => key.name);
      throw unknownKey(name, known, cluster.storeFlags);
    });
  }

  /** `change`, in one write with the others that wait in `group`. If one of them throws, all fail. */
  changeTogether(name: string, group: string, decide: Decide): Promise<Change> {
    return this.#groups.add(group, decide, (decisions) =>
      this.change(name, (current) => decisions.reduce((record, next) => next(record), current)),
    );
  }

  /** Each forgetting changes every stamp, so many at once would only make each other try again. */
  afterEarlierForgetting<T>(forget: () => Promise<T>): Promise<T> {
    const result = this.#forgetting.then(forget);
    this.#forgetting = result.catch(() => undefined);
    return result;
  }

  #newRecord(name: string, named: Named): KeyRecord {
    const { cluster, registry } = this.#ledger;
    const nowMs = this.#ledger.nowMs();
    return newKeyRecord(name, defineNewKey(named, registry.size, nowMs), cluster.host, nowMs);
  }
}
