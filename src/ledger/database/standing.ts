import type { MintError } from '../../core/errors.js';
import type { Geometry } from '../format/geometry.js';
import { isFenced, type Stamp, type StoredStamp } from '../format/stamp.js';
import type { Guard } from '../store.js';

export type DatabaseState = 'unchecked' | 'open' | 'fenced' | 'moved' | 'mismatch';

/** A write that mints needs an open database. One that administers may go behind a fence, and a check behind a seal too. */
export type Purpose = 'mint' | 'administer' | 'check';

const ALLOWED: Record<Purpose, DatabaseState[]> = {
  mint: ['open'],
  administer: ['open', 'fenced'],
  check: ['open', 'fenced', 'moved'],
};

/**
 * Whether a database may be written to and its grants used, from the stamps and losses that this process has seen. It
 * calls nobody: a method that returns true has revoked the database's grants, and its caller passes that news on.
 */
export class Standing {
  /** The stamp as it was last read. */
  stored: StoredStamp | undefined;
  /** From the first seal that was seen. It is final, even if the database is later restored to an earlier day. */
  movedTo: Geometry | undefined;
  /** Why the database is not the one that it should be. */
  mismatch: MintError | undefined;
  /** Rises when all that it granted so far is to be dropped. */
  revocations = 0;
  /** The stamp under which a write proved a loss. That holds until a repair, even before the fence is stored. */
  #lostUnder: Stamp | undefined;

  get state(): DatabaseState {
    if (this.movedTo) return 'moved';
    if (this.mismatch) return 'mismatch';
    if (!this.stored) return 'unchecked';
    return this.hasLostCommits ? 'fenced' : 'open';
  }

  /** Whether it is fenced, or is to be. */
  get hasLostCommits(): boolean {
    if (!this.stored || this.mismatch) return false;
    const { stamp } = this.stored;
    const wasProved = this.#lostUnder !== undefined && this.#lostUnder.repair === stamp.repair;
    // In a pair, the other's seal still stops every grant.
    return isFenced(stamp) || (this.hasLostItsSeal && !stamp.witness) || wasProved;
  }

  get hasLostItsSeal(): boolean {
    return this.movedTo !== undefined && !this.stored?.stamp.movedTo;
  }

  /** Changes when those who hold its grants at second hand, as clients do, must drop them. */
  get trust(): string | undefined {
    return this.hasLostCommits || this.mismatch ? 'fenced' : this.stored && (this.stored.stamp.repair ?? '');
  }

  allows(purpose: Purpose): boolean {
    return ALLOWED[purpose].includes(this.state);
  }

  wasRepairedSince(guard: Guard): boolean {
    return (JSON.parse(guard.body) as Stamp).repair !== this.stored?.stamp.repair;
  }

  noteStamp(stored: StoredStamp): boolean {
    const old = this.stored;
    this.stored = stored;
    this.movedTo ??= stored.stamp.movedTo;
    this.mismatch = undefined;
    return this.#revokeIf(old !== undefined && !keepsGrants(old.stamp, stored.stamp));
  }

  noteMismatch(error: MintError): boolean {
    // A database that was migrated may rightly be emptied.
    if (this.movedTo) return false;
    const isNews = !this.mismatch;
    this.mismatch = error;
    return this.#revokeIf(isNews);
  }

  /** A write has proved a loss. Only `Losses` calls this. */
  noteLoss(): boolean {
    const isNews = !this.hasLostCommits;
    this.#lostUnder = this.stored?.stamp;
    return this.#revokeIf(isNews);
  }

  /** None of its grants may be used or handed back, for a reason that is not its own, such as a snapshot. */
  revoke(): void {
    this.revocations++;
  }

  #revokeIf(mustRevoke: boolean): boolean {
    if (mustRevoke) this.revocations++;
    return mustRevoke;
  }
}

/** What was granted stays good through an upgrade and a seal. Any other change tells of a loss that no witness covers. */
function keepsGrants(old: Stamp, stamp: Stamp): boolean {
  const isSealed = old.state === 'open' && stamp.state === 'moved';
  const isUnsealedInPair = old.state === 'moved' && stamp.state === 'open' && stamp.witness !== undefined;
  return (
    (stamp.state === old.state || isSealed || isUnsealedInPair) &&
    stamp.repair === old.repair &&
    stamp.fencedAtMs === old.fencedAtMs &&
    stamp.format >= old.format
  );
}
