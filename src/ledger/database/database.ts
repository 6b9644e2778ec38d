import { hasCode, MintError } from '../../core/errors.js';
import { Interrupted } from '../../minting/snapshots.js';
import { deadline, shared } from '../../runtime/async.js';
import type { Geometry } from '../format/geometry.js';
import {
  geometryOf,
  isFenced,
  isOlder,
  opened,
  readSurvey,
  type Stamp,
  type StoredStamp,
  type Survey,
  stampFor,
  stampName,
} from '../format/stamp.js';
import { OLDEST_FORMAT_IN_USE } from '../format/versions.js';
import { CLUSTER_SECTION, type Guard, type RecordWrite, type Store, type StoredRecord } from '../store.js';
import { Batches, unlessAllFailed } from './batches.js';
import type { Environment } from './environment.js';
import { Health } from './health.js';
import { Link } from './link.js';
import { fenced, listedTwice, mismatch, moved, notInCluster } from './refusals.js';
import { type DatabaseState, type Purpose, Standing } from './standing.js';

/** What a database's stamp can tell of a loss. `Losses` acts on each. */
export interface LossReports {
  /** What this process holds from `database` may have been granted to another as well. */
  noteRevocation(database: Database): void;
  /** `database` was repaired. This must only read, as a write could wait for the poll that called it. */
  noteRepair(database: Database): Promise<void>;
  /** What answers next may be a restored copy. */
  doubt(database: Database): void;
  /** The stamp is older than one that this process has read, so `database` may have been restored. */
  noteOlderStamp(database: Database): void;
}

/** What a database needs of the cluster that it has joined. */
export interface Roster {
  geometry: Geometry;
  shareMs: number;
  losses: LossReports;
  /** False for a process that only looks, and so leaves a stamp of an old format as it is. */
  raisesFormat: boolean;
  /** The database that has shown this index. */
  at(index: number): Database | undefined;
}

/**
 * One database as this process sees it: calls under a deadline, its clock and, once it has joined a cluster, its stamp.
 * Set-up and migration use it without joining.
 */
export class Database {
  /** Whether the configuration names it as the witness, so that it holds no lane. */
  readonly onlyWitnesses: boolean;
  readonly health: Health;
  readonly batches: Batches;
  readonly standing = new Standing();
  /** The store's clock minus the monotonic clock. */
  clockOffsetMs = Number.NEGATIVE_INFINITY;
  /** The shortest time that a survey has taken: a round trip when nothing is busy. */
  quickestMs = Number.POSITIVE_INFINITY;
  /** Set from a snapshot until the next survey. */
  clockIsGuessed = false;
  /** Known once its stamp has been seen, and fixed from then on. */
  index: number | undefined;
  /** As it was last read. */
  announcement: string | undefined;
  readonly #link: Link;
  readonly #environment: Environment;
  #roster: Roster | undefined;

  /** `reopen` connects anew after a snapshot. A database that serves only one command needs none. */
  constructor(store: Store, environment: Environment, onlyWitnesses = false, reopen?: () => Promise<Store>) {
    this.#link = new Link(store, reopen);
    this.onlyWitnesses = onlyWitnesses;
    this.health = new Health(store.label, environment);
    this.#environment = environment;
    this.batches = new Batches(this, environment.host);
  }

  get store(): Store {
    return this.#link.store;
  }

  get label(): string {
    return this.store.label;
  }

  /** For when the wrong database may have been reached. A relative path would not show that. */
  get fullLabel(): string {
    return this.store.absoluteUrl ?? this.label;
  }

  get storeFlags(): string {
    return this.#environment.storeFlags;
  }

  /** The time for a call that another database could serve instead. */
  get shareMs(): number {
    return this.#roster?.shareMs ?? this.#environment.timeoutMs;
  }

  nowMs(): number {
    return this.#environment.host.monotonicMs() + this.clockOffsetMs;
  }

  /** A reply after the deadline is dropped, and the call's outcome is unknown. */
  async call<T>(work: (store: Store) => Promise<T>, ms = this.#environment.timeoutMs): Promise<T> {
    try {
      const result = await deadline(this.#environment.host, ms, this.#link.call(work), 'It');
      this.health.noteAnswer();
      return result;
    } catch (cause) {
      throw cause instanceof Interrupted ? cause : this.health.noteFailure(cause);
    }
  }

  /** Gives up all that it granted and every connection to it. The next call connects anew. */
  afterSnapshot(): void {
    const { host } = this.#environment;
    this.standing.revoke();
    this.health.reset();
    this.batches.failWaiting(new Interrupted());
    this.#link.cut();
    // The monotonic clock may have stood still or jumped, so the wall clock is the better guess until the next survey.
    this.clockOffsetMs = host.wallMs() - host.monotonicMs();
    this.clockIsGuessed = true;
  }

  close(): Promise<void> {
    return this.#link.close();
  }

  /** A call that another database could serve instead, and so gets only a share of the time. */
  callBriefly<T>(work: (store: Store) => Promise<T>): Promise<T> {
    return this.call(work, this.shareMs);
  }

  /** For a record that must not wait behind a burst of keys, such as a stamp or a node number's. */
  async getAlone(section: string, name: string, ms?: number): Promise<StoredRecord | undefined> {
    const [record] = await this.call((store) => store.get(section, [name]), ms);
    return record;
  }

  async putAlone(write: RecordWrite, guard?: Guard, ms?: number): Promise<boolean> {
    const [written] = await this.call((store) => store.put([write], guard).then(unlessAllFailed), ms);
    return written === true;
  }

  /** Each page has a deadline of its own, so a long section is slow to read but not a failure. */
  async *pages(section: string, ms?: number): AsyncGenerator<StoredRecord[]> {
    let cursor: string | undefined;
    do {
      const page = await this.call((store) => store.list(section, cursor), ms);
      yield page.records;
      cursor = page.cursor;
    } while (cursor !== undefined);
  }

  async list(section: string, ms?: number): Promise<StoredRecord[]> {
    const records: StoredRecord[] = [];
    for await (const page of this.pages(section, ms)) records.push(...page);
    return records;
  }

  /** Reads the cluster section, and the clock with it. */
  async survey(ms?: number): Promise<Survey> {
    const { host } = this.#environment;
    const sentAt = host.monotonicMs();
    const { records, nowMs } = await this.call((store) => store.list(CLUSTER_SECTION), ms);
    this.quickestMs = Math.min(this.quickestMs, host.monotonicMs() - sentAt);

    // The reading was made between sending and now. An estimate that agrees with it stays, so time does not jitter.
    this.clockOffsetMs = Math.min(Math.max(this.clockOffsetMs, nowMs - host.monotonicMs()), nowMs + 1 - sentAt);
    this.clockIsGuessed = false;
    return readSurvey(this.label, records);
  }

  /** Reads its stamp of `geometry`, which it must have. */
  async readStamp(geometry: Geometry): Promise<StoredStamp> {
    const survey = await this.survey();
    const stored = stampFor(survey, geometry);
    if (!stored) throw notInCluster(this, survey, geometry);
    return stored;
  }

  /** Replaces the stamp at `version`, or creates it at 0. False if someone else was first. */
  putStamp(stamp: Stamp, version: number): Promise<boolean> {
    const write = { section: CLUSTER_SECTION, name: stampName(stamp.generation), body: JSON.stringify(stamp), version };
    return this.putAlone(write);
  }

  /** An old backup brings an earlier generation back, open to any process that still has the old configuration. */
  async sealEarlier({ stamps }: Survey, geometry: Geometry): Promise<void> {
    for (const { stamp, version } of stamps) {
      const isEarlier = stamp.cluster === geometry.cluster && stamp.generation < geometry.generation;
      if (!isEarlier || stamp.state === 'pending' || stamp.movedTo) continue;
      await this.putStamp({ ...stamp, state: 'moved', movedTo: geometryOf(geometry) }, version);
    }
  }

  join(roster: Roster): void {
    this.#roster = roster;
  }

  noteLostConnection(): void {
    this.#roster?.losses.doubt(this);
  }

  get state(): DatabaseState {
    return this.standing.state;
  }

  /** Whether it is open and has not failed lately. */
  get isUp(): boolean {
    return this.state === 'open' && !this.health.resting;
  }

  /** Why it cannot be reserved from. */
  get refusal(): MintError {
    const { stored, movedTo } = this.standing;
    if (stored && movedTo) return moved(this.label, { ...stored.stamp, movedTo });
    if (this.state === 'fenced') return fenced(this);
    const known = this.standing.mismatch ?? this.health.failure;
    return known ?? new MintError('STORE_UNAVAILABLE', `${this.label} is not ready. Try again.`);
  }

  /** Throws its refusal if it does not allow such a write. */
  guardFor(purpose: Purpose): Guard {
    const { stored } = this.standing;
    if (stored && this.standing.allows(purpose)) return stored.guard;
    throw this.refusal;
  }

  /**
   * Runs a guarded write, which gives false if it is turned down. If the stamp has changed, as after a repair, the
   * write runs again under the new guard. False means that it was turned down for a reason of its own.
   */
  async guarded<T>(purpose: Purpose, write: (guard: Guard) => Promise<T | false>): Promise<T | false> {
    for (;;) {
      const guard = this.guardFor(purpose);
      const result = await write(guard);
      if (result !== false) return result;

      await this.refresh();
      if (this.guardFor(purpose).body === guard.body) return false;
    }
  }

  /** False if the record is no longer at the write's version. */
  put(purpose: Purpose, write: RecordWrite): Promise<boolean> {
    return this.guarded(purpose, (guard) => this.batches.put(write, guard));
  }

  /** Reads the stamp again. It rejects only if the database does not answer. */
  readonly poll = shared(async () => {
    const roster = this.#roster;
    if (!roster) return;

    try {
      if (this.standing.noteStamp(await this.#readOwnStamp(roster))) roster.losses.noteRevocation(this);
    } catch (error) {
      if (!hasCode(error, 'STORE_MISMATCH')) throw error;
      if (this.standing.noteMismatch(error)) roster.losses.noteRevocation(this);
    }
  });

  /** The same for a caller who waits, and who should hear that the database has moved even once it is shut down. */
  async refresh(): Promise<void> {
    if (this.state !== 'moved') await this.poll();
  }

  async #readOwnStamp(roster: Roster): Promise<StoredStamp> {
    const survey = await this.survey(roster.shareMs);
    const { geometry } = roster;
    if (geometry.witness) await this.sealEarlier(survey, geometry);
    const stored = stampFor(survey, geometry);
    if (!stored) throw notInCluster(this, survey, geometry);

    const { stamp, version } = stored;
    if (this.onlyWitnesses !== (stamp.index === geometry.members.length)) {
      const role = this.onlyWitnesses
        ? 'holds lanes, and so cannot be the witness'
        : 'is the witness, and so holds no lane';
      throw mismatch(`${this.label} ${role}. Check the store and witness URLs.`);
    }
    if (stamp.state === 'pending') {
      // The cluster was joined through a stamp that is not pending, so all were written and anyone may open the rest.
      await this.putStamp(opened(stamp, this.nowMs()), version);
      if (stamp.filling) roster.losses.noteOlderStamp(this);
      return this.#readOwnStamp(roster);
    }

    const twin = roster.at(stamp.index);
    if (twin && twin !== this) throw listedTwice(twin.label, this.label);
    if (this.index !== undefined && this.index !== stamp.index) {
      throw mismatch(`${this.label} now leads to another database of the cluster. Check the store URLs.`);
    }
    this.index = stamp.index;
    this.announcement = survey.announcement;

    const known = this.standing.stored;
    if (known && isOlder(stamp, known.stamp)) roster.losses.noteOlderStamp(this);

    // No guard of an older format is ever taken, so a key is written only where its readers would refuse what is new.
    if (stamp.format < OLDEST_FORMAT_IN_USE && roster.raisesFormat && !stamp.movedTo) {
      await this.putStamp({ ...stamp, format: OLDEST_FORMAT_IN_USE }, version);
      return this.#readOwnStamp(roster);
    }

    // A repair may have replaced or retired keys. The new stamp allows reservations, so those keys are read first.
    if (known && known.stamp.repair !== stamp.repair && !isFenced(stamp)) await roster.losses.noteRepair(this);
    return stored;
  }
}
