import type { CountedDefinition } from '../../core/definition.js';
import { placeOf } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import { highestId, type KeyRecord, lanesOf } from '../format/key-record.js';
import type { Geometry } from '../format/stamp.js';
import type { CounterRow } from '../store.js';

/** The highest ID that a counter has granted in any lane, and when that lane last moved. */
export interface Ceiling {
  highest: bigint;
  updatedAtMs: number;
}

/** Ceilings by key name and then by scope. */
export class Ceilings {
  readonly byKey = new Map<string, Map<string, Ceiling>>();

  raise(key: string, scope: string, ceiling: Ceiling): void {
    const scopes = this.byKey.get(key) ?? new Map<string, Ceiling>();
    const known = scopes.get(scope);
    this.byKey.set(key, scopes.set(scope, known && known.highest >= ceiling.highest ? known : ceiling));
  }

  root(key: string): Ceiling | undefined {
    return this.byKey.get(key)?.get('');
  }

  /** Adds the root counter of one key in the database at `index`. */
  async read(database: Pick<Database, 'call'>, index: number, geometry: Geometry, record: KeyRecord): Promise<void> {
    const reads = lanesOf(record, geometry).map(async ({ lane }) => {
      const { index: home, table } = placeOf(geometry, lane);
      const at = { table, generation: geometry.generation, key: record.name, scope: '' };
      const row = home === index ? await database.call((store) => store.counter(at)) : undefined;
      if (row) this.#add(record, geometry, lane, row);
    });
    await Promise.all(reads);
  }

  /** Adds the counters of `records` in the database at `index`. */
  async scan(
    database: Pick<Database, 'call'>,
    index: number,
    geometry: Geometry,
    records: KeyRecord[],
    rootsOnly: boolean,
  ): Promise<void> {
    const byName = new Map(records.map((record) => [record.name, record]));
    for (let table = 0; table < geometry.tables; table++) {
      let cursor: string | undefined;
      do {
        const page = await database.call((store) =>
          store.scan({ table, generation: geometry.generation, rootsOnly }, cursor),
        );
        for (const row of page.rows) {
          const record = byName.get(row.key);
          if (record) this.#add(record, geometry, table * geometry.members.length + index, row);
        }
        cursor = page.cursor;
      } while (cursor !== undefined);
    }
  }

  #add(record: KeyRecord, geometry: Geometry, lane: number, { scope, value, updatedAtMs }: CounterRow): void {
    const stripes = lanesOf(record, geometry).find((candidate) => candidate.lane === lane)?.stripes;
    if (!stripes) return;
    const highest = highestId(record.definition as CountedDefinition, stripes, value);
    this.raise(record.name, scope, { highest, updatedAtMs });
  }
}
