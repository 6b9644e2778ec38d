import { MintError } from '../core/errors.js';
import type { Budget } from './budget/budget.js';

/** The memory of a request that waits, and of an ID while its reply is being made. */
const REQUEST_BYTES = 4096;
export const ID_BYTES = 100;
/** The shares of the budget that may wait for the store: for one key, and in all. */
const SHARE_FOR_A_KEY = 0.15;
const SHARE = 0.35;

/** Counts requests that wait for the store against the budget, so that an outage cannot grow our memory. */
export class Waiting {
  /** Requests that found no room. */
  refused = 0;
  readonly #budget: Budget;
  readonly #exists: (key: string) => boolean;
  readonly #byKey = new Map<string, number>();
  #bytes = 0;

  constructor(budget: Budget, exists: (key: string) => boolean) {
    this.#budget = budget;
    this.#exists = exists;
  }

  /** Whether a caller that could add many requests at once should add few, to leave room for others. */
  get crowded(): boolean {
    return this.#bytes > (this.#budget.bytes * SHARE_FOR_A_KEY) / 2;
  }

  /**
   * Runs `work` if there is room, and otherwise fails at once with STORE_UNAVAILABLE. `ids` is how many it will hold
   * in memory. Work that concerns no one key passes ''. Try `engine.tryNext` first: it needs no room.
   */
  async run<T>(key: string, work: () => Promise<T>, ids = 1): Promise<T> {
    const bytes = Math.max(REQUEST_BYTES, ids * ID_BYTES);
    const ahead = this.#byKey.get(key) ?? 0;
    // A key that nobody waits for may well have IDs in memory, so dry keys must not lock it out.
    const full = this.#bytes + bytes > this.#budget.bytes * SHARE && (ahead > 0 || !this.#exists(key));
    if (full || ahead + bytes > this.#budget.bytes * SHARE_FOR_A_KEY) {
      this.refused++;
      throw new MintError('STORE_UNAVAILABLE', 'Too many requests are waiting for the store. Try again shortly.');
    }
    this.#count(key, bytes);
    try {
      return await work();
    } finally {
      this.#count(key, -bytes);
    }
  }

  /** `run`, for work that needs the store only if this process does not know the key yet. */
  lookUp<T>(key: string, work: () => Promise<T>): Promise<T> {
    return this.#exists(key) ? work() : this.run(key, work);
  }

  #count(key: string, bytes: number): void {
    const now = (this.#byKey.get(key) ?? 0) + bytes;
    if (now === 0) this.#byKey.delete(key);
    else this.#byKey.set(key, now);
    this.#bytes += bytes;
    this.#budget.count(bytes);
  }
}
