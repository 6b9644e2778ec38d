import { hasCode, messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/types/api.js';
import type { Engine } from '../../engine/engine.js';
import type { Settings } from '../../engine/options/options.js';
import { inParallel, shared } from '../../runtime/async.js';
import { type Backoff, jitteredMs } from '../../runtime/backoff.js';
import { systemHost } from '../../runtime/host.js';
import { isSame } from './restart.js';

type Keys = Settings['keys'];

const RETRY: Backoff = { firstMs: 500, longestMs: 5000 };
/** Enough that the keys' first reservations fill the store's batches. */
const KEYS_AT_ONCE = 1000;
/** The log names no more of the keys that wait. */
const KEYS_IN_LOG = 20;

/** Declares the config's keys. Creating one needs every database, so one that cannot be created yet is tried again. */
export class DeclaredKeys {
  readonly #engine: Engine;
  readonly #logger: Logger;
  #declared: Keys = new Map();
  /** Those of them that the engine has not taken yet. */
  #pending: Keys = new Map();
  /** Rounds in a row that left keys pending. */
  #failures = 0;
  /** The pending keys that the log last warned of. */
  #warnedOf: Keys | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(engine: Engine, logger: Logger) {
    this.#engine = engine;
    this.#logger = logger;
  }

  /** Resolves once each key has been tried. It rejects with the first fault that `isFatal`, and logs any other. */
  start(keys: Keys, isFatal: (error: unknown) => boolean): Promise<void> {
    this.#declared = new Map(keys);
    this.#pending = new Map(keys);
    this.#engine.inspector.compareWith(keys);
    return this.#declarePending(isFatal);
  }

  /** Declares what is new, in the background. A key that is no longer listed stays in the store. */
  replace(keys: Keys): void {
    const news = [...keys].filter(
      ([name, named]) => this.#pending.has(name) || !isSame(named, this.#declared.get(name)),
    );
    this.#declared = new Map(keys);
    this.#pending = new Map(news);
    this.#engine.inspector.compareWith(keys);
    void this.#tryAgain();
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  readonly #tryAgain = shared(() => this.#declarePending(() => false));

  async #declarePending(isFatal: (error: unknown) => boolean): Promise<void> {
    clearTimeout(this.#timer);
    const pending = this.#pending;
    const isCurrent = (): boolean => !this.#isStopped && pending === this.#pending;
    let outage: unknown;

    await inParallel([...pending], KEYS_AT_ONCE, async ([name, named]) => {
      // Each further new key would wait out the same outage.
      if (!isCurrent() || (outage && !this.#engine.knownRecord(name))) return;
      try {
        await this.#engine.start(new Map([[name, named]]));
        pending.delete(name);
      } catch (error) {
        if (hasCode(error, 'STORE_UNAVAILABLE', 'STORE_ROLLED_BACK', 'STORE_MISMATCH', 'STORE_MOVED')) outage = error;
        else if (isFatal(error)) throw error;
        else if (isCurrent()) this.#giveUp(name, error);
      }
    });

    if (!isCurrent()) return;
    if (outage) this.#tryLater(outage);
    else if (this.#failures > 0) {
      this.#failures = 0;
      this.#logger.info({}, 'no declared key is waiting any more');
    }
  }

  #giveUp(name: string, error: unknown): void {
    this.#pending.delete(name);
    // So that the next reload tries it again.
    this.#declared.delete(name);
    this.#logger.error({ key: name, reason: messageOf(error) }, 'key cannot be declared');
  }

  #tryLater(outage: unknown): void {
    if (this.#warnedOf !== this.#pending) {
      this.#warnedOf = this.#pending;
      const keys = [...this.#pending.keys()].slice(0, KEYS_IN_LOG);
      const fields = { keys, count: this.#pending.size, reason: messageOf(outage) };
      this.#logger.warn(fields, 'declared keys cannot be created yet; trying again');
    }
    this.#timer = setTimeout(this.#tryAgain, jitteredMs(++this.#failures, RETRY, systemHost));
  }
}
