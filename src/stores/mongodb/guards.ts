/**
 * MongoDB has no share lock. Reading the stamp in a transaction guards nothing, and nor does an update that changes
 * nothing. A real write does, but it shuts out every other writer. So each record that can be a guard has `LOCKS` lock
 * documents, and:
 *
 * - A guarded write writes one of them, and compares the record in the same snapshot.
 * - A change to the record writes all of them.
 *
 * Of two transactions that overlap and write one document, only one commits. So a write either commits before the
 * change, or begins after it and sees the new body. The locks hold no copy of the body, so none can disagree with it.
 *
 * Transactions do not queue, and under load a change would never find all locks free. So one that has met a writer first
 * marks them as paused, which turns new writers away until it commits. That mark bears only on who goes first.
 */
import type { ClientSession, Document } from 'mongodb';
import { CLUSTER_SECTION, type Guard } from '../../ledger/store.js';
import { systemHost } from '../../runtime/host.js';
import type { Attempt } from './connection.js';
import { recordId, under } from './layout.js';
import { write } from './statements.js';

/** Stored locks are found by this number, so processes with two different ones would not guard against each other. */
const LOCKS = 64;
const SECTION = 'locks';

const lockId = (name: string, lock: number): string => recordId(SECTION, `${name}\n${lock}`);
const locksOf = (name: string): string[] => Array.from({ length: LOCKS }, (_, lock) => lockId(name, lock));
const take = (q: Document): Document => ({ q, u: { $inc: { uses: 1n }, $unset: { pausedAt: '' } }, upsert: true });

export class Guards {
  readonly #records: string;

  constructor(records: string) {
    this.#records = records;
  }

  /** Takes one lock of the guard. False if its body differs. A pause does not hold for one who `changes` that guard. */
  async check(attempt: Attempt, session: ClientSession, { name, body }: Guard, changes: boolean): Promise<boolean> {
    const _id = lockId(name, Math.floor(systemHost.random() * LOCKS));
    const updates = [
      // A paused lock does not match, so the upsert fails on its duplicate key.
      take(changes ? { _id } : { _id, pausedAt: { $exists: false } }),
      // This changes nothing. It is a read that needs no round trip of its own.
      { q: { _id: recordId(CLUSTER_SECTION, name), body }, u: { $setOnInsert: { body: '' } } },
    ];
    if ((await write(attempt, session, { update: this.#records, updates })) === updates.length) return true;

    // If the collection has been dropped, to commit this lock would make it again.
    await attempt.requireCollection(this.#records);
    return false;
  }

  /** Takes every lock of the guards that a transaction changes, and ends their pause. */
  async takeAll(attempt: Attempt, session: ClientSession, names: string[]): Promise<void> {
    const updates = names.flatMap(locksOf).map((_id) => take({ _id }));
    await write(attempt, session, { update: this.#records, updates });
  }

  /** Outside a transaction, the server waits for each lock's holder, here for up to `maxTimeMS`. */
  async pause(attempt: Attempt, names: string[], maxTimeMS: number): Promise<void> {
    const filter = { _id: { $in: names.flatMap(locksOf) }, pausedAt: { $exists: false } };
    await this.#mark(attempt, filter, { $currentDate: { pausedAt: true } }, maxTimeMS);
  }

  /** Ends each pause that has lasted `ms`: its change has died, or was not made. The clock may have been set back. */
  async resume(attempt: Attempt, ms: number, maxTimeMS: number): Promise<void> {
    const isOld = { $gt: [{ $abs: { $subtract: ['$$NOW', '$pausedAt'] } }, ms] };
    await this.#mark(attempt, { ...under(SECTION), $expr: isOld }, { $unset: { pausedAt: '' } }, maxTimeMS);
  }

  #mark(attempt: Attempt, filter: Document, update: Document, maxTimeMS: number): Promise<unknown> {
    return attempt.ask(() => attempt.db.collection(this.#records).updateMany(filter, update, { maxTimeMS }));
  }
}
