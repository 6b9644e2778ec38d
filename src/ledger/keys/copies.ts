import { MAX_VALUE } from '../../core/fields.js';
import { foldName } from '../../core/names.js';
import { type Cluster, placeOf } from '../cluster/cluster.js';
import { isBorn, type KeyRecord, lanesOf, parseKey, rankOf } from '../format/key-record.js';
import { mismatch, REVISION, sectionOf } from '../format/stamp.js';
import type { Member } from '../member.js';
import { CLUSTER_SECTION, type Guard, type RecordWrite, type Store } from '../store.js';

export interface Copy {
  record: KeyRecord | undefined;
  /** 0 if there is none. */
  version: number;
}

/** Reads and writes a key's record in each database. */
export class Copies {
  readonly #cluster: Cluster;
  readonly #section: string;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#section = sectionOf('keys', cluster.geometry.generation);
  }

  /** With `quick`, it takes only this database's share of the time. */
  async read(member: Member, name: string, quick = false): Promise<Copy> {
    const stored = await (quick ? member : member.database).call((store) => store.get(this.#section, foldName(name)));
    return { record: stored && parseKey(stored), version: stored?.version ?? 0 };
  }

  async list(member: Member): Promise<KeyRecord[]> {
    return (await member.database.call((store) => store.list(this.#section))).records.map(parseKey);
  }

  /** False if the copy is no longer at `version`. */
  write(member: Member, record: KeyRecord, version: number): Promise<boolean> {
    return this.#put(member, {
      section: this.#section,
      name: foldName(record.name),
      body: JSON.stringify(record),
      version,
    });
  }

  /**
   * Takes a revision that the first database has accepted to all of them. Anyone may run it again after a crash: it
   * marks the copies complete only once all have the record and their pollers have been told.
   */
  async spread(record: KeyRecord): Promise<KeyRecord> {
    const members = await this.#cluster.all();
    const complete = { ...record, complete: true };
    if (!isBorn(record)) await this.#createCounters(record, members);
    await Promise.all(members.map((member) => this.#raise(member, { ...record, complete: false })));
    await Promise.all(members.map((member) => this.announce(member)));
    await Promise.all(members.map((member) => this.#raise(member, complete)));
    return complete;
  }

  async #createCounters(record: KeyRecord, members: Member[]): Promise<void> {
    const { geometry } = this.#cluster;
    const created = lanesOf(record, geometry).map(async ({ lane, stripes }) => {
      const { index, table } = placeOf(geometry, lane);
      const at = { table, generation: geometry.generation, key: record.name, scope: '' };
      const request = { count: 0n, floor: stripes.valueUpTo(-1n), limit: MAX_VALUE, create: true };
      const create = async (store: Store, guard: Guard): Promise<boolean> =>
        (await store.reserve(at, request, guard)) !== 'refused';
      while (!(await this.#guarded(members[index] as Member, create)));
    });
    await Promise.all(created);
  }

  async #raise(member: Member, record: KeyRecord): Promise<void> {
    for (;;) {
      const copy = await this.read(member, record.name);
      if (copy.record && copy.record.id !== record.id) {
        throw mismatch(`The databases hold two different keys named "${record.name}". Run idmint repair.`);
      }
      if (rankOf(copy.record) >= rankOf(record) || (await this.write(member, record, copy.version))) return;
    }
  }

  /** Tells those who poll `member` to read the keys again. */
  async announce(member: Member): Promise<void> {
    const body = this.#cluster.host.token(8);
    while (!(await this.#put(member, { section: CLUSTER_SECTION, name: REVISION, body, version: 'any' })));
  }

  #put(member: Member, write: RecordWrite): Promise<boolean> {
    return this.#guarded(member, (store, guard) => store.put(write, guard));
  }

  /** After a refusal the stamp is read again, so that the next try has the new guard or throws. */
  async #guarded(member: Member, write: (store: Store, guard: Guard) => Promise<boolean>): Promise<boolean> {
    const guard = member.guard(true);
    if (await member.database.call((store) => write(store, guard))) return true;
    await member.refresh();
    return false;
  }
}
