import { systemHost } from '../../runtime/host.js';
import type { Connection } from './connection.js';
import type { Driver } from './driver.js';

const MAX_UNANSWERED = 32;
/** Each unanswered login adds this much to the wait before the next. */
const WAIT_STEP_MS = 500;
/** The wait once a new login means abandoning an old one. */
const LONGEST_WAIT_MS = 60_000;

export interface LoginEvents {
  opened(connection: Connection): void;
  failed(connection: Connection, error: unknown): void;
}

/**
 * The logins under way. One outlives the call that wanted it, because MySQL bans a machine that abandons 100 in a
 * row, and because it is the first to hear when a frozen server wakes. Further ones start beside it, ever more slowly,
 * in case the address has moved to another server.
 */
export class Logins {
  readonly #driver: Driver;
  readonly #timeoutMs: number;
  readonly #events: LoginEvents;
  /** Oldest first. */
  readonly #unanswered = new Set<Connection>();

  constructor(driver: Driver, timeoutMs: number, events: LoginEvents) {
    this.#driver = driver;
    this.#timeoutMs = timeoutMs;
    this.#events = events;
  }

  get underWay(): boolean {
    return this.#wanted().length > 0;
  }

  /** When another may start, by the monotonic clock. */
  get nextAt(): number {
    const wanted = this.#wanted();
    const newest = wanted.at(-1);
    if (!newest) return 0;

    const waitMs = wanted.length < MAX_UNANSWERED ? wanted.length * WAIT_STEP_MS : LONGEST_WAIT_MS;
    return newest.begunAt + Math.max(this.#timeoutMs, waitMs);
  }

  start(connection: Connection): void {
    for (const earlier of this.#unanswered) {
      // No server holds it against us if we leave a socket that was never accepted.
      if (!earlier.accepted || this.#unanswered.size === MAX_UNANSWERED) this.#abandon(earlier);
    }

    this.#unanswered.add(connection);
    connection.open(this.#driver).then(
      () => this.#opened(connection),
      (error: unknown) => this.#failed(connection, error),
    );
  }

  /** Those under way may lead to a server that we must leave. They finish only to say goodbye. */
  outdate(): void {
    for (const connection of this.#unanswered) connection.outdated = true;
  }

  /** Call it when none is wanted. A socket that is still connecting keeps the process alive, whatever `unref` says. */
  abandonUnaccepted(ageMs: number): void {
    for (const connection of this.#unanswered) {
      if (!connection.accepted && systemHost.monotonicMs() - connection.begunAt >= ageMs) this.#abandon(connection);
    }
  }

  close(): void {
    for (const connection of this.#unanswered) this.#abandon(connection);
  }

  #wanted(): Connection[] {
    return [...this.#unanswered].filter((connection) => !connection.outdated);
  }

  #opened(connection: Connection): void {
    if (!this.#unanswered.delete(connection) || connection.outdated) {
      connection.quit();
      return;
    }
    this.outdate();
    this.#events.opened(connection);
  }

  #failed(connection: Connection, error: unknown): void {
    const newest = this.#wanted().at(-1);
    this.#abandon(connection);
    if (connection !== newest) return;

    // The address answers, if only to refuse, so the silent ones are no reason to wait.
    this.outdate();
    this.#events.failed(connection, error);
  }

  #abandon(connection: Connection): void {
    this.#unanswered.delete(connection);
    connection.destroy();
  }
}
