import type { Host } from '../runtime/host.js';

const LONGEST_PAUSE_MS = 500;

/** The pause after a failed refill, which grows while refills go on failing. */
export class Backoff {
  /** Why the last refill failed; undefined if it did not. */
  failure: unknown;
  readonly #host: Host;
  #pauseMs = 0;
  #pausedUntil = 0;
  #cancel: (() => void) | undefined;

  constructor(host: Host) {
    this.#host = host;
  }

  get leftMs(): number {
    return this.#pausedUntil - this.#host.monotonicMs();
  }

  get hasRetry(): boolean {
    return this.#cancel !== undefined;
  }

  noteSuccess(): void {
    this.failure = undefined;
    this.#pauseMs = this.#pausedUntil = 0;
  }

  noteFailure(error: unknown): void {
    this.failure = error;
    this.#pauseMs = Math.min(this.#pauseMs * 2 + 10, LONGEST_PAUSE_MS);
    this.#pausedUntil = this.#host.monotonicMs() + this.#pauseMs * (1 - this.#host.random() / 2);
  }

  retryAfter(ms: number, retry: () => void): void {
    const fire = (): void => {
      this.#cancel = undefined;
      retry();
    };
    this.#cancel = this.#host.after(ms, fire, 'background');
  }

  cancelRetry(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }
}
