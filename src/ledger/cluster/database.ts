import type { Logger } from '../../core/api.js';
import { hasCode, MintError, messageOf } from '../../core/errors.js';
import { deadline } from '../../runtime/async.js';
import type { Host } from '../../runtime/host.js';
import { IDENTITY, REVISION, readStamps, type Stamp, type Stamped, stampName } from '../format/stamp.js';
import { CLUSTER_SECTION, type Store } from '../store.js';

export interface Surroundings {
  host: Host;
  logger: Logger;
  timeoutMs: number;
}

/** A database's cluster records at one moment. */
export interface Survey {
  identity: string | undefined;
  revision: string | undefined;
  stamps: Stamped[];
}

const LONGEST_REST_MS = 4000;

/** One store as the ledger talks to it: every call under a deadline, with its health and its clock. */
export class Database {
  readonly store: Store;
  /** Why the last call failed; undefined if it did not. */
  failure: MintError | undefined;
  /** The store's clock minus the monotonic clock. */
  clockOffsetMs = Number.NEGATIVE_INFINITY;
  readonly #around: Surroundings;
  #failures = 0;
  #restUntil = 0;

  constructor(store: Store, around: Surroundings) {
    this.store = store;
    this.#around = around;
  }

  get label(): string {
    return this.store.label;
  }

  /** Whether it has failed lately, so that others should be tried first. */
  get resting(): boolean {
    return this.failure !== undefined || this.#around.host.monotonicMs() < this.#restUntil;
  }

  nowMs(): number {
    return this.#around.host.monotonicMs() + this.clockOffsetMs;
  }

  /** A reply after the deadline is dropped, and the call's outcome is unknown. */
  async call<T>(work: (store: Store) => Promise<T>, ms = this.#around.timeoutMs): Promise<T> {
    const { host, logger } = this.#around;
    try {
      const result = await deadline(host, ms, work(this.store), 'It');
      if (this.failure) logger.info({ store: this.label }, 'store answers again');
      this.failure = undefined;
      return result;
    } catch (cause) {
      const reason = messageOf(cause).replace(/\.?$/, '.');
      if (!this.failure) logger.warn({ store: this.label, reason }, 'store failed');
      // The rest grows only while failures come close together.
      this.#failures = host.monotonicMs() > this.#restUntil + 2 * LONGEST_REST_MS ? 1 : this.#failures + 1;
      this.#restUntil = host.monotonicMs() + Math.min(125 * 2 ** this.#failures, LONGEST_REST_MS);
      const advice = hasCode(cause, 'INVALID_CONFIG') ? '' : ' Check that it is running and reachable.';
      this.failure = new MintError('STORE_UNAVAILABLE', `${this.label}: ${reason}${advice}`, { cause });
      throw this.failure;
    }
  }

  /** Reads the cluster records, and the clock with them. */
  async survey(ms?: number): Promise<Survey> {
    const { host } = this.#around;
    const sentAt = host.monotonicMs();
    const { records, nowMs } = await this.call((store) => store.list(CLUSTER_SECTION), ms);
    // The reading was made between sending and now. An estimate that agrees with it stays, so time does not jitter.
    this.clockOffsetMs = Math.min(Math.max(this.clockOffsetMs, nowMs - host.monotonicMs()), nowMs + 1 - sentAt);
    const bodyOf = (name: string): string | undefined => records.find((record) => record.name === name)?.body;
    return { identity: bodyOf(IDENTITY), revision: bodyOf(REVISION), stamps: readStamps(this.label, records) };
  }

  /** Replaces the stamp at `version`, or creates it at 0. False if someone else was first. */
  putStamp(stamp: Stamp, version: number): Promise<boolean> {
    const write = { section: CLUSTER_SECTION, name: stampName(stamp.generation), body: JSON.stringify(stamp), version };
    return this.call((store) => store.put(write));
  }
}

/** A fault in the configuration reads as an outage while running, but should stop a start under its own code. */
export function atStart(error: unknown): unknown {
  if (!hasCode(error, 'STORE_UNAVAILABLE') || !hasCode(error.cause, 'INVALID_CONFIG')) return error;
  return new MintError('INVALID_CONFIG', error.message);
}
