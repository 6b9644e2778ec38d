import { readCounterOptions } from '../../core/arguments.js';
import { invalid, MintError } from '../../core/errors.js';
import { larger, readBigInt, under } from '../../core/fields.js';
import { CounterNames } from '../../core/keys/counter-names.js';
import { hasManyCounters } from '../../core/keys/counters.js';
import { compare, define, lastValue, update } from '../../core/keys/definition.js';
import type { KeyField } from '../../core/keys/key-fields.js';
import { type Named, readNamed } from '../../core/keys/key-fields.js';
import { has } from '../../core/keys/kinds.js';
import { readName, unknownKey } from '../../core/keys/names.js';
import { adviceOnReplacing } from '../../core/keys/replacing.js';
import { checkLayoutIsAbove, checkLayoutIsCurrent, resolveLayout } from '../../core/layout.js';
import { refuseMisprints } from '../../core/template/warnings.js';
import type { CounterInfo, CounterOptions, ForgetOptions, KeyInfo, Keys, ListedCounter } from '../../core/types/api.js';
import type { CounterValue, KeyChanges, KeyDefinition } from '../../core/types/key-definition.js';
import { Levels } from '../../ledger/counters/levels.js';
import type { WalkPosition } from '../../ledger/counters/walk.js';
import { Forgetting } from '../../ledger/forgetting/forget.js';
import { type KeyRecord, MAX_MARKS, newKeyRecord } from '../../ledger/format/key-record.js';
import { problemWith, requireReadable } from '../../ledger/format/versions.js';
import type { Change } from '../../ledger/keys/registry.js';
import { sameKey } from '../../ledger/keys/registry.js';
import type { Ledger } from '../../ledger/ledger.js';
import { MAX_KEYS } from '../options/options.js';
import { type CounterPage, FIRST_PAGE, readCounters, readCountersAt } from './counter-list.js';
import { countedDefinition, counterInfo, keyInfo, readLevel } from './key-info.js';
import type { LiveKey } from './live-key.js';
import { ScopedNames } from './scoped-names.js';

export interface KeyAccess {
  ledger: Ledger;
  /** Runs one call of the public interface, within `timeoutMs`. */
  call<T>(work: () => Promise<T>): Promise<T>;
  wired(record: KeyRecord): LiveKey;
  mirrorOthers(): Promise<void>;
}

/** `mint.keys`: what creating, changing, advancing and retiring a key mean. */
export class KeyOperations implements Keys {
  readonly #access: KeyAccess;
  readonly #ledger: Ledger;
  readonly #scopedNames: ScopedNames;
  #forgetting: Promise<unknown> = Promise.resolve();

  constructor(access: KeyAccess) {
    this.#access = access;
    this.#ledger = access.ledger;
    this.#scopedNames = new ScopedNames(access.ledger);
  }

  async create(name: string, definition?: KeyDefinition): Promise<KeyInfo> {
    return (await this.put(name, definition)).key;
  }

  /** `create`, but it refuses a name that is in use, even by a retired key. */
  add(name: string, definition: unknown): Promise<KeyInfo> {
    return this.#access.call(async () => {
      const named = readNamed(definition);
      const { record } = await this.#changeOrCreate(
        readName(name),
        () => this.#newRecord(name, named),
        (current, isOurs) => {
          if (!isOurs) throw nameInUse(current);
          return current;
        },
      );
      return this.#info(record);
    });
  }

  /** `create`, telling whether it made or revived the key. */
  put(name: string, definition: unknown): Promise<{ key: KeyInfo; created: boolean }> {
    return this.#access.call(async () => {
      const named = readNamed(definition);
      const { record, previous, isNew } = await this.#changeOrCreate(
        readName(name),
        () => this.#newRecord(name, named),
        (current) => {
          differingFields(name, current, named);
          if (!current.retired) return current;
          // Holders that missed the retirement must still drop what they hold.
          const revived = { retired: false, drops: current.drops + 1, marks: [] };
          return { ...current, ...revived, definition: update(name, current.definition, named) };
        },
      );
      this.#check(name, record, named);
      return { key: await this.#info(record), created: isNew || previous?.retired === true };
    });
  }

  /** Creates a key if it is absent. Otherwise it only checks, which needs no more than one database. */
  async declare(name: string, named: Named): Promise<KeyRecord> {
    const { registry } = this.#ledger;
    const newRecord = (): KeyRecord => under(['keys', name], () => this.#newRecord(name, named), 'INVALID_CONFIG');
    const create = async (): Promise<KeyRecord> => (await this.#changeOrCreate(name, newRecord, (it) => it)).record;
    const record = registry.known(name) ?? (await this.#access.call(create));
    if (!problemWith(record)) this.#check(name, record, named);
    return record;
  }

  get(name: string): Promise<KeyInfo> {
    const { registry } = this.#ledger;
    return this.#access.call(async () => {
      const record = await registry.read(readName(name));
      // A change that was cut short is about to be shown as made, so running processes must hear of it.
      if (!record.complete) await registry.finishChanges();
      return this.#info(record);
    });
  }

  list(): Promise<KeyInfo[]> {
    const { cluster, registry } = this.#ledger;
    return this.#access.call(async () => {
      await Promise.all([registry.catchUp(), this.#access.mirrorOthers()]);
      await registry.finishChanges();
      const records = registry.all().sort((a, b) => (a.name < b.name ? -1 : 1));

      const levels = new Levels(cluster.geometry);
      await cluster.ask((database) => levels.scanRoots(database, records));
      return records.map((record) => keyInfo(record, levels.of(record.name).get(''), this.#ledger.nowMs()));
    });
  }

  update(name: string, changes: KeyChanges): Promise<KeyInfo> {
    const decide = (current: KeyRecord): KeyRecord => ({
      ...current,
      definition: update(name, current.definition, readNamed(changes)),
    });
    return this.#access.call(async () => this.#info(await this.#change(name, decide)));
  }

  retire(name: string): Promise<KeyInfo> {
    const decide = (current: KeyRecord): KeyRecord => (current.retired ? current : { ...current, retired: true });
    return this.#access.call(async () => this.#info(await this.#change(name, decide)));
  }

  advance(name: string, past: CounterValue, options?: CounterOptions): Promise<KeyInfo> {
    return this.#access.call(async () => {
      for (;;) {
        const record = await this.#change(name, (current) => current);
        const mark = readBigInt('past', past, 0n, lastValue(countedDefinition(record, 'advance')));
        const key = this.#access.wired(record);
        const counterName = key.counterName(readCounterOptions(options));

        // The counter moves first, so a process that sees no mark cannot be granted anything below it afterwards.
        const counter = key.counter(counterName);
        await counter.advance(mark).finally(() => counter.unwatch());

        // If counters were forgotten meanwhile, the mark might put back a name that was removed. The next try would tell.
        const isUnchanged = ({ forgotten }: KeyRecord): boolean => forgotten?.count === record.forgotten?.count;
        const marked = await this.#change(name, (current) =>
          isUnchanged(sameKey(current, record)) ? withMark(current, counterName, mark) : current,
        );
        if (isUnchanged(marked)) return this.#info(marked);
      }
    });
  }

  async *counters(name: string): AsyncGenerator<ListedCounter> {
    for await (const page of this.counterPages(name)) yield* page;
  }

  /** `counters`, a page at a time. A page may be empty. */
  async *counterPages(name: string): AsyncGenerator<ListedCounter[]> {
    let position: WalkPosition | null = FIRST_PAGE;
    while (position) {
      const from: WalkPosition = position;
      const page = await this.#access.call(() => readCounters(this.#ledger, name, from));
      yield page.counters;
      position = page.cursor;
    }
  }

  /** One of those pages, for a caller in another process. */
  counterPage(name: string, cursor?: string): Promise<CounterPage> {
    return this.#access.call(() => readCountersAt(this.#ledger, name, cursor));
  }

  async forget(name: string, which: ForgetOptions): Promise<{ removedRows: number }> {
    const ledger = this.#ledger;
    const record = await this.#access.call(() => this.#change(name, (current) => current));
    if (!hasManyCounters(record.definition)) {
      throw invalid(`Key "${name}" has no counter for each scope, parameter or period. To stop it, retire it.`);
    }
    const choice = new CounterNames(record.definition).readChoice(which, this.#ledger.nowMs());

    // Each changes every stamp, so many at once would only make each other try again.
    const removing = this.#forgetting.then(() =>
      ledger.following(() => new Forgetting(ledger.cluster, record, choice).run(ledger.registry)),
    );
    this.#forgetting = removing.catch(() => undefined);
    return { removedRows: await removing };
  }

  counter(name: string, options?: CounterOptions): Promise<CounterInfo> {
    return this.#access.call(async () => {
      const record = requireReadable(await this.#ledger.registry.read(readName(name)));
      const definition = countedDefinition(record, 'read');
      const { level } = await this.level(record, this.#access.wired(record).counterName(readCounterOptions(options)));
      return counterInfo(definition, level);
    });
  }

  level(record: KeyRecord, counter: string): ReturnType<typeof readLevel> {
    return readLevel(this.#ledger.cluster, record, counter);
  }

  /** Creates the key if it is absent, and otherwise asks `decide`. A change may be decided again, and then `isOurs`. */
  async #changeOrCreate(
    name: string,
    newRecord: () => KeyRecord,
    decide: (current: KeyRecord, isOurs: boolean) => KeyRecord,
  ): Promise<Change & { isNew: boolean }> {
    // What is wrong with a new key matters only if the name turns out to be free.
    const [candidate] = await Promise.allSettled([this.#claimName(newRecord)]);
    const isOurs = ({ id }: KeyRecord): boolean => candidate.status === 'fulfilled' && candidate.value.id === id;

    try {
      const change = await this.#ledger.registry.change(name, (current) => {
        if (current) return decide(current, isOurs(current));
        if (candidate.status === 'rejected') throw candidate.reason;
        return candidate.value;
      });
      return { ...change, isNew: isOurs(change.record) };
    } finally {
      this.#scopedNames.release(name);
    }
  }

  async #claimName(newRecord: () => KeyRecord): Promise<KeyRecord> {
    const record = newRecord();
    await this.#scopedNames.claim(record.name, record.definition);
    return record;
  }

  /** `decide` must be pure, as it may run again. */
  async #change(name: string, decide: (current: KeyRecord) => KeyRecord): Promise<KeyRecord> {
    const { cluster, registry } = this.#ledger;
    const { record } = await registry.change(readName(name), (current) => {
      if (current?.name === name) return decide(current);
      const known = registry.all().map((key) => key.name);
      throw unknownKey(name, known, cluster.storeFlags);
    });
    return record;
  }

  async #info(record: KeyRecord): Promise<KeyInfo> {
    if (problemWith(record)) return keyInfo(record, undefined, this.#ledger.nowMs());
    if (hasManyCounters(record.definition)) await this.#access.mirrorOthers();
    const { level } = await this.level(record, '');
    return keyInfo(record, level, this.#ledger.nowMs());
  }

  #check(name: string, record: KeyRecord, named: Named): void {
    const fields = differingFields(name, record, named);
    if (fields.length === 0 || record.retired) return;
    this.#ledger.cluster.logger.warn(
      { key: name, fields },
      'key keeps its stored values; to change them, see idmint keys update --help',
    );
  }

  #newRecord(name: string, named: Named): KeyRecord {
    const { cluster, registry } = this.#ledger;
    const definition = define(named);
    refuseMisprints(definition);

    const nowMs = this.#ledger.nowMs();
    if (has(definition, 'layout')) {
      const layout = resolveLayout(definition.layout);
      checkLayoutIsCurrent(layout, nowMs);
      if (definition.above !== undefined) checkLayoutIsAbove(layout, definition.above, nowMs);
    }
    if (registry.size >= MAX_KEYS)
      throw invalid(`The store has ${MAX_KEYS} keys, the most it takes. Use a scoped key.`);
    return newKeyRecord(name, definition, cluster.host, nowMs);
  }
}

/** The fields that may change and differ. It refuses another spelling of the name, and another frozen value. */
function differingFields(name: string, record: KeyRecord, named: Named): KeyField[] {
  if (record.name === name) return compare(name, record.definition, named);
  throw new MintError(
    'KEY_CONFLICT',
    `"${name}" differs only by case from key "${record.name}". Use that spelling, ${orAnotherName(record)}`,
  );
}

/** The record that tells processes to drop what they hold of a counter, up to `mark`. */
function withMark(record: KeyRecord, counter: string, mark: bigint): KeyRecord {
  if (counter === '') return { ...record, past: `${larger(mark, BigInt(record.past ?? 0))}` };
  const marks: KeyRecord['marks'] = [...record.marks, [counter, `${mark}`]];
  return { ...record, drops: record.drops + 1, marks: marks.slice(-MAX_MARKS) };
}

function nameInUse(record: KeyRecord): MintError {
  const advice = record.retired ? 'retired. Revive it' : 'there already. Edit it';
  return new MintError('KEY_CONFLICT', `name: key "${record.name}" is ${advice}, ${orAnotherName(record)}`);
}

function orAnotherName(record: KeyRecord): string {
  const advice = 'or use another name if your IDs number something else.';
  // A newer version's key may be of a kind that this one knows nothing about.
  return problemWith(record) ? advice : `${advice} ${adviceOnReplacing(record.definition)}`;
}
