import { messageOf } from '../../core/errors.js';
import { sleep } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';

const LOCKED = /database (table |schema )?is locked|locking protocol/;
const LONGEST_PAUSE_MS = 25;
/** The share of its time after which a job asks for the lock every millisecond. */
const PATIENCE = 0.2;

export function isLocked(error: unknown): boolean {
  return LOCKED.test(messageOf(error));
}

interface Waiting<Job> {
  job: Job;
  resolve(): void;
  reject(error: unknown): void;
  expiresAt: number;
}

/**
 * Runs the jobs that arrive together as one batch. The driver's calls are synchronous, so while the file is locked it
 * lets the event loop run and tries again, for up to `timeoutMs` for each job.
 */
export class Batches<Job> {
  readonly #run: (jobs: Job[]) => void;
  readonly #timeoutMs: number;
  #waiting: Waiting<Job>[] = [];
  #draining = false;

  constructor(run: (jobs: Job[]) => void, timeoutMs: number) {
    this.#run = run;
    this.#timeoutMs = timeoutMs;
  }

  add(job: Job): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ job, resolve, reject, expiresAt: systemHost.monotonicMs() + this.#timeoutMs });
      if (!this.#draining) void this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#draining = true;
    await systemHost.turn();

    let refusals = 0;
    while (this.#waiting.length > 0) {
      refusals = this.#attempt() === 'locked' ? refusals + 1 : 0;
      if (refusals === 0) await systemHost.turn();
      else await sleep(systemHost, this.#pauseMs(refusals));
    }
    this.#draining = false;
  }

  /** The lock has no queue, and goes to whoever asks when it is free. So those who have waited long ask most often. */
  #pauseMs(refusals: number): number {
    const leftMs = (this.#waiting[0]?.expiresAt ?? 0) - systemHost.monotonicMs();
    if (leftMs < (1 - PATIENCE) * this.#timeoutMs) return 1;
    return Math.min(refusals, LONGEST_PAUSE_MS) * systemHost.random();
  }

  #attempt(): 'settled' | 'locked' {
    const batch = this.#waiting.splice(0);
    try {
      this.#run(batch.map(({ job }) => job));
      for (const { resolve } of batch) resolve();
    } catch (error) {
      const nowMs = systemHost.monotonicMs();
      for (const waiting of batch) {
        if (isLocked(error) && waiting.expiresAt > nowMs) this.#waiting.push(waiting);
        else waiting.reject(error);
      }
    }
    return this.#waiting.length > 0 ? 'locked' : 'settled';
  }
}
