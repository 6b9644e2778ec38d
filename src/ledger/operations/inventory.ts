import { larger } from '../../core/fields.js';
import { hasManyCounters } from '../../core/keys/counters.js';
import { has } from '../../core/keys/kinds.js';
import { foldName } from '../../core/keys/names.js';
import { Forgotten } from '../counters/forgotten.js';
import { Levels } from '../counters/levels.js';
import { CounterWalk, type KeyPlace, placesOf, type WalkedKey, type WalkMode } from '../counters/walk.js';
import type { Database } from '../database/database.js';
import type { Environment } from '../database/environment.js';
import { type Baseline, higherBaseline, parseBaseline } from '../format/baseline.js';
import { type Geometry, sectionOf, witnessIndexOf } from '../format/geometry.js';
import { isCreated, type KeyRecord, parseKey, printsAlike, rankOf, recordThatCounts } from '../format/key-record.js';
import { parseNode, type StoredNode } from '../format/node-record.js';
import { parseRemembered, type Remembered } from '../format/remembered.js';
import { requireReadable } from '../format/versions.js';
import { ROWS_AT_ONCE } from '../store.js';
import type { Generation, Stamped } from './generation.js';

export interface CounterLevel {
  record: KeyRecord;
  counter: string;
  /** The highest ID that may have been granted. */
  highest: bigint;
}

export interface TalliedCounter extends CounterLevel {
  /** What its rows say, and what processes remembered when a fence went up. */
  stored: bigint | undefined;
  remembered: bigint | undefined;
  /** Whether it has a row in its key's last lane. */
  isAnchored: boolean;
}

/** All that one generation holds, over its databases. Counters other than roots are too many to keep, and are streamed. */
export class Inventory {
  /** The true record of each key, by folded name. */
  readonly keys = new Map<string, KeyRecord>();
  /** By folded name. */
  readonly baselines = new Map<string, Baseline>();
  readonly nodes = new Map<number, StoredNode>();
  /** By processes, or by a witness. */
  readonly rememberedHorizons = new Map<number, number>();
  readonly #geometry: Geometry;
  readonly #roots: Levels;
  readonly #remembered: Levels;
  /** The keys as each database has them. */
  readonly #copies = new Map<Database, KeyRecord[]>();
  /** By folded name. A key that was made again in another case has rows of its own, which count as the true key's. */
  readonly #spellings = new Map<string, Set<string>>();

  private constructor(geometry: Geometry) {
    this.#geometry = geometry;
    this.#roots = new Levels(geometry);
    this.#remembered = new Levels(geometry);
  }

  /** What an `earlierCopy` holds of keys, baselines and horizons counts as remembered. */
  static async take({ databases, geometry }: Generation, earlierCopy?: Generation): Promise<Inventory> {
    const inventory = new Inventory(geometry);
    for (const database of databases) await inventory.#readRecords(database);
    if (earlierCopy) await inventory.#remember(earlierCopy);

    for (const [{ index }, records] of inventory.#copies) {
      if (index === witnessIndexOf(geometry, 0)) for (const record of records) inventory.#noteKey(record, record);
    }

    // A counter is read with the record that it was written under, which comes last and so wins.
    const scans = Array.from(inventory.#copies, ([database, copies]) =>
      inventory.#roots.scanRoots(database, [...inventory.keys.values(), ...copies.filter(isCreated)]),
    );
    await Promise.all(scans);
    return inventory;
  }

  /** The root counter of every key that has counters, even of an unused one. */
  roots(): TalliedCounter[] {
    return [...this.keys.values()].flatMap((record) => {
      const { definition } = record;
      if (!has(definition, 'counter')) return [];

      const stored = highestOf(this.#spellingsOf(record).map((name) => this.#roots.of(name).get('')?.highest));
      const root = this.#tally({ record, counter: '', stored, isAnchored: true });
      return { ...root, highest: larger(root.highest, BigInt(definition.start) - 1n) };
    });
  }

  /**
   * The other counters that are not forgotten, a page at a time; see `CounterWalk`. Those with no row, which are only
   * remembered, come last. `stamps` must be older than this call, and guard whatever is written for these counters. It
   * is their databases that are asked what is forgotten.
   */
  async *others(stamps: Stamped[], environment: Environment, mode: WalkMode): AsyncGenerator<TalliedCounter[]> {
    const keys = this.#walkedKeys().filter(({ record }) => hasManyCounters(record.definition));
    const forgotten = new Map(keys.map(({ record }) => [record, new Forgotten(record, this.#geometry, environment)]));
    const unlessForgotten = async (counters: TalliedCounter[]): Promise<TalliedCounter[]> => {
      let kept = counters;
      const records = [...new Set(counters.map(({ record }) => record))];
      for (const { database, guard } of stamps) {
        const hasAny = await Promise.all(records.map((record) => forgotten.get(record)?.includesAny(database, guard)));
        if (!hasAny.includes(true)) continue;

        const asking = kept.map(({ record, counter }) => forgotten.get(record)?.includes(counter, database, guard));
        const answers = await Promise.all(asking);
        kept = kept.filter((_, i) => !answers[i]);
      }
      return kept;
    };

    const rowless = new Map(keys.map(({ record }) => [record, this.#namesKnownWithoutRows(record)]));
    const walk = new CounterWalk(this.#geometry, [...this.#copies.keys()], keys);
    for await (const found of walk.pages(mode)) {
      for (const { record, counter } of found) rowless.get(record)?.delete(counter);
      const tallied = found.map(({ record, counter, level, isAnchored }) =>
        this.#tally({ record, counter, stored: level.highest, isAnchored }),
      );
      yield await unlessForgotten(tallied);
    }

    for (const [record, names] of rowless) {
      const all = [...names].map((counter) => this.#tally({ record, counter, stored: undefined, isAnchored: false }));
      while (all.length > 0) yield await unlessForgotten(all.splice(0, ROWS_AT_ONCE));
    }
  }

  /** Each key that has counters, where its rows may lie, and the counters that it has even with no row. */
  countedKeys(): { record: KeyRecord; places: KeyPlace[]; rowless: string[] }[] {
    const databases = [...this.#copies.keys()];
    return this.#walkedKeys().map((key) => ({
      record: key.record,
      places: placesOf(this.#geometry, databases, key),
      rowless: ['', ...this.#namesKnownWithoutRows(key.record)],
    }));
  }

  /** The highest ID that a counter may have granted, given what its rows say. Undefined if there is no such counter. */
  levelOf(record: KeyRecord, counter: string, stored: bigint | undefined): bigint | undefined {
    const { highest } = this.#tally({ record, counter, stored, isAnchored: false });
    return counter === '' || stored !== undefined || highest >= 0n ? highest : undefined;
  }

  /** The keys whose true record some database lacks. */
  lostKeys(): KeyRecord[] {
    const ranks = Array.from(this.#copies.values(), (copies) => new Map(copies.map((copy) => [copy.id, rankOf(copy)])));
    return [...this.keys.values()].filter((record) =>
      ranks.some((byId) => (byId.get(record.id) ?? 0) < rankOf(record)),
    );
  }

  /** The true keys whose names a loss gave to a second key too, which prints other IDs. */
  madeTwice(): KeyRecord[] {
    const found = new Set<KeyRecord>();
    for (const other of [...this.#copies.values()].flat()) {
      const record = this.keys.get(foldName(other.name)) as KeyRecord;
      if (record.id !== other.id && isCreated(other) && !printsAlike(record, other)) found.add(record);
    }
    return [...found];
  }

  #spellingsOf({ name }: KeyRecord): string[] {
    return [...(this.#spellings.get(foldName(name)) ?? [name])];
  }

  #walkedKeys(): WalkedKey[] {
    const created = new Map(
      Array.from(this.#copies, ([database, copies]) => [
        database,
        new Map(copies.filter(isCreated).map((copy) => [foldName(copy.name), copy])),
      ]),
    );

    return [...this.keys].flatMap(([name, record]) => {
      const writtenUnder = (database: Database): KeyRecord[] => {
        const copy = created.get(database)?.get(name) ?? record;
        return copy.name === record.name ? [copy] : [record, copy];
      };
      return has(record.definition, 'counter') ? { record, writtenUnder } : [];
    });
  }

  /** The counters other than the root that an advance or a process's memory tells of. */
  #namesKnownWithoutRows(record: KeyRecord): Set<string> {
    const remembered = this.#spellingsOf(record).flatMap((name) => [...this.#remembered.of(name).keys()]);
    return new Set([...remembered, ...record.marks.map(([counter]) => counter)].filter((counter) => counter !== ''));
  }

  #tally(found: Omit<TalliedCounter, 'highest' | 'remembered'>): TalliedCounter {
    const { record, counter, stored, isAnchored } = found;
    const remembered = highestOf(
      this.#spellingsOf(record).map((name) => this.#remembered.of(name).get(counter)?.highest),
    );
    const advances = advancesOf(record).flatMap(([advanced, past]) => (advanced === counter ? BigInt(past) : []));
    const highest = highestOf([stored, remembered, ...advances]) ?? -1n;
    return { record, counter, highest, stored, remembered, isAnchored };
  }

  async #readRecords(database: Database): Promise<void> {
    const keys = (await database.list(sectionOf(this.#geometry, 'keys'))).map(parseKey);
    for (const record of keys) this.#noteKey(record);
    this.#copies.set(database, keys);

    await this.#readBaselines(database, this.#geometry);

    const nodes = (await database.list(sectionOf(this.#geometry, 'nodes'))).map(parseNode);
    for (const node of nodes) this.nodes.set(node.node, node);

    const horizons = (await database.list(sectionOf(this.#geometry, 'horizons'))).map(parseNode);
    for (const { node, horizonMs } of horizons) this.#noteRemembered({ node, horizonMs });

    const entries = (await database.list(sectionOf(this.#geometry, 'remembered'))).flatMap(parseRemembered);
    for (const entry of entries) this.#noteRemembered(entry);
  }

  async #remember({ databases, geometry }: Generation): Promise<void> {
    for (const database of databases) {
      const keys = (await database.list(sectionOf(geometry, 'keys'))).map(parseKey);
      for (const record of keys) this.#noteRemembered({ record });

      await this.#readBaselines(database, geometry);

      const nodes = (await database.list(sectionOf(geometry, 'nodes'))).map(parseNode);
      for (const { node, horizonMs } of nodes) this.#noteRemembered({ node, horizonMs });
    }
  }

  async #readBaselines(database: Database, geometry: Geometry): Promise<void> {
    for (const stored of await database.list(sectionOf(geometry, 'baselines'))) {
      this.baselines.set(stored.name, higherBaseline(parseBaseline(stored), this.baselines.get(stored.name)));
    }
  }

  #noteKey(record: KeyRecord, accepted?: KeyRecord): void {
    const name = foldName(requireReadable(record).name);
    this.#spellings.set(name, (this.#spellings.get(name) ?? new Set<string>()).add(record.name));
    this.keys.set(name, recordThatCounts([this.keys.get(name), record], accepted) as KeyRecord);
  }

  #noteRemembered(entry: Remembered): void {
    if ('record' in entry) {
      this.#noteKey(entry.record);
      // Its advances hold even where a change made since the restore has taken the record's place.
      for (const [counter, past] of advancesOf(entry.record))
        this.#remembered.note(entry.record.name, counter, BigInt(past));
    } else if ('key' in entry) {
      this.#remembered.note(entry.key, entry.scope, BigInt(entry.highest));
    } else {
      this.rememberedHorizons.set(entry.node, Math.max(entry.horizonMs, this.rememberedHorizons.get(entry.node) ?? 0));
    }
  }
}

function advancesOf({ past, marks }: KeyRecord): [counter: string, past: string][] {
  return past === null ? marks : [['', past], ...marks];
}

function highestOf(values: (bigint | undefined)[]): bigint | undefined {
  return values.reduce((a, b) => (a === undefined || (b !== undefined && b > a) ? b : a), undefined);
}
