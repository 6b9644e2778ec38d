import { command } from '../../core/commands.js';
import { invalid, MintError } from '../../core/errors.js';
import type { Choice } from '../../core/keys/counter-names.js';
import { foldName } from '../../core/keys/names.js';
import type { Cluster } from '../cluster/cluster.js';
import { Forgotten } from '../counters/forgotten.js';
import { scanTable } from '../counters/scan.js';
import type { Database } from '../database/database.js';
import { type Decision, type Decisions, hashOf, recordOf, shapeOf } from '../format/forgotten.js';
import { filedNames, type Geometry, sectionOf } from '../format/geometry.js';
import { type KeyRecord, MAX_MARKS, parseKey } from '../format/key-record.js';
import { parseRemembered, type Remembered } from '../format/remembered.js';
import { FORMAT } from '../format/versions.js';
import { type Registry, sameKey } from '../keys/registry.js';
import type { CounterRow, StoredRecord, TableAddress } from '../store.js';
import { agreeOn } from './decisions.js';
import { beginRound, readRounds, removeRow } from './removal.js';

/**
 * Forgets some of a key's counters for good, and removes their rows and their text from every database. It can be cut
 * short at any step and run again. counters/forgotten.ts says why this order is safe.
 */
export class Forgetting {
  readonly #cluster: Cluster;
  readonly #record: KeyRecord;
  readonly #choice: Choice;
  readonly #decision: Decision;
  readonly #forgotten: Forgotten;

  constructor(cluster: Cluster, record: KeyRecord, choice: Choice) {
    const fields = choice.fields.map((field) => hashOf(cluster.digest, record.name, field));
    this.#cluster = cluster;
    this.#record = record;
    this.#choice = choice;
    this.#decision = { fields, ...(choice.before && { before: choice.before }) };
    this.#forgotten = new Forgotten(record, cluster.geometry, cluster);
  }

  /** Returns how many rows it removed. */
  async run(registry: Registry): Promise<number> {
    const cluster = this.#cluster;
    const databases = await cluster.all();
    await this.#requireFormat(databases);

    await this.#storeDecision(databases, cluster.geometry);
    const round = Math.max(...(await readRounds(cluster, databases))) + 1;
    for (const database of databases) await beginRound(cluster, database, cluster.geometry, round);
    await registry.change(this.#record.name, (current) => this.#announcedIn(sameKey(current, this.#record)));

    let removed = 0;
    for (const database of databases) {
      // A migration within one database leaves the earlier generation's rows and records where they were. One that has
      // not sealed yet, and perhaps never will, has put rows in a later generation.
      const { stamps } = await database.survey();
      for (const { stamp } of stamps) {
        if (stamp.generation < cluster.geometry.generation) await this.#tellThoseLeftBehind(database, stamp);
        removed += await this.#removeRows(database, stamp);
        if (stamp.generation <= cluster.geometry.generation) await this.#removeText(database, stamp);
      }
    }
    return removed;
  }

  async #requireFormat(databases: Database[]): Promise<void> {
    const cluster = this.#cluster;
    if (cluster.format < FORMAT) await Promise.all(databases.map((database) => database.refresh()));
    if (cluster.format >= FORMAT) return;
    throw invalid(
      `To forget counters needs store format ${FORMAT}, as older versions of idmint would start them again. This store ` +
        `has format ${cluster.format}. Once every process runs this version, run: ${command('upgrade', cluster.storeFlags)}`,
    );
  }

  /** A process that still runs on an earlier generation watches its rows there, and would take their absence for a loss. */
  async #tellThoseLeftBehind(database: Database, earlier: Geometry): Promise<void> {
    await this.#storeDecision([database], earlier);
    await beginRound(this.#cluster, database, earlier);
  }

  async #storeDecision(databases: Database[], geometry: Geometry): Promise<void> {
    const nameOf = (fields: string[]): string => recordOf(this.#cluster.digest, this.#record.name, fields);
    const { fields } = this.#choice;
    await this.#add(databases, geometry, nameOf(fields), { decisions: [this.#decision] });
    if (fields.length > 0)
      await this.#add(databases, geometry, nameOf([]), { decisions: [], shapes: [shapeOf(fields)] });
  }

  async #add(databases: Database[], geometry: Geometry, name: string, added: Decisions): Promise<void> {
    for (;;) {
      const { lacking } = await agreeOn(databases, geometry, name, [added]);
      const written = await Promise.all(lacking.map(({ database, write }) => database.put('administer', write)));
      if (written.every(Boolean)) return;
    }
  }

  /** The key's next record, from which running processes learn to drop what they hold of these counters. */
  #announcedIn(current: KeyRecord): KeyRecord {
    const { count = 0, latest = [] } = current.forgotten ?? {};
    const forgotten = { count: count + 1, latest: [...latest, this.#decision].slice(-MAX_MARKS) };
    return { ...this.#withoutMarks(current), forgotten };
  }

  async #removeRows(database: Database, geometry: Geometry): Promise<number> {
    const keys = filedNames(geometry, this.#record.name);
    let removed = 0;
    for (let table = 0; table < geometry.tables; table++) {
      const address = { table, generation: geometry.generation };
      for await (const rows of this.#candidates(database, address, keys)) {
        const chosen = rows.filter(({ counter }) => this.#isChosen(counter));
        await Promise.all(
          chosen.map(({ key, counter }) => removeRow(database, this.#forgotten, { ...address, key, counter })),
        );
        removed += chosen.length;
      }
    }
    return removed;
  }

  /** A choice of one counter needs no scan. */
  async *#candidates(database: Database, table: TableAddress, keys: string[]): AsyncGenerator<CounterRow[]> {
    const { counter } = this.#choice;
    if (counter === undefined) return yield* scanTable(database, { ...table, rootsOnly: false, keys });

    const rows = await Promise.all(keys.map((key) => database.batches.counter({ ...table, key, counter })));
    yield rows.filter((row) => row !== undefined);
  }

  /** A counter's name is also in the key's latest advances, and in what processes remembered at a fence. */
  async #removeText(database: Database, geometry: Geometry): Promise<void> {
    const rewrite = async (section: string, { name, body, version }: StoredRecord, next: unknown): Promise<void> => {
      if (JSON.stringify(next) === body) return;
      if (await database.put('administer', { section, name, body: JSON.stringify(next), version })) return;
      throw new MintError('STORE_UNAVAILABLE', `${database.label} changed while it was being cleared. Try again.`);
    };

    const remembered = sectionOf(geometry, 'remembered');
    for await (const page of database.pages(remembered)) {
      await Promise.all(page.map((stored) => rewrite(remembered, stored, this.#without(parseRemembered(stored)))));
    }

    if (geometry.generation === this.#cluster.geometry.generation) return;
    const keys = sectionOf(geometry, 'keys');
    const stored = await database.batches.get(keys, foldName(this.#record.name));
    if (stored) await rewrite(keys, stored, this.#withoutMarks(parseKey(stored)));
  }

  #without(entries: Remembered[]): Remembered[] {
    const { name } = this.#record;
    return entries
      .filter((entry) => !('key' in entry && entry.key === name && this.#isChosen(entry.scope)))
      .map((entry) =>
        'record' in entry && entry.record.name === name ? { record: this.#withoutMarks(entry.record) } : entry,
      );
  }

  #withoutMarks(record: KeyRecord): KeyRecord {
    return { ...record, marks: record.marks.filter(([counter]) => !this.#isChosen(counter)) };
  }

  #isChosen(counter: string): boolean {
    return this.#forgotten.isCoveredBy([this.#decision], counter);
  }
}
