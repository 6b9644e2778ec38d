import type { Database } from '../cluster/database.js';
import type { Purpose } from '../cluster/standing.js';
import type { LaneGrant } from './grant.js';
import type { Move } from './side.js';

/**
 * Gives the least that a row can rightly hold, by what this process had seen before the call that it is passed to.
 * That is `ABSENT` if the row need not exist yet, and -1 if it must but may hold anything.
 */
export type Least = () => bigint;

export interface Outcome {
  grant: LaneGrant;
  /** What the row is now known to hold, in every database that keeps it. */
  reached: bigint;
  /** Whether the write changed or created the row, so that losing this very write would show. */
  moved: boolean;
}

/** Where a row is kept, in one database or in a pair, and what it means there when the row is found too low. */
export interface Keeper {
  /** The lane's own comes first. Each is undefined until it has shown its stamp. */
  readonly databases: (Database | undefined)[];
  write(purpose: Purpose, move: Move, least: Least): Promise<Outcome>;
  /** Returns all from `first` to `last`, which follow each other with no other write in between. */
  handBack(first: LaneGrant, last: LaneGrant): Promise<void>;
  /** Looks for a loss, and writes only if it seems that there is one. */
  check(least: Least): Promise<void>;
}
