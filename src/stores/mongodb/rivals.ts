/**
 * A transaction keeps its locks when its process is killed, frozen or cut off, by default for over a minute. So a
 * writer that is held up ends those of idmint's transactions on this database that have stood idle for too long. A user
 * needs no right to see and end its own sessions. To end one is always safe: it has committed, or it never will.
 */
import { systemHost } from '../../runtime/host.js';
import type { Attempt } from './connection.js';
import { MAX_TIME_EXPIRED, serverCode } from './errors.js';
import type { Guards } from './guards.js';

/** Of `timeoutMs`, up to a limit. It must cover the three round trips of a sound transaction. */
const PATIENCE_SHARE = 1 / 4;
const MOST_PATIENCE_MS = 2000;
const TRIES_OF_PATIENCE = 4;
const LOOKS_PER_PATIENCE = 4;

export class Rivals {
  readonly #guards: Guards;
  readonly #appName: string;
  readonly #patienceMs: number;
  readonly #lookMs: number;
  #nextLookAt = 0;

  constructor(guards: Guards, appName: string, timeoutMs: number) {
    this.#guards = guards;
    this.#appName = appName;
    this.#patienceMs = Math.min(timeoutMs * PATIENCE_SHARE, MOST_PATIENCE_MS);
    this.#lookMs = Math.ceil(this.#patienceMs / LOOKS_PER_PATIENCE);
  }

  /** Makes room for a change to these guards. */
  async holdBack(attempt: Attempt, guards: string[]): Promise<void> {
    await this.#guards.pause(attempt, guards, this.#lookMs).catch(unlessOutOfTime);
  }

  /** Removes what dead rivals have left in the way of a call that has waited this long, and whose try took `tryMs`. */
  async clearAway(attempt: Attempt, waitedMs: number, tryMs: number): Promise<void> {
    const now = systemHost.monotonicMs();
    if (waitedMs < this.#lookMs || now < this.#nextLookAt) return;
    this.#nextLookAt = now + this.#lookMs;

    // Where all are slow, they must not keep ending each other's work.
    const patienceMs = Math.max(this.#patienceMs, TRIES_OF_PATIENCE * tryMs);
    await this.endTransactions(attempt, patienceMs);
    await this.#guards.resume(attempt, patienceMs, this.#lookMs).catch(unlessOutOfTime);
  }

  /** Ends the transactions on this store that have been idle for longer than `idleMs` in all. */
  async endTransactions(attempt: Attempt, idleMs: number): Promise<void> {
    const pipeline = [
      { $currentOp: { allUsers: false, idleSessions: true, localOps: true } },
      {
        $match: {
          type: 'idleSession',
          appName: this.#appName,
          'transaction.timeInactiveMicros': { $gt: idleMs * 1000 },
        },
      },
      { $project: { id: '$lsid.id' } },
    ];

    try {
      const { cursor } = await attempt.admin({ aggregate: 1, pipeline, cursor: { batchSize: 10_000 } });
      // An empty list would end every session of this user.
      if (cursor.firstBatch.length > 0) await attempt.admin({ killSessions: cursor.firstBatch });
    } catch (error) {
      // A provider may keep these commands from its customers. The server's own limit then ends the transaction.
      if (serverCode(error) === undefined) throw error;
    }
  }
}

function unlessOutOfTime(error: unknown): void {
  if ((error as { code?: unknown }).code !== MAX_TIME_EXPIRED) throw error;
}
