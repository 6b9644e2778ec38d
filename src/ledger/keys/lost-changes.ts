import { foldName } from '../../core/names.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import type { Observer } from '../cluster/observers.js';
import { witnessIndexOf } from '../format/geometry.js';
import { isBehind, type KeyRecord } from '../format/key-record.js';
import type { Remembered } from '../format/remembered.js';
import type { Copies } from './copies.js';

/**
 * Notices a database that has lost a key or a change to one. Such a loss would leave this process ahead of the store,
 * and deaf to the changes that follow.
 */
export class LostChanges implements Observer {
  readonly #cluster: Cluster;
  readonly #copies: Copies;
  readonly #known: ReadonlyMap<string, KeyRecord>;
  /** By id: keys that a restore lost, and whose names were then taken again. A repair needs their secrets. */
  readonly #displaced = new Map<string, KeyRecord>();

  constructor(cluster: Cluster, copies: Copies, known: ReadonlyMap<string, KeyRecord>) {
    this.#cluster = cluster;
    this.#copies = copies;
    this.#known = known;
  }

  /** `record` is taking the place of `old` among the known keys. */
  noteReplacement(record: KeyRecord, old: KeyRecord): void {
    if (old.id !== record.id && isBehind(record, old)) this.#displaced.set(old.id, old);
    this.#displaced.delete(record.id);
  }

  /** Reads keys by their folded names, and doubts the database if it is behind on any. */
  async read(database: Database, names: Set<string> | 'all'): Promise<KeyRecord[]> {
    const { records, lost } = await this.#compare(database, names);
    if (lost.length > 0) this.#cluster.losses.doubt(database);
    return records;
  }

  async check(database: Database): Promise<void> {
    const guard = database.guardFor('check');
    const { lost } = await this.#compare(database, 'all');

    for (const record of lost) {
      const copy = await this.#copies.read(database, record.name);
      if (!isBehind(copy.record, record)) continue;

      // The healing pass will prove it, and put the key back.
      if (await this.#isKeptElsewhere(database, record)) {
        this.#cluster.recovery.suspect();
        continue;
      }

      // A read proves nothing, but writing back what was read does. It also keeps the evidence if the reply is lost.
      const proved = await this.#copies.write(database, copy.record ?? record, copy.version, 'check');
      if (proved) return this.#cluster.losses.prove(database, guard);
    }
  }

  async remembered(database: Database): Promise<Remembered[]> {
    const records = await this.#copies.readMany(database, 'all');
    const revisions = new Map(records.map(({ id, revision }) => [id, revision]));
    const lost = this.#seen('all').filter(({ id, revision }) => (revisions.get(id) ?? 0) < revision);
    return lost.map((record) => ({ record }));
  }

  /** A database that only witnesses is never fenced for a key. If a member lost it too, the member is. */
  async #isKeptElsewhere(database: Database, record: KeyRecord): Promise<boolean> {
    if (database.onlyWitnesses) return true;
    const index = witnessIndexOf(this.#cluster.geometry, Number(database.index));
    if (index === undefined) return false;

    const copy = await this.#copies.read(await this.#cluster.ready(index, 'check'), record.name);
    return !isBehind(copy.record, record);
  }

  /** The records that `database` has, and those that it should have and does not. */
  async #compare(database: Database, names: Set<string> | 'all'): Promise<{ records: KeyRecord[]; lost: KeyRecord[] }> {
    // The first database has every revision that is known at all, and the others have the complete ones.
    const expected = this.#seen(names).filter(({ complete }) => complete || database.index === 0);
    const records = await this.#copies.readMany(database, names);

    const byName = new Map(records.map((record) => [foldName(record.name), record]));
    return { records, lost: expected.filter((record) => isBehind(byName.get(foldName(record.name)), record)) };
  }

  #seen(names: Set<string> | 'all'): KeyRecord[] {
    if (names === 'all') return [...this.#known.values(), ...this.#displaced.values()];
    return [...names].flatMap((name) => this.#known.get(name) ?? []);
  }
}
