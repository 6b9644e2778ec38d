import { systemHost } from '../../runtime/host.js';

const LEAST_BLOCKED_MS = 250;
const LEAST_SUSTAINED_MS = 1000;

/**
 * When calls that queue deserve another connection. A short burst does not. They do once those ahead are blocked, once
 * there has been a queue for most of a while, or at once if distance alone will make the queue last.
 */
export class Demand {
  readonly #timeoutMs: number;
  #blockedMs = 0;
  #sustainedMs = 0;
  #startedAt = 0;
  #roundTripMs = 0;
  #queued = 0;
  /** Rises while calls queue, and falls while none does. */
  #queuedMs = 0;
  #notedAt = 0;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  /** By the monotonic clock, if nothing changes until then. */
  get dueAt(): number {
    if (this.#queued === 0) return Number.POSITIVE_INFINITY;
    if (this.#queued * this.#roundTripMs > this.#timeoutMs / 8) return 0;
    return Math.min(this.#startedAt + this.#blockedMs, this.#notedAt + this.#sustainedMs - this.#queuedMs);
  }

  /** A server that is slow to log us in may be busy, and more connections would not help it. */
  noteLogin(loginMs: number): void {
    this.#blockedMs = Math.min(Math.max(LEAST_BLOCKED_MS, 2 * loginMs), this.#timeoutMs / 8);
    this.#sustainedMs = Math.min(Math.max(LEAST_SUSTAINED_MS, 4 * loginMs), this.#timeoutMs / 4);
  }

  /** A call has got a connection, whose quickest reply took `roundTripMs`. */
  noteStart(roundTripMs: number): void {
    this.#startedAt = systemHost.monotonicMs();
    this.#roundTripMs = roundTripMs;
  }

  /** From now on, `queued` calls wait for a connection that another call has. */
  noteQueue(queued: number): void {
    const now = systemHost.monotonicMs();
    const change = this.#queued > 0 ? now - this.#notedAt : this.#notedAt - now;
    this.#queuedMs = Math.min(Math.max(this.#queuedMs + change, 0), this.#sustainedMs);
    this.#queued = queued;
    this.#notedAt = now;
  }
}
