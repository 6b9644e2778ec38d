import { MAX_VALUE } from '../../core/fields.js';
import { foldName } from '../../core/names.js';
import { inParallel } from '../../runtime/async.js';
import type { Database } from '../cluster/database.js';
import { Levels } from '../counters/levels.js';
import { type Baseline, higherBaseline, parseBaseline } from '../format/baseline.js';
import { counterAddress, type Geometry, placeOf, sectionOf } from '../format/geometry.js';
import { type KeyRecord, lanesOf, parseKey, rankOf } from '../format/key-record.js';
import { parseNode, type StoredNode } from '../format/node-record.js';
import { parseRemembered, type Remembered } from '../format/remembered.js';
import { requireReadable } from '../format/versions.js';
import type { Stamped } from './generation.js';

export interface CounterLevel {
  record: KeyRecord;
  scope: string;
  /** The highest ID that may have been granted. */
  highest: bigint;
}

/** All that one generation holds, over its databases. */
export class Inventory {
  /** The true record of each key, by folded name. */
  readonly keys = new Map<string, KeyRecord>();
  /** What the counters say, and what processes remembered when a fence went up. */
  readonly stored: Levels;
  readonly remembered: Levels;
  /** By folded name. */
  readonly baselines = new Map<string, Baseline>();
  readonly nodes = new Map<number, StoredNode>();
  readonly rememberedHorizons = new Map<number, number>();
  readonly #geometry: Geometry;
  /** The keys as each database has them. */
  readonly #copies: KeyRecord[][] = [];

  private constructor(geometry: Geometry) {
    this.#geometry = geometry;
    this.stored = new Levels(geometry);
    this.remembered = new Levels(geometry);
  }

  /** `databases` are in the order of their indexes. */
  static async take(databases: Database[], geometry: Geometry): Promise<Inventory> {
    const inventory = new Inventory(geometry);
    for (const database of databases) await inventory.#readRecords(database);

    // A counter is read with the record that it was written under, which comes last and so wins.
    const scans = databases.map((database, index) => {
      const records = [...inventory.keys.values(), ...(inventory.#copies[index] ?? [])];
      return inventory.stored.scan(database, index, records, 'all');
    });
    await Promise.all(scans);
    return inventory;
  }

  /** Every counter, the roots of unused keys included. */
  counters(): CounterLevel[] {
    return [...this.keys.values()].flatMap((record) => {
      const { name, definition } = record;
      if (definition.kind === 'snowflake') return [];

      const levels = new Levels(this.#geometry);
      levels.note(name, '', BigInt(definition.start) - 1n);
      noteAdvances(levels, record);
      for (const [scope, { highest }] of [...this.stored.of(name), ...this.remembered.of(name)]) {
        levels.note(name, scope, highest);
      }
      return Array.from(levels.of(name), ([scope, { highest }]) => ({ record, scope, highest }));
    });
  }

  /** The keys whose true record some database lacks. */
  lostKeys(): KeyRecord[] {
    const ranks = this.#copies.map((copies) => new Map(copies.map((copy) => [copy.id, rankOf(copy)])));
    return [...this.keys.values()].filter((record) =>
      ranks.some((byId) => (byId.get(record.id) ?? 0) < rankOf(record)),
    );
  }

  async #readRecords(database: Database): Promise<void> {
    const keys = (await database.list(sectionOf(this.#geometry, 'keys'))).map(parseKey);
    for (const record of keys) this.#noteKey(record);
    this.#copies.push(keys);

    for (const stored of await database.list(sectionOf(this.#geometry, 'baselines'))) {
      this.baselines.set(stored.name, higherBaseline(parseBaseline(stored), this.baselines.get(stored.name)));
    }

    const nodes = (await database.list(sectionOf(this.#geometry, 'nodes'))).map(parseNode);
    for (const node of nodes) this.nodes.set(node.node, node);

    const entries = (await database.list(sectionOf(this.#geometry, 'remembered'))).flatMap(parseRemembered);
    for (const entry of entries) this.#noteRemembered(entry);
  }

  #noteKey(record: KeyRecord): void {
    const name = foldName(requireReadable(record).name);
    const known = this.keys.get(name);
    if (!known || isTruer(record, known)) this.keys.set(name, record);
  }

  #noteRemembered(entry: Remembered): void {
    if ('record' in entry) {
      this.#noteKey(entry.record);
      // They hold even where a change made since the restore has taken the record's place.
      noteAdvances(this.remembered, entry.record);
    } else if ('key' in entry) {
      this.remembered.note(entry.key, entry.scope, BigInt(entry.highest));
    } else {
      this.rememberedHorizons.set(entry.node, Math.max(entry.horizonMs, this.rememberedHorizons.get(entry.node) ?? 0));
    }
  }
}

/** Of two keys that a restore left under one name, the older has issued more, and its secret must go on. */
function isTruer(a: KeyRecord, b: KeyRecord): boolean {
  return a.id === b.id ? rankOf(a) > rankOf(b) : a.createdAt < b.createdAt;
}

function noteAdvances(levels: Levels, { name, past, marks }: KeyRecord): void {
  if (past !== null) levels.note(name, '', BigInt(past));
  for (const [scope, mark] of marks) levels.note(name, scope, BigInt(mark));
}

/** Lifts each counter to its level in every lane of `geometry`, creating it if need be. False if a guard refused. */
export async function liftCounters(
  stamps: Stamped[],
  geometry: Geometry,
  counters: CounterLevel[],
  onLifted: () => void = () => undefined,
): Promise<boolean> {
  let refused = false;
  await inParallel(counters, 32, async ({ record, scope, highest }) => {
    for (const { lane, stripes } of refused ? [] : lanesOf(record, geometry)) {
      const { database, guard } = stamps[placeOf(geometry, lane).index] as Stamped;
      const address = counterAddress(geometry, lane, record.name, scope);
      const request = { count: 0n, floor: stripes.valueUpTo(highest), limit: MAX_VALUE, create: true };

      const reply = await database.call((store) => store.reserve(address, request, guard));
      if (reply === 'refused') refused = true;
    }
    onLifted();
  });
  return !refused;
}
