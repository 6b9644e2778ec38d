import { MintError } from '../core/errors.js';
import type { Runner } from './connection.js';
import type { Change } from './counters.js';
import type { Forget } from './forgetting.js';
import type { Steps } from './steps.js';
import type { StoredSeries, Syntax } from './table.js';

export interface Move extends Change {
  series: StoredSeries;
}

/** What one SQL database adds to the code that all share. */
export interface SqlDialect extends Syntax {
  /** Whether the error says that some table is missing. */
  isMissingTable(error: unknown): boolean;
  /**
   * Carries out `Counters.move`, and refuses a forgotten counter as forgetting.ts lays out. The transaction can end
   * between any two statements, so the one that moves the counter must itself do nothing after a rollback.
   *
   * A driver holds the caller's ROLLBACK back while a statement of ours waits for a lock. So the last statement must
   * be one that cannot wait, or the caller would be given a number that the ROLLBACK is about to take back.
   *
   * Calls may overlap on one transaction. `session` is the same for them if the driver shows that, else undefined.
   */
  move(run: Runner, move: Move, session: object | undefined): Promise<bigint | undefined>;
  /** Forgets counters in the caller's transaction, and gives how many it removed. The rules of `move` hold for it. */
  forget(run: Runner, forget: Forget, session: object | undefined): Promise<number>;
  /** The same calls, for a database that has drivers with no promises. */
  sync?: { move(move: Move): Steps<bigint | undefined>; forget(forget: Forget): Steps<number> };
}

export class OutsideTransaction extends MintError {
  constructor(advice = '', options?: { cause: unknown }) {
    super(
      'INVALID_ARGUMENT',
      'A gapless number needs an open transaction, and this connection is in none, or it ended during the call. ' +
        `Pass the connection that ran BEGIN and not a pool, and await the call before COMMIT or ROLLBACK.${advice}`,
      options,
    );
  }
}

/** Whether a call's failure leaves its transaction as it was, so that the calls beside it can go on. */
export function isRefusal(error: unknown): boolean {
  return error instanceof MintError && !(error instanceof OutsideTransaction);
}
