// A write that the server refuses takes its transaction with it. One that fails before it is sent, as in a later hook,
// does not, and a caller who catches the error would commit a gap. So the session refuses that commit.
//
// To abort at the failure would be worse: the caller's next writes would each commit by themselves.
import type { ClientSession } from 'mongoose';
import { invalid } from '../core/errors.js';
import type { Guard } from '../gapless/mongodb-guard.js';

/** A gapless number that was taken, and the guard of the latest write that was to store it. */
export interface Debt {
  guard: Guard;
}

const debtsByTransaction = new WeakMap<object, Debt[]>();
const watched = new WeakSet<ClientSession>();

export function owe(session: ClientSession, guard: Guard): Debt {
  if (!watched.has(session)) watchCommits(session);

  const debt = { guard };
  if (!debtsByTransaction.get(guard.transaction)?.push(debt)) debtsByTransaction.set(guard.transaction, [debt]);
  return debt;
}

function watchCommits(session: ClientSession): void {
  watched.add(session);
  const { commitTransaction } = session;

  session.commitTransaction = async (...args) => {
    const debts = session.inTransaction() ? debtsByTransaction.get(Reflect.get(session, 'transaction')) : undefined;
    if (!debts?.some(({ guard }) => !guard.isSent)) return commitTransaction.apply(session, args);

    await session.abortTransaction();
    const error = invalid(
      'The transaction was rolled back, as its commit would leave a gap: a write took a gapless number, and then ' +
        'failed or was not awaited. Await each write, and let its error leave the transaction.',
    );
    // `withTransaction` asks this of any error that a commit throws.
    throw Object.assign(error, { hasErrorLabel: () => false });
  };
}
