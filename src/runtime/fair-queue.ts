import { MintError } from '../core/errors.js';
import type { Host } from './host.js';

/** Work under way at once, in all and for one key. */
const MOST_RUNNING = 32;
const MOST_RUNNING_A_KEY = 16;

/** Shares a database between keys, which take turns, so that a burst on one holds up no other. */
export class FairQueue {
  readonly #host: Host;
  /** The key whose turn is next comes first. */
  readonly #waiting = new Map<string, Set<() => void>>();
  readonly #running = new Map<string, number>();
  #total = 0;

  constructor(host: Host) {
    this.#host = host;
  }

  /** Work that gets no turn within `waitMs` is never begun. */
  async run<T>(key: string, waitMs: number, work: () => Promise<T>): Promise<T> {
    if (this.#hasRoom(key)) this.#count(key, 1);
    else await this.#waitForTurn(key, waitMs);

    try {
      return await work();
    } finally {
      this.#count(key, -1);
      this.#startNext();
    }
  }

  #hasRoom(key: string): boolean {
    return this.#total < MOST_RUNNING && (this.#running.get(key) ?? 0) < MOST_RUNNING_A_KEY;
  }

  #count(key: string, change: number): void {
    const running = (this.#running.get(key) ?? 0) + change;
    this.#total += change;
    if (running > 0) this.#running.set(key, running);
    else this.#running.delete(key);
  }

  #waitForTurn(key: string, waitMs: number): Promise<void> {
    const waiters = this.#waiting.get(key) ?? new Set();
    this.#waiting.set(key, waiters);

    return new Promise((resolve, reject) => {
      const leave = (): void => {
        cancel();
        waiters.delete(start);
        if (waiters.size === 0) this.#waiting.delete(key);
      };
      const start = (): void => {
        leave();
        resolve();
      };
      const expire = (): void => {
        leave();
        reject(
          new MintError('STORE_UNAVAILABLE', 'More counters need the store at once than it can serve. Try again.'),
        );
      };
      const cancel = this.#host.after(waitMs, expire, 'foreground');
      waiters.add(start);
    });
  }

  #startNext(): void {
    for (const [key, waiters] of this.#waiting) {
      if (!this.#hasRoom(key)) continue;

      // The key goes to the back.
      this.#waiting.delete(key);
      this.#waiting.set(key, waiters);
      this.#count(key, 1);
      const [start] = waiters;
      start?.();
      return;
    }
  }
}
