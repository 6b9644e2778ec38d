import { systemHost } from '../../runtime/host.js';

const LEAST_BLOCKED_MS = 250;
const LEAST_SUSTAINED_MS = 500;

/**
 * When calls that queue deserve another connection: once those ahead are blocked, or once there has been a queue for
 * most of a while. A short burst does not. A server that is slow to log in is busy, so it gets more patience.
 */
export class Demand {
  readonly #timeoutMs: number;
  #blockedMs = 0;
  #sustainedMs = 0;
  #startedAt = 0;
  /** Rises while calls queue, and falls while none does. */
  #queuedMs = 0;
  #queueing = false;
  #notedAt = 0;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  /** By the monotonic clock, if nothing changes until then. */
  get dueAt(): number {
    if (!this.#queueing) return Number.POSITIVE_INFINITY;
    return Math.min(this.#startedAt + this.#blockedMs, this.#notedAt + this.#sustainedMs - this.#queuedMs);
  }

  noteLogin(loginMs: number): void {
    this.#blockedMs = Math.min(Math.max(LEAST_BLOCKED_MS, 2 * loginMs), this.#timeoutMs / 8);
    this.#sustainedMs = Math.min(Math.max(LEAST_SUSTAINED_MS, 4 * loginMs), this.#timeoutMs / 4);
  }

  noteStart(): void {
    this.#startedAt = systemHost.monotonicMs();
  }

  /** `queueing` says whether, from now on, a call waits for a connection that another call has. */
  noteQueue(queueing: boolean): void {
    const now = systemHost.monotonicMs();
    const change = this.#queueing ? now - this.#notedAt : this.#notedAt - now;
    this.#queuedMs = Math.min(Math.max(this.#queuedMs + change, 0), this.#sustainedMs);
    this.#queueing = queueing;
    this.#notedAt = now;
  }
}
