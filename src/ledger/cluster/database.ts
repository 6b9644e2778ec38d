import { hasCode, MintError } from '../../core/errors.js';
import { deadline, shared } from '../../runtime/async.js';
import type { Geometry } from '../format/geometry.js';
import { readSurvey, type Stamp, type StoredStamp, type Survey, stampFor, stampName } from '../format/stamp.js';
import { CLUSTER_SECTION, type Guard, type Store, type StoredRecord } from '../store.js';
import type { Environment } from './environment.js';
import { Health } from './health.js';
import { fenced, listedTwice, mismatch, moved, notInCluster } from './refusals.js';

export type DatabaseState = 'unchecked' | 'open' | 'fenced' | 'moved' | 'mismatch';

/** A write that mints needs an open database. One that administers may also go behind a fence. */
export type Purpose = 'mint' | 'administer';

/** What a database needs of the cluster that it has joined. */
export interface Roster {
  geometry: Geometry;
  shareMs: number;
  /** The database that has shown this index. */
  at(index: number): Database | undefined;
  /** What this process holds from `database` may have been granted to another as well. */
  onRevoked(database: Database): void;
}

/**
 * One database as this process sees it: calls under a deadline, its clock and, once it has joined a cluster, its stamp.
 * Set-up and migration use it without joining.
 */
export class Database {
  readonly store: Store;
  readonly health: Health;
  /** The store's clock minus the monotonic clock. */
  clockOffsetMs = Number.NEGATIVE_INFINITY;
  /** Known once its stamp has been seen, and fixed from then on. */
  index: number | undefined;
  /** These two are from the last refresh. */
  stored: StoredStamp | undefined;
  announcement: string | undefined;
  /** Rises when all that it granted so far is to be dropped. */
  revocations = 0;
  readonly #environment: Environment;
  #roster: Roster | undefined;
  #mismatch: MintError | undefined;
  /** The stamp's text when a write proved a loss. It counts as fenced from then on, even before the fence is stored. */
  #lostUnder: string | undefined;

  constructor(store: Store, environment: Environment) {
    this.store = store;
    this.health = new Health(store.label, environment);
    this.#environment = environment;
  }

  get label(): string {
    return this.store.label;
  }

  nowMs(): number {
    return this.#environment.host.monotonicMs() + this.clockOffsetMs;
  }

  /** A reply after the deadline is dropped, and the call's outcome is unknown. */
  async call<T>(work: (store: Store) => Promise<T>, ms = this.#environment.timeoutMs): Promise<T> {
    try {
      const result = await deadline(this.#environment.host, ms, work(this.store), 'It');
      this.health.noteAnswer();
      return result;
    } catch (cause) {
      throw this.health.noteFailure(cause);
    }
  }

  /** A call that another database could serve instead, and so gets only a share of the time. */
  callBriefly<T>(work: (store: Store) => Promise<T>): Promise<T> {
    return this.call(work, this.#roster?.shareMs);
  }

  async list(section: string, ms?: number): Promise<StoredRecord[]> {
    return (await this.call((store) => store.list(section), ms)).records;
  }

  /** Reads the cluster section, and the clock with it. */
  async survey(ms?: number): Promise<Survey> {
    const { host } = this.#environment;
    const sentAt = host.monotonicMs();
    const { records, nowMs } = await this.call((store) => store.list(CLUSTER_SECTION), ms);

    // The reading was made between sending and now. An estimate that agrees with it stays, so time does not jitter.
    this.clockOffsetMs = Math.min(Math.max(this.clockOffsetMs, nowMs - host.monotonicMs()), nowMs + 1 - sentAt);
    return readSurvey(this.label, records);
  }

  /** Reads its stamp of `geometry`, which it must have. */
  async readStamp(geometry: Geometry): Promise<StoredStamp> {
    const survey = await this.survey();
    const stored = stampFor(survey, geometry);
    if (!stored) throw notInCluster(this.label, survey);
    return stored;
  }

  /** Replaces the stamp at `version`, or creates it at 0. False if someone else was first. */
  putStamp(stamp: Stamp, version: number): Promise<boolean> {
    const write = { section: CLUSTER_SECTION, name: stampName(stamp.generation), body: JSON.stringify(stamp), version };
    return this.call((store) => store.put(write));
  }

  join(roster: Roster): void {
    this.#roster = roster;
  }

  get state(): DatabaseState {
    if (this.#mismatch) return 'mismatch';
    if (!this.stored) return 'unchecked';

    const { stamp, guard } = this.stored;
    if (stamp.state === 'moved') return 'moved';
    return stamp.state === 'open' && guard.body !== this.#lostUnder ? 'open' : 'fenced';
  }

  /** Whether it is open and has not failed lately. */
  get isUp(): boolean {
    return this.state === 'open' && !this.health.resting;
  }

  /** Why it cannot be reserved from. */
  get refusal(): MintError {
    if (this.state === 'moved') return moved(this.label);
    if (this.state === 'fenced') return fenced(this.label);
    const known = this.#mismatch ?? this.health.failure;
    return known ?? new MintError('STORE_UNAVAILABLE', `${this.label} is not ready. Try again.`);
  }

  /** Changes when those who hold its grants at second hand, as clients do, must drop them. */
  get trust(): string | undefined {
    if (!this.stored) return undefined;
    return this.state === 'fenced' || this.state === 'mismatch' ? 'fenced' : (this.stored.stamp.repair ?? '');
  }

  allows(purpose: Purpose): boolean {
    return this.state === 'open' || (this.state === 'fenced' && purpose === 'administer');
  }

  /** Throws its refusal if it does not allow such a write. */
  guardFor(purpose: Purpose): Guard {
    if (this.stored && this.allows(purpose)) return this.stored.guard;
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

  /** Whether nothing, such as a repair, has changed the stamp since `guard` was taken from it. */
  isUnder(guard: Guard): boolean {
    return guard.body === this.stored?.guard.body;
  }

  /** Stops minting from it under its present stamp. Only `Losses` calls this. */
  condemn(): void {
    if (this.#lostUnder === this.stored?.guard.body) return;
    this.#lostUnder = this.stored?.guard.body;
    this.#revoke();
  }

  /** Reads the stamp again. It rejects only if the database does not answer. */
  readonly refresh = shared(async () => {
    // Moved is final, even if the database is later restored to an earlier day.
    if (!this.#roster || this.state === 'moved') return;
    try {
      this.#adopt(await this.#readOwnStamp(this.#roster));
    } catch (error) {
      if (!hasCode(error, 'STORE_MISMATCH')) throw error;
      const isNews = !this.#mismatch;
      this.#mismatch = error;
      if (isNews) this.#revoke();
    }
  });

  async #readOwnStamp(roster: Roster): Promise<StoredStamp> {
    const survey = await this.survey(roster.shareMs);
    const stored = stampFor(survey, roster.geometry);
    if (!stored) throw notInCluster(this.label, survey);

    const { stamp, version } = stored;
    if (stamp.state === 'pending') {
      // The cluster was joined through a stamp that is not pending, so all were written and anyone may open the rest.
      await this.putStamp({ ...stamp, state: 'open' }, version);
      return this.#readOwnStamp(roster);
    }

    const twin = roster.at(stamp.index);
    if (twin && twin !== this) throw listedTwice(twin.label, this.label);
    if (this.index !== undefined && this.index !== stamp.index) {
      throw mismatch(`${this.label} now leads to another database of the cluster. Check the store URLs.`);
    }
    this.index = stamp.index;
    this.announcement = survey.announcement;
    return stored;
  }

  #adopt(stored: StoredStamp): void {
    const old = this.stored;
    this.stored = stored;
    this.#mismatch = undefined;
    if (!old || old.guard.body === stored.guard.body) return;

    // What was granted before a seal stays good, unless a repair came in between.
    const onlySealed = stored.stamp.state === 'moved' && stored.stamp.repair === old.stamp.repair;
    if (!onlySealed) this.#revoke();
  }

  #revoke(): void {
    this.revocations++;
    this.#roster?.onRevoked(this);
  }
}
