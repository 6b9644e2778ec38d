import { hasCode, type MintError, RateLimited } from '../core/errors.js';
import type { Context } from '../minting/context.js';
import type { Servers } from './servers.js';

/** Small enough that no kind of key makes a merged request slow. */
const MOST_MERGED = 10_000;

interface Caller {
  readonly count: number;
  /** When it gives up, by the monotonic clock. */
  readonly untilMs: number;
  /** True once it has its IDs or an error. */
  done: boolean;
  end(outcome: string[] | MintError): void;
}

/** The least count that the server has refused a single caller of this batch, and why. */
interface Refusal {
  count: number;
  error?: MintError;
}

export interface MergerParts {
  key: string;
  /** One try at getting `count` IDs. */
  fetch(count: number, isWanted: () => boolean): Promise<string[]>;
  servers: Servers;
  context: Context;
  /** It is to be given no more callers. */
  onFull?(): void;
}

/**
 * Fetches the IDs of one key with one scope and set of parameters.
 *
 * 1. One request is in flight at a time, and callers who arrive during it share the next.
 * 2. A reply goes only to callers who were waiting when it was asked for. Nothing is kept.
 * 3. With `background: false` it serves the callers of one tick only. They belong to one request in workerd, which
 *    cancels the timers and fetches of a request that has ended.
 */
export class Merger {
  readonly #parts: MergerParts;
  /** In order of arrival. */
  readonly #callers = new Set<Caller>();
  #running = false;

  constructor(parts: MergerParts) {
    this.#parts = parts;
  }

  take(count: number, withinMs: number): Promise<string[]> {
    const { key, servers, context } = this.#parts;
    return new Promise((resolve, reject) => {
      const end = (outcome: string[] | MintError): void => {
        caller.done = true;
        this.#callers.delete(caller);
        cancel();
        if (Array.isArray(outcome)) resolve(outcome);
        else reject(outcome);
      };
      const caller = { count, untilMs: context.host.monotonicMs() + withinMs, done: false, end };
      const cancel = context.host.after(withinMs, () => end(servers.timedOut(key)), 'foreground');
      this.#callers.add(caller);
      if (!this.#running) void this.#run();
    });
  }

  async #run(): Promise<void> {
    const { servers, context, onFull } = this.#parts;
    this.#running = true;
    if (!context.background) void context.host.turn().then(onFull);

    for (let failures = 0; this.#callers.size > 0; ) {
      // Callers who have just been served come back within this turn.
      await context.host.turn();
      const outcome = await this.#send(this.#batch(), { count: Number.POSITIVE_INFINITY });
      failures = outcome === 'failed' ? failures + 1 : 0;
      if (failures > 0 && this.#callers.size > 0) await servers.pause(failures);
    }
    this.#running = false;
    if (context.background) onFull?.();
  }

  #batch(): Caller[] {
    const batch: Caller[] = [];
    let total = 0;
    for (const caller of this.#callers) {
      total += caller.count;
      if (total > MOST_MERGED && batch.length > 0) break;
      batch.push(caller);
    }
    return batch;
  }

  #canWaitOut({ retryAfterSeconds }: RateLimited, { untilMs }: Caller): boolean {
    return this.#parts.context.host.monotonicMs() + retryAfterSeconds * 1000 < untilMs;
  }

  /** Unless it is 'answered', some of the batch are left for another try. */
  async #send(batch: Caller[], refusal: Refusal): Promise<'answered' | 'failed' | 'waited'> {
    for (const caller of batch) if (refusal.error && caller.count >= refusal.count) caller.end(refusal.error);
    const callers = batch.filter(({ done }) => !done);
    const count = callers.reduce((sum, caller) => sum + caller.count, 0);
    if (count === 0) return 'answered';
    try {
      const ids = await this.#parts.fetch(count, () => callers.some(({ done }) => !done));
      let at = 0;
      for (const caller of callers) {
        if (caller.done) continue;
        caller.end(ids.slice(at, at + caller.count));
        at += caller.count;
      }
      return 'answered';
    } catch (error) {
      if (hasCode(error, 'STORE_UNAVAILABLE')) return 'failed';
      if (callers.length > 1 && hasCode(error, 'EXHAUSTED', 'INVALID_ARGUMENT', 'RATE_LIMITED')) {
        // The sum may be too much where its parts are not.
        const half = callers.splice(0, callers.length >> 1);
        const outcome = await this.#send(half, refusal);
        return outcome === 'answered' ? this.#send(callers, refusal) : outcome;
      }
      if (error instanceof RateLimited && this.#canWaitOut(error, callers[0] as Caller)) {
        await this.#parts.servers.waitOut(error);
        return 'waited';
      }
      Object.assign(refusal, { count, error });
      for (const caller of callers) caller.end(error as MintError);
      return 'answered';
    }
  }
}
