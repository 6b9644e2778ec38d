// The MongoDB driver gives a command whichever transaction its session has once a connection is free. With none, the
// command commits by itself, so a test before the call would be too early. The test is therefore in the command's
// comment, which the driver turns into bytes after it has chosen: if the test throws, nothing is sent.
import { invalid } from '../core/errors.js';

export interface Session {
  inTransaction(): boolean;
  /** Another object for each transaction. */
  transaction?: object;
}

export interface Guard {
  transaction: object;
  /** Whether a command with the comment has left. */
  isSent: boolean;
  /** Throws unless the transaction is still open. Call it after a failure too, as the driver may wrap what it threw. */
  requireOpen(): void;
  /** The `comment` of a command that may run only in the transaction. */
  comment: object;
}

const guardsByComment = new WeakMap<object, Guard>();

/** The guard that a command with these options already has. */
export const guardIn = (options: { comment?: object } | undefined): Guard | undefined =>
  options?.comment && guardsByComment.get(options.comment);

/** Guards the transaction that the session has now. `text` is what the server gets as the comment. */
export function guardOf(session: Session | undefined, text: unknown = 'idmint'): Guard {
  const transaction = session?.transaction;
  const guard = { transaction: transaction ?? {}, isSent: false, requireOpen, comment: { toBSON } };
  guardsByComment.set(guard.comment, guard);

  function requireOpen(): void {
    if (session?.inTransaction() && session.transaction === transaction) return;
    throw invalid(
      'A gapless number needs an open transaction, and this call has none, or it ended during the call. Pass the ' +
        'session that session.withTransaction() or connection.transaction() gives, and await the call inside it.',
    );
  }
  function toBSON(): unknown {
    requireOpen();
    guard.isSent = true;
    return text;
  }
  return guard;
}
