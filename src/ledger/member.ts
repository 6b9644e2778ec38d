import { hasCode, MintError } from '../core/errors.js';
import { shared } from '../runtime/async.js';
import type { Database } from './cluster/database.js';
import { listedTwice, notAMember, stampFor } from './cluster/setup.js';
import { type Geometry, mismatch, moved, type Stamped } from './format/stamp.js';
import type { Guard, Store } from './store.js';

export type MemberState = 'unchecked' | 'open' | 'fenced' | 'moved' | 'mismatch';

export interface Membership {
  geometry: Geometry;
  shareMs: number;
  /** The member that has shown this index. */
  at(index: number): Member | undefined;
  /** What this process holds from `member` may have been granted to another as well. */
  onDistrust(member: Member): void;
}

/** A database as a member of the cluster: what its stamp says, and whether this process still trusts its grants. */
export class Member {
  readonly database: Database;
  /** Known once its stamp has been seen, and fixed from then on. */
  index: number | undefined;
  stamped: Stamped | undefined;
  revision: string | undefined;
  /** Rises when all that it granted so far is to be dropped. */
  era = 0;
  /** Whether this process should compare the store with all that it remembers. */
  suspect = false;
  /** Reads the stamp again. It rejects only if the database does not answer. */
  readonly refresh = shared(() => this.#refresh());
  readonly #membership: Membership;
  #mismatch: MintError | undefined;
  /** The stamp under which a write proved that commits were lost. */
  #disproved: string | undefined;

  constructor(database: Database, membership: Membership) {
    this.database = database;
    this.#membership = membership;
  }

  get state(): MemberState {
    if (this.#mismatch) return 'mismatch';
    if (!this.stamped) return 'unchecked';
    const { stamp, guard } = this.stamped;
    return stamp.state === 'moved'
      ? 'moved'
      : stamp.state === 'open' && guard.body !== this.#disproved
        ? 'open'
        : 'fenced';
  }

  /** Why it cannot be reserved from. */
  get refusal(): MintError {
    const { label, failure } = this.database;
    if (this.state === 'moved') return moved(label);
    if (this.state === 'fenced') {
      const message = `${label} lost commits, as after a restore or a failover, and is fenced. Run idmint repair.`;
      return new MintError('STORE_ROLLED_BACK', message);
    }
    return this.#mismatch ?? failure ?? new MintError('STORE_UNAVAILABLE', `${label} is not ready. Try again.`);
  }

  /** The guard for a write. Only changes that mint nothing may go behind the fence. */
  guard(behindFence = false): Guard {
    if (this.stamped && (this.state === 'open' || (behindFence && this.state === 'fenced'))) return this.stamped.guard;
    throw this.refusal;
  }

  /** A call that another database could serve instead, and so gets only a share of the time. */
  call<T>(work: (store: Store) => Promise<T>): Promise<T> {
    return this.database.call(work, this.#membership.shareMs);
  }

  /** A write under `guard` has shown that commits were lost. */
  disprove(guard: Guard): void {
    // After a repair the proof is out of date, and must be made again.
    if (guard.body !== this.stamped?.guard.body) this.suspect = true;
    else if (this.#disproved !== guard.body) {
      this.#disproved = guard.body;
      this.#distrust();
    }
  }

  async #refresh(): Promise<void> {
    // Moved is final, even if the database is later restored to an earlier day.
    if (this.state === 'moved') return;
    try {
      const stamped = await this.#readStamp();
      const changed = this.stamped !== undefined && stamped.guard.body !== this.stamped.guard.body;
      const repaired = stamped.stamp.repair !== this.stamped?.stamp.repair;
      this.index = stamped.stamp.index;
      this.stamped = stamped;
      this.#mismatch = undefined;
      if (changed && (stamped.stamp.state !== 'moved' || repaired)) this.#distrust();
    } catch (error) {
      if (!hasCode(error, 'STORE_MISMATCH')) throw error;
      const known = this.#mismatch;
      this.#mismatch = error;
      if (!known) this.#distrust();
    }
  }

  async #readStamp(): Promise<Stamped> {
    const { database } = this;
    const { geometry, shareMs, at } = this.#membership;
    const survey = await database.survey(shareMs);
    const stamped = stampFor(survey, geometry);
    if (!stamped) throw notAMember(database, survey);
    const { stamp, version } = stamped;
    if (stamp.state === 'pending') {
      // The cluster was joined through a stamp that is not pending, so all were written and anyone may open the rest.
      await database.putStamp({ ...stamp, state: 'open' }, version);
      return this.#readStamp();
    }
    const twin = at(stamp.index);
    if (twin && twin !== this) throw listedTwice(twin.database, database);
    if (this.index !== undefined && this.index !== stamp.index) {
      throw mismatch(`${database.label} now leads to another database of the cluster. Check the store URLs.`);
    }
    this.index = stamp.index;
    this.revision = survey.revision;
    return stamped;
  }

  #distrust(): void {
    this.era++;
    this.suspect = true;
    this.#membership.onDistrust(this);
  }
}
