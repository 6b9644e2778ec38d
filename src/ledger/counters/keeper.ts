import type { Database } from '../database/database.js';
import type { Purpose } from '../database/standing.js';
import type { LaneGrant } from './grant.js';
import { ABSENT, type Move } from './side.js';

/** What a row must hold unless commits were lost, by what this process had seen before a call began. */
export interface Expected {
  /** True until this process has seen the row, as it may be the first to use the counter. A root always exists. */
  readonly mayBeAbsent: boolean;
  /** -1 if nothing is known. It falls to that during the call if this process hands values back meanwhile. */
  readonly atLeast: bigint;
}

export const NOTHING_EXPECTED: Expected = { mayBeAbsent: true, atLeast: -1n };

/** Whether a row that was found to hold `found` is gone, or lower than it should be. */
export function fallsShort(found: bigint, { mayBeAbsent, atLeast }: Expected): boolean {
  return found === ABSENT ? !mayBeAbsent : found < atLeast;
}

export interface Outcome {
  grant: LaneGrant;
  /** What the row is now known to hold, in every database that keeps it. Undefined if some may have no row. */
  reached: bigint | undefined;
  /** Whether the write changed or created the row, so that losing this very write would show. */
  moved: boolean;
}

/** Where a row is kept, in one database or in a pair, and what it means there when the row is found too low. */
export interface Keeper {
  /** The lane's own comes first. Each is undefined until it has shown its stamp. */
  readonly databases: (Database | undefined)[];
  write(purpose: Purpose, move: Move, expected: Expected): Promise<Outcome>;
  /** Hands back all from `first` to `last`, which follow each other with no other write in between. False if refused. */
  handBack(first: LaneGrant, last: LaneGrant): Promise<boolean>;
  /** Looks for a loss, and writes only if it seems that there is one. */
  check(expected: Expected): Promise<void>;
}
