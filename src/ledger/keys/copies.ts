import { MAX_VALUE } from '../../core/fields.js';
import { foldName } from '../../core/names.js';
import { inParallel } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import { mismatch } from '../cluster/refusals.js';
import type { Purpose } from '../cluster/standing.js';
import { counterAddress, placeOf, sectionOf } from '../format/geometry.js';
import { isCreated, type KeyRecord, lanesOf, parseKey, rankOf } from '../format/key-record.js';
import { Announcer } from './announcer.js';

export interface Copy {
  record: KeyRecord | undefined;
  /** 0 if there is none. */
  version: number;
}

/** Reads and writes a key's record in each database. */
export class Copies {
  readonly #cluster: Cluster;
  readonly #section: string;
  readonly #announcers: Map<Database, Announcer>;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#section = sectionOf(cluster.geometry, 'keys');
    this.#announcers = new Map(cluster.databases.map((database) => [database, new Announcer(database, cluster.host)]));
  }

  async read(database: Database, name: string, ms?: number): Promise<Copy> {
    const stored = await database.call((store) => store.get(this.#section, foldName(name)), ms);
    return { record: stored && parseKey(stored), version: stored?.version ?? 0 };
  }

  /** Those of the keys that the database has. */
  async readMany(database: Database, names: Set<string> | 'all'): Promise<KeyRecord[]> {
    if (names === 'all') return (await database.list(this.#section)).map(parseKey);

    const records: KeyRecord[] = [];
    await inParallel(names, 4, async (name) => {
      const { record } = await this.read(database, name);
      if (record) records.push(record);
    });
    return records;
  }

  /** False if the copy is no longer at `version`. */
  write(database: Database, record: KeyRecord, version: number, purpose: Purpose = 'administer'): Promise<boolean> {
    const body = JSON.stringify(record);
    return database.put(purpose, { section: this.#section, name: foldName(record.name), body, version });
  }

  /**
   * Takes a revision that the first database has accepted to all of them. Anyone may run it again after a crash: it
   * marks the copies complete only once all have the record and have announced it.
   */
  async spread(record: KeyRecord): Promise<KeyRecord> {
    const databases = await this.#cluster.all();
    const complete = { ...record, complete: true };
    if (!isCreated(record)) await this.#createCounters(record, databases);

    await Promise.all(databases.map((database) => this.#bringUpTo(database, { ...record, complete: false })));
    await Promise.all(databases.map((database) => this.#announcers.get(database)?.announce(foldName(record.name))));
    await Promise.all(databases.map((database) => this.#bringUpTo(database, complete)));
    return complete;
  }

  async #createCounters(record: KeyRecord, databases: Database[]): Promise<void> {
    const { geometry } = this.#cluster;
    const creations = lanesOf(record, geometry).map(async ({ lane, stripes }) => {
      const database = databases[placeOf(geometry, lane).index] as Database;
      const address = counterAddress(geometry, lane, record.name, '');
      const request = { count: 0n, floor: stripes.valueUpTo(-1n), limit: MAX_VALUE, create: true };

      const created = await database.guarded('administer', async (guard) => {
        const reply = await database.call((store) => store.reserve(address, request, guard));
        return reply !== 'refused';
      });
      if (!created) throw database.refusal;
    });
    await Promise.all(creations);
  }

  /** Writes `record` unless the database has it, or a later one. */
  async #bringUpTo(database: Database, record: KeyRecord): Promise<void> {
    for (;;) {
      const copy = await this.read(database, record.name);
      if (copy.record && copy.record.id !== record.id) {
        throw mismatch(`The databases hold two different keys named "${record.name}". Run idmint repair.`);
      }

      if (rankOf(copy.record) >= rankOf(record)) return;
      if (await this.write(database, record, copy.version)) return;
    }
  }
}
