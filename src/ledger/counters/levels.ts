import type { Database } from '../cluster/database.js';
import { type Geometry, ownerOfRow, rowPlaces } from '../format/geometry.js';
import { type KeyRecord, lanesOf } from '../format/key-record.js';
import { problemWith } from '../format/versions.js';
import type { CounterRow } from '../store.js';

/** The highest ID that a counter has granted in any lane, and when that lane last moved; 0 if that is not known. */
export interface Level {
  highest: bigint;
  updatedAtMs: number;
}

export interface LaneRow extends CounterRow {
  lane: number;
  atWitness: boolean;
}

/** Shows each row of a database, whose index must be known, to `visit`. */
export async function scanRows(
  database: Database,
  geometry: Geometry,
  which: 'roots' | 'all',
  visit: (row: LaneRow) => void,
): Promise<void> {
  for (let table = 0; table < geometry.tables; table++) {
    const query = { table, generation: geometry.generation, rootsOnly: which === 'roots' };
    let cursor: string | undefined;
    do {
      const page = await database.callBriefly((store) => store.scan(query, cursor));
      for (const row of page.rows) visit({ ...row, ...ownerOfRow(geometry, Number(database.index), table, row.key) });
      cursor = page.cursor;
    } while (cursor !== undefined);
  }
}

/** The levels of counters, gathered from their rows. */
export class Levels {
  readonly #geometry: Geometry;
  readonly #byKey = new Map<string, Map<string, Level>>();

  constructor(geometry: Geometry) {
    this.#geometry = geometry;
  }

  /** By scope. The root counter's is empty. */
  of(key: string): ReadonlyMap<string, Level> {
    return this.#byKey.get(key) ?? new Map();
  }

  /** Keeps the higher of this and what is known. */
  note(key: string, scope: string, highest: bigint, updatedAtMs = 0): void {
    const scopes = this.#byKey.get(key) ?? new Map<string, Level>();
    this.#byKey.set(key, scopes);

    const known = scopes.get(scope);
    if (!known || known.highest < highest) scopes.set(scope, { highest, updatedAtMs });
  }

  /** Adds one counter of one key, from a database that has joined its cluster. */
  async read(database: Database, record: KeyRecord, scope: string): Promise<void> {
    const reads = lanesOf(record, this.#geometry).map(async ({ lane }) => {
      const place = rowPlaces(this.#geometry, lane, record.name, scope).find(({ index }) => index === database.index);
      const row = place && (await database.callBriefly((store) => store.counter(place.address)));
      if (row) this.#noteRow(record, lane, row);
    });
    await Promise.all(reads);
  }

  /** Adds the counters of `records` that the database keeps, in its own lanes or as a witness. */
  async scan(database: Database, records: KeyRecord[], which: 'roots' | 'all'): Promise<void> {
    const byName = new Map(records.map((record) => [record.name, record]));
    await scanRows(database, this.#geometry, which, (row) => {
      const record = byName.get(row.key);
      if (record) this.#noteRow(record, row.lane, row);
    });
  }

  #noteRow(record: KeyRecord, lane: number, { scope, value, updatedAtMs }: CounterRow): void {
    if (problemWith(record)) return;
    const stripes = lanesOf(record, this.#geometry).find((candidate) => candidate.lane === lane)?.stripes;
    if (stripes) this.note(record.name, scope, stripes.lastIdAt(value), updatedAtMs);
  }
}
