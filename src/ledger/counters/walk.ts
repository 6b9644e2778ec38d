import type { Stripes } from '../../core/stripes.js';
import type { Database } from '../database/database.js';
import { type Geometry, laneCount, placeOf, rowPlaces } from '../format/geometry.js';
import { type KeyRecord, lanesOf } from '../format/key-record.js';
import type { CounterAddress, CounterRow, ScanQuery } from '../store.js';
import type { Level } from './levels.js';
import { readPage, scanTable } from './scan.js';

/** A scan names the keys that it wants only if they are this few. */
const FEW_KEYS = 16;

/** A key whose counters are wanted. */
export interface WalkedKey {
  record: KeyRecord;
  /** The records under which a database's rows of it were written. They differ from `record` only after a loss. */
  writtenUnder(database: Database): KeyRecord[];
}

export interface FoundCounter {
  record: KeyRecord;
  counter: string;
  level: Level;
  /** Whether it has a row in its key's last lane. */
  isAnchored: boolean;
}

/**
 * Which counters a walk reports, and where.
 *
 * - 'all' reports each at the last of its rows.
 * - 'anchored' reports only the anchored ones, each exactly once, even if the caller gives them more rows meanwhile.
 */
export type WalkMode = 'all' | 'anchored';

/** Where a walk goes on. */
export interface WalkPosition {
  pass: number;
  cursor?: string;
  /** A position means nothing after a migration, and the walk then starts again. */
  generation?: number;
}

/** Somewhere that each counter of a key may have a row. */
export interface KeyPlace {
  database: Database;
  /** The root counter's. */
  address: CounterAddress;
  stripes: Stripes;
}

interface Place extends KeyPlace {
  record: KeyRecord;
  pass: number;
  isAnchor: boolean;
  /** All of its key's places, in the order of their passes. */
  all: Place[];
}

/** One scan of one table, and the places that it looks at, by the key's name as it is filed there. */
interface Pass {
  database: Database;
  query: ScanQuery;
  places: Map<string, Place>;
}

/**
 * Finds each counter of some keys, other than their roots, with its level over all lanes and witnesses. It holds a page
 * at a time, however many there are.
 *
 * Stores scan in orders of their own, so their rows cannot be merged. Each table is scanned in turn instead, and a counter
 * is reported at the last of its rows, when its other rows are read by name. A row that is seen in a later table is sure to
 * be met there, so no counter is missed. One that gains a later row after it was reported is reported again.
 */
export class CounterWalk {
  readonly #passes: Pass[];
  readonly #generation: number;

  /** `databases` may lack those that are lost. */
  constructor(geometry: Geometry, databases: Database[], keys: WalkedKey[]) {
    this.#generation = geometry.generation;
    const passes = new Map<number, Pass>();
    for (const place of keys.flatMap((key) => placesOf(geometry, databases, key))) {
      const { database, address } = place;
      const query = { table: address.table, generation: address.generation, rootsOnly: false };
      const pass = passes.get(place.pass) ?? { database, query, places: new Map() };
      passes.set(place.pass, pass);
      pass.places.set(address.key, place);
    }

    this.#passes = [...passes].sort(([a], [b]) => a - b).map(([, pass]) => pass);
    for (const { query, places } of this.#passes) if (places.size <= FEW_KEYS) query.keys = [...places.keys()];
  }

  async *pages(mode: WalkMode): AsyncGenerator<FoundCounter[]> {
    for (const pass of this.#passes) {
      if (mode === 'anchored' && ![...pass.places.values()].some(({ isAnchor }) => isAnchor)) continue;
      for await (const rows of scanTable(pass.database, pass.query)) yield await gather(pass, rows, mode);
    }
  }

  /** One page of 'all', which may be empty, for a caller who comes back for the next. */
  async page(position: WalkPosition): Promise<{ found: FoundCounter[]; next: WalkPosition | undefined }> {
    const generation = this.#generation;
    const { pass: at, cursor }: WalkPosition = position.generation === generation ? position : { pass: 0 };
    const pass = this.#passes[at];
    if (!pass) return { found: [], next: undefined };

    const page = await readPage(pass.database, pass.query, cursor);
    const found = await gather(pass, page.rows, 'all');
    if (page.cursor !== undefined) return { found, next: { pass: at, cursor: page.cursor, generation } };
    return { found, next: at + 1 < this.#passes.length ? { pass: at + 1, generation } : undefined };
  }
}

/** The witnesses' rows come first, and then the lanes in order, so that the anchor is the last place of all. */
export function placesOf(geometry: Geometry, databases: Database[], { record, writtenUnder }: WalkedKey): Place[] {
  const anchorLane = lanesOf(record, geometry).at(-1)?.lane;
  const all: Place[] = [];

  for (const database of databases) {
    for (const version of writtenUnder(database)) {
      // After a loss, a database may know the key by other lanes. Its anchor must be looked at all the same.
      const lanes = new Map([...lanesOf(record, geometry), ...lanesOf(version, geometry)].map((it) => [it.lane, it]));
      for (const { lane, stripes } of lanes.values()) {
        const [own, witness] = rowPlaces(geometry, lane, version.name, '');
        const place = { record, database, stripes, all };
        if (own.index === database.index) {
          const isAnchor = lane === anchorLane && version.name === record.name;
          all.push({ ...place, address: own.address, pass: lane, isAnchor });
        } else if (witness && witness.index === database.index) {
          const table = witness.index * geometry.tables + placeOf(geometry, lane).table;
          all.push({ ...place, address: witness.address, pass: table - 2 * laneCount(geometry), isAnchor: false });
        }
      }
    }
  }
  return all.sort((a, b) => a.pass - b.pass);
}

/** What to do with the rows of one place. */
interface Reading {
  /** A counter that has a row in any of these is reported there instead. The likeliest comes first. */
  later: Place[];
  /** The rows that count towards its level too. */
  others: Place[];
}

/** Undefined if no counter is reported at this place. */
function readingOf(place: Place, mode: WalkMode): Reading | undefined {
  const { all } = place;
  if (mode === 'anchored') return place.isAnchor ? { later: [], others: all.filter((it) => it !== place) } : undefined;

  const at = all.indexOf(place);
  // After a migration or a repair every counter has every row, so the last place usually settles it.
  return { later: all.slice(at + 1).reverse(), others: all.slice(0, at) };
}

async function gather({ places }: Pass, rows: CounterRow[], mode: WalkMode): Promise<FoundCounter[]> {
  const readings = new Map<Place, Reading | undefined>();
  const found: FoundCounter[] = [];
  const pending: Promise<unknown>[] = [];

  for (const row of rows) {
    const place = places.get(row.key);
    if (!place || row.counter === '') continue;
    if (!readings.has(place)) readings.set(place, readingOf(place, mode));
    const reading = readings.get(place);
    if (!reading) continue;

    const { record, isAnchor: isAnchored } = place;
    const { later, others } = reading;
    const counter = { record, counter: row.counter, level: levelOf(place, row), isAnchored };
    if (later.length + others.length === 0) found.push(counter);
    else pending.push(withOtherRows(counter, reading).then((whole) => whole && found.push(whole)));
  }

  await Promise.all(pending);
  return found;
}

/** Undefined if the counter has a later row. */
async function withOtherRows(found: FoundCounter, { later, others }: Reading): Promise<FoundCounter | undefined> {
  const { counter } = found;
  for (const place of later) if (await readRow(place, counter)) return undefined;

  let { level, isAnchored } = found;
  const rows = await Promise.all(others.map((place) => readRow(place, counter)));
  for (const [i, place] of others.entries()) {
    const row = rows[i];
    if (row && levelOf(place, row).highest > level.highest) level = levelOf(place, row);
    if (row && place.isAnchor) isAnchored = true;
  }
  return { ...found, level, isAnchored };
}

export function readRow({ database, address }: KeyPlace, counter: string): Promise<CounterRow | undefined> {
  return database.batches.counter({ ...address, counter });
}

function levelOf({ stripes }: Place, { value, updatedAtMs }: CounterRow): Level {
  return { highest: stripes.lastIdAt(value), updatedAtMs };
}
