import type { Host } from './host.js';

/** A store's clock, carried forward by the monotonic clock. It never goes back: when ahead, it runs at half speed. */
export class Timeline {
  readonly #host: Host;
  #offsetMs = Number.NEGATIVE_INFINITY;
  #slowOffsetMs = Number.NEGATIVE_INFINITY;

  constructor(host: Host) {
    this.#host = host;
  }

  nowMs(): number {
    const monotonicMs = this.#host.monotonicMs();
    return Math.max(monotonicMs + this.#offsetMs, monotonicMs / 2 + this.#slowOffsetMs);
  }

  /** Forgets the time that it had reached, which means nothing once the monotonic clock has jumped. */
  restart(offsetMs: number): void {
    this.#offsetMs = offsetMs;
    this.#slowOffsetMs = Number.NEGATIVE_INFINITY;
  }

  /** `offsetMs` is the store's clock minus the monotonic clock. */
  follow(offsetMs: number, notBeforeMs = Number.NEGATIVE_INFINITY): void {
    const monotonicMs = this.#host.monotonicMs();
    const reachedMs = Math.max(monotonicMs + this.#offsetMs, notBeforeMs);
    this.#slowOffsetMs = Math.max(this.#slowOffsetMs, reachedMs - monotonicMs / 2);
    this.#offsetMs = offsetMs;
  }
}
