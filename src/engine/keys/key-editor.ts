import { readCounterOptions } from '../../core/arguments.js';
import { invalid } from '../../core/errors.js';
import { readBigInt } from '../../core/fields.js';
import { type Choice, CounterNames } from '../../core/keys/counter-names.js';
import { hasManyCounters } from '../../core/keys/counters.js';
import { lastValue } from '../../core/keys/definition.js';
import { type KeyField, type Named, readNamed } from '../../core/keys/key-fields.js';
import { readName } from '../../core/keys/names.js';
import type { CounterOptions, ForgetOptions, KeyInfo } from '../../core/types/api.js';
import type { Author } from '../../core/types/history.js';
import type { CounterValue, KeyChanges, KeyDefinition } from '../../core/types/key-definition.js';
import { Forgetting } from '../../ledger/forgetting/forget.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import { problemWith } from '../../ledger/format/versions.js';
import { sameKey } from '../../ledger/keys/registry.js';
import type { KeyAccess } from './key-access.js';
import {
  applied,
  asConfigError,
  differingFields,
  nameInUse,
  retired,
  revived,
  updated,
  withMark,
} from './key-decisions.js';
import { decisionsOf, type Effect, effectOfForgetting, isNewRevision, noteChange } from './key-history.js';
import { countedDefinition, counterInfo, readKeyInfo, readLevel } from './key-info.js';
import type { KeyWriter, Outcome } from './key-writer.js';

export interface PutResult {
  key: KeyInfo;
  /** Whether it made or revived the key. */
  created: boolean;
  /** The fields that were given with another value than the key has, and keeps. */
  ignoredFields: KeyField[];
}

/** The calls that change a key, in the name of one author. */
export class KeyEditor {
  readonly #access: KeyAccess;
  readonly #writer: KeyWriter;
  readonly #author: () => Author;

  constructor(access: KeyAccess, writer: KeyWriter, author: () => Author) {
    this.#access = access;
    this.#writer = writer;
    this.#author = author;
  }

  async create(name: string, definition?: KeyDefinition): Promise<KeyInfo> {
    return (await this.put(name, definition)).key;
  }

  /** `create`, but it refuses a name that is in use, even by a retired key. */
  async add(name: string, definition: unknown): Promise<KeyInfo> {
    const create = this.#writer.creation(readName(name), readNamed(definition), (current) => {
      throw nameInUse(current);
    });
    return this.#performAndShow(create);
  }

  /** `create`, telling what it did. */
  async put(name: string, definition: unknown): Promise<PutResult> {
    const named = readNamed(definition);
    const create = this.#writer.creation(readName(name), named, (current) => revived(name, current, named));
    return this.#writer.perform(this.#author, create, async ({ record, effect }) => ({
      ignoredFields: this.#check(name, record, named),
      key: await readKeyInfo(this.#access, record),
      created: effect !== undefined,
    }));
  }

  /** Creates a key if it is absent. Otherwise it only checks, which needs no more than one database. */
  async declare(name: string, named: Named): Promise<KeyRecord> {
    const record = this.#access.ledger.registry.known(name) ?? (await this.#fromConfig(name, named, (it) => it)).record;
    if (!problemWith(record)) this.#check(name, record, named);
    return record;
  }

  /** Creates a declared key, or updates it. It never revives one. */
  apply(name: string, named: Named): Promise<Outcome> {
    return this.#fromConfig(name, named, (current) => applied(name, current, named));
  }

  update(name: string, changes: KeyChanges): Promise<KeyInfo> {
    return this.#performAndShow(() => this.#writer.edit(name, (current) => updated(current, readNamed(changes))));
  }

  retire(name: string): Promise<KeyInfo> {
    return this.#performAndShow(() => this.#writer.edit(name, retired));
  }

  advance(name: string, past: CounterValue, options?: CounterOptions): Promise<KeyInfo> {
    return this.#performAndShow(async () => {
      for (;;) {
        const outcome = await this.#tryToAdvance(name, past, options);
        if (outcome) return outcome;
      }
    });
  }

  async forget(name: string, which: ForgetOptions): Promise<{ removedRows: number }> {
    const record = await this.#access.call(() => this.#writer.readToChange(name));
    if (!hasManyCounters(record.definition)) {
      throw invalid(`Key "${name}" has no counter for each scope, parameter or period. To stop it, retire it.`);
    }
    const choice = new CounterNames(record.definition).readChoice(which, this.#access.ledger.nowMs());
    return { removedRows: await this.#writer.afterEarlierForgetting(() => this.#forget(record, choice)) };
  }

  /** Undefined if counters were forgotten meanwhile, as the mark might put back a name that was removed. */
  async #tryToAdvance(name: string, past: CounterValue, options?: CounterOptions): Promise<Outcome | undefined> {
    const record = await this.#writer.readToChange(name);
    const definition = countedDefinition(record, 'advance');
    const mark = readBigInt('past', past, 0n, lastValue(definition));
    const key = this.#access.wired(record);
    const counterName = key.counterName(readCounterOptions(options));
    const { level } = await readLevel(this.#access.ledger.cluster, record, counterName);

    // The counter moves first, so a process that sees no mark cannot be granted anything below it afterwards.
    const counter = key.counter(counterName);
    await counter.advance(mark).finally(() => counter.unwatch());

    const isUnchanged = ({ forgotten }: KeyRecord): boolean => forgotten?.count === record.forgotten?.count;
    const reading = JSON.stringify([name, record.id, record.forgotten?.count]);
    const change = await this.#writer.changeTogether(name, reading, (current) =>
      isUnchanged(sameKey(current, record)) ? withMark(current, counterName, mark) : current,
    );
    if (!isUnchanged(change.record)) return undefined;

    const { maxId } = counterInfo(definition, level);
    const effect: Effect = { action: 'advance', from: { maxId }, to: { past: `${mark}` } };
    return { record: change.record, effect: isNewRevision(change) ? effect : undefined };
  }

  async #forget(record: KeyRecord, choice: Choice): Promise<number> {
    const { ledger } = this.#access;
    const before = ledger.registry.known(record.name) ?? record;
    let removedRows: number | undefined;
    try {
      removedRows = await ledger.following(() => new Forgetting(ledger.cluster, record, choice).run(ledger.registry));
      return removedRows;
    } finally {
      // A run that fails after its decision has still barred the counters for good.
      const earlier = decisionsOf(before);
      const after = ledger.registry.known(record.name) ?? record;
      const isNewDecision = [...decisionsOf(after)].some((one) => !earlier.has(one));
      if (isNewDecision || removedRows) {
        const effect = effectOfForgetting(choice, removedRows);
        await noteChange(this.#access, { ...record, revision: before.revision + 1 }, effect, this.#author());
      }
    }
  }

  /** A fault in the key's fields is reported as one of the config. */
  async #fromConfig(name: string, named: Named, decide: (current: KeyRecord) => KeyRecord): Promise<Outcome> {
    const create = this.#writer.creation(name, named, decide);
    return this.#writer
      .perform(this.#author, create, async (outcome) => outcome)
      .catch((error: unknown) => {
        throw asConfigError(name, error);
      });
  }

  #performAndShow(make: () => Promise<Outcome>): Promise<KeyInfo> {
    return this.#writer.perform(this.#author, make, ({ record }) => readKeyInfo(this.#access, record));
  }

  /** Warns of the fields in which the key differs from `named`, and returns them. */
  #check(name: string, record: KeyRecord, named: Named): KeyField[] {
    const fields = differingFields(name, record, named);
    if (fields.length > 0 && !record.retired) {
      const message = 'key keeps its stored values; to change them, see idmint keys update --help';
      this.#access.ledger.cluster.logger.warn({ key: name, fields }, message);
    }
    return fields;
  }
}
