import { larger } from '../../core/fields.js';
import type { Stripes } from '../../core/stripes.js';
import type { Grant } from '../../minting/holdings.js';
import type { Database } from '../database/database.js';
import { type Reserved, type ReserveRequest, reservedTo } from '../store.js';

/** One write to a counter's row, and how things stood when it was sent. */
export interface Write {
  stripes: Stripes;
  database: Database;
  request: ReserveRequest;
  /** How often the database's grants had been revoked when the write's guard was taken. */
  revocations: number;
}

/** A lane's values after `from`, up to and including `to`. */
export type Values = Pick<Grant, 'from' | 'to'>;

export interface LaneGrant extends Grant {
  readonly database: Database;
  /** The row's version after the write. */
  readonly version: number;
  /**
   * The version that a hand-back must name, which is `version` at first. Say that this grant took the row to its last
   * value at version 7, and that our next write, at version 8, found nothing left. Nobody else has written, so this
   * becomes 8, and the unused values can still go back.
   */
  lastVersion: number;
  /** The version of the witness's row after its write. */
  readonly witnessVersion?: number;
  revoked(): boolean;
}

/**
 * The values that a write reserved: those that it moved the row over, less what it skipped to reach its floor. Every
 * counter value that a process mints comes from here, and so from the reply to a committed write of its own.
 */
export function grantOf(write: Write, { before, version }: Reserved): LaneGrant {
  const { stripes, database, request, revocations } = write;
  const from = larger(before, request.floor);
  const to = reservedTo(before, request);

  const revoked = (): boolean => database.standing.revocations !== revocations;
  return { stripes, from, to, database, version, lastVersion: version, revoked };
}
