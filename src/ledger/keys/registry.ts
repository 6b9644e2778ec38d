import { closed, MintError } from '../../core/errors.js';
import { foldName, unknownKey } from '../../core/keys/names.js';
import { shared, sleep } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../database/database.js';
import { isBehind, isFork, type KeyRecord, rankOf } from '../format/key-record.js';
import { OLDEST_FORMAT_IN_USE, problemWith, requireReadable } from '../format/versions.js';
import { Copies } from './copies.js';
import { Follower } from './follower.js';
import { LostChanges } from './lost-changes.js';

/** Unknown names get a read of their own up to this burst, and at one for each pause. The rest share polls. */
const LOOKUP_BURST = 20;
const LOOKUP_PAUSE_MS = 50;
const FINISHED_A_ROUND = 100;
/** Reading one key costs about as much as listing this many. */
const KEYS_A_READ = 16;

/** Called when a key that was known has changed, or a repair has put another key in its place. */
export type KeyListener = (record: KeyRecord, old: KeyRecord) => void;

export interface Change {
  record: KeyRecord;
  /** The state that the change was decided on. */
  previous: KeyRecord | undefined;
}

/** The keys as this process knows them, and how it learns of changes. */
export class Registry {
  onChange: KeyListener | undefined;
  readonly #cluster: Cluster;
  readonly #copies: Copies;
  readonly #lostChanges: LostChanges;
  /** By folded name. Only keys whose creation was finished. Only a repair puts one key in the place of another. */
  readonly #known = new Map<string, KeyRecord>();
  /** Names whose last change may have been cut short, with its revision. */
  readonly #unfinished = new Map<string, number>();
  readonly #followers = new Map<Database, Follower>();
  #lookupsPaidUntil = Number.NEGATIVE_INFINITY;
  #closed = false;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#copies = new Copies(cluster);
    this.#lostChanges = new LostChanges(cluster, this.#copies, this.#known);

    for (const database of cluster.databases) {
      this.#followers.set(database, new Follower(database, (names) => this.#readKeys(database, names)));
      cluster.losses.observersOf(database).addRecords(this.#lostChanges);
    }
    cluster.losses.onRepair((database) => this.#readRepairedKeys(database));
  }

  get size(): number {
    return this.#known.size;
  }

  /** With no I/O. */
  known(name: string): KeyRecord | undefined {
    const record = this.#known.get(foldName(name));
    return record?.name === name ? record : undefined;
  }

  all(): KeyRecord[] {
    return [...this.#known.values()];
  }

  /**
   * Goes on from what the process knew of the generation before. A key that is missing here, or is behind, was lost before
   * the migration copied it. The process keeps its own record of that, as after any loss, and the next check fences.
   */
  takeOverFrom(earlier: Registry): void {
    earlier.onChange = undefined;
    for (const [name, old] of earlier.#known) {
      const record = this.#known.get(name);
      if (record && !isBehind(record, old)) {
        if (record.id !== old.id || rankOf(record) > rankOf(old) || isFork(old, record)) this.onChange?.(record, old);
        continue;
      }

      this.#known.set(name, old);
      for (const database of this.#cluster.databases) this.#cluster.losses.doubt(database);
    }
  }

  /** Learns the changes that `database` had announced at its last refresh. */
  async sync(database: Database): Promise<void> {
    await this.#followers.get(database)?.sync();
  }

  /** Learns all that `database` acknowledged before this call. */
  async catchUpWith(database: Database): Promise<void> {
    await database.refresh();
    if (!database.standing.allows('administer')) throw database.refusal;
    await this.sync(database);
  }

  /** Learns all that was acknowledged before this call. Returns the databases that answered. */
  readonly catchUp = shared(() => this.#cluster.ask((database) => this.catchUpWith(database)));

  readonly #pacedCatchUp = shared(async () => {
    await sleep(this.#cluster.host, LOOKUP_PAUSE_MS);
    return this.catchUp();
  });

  /** A key that may have been made a moment ago. */
  async find(name: string): Promise<KeyRecord> {
    const known = this.known(name);
    if (known) return known;
    if (this.#payForLookup()) return this.read(name);

    const answers = await this.#pacedCatchUp();
    const record = this.known(name);
    if (record) return record;
    if (this.#unfinished.has(foldName(name))) return this.read(name);
    this.#cluster.requireWholePair(answers);
    throw unknownKey(name, [], this.#cluster.storeFlags);
  }

  /** The key as the databases have it now. It finishes a creation that was cut short. */
  async read(name: string): Promise<KeyRecord> {
    const cluster = this.#cluster;
    const copies = await cluster.ask(async (database) => {
      const { record } = await this.#copies.read(database, name, cluster.shareMs);
      if (record) await this.#lostChanges.proveIfMadeAgain(database, [record]);
      return record;
    });
    const usable = [...copies].filter(([database, copy]) => copy && this.#copies.counts(copy, database));
    const stored = this.#copies.recordThatCounts(new Map(usable));
    if (stored) this.#learnEarly(stored);
    else if ([...copies.values()].some(Boolean)) await this.finish(name);

    const latest = this.#copies.recordThatCounts(copies);
    if (latest) this.#noteIfUnfinished(latest);

    const record = this.known(name);
    if (record) return record;
    cluster.requireWholePair(copies);
    const active = this.all().flatMap((key) => (key.retired ? [] : key.name));
    throw unknownKey(name, active, cluster.storeFlags);
  }

  /**
   * Changes or creates a key in every database. `decide` gets its newest state, and returns the next one or the same
   * one. It runs again if a rival got in first, so it must be pure: any I/O goes before this call or after it. With a
   * witness it also runs again if others finish the change and build on it before we look. The change is then applied
   * twice, as it would be by a caller's retry.
   */
  async change(name: string, decide: (current: KeyRecord | undefined) => KeyRecord): Promise<Change> {
    while (!this.#closed) {
      const databases = await this.#cluster.all();
      const copies = await Promise.all(databases.map((database) => this.#lostChanges.readToChange(database, name)));
      const current = this.#copies.recordThatCounts(
        new Map(databases.map((database, i) => [database, copies[i]?.record])),
      );
      if (current && !this.#copies.counts(current, databases[0] as Database)) {
        await this.#copies.spread(requireReadable(current));
        continue;
      }

      if (current) this.#noteIfUnfinished(requireReadable(this.#learnEarly(current)));
      const next = decide(current);
      if (next === current) {
        const whole = copies.every(({ record }) => record?.complete && record.revision === next.revision);
        const spread = whole ? next : await this.#copies.spread(next);
        if (spread) return { record: this.#learnEarly(spread), previous: current };
        continue;
      }

      const record = { ...next, revision: (current?.revision ?? 0) + 1, complete: false };
      const decided = await this.#copies.write(databases[0] as Database, record, copies[0]?.version ?? 0);
      const spread = decided && (await this.#copies.spread(record));
      if (spread) return { record: this.#learnEarly(spread), previous: current };
    }
    throw closed();
  }

  /** Brings a key's record to every database that lacks it. */
  async finish(name: string): Promise<void> {
    await this.change(name, (current) => {
      if (current) return current;
      throw new MintError('STORE_UNAVAILABLE', `Key "${name}" vanished while it was being created. Create it again.`);
    });
  }

  /** Finishes changes that were cut short, if every database is there. */
  async finishChanges(): Promise<void> {
    if (this.#cluster.databases.some(({ isUp }) => !isUp)) return;
    // Only a process that just looks can find such a format.
    if (this.#cluster.format < OLDEST_FORMAT_IN_USE) return;
    for (const [name, revision] of [...this.#unfinished].slice(0, FINISHED_A_ROUND)) {
      this.#unfinished.delete(name);
      await this.finish(name).catch(() => this.#unfinished.set(name, revision));
    }
  }

  close(): void {
    this.#closed = true;
  }

  #payForLookup(): boolean {
    const now = this.#cluster.host.monotonicMs();
    const paidUntil = Math.max(this.#lookupsPaidUntil, now - LOOKUP_BURST * LOOKUP_PAUSE_MS) + LOOKUP_PAUSE_MS;
    if (paidUntil > now) return false;
    this.#lookupsPaidUntil = paidUntil;
    return true;
  }

  async #readKeys(database: Database, names: Set<string> | 'all'): Promise<void> {
    const isFew = names !== 'all' && names.size <= Math.max(KEYS_A_READ, this.#known.size / KEYS_A_READ);
    for (const record of await this.#lostChanges.read(database, isFew ? names : 'all')) {
      if (this.#copies.counts(record, database)) this.#learn(record);
      this.#noteIfUnfinished(record);
    }
  }

  /**
   * Of two keys under one name, a repair keeps the older. If the younger is there, the repair did not hear from this
   * process, and the check that follows every repair fences the database again.
   */
  async #readRepairedKeys(database: Database): Promise<void> {
    for (const record of await this.#copies.readMany(database, 'all')) {
      if (!this.#copies.counts(record, database)) continue;
      const old = this.#known.get(foldName(record.name));
      if (old && old.id !== record.id && !isBehind(record, old)) this.#keep(record, old);
      else this.#learn(record);
    }
  }

  #noteIfUnfinished(record: KeyRecord): void {
    const name = foldName(record.name);
    const isUnfinished = !record.complete && rankOf(this.#known.get(name)) <= rankOf(record);
    if (isUnfinished && !problemWith(record)) this.#unfinished.set(name, record.revision);
  }

  /** For a record that no announcement led to. */
  #learnEarly(record: KeyRecord): KeyRecord {
    if (this.#learn(record)) for (const follower of this.#followers.values()) follower.noteEarly(foldName(record.name));
    return record;
  }

  /** False if it was no news, or if it is a key that was made again, whose counters would give the same IDs again. */
  #learn(record: KeyRecord): boolean {
    const old = this.#known.get(foldName(record.name));
    if (old && old.id !== record.id) {
      for (const database of this.#cluster.databases) this.#cluster.losses.doubt(database);
      return false;
    }
    if (old && rankOf(old) >= rankOf(record) && !isFork(old, record)) return false;

    this.#keep(record, old);
    return true;
  }

  #keep(record: KeyRecord, old: KeyRecord | undefined): void {
    const name = foldName(record.name);
    this.#known.set(name, record);
    if (record.complete && record.revision >= (this.#unfinished.get(name) ?? 0)) this.#unfinished.delete(name);
    if (old) this.onChange?.(record, old);
  }
}

/** For a change that rests on an earlier reading of its key. Returns `current`, unless a repair has replaced that key. */
export function sameKey(current: KeyRecord | undefined, earlier: KeyRecord): KeyRecord {
  if (current?.id === earlier.id) return current;
  throw new MintError('STORE_UNAVAILABLE', `Key "${earlier.name}" was replaced meanwhile. Try again.`);
}
