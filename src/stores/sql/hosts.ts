import { hasCode, messageOf } from '../../core/errors.js';
import { deadline } from '../../runtime/async.js';
import { BACKGROUND } from './background.js';
import { type Driver, isServerFull } from './driver.js';
import type { Address } from './url.js';

/** Which of a URL's hosts a login goes to. */
export class Hosts {
  /** Where the open connections lead, or else where the last did. */
  current: Address | undefined;
  readonly #driver: Driver;
  readonly #timeoutMs: number;
  readonly #isInUse: () => boolean;

  constructor(driver: Driver, timeoutMs: number, isInUse: () => boolean) {
    this.#driver = driver;
    this.#timeoutMs = timeoutMs;
    this.#isInUse = isInUse;
  }

  /** Tries one after the other. A server that refuses the user, or has no room, ends the search. */
  async firstToAdmit<T>(logIn: (address: Address) => Promise<T>): Promise<T> {
    const candidates = this.#candidates();
    const reasons: string[] = [];

    for (const address of candidates) {
      try {
        const limitMs = address === candidates.at(-1) ? this.#driver.loginTimeoutMs : this.#shareMs();
        return await (limitMs ? deadline(BACKGROUND, limitMs, logIn(address), 'The server') : logIn(address));
      } catch (error) {
        const isRefusal = hasCode(error, 'INVALID_CONFIG') || this.#driver.fault(error) || isServerFull(error);
        if (isRefusal || candidates.length === 1) throw error;
        reasons.push(`${address.host}:${address.port}: ${messageOf(error).replace(/\.?$/, '.')}`);
      }
    }
    throw new Error(`No host can be used. ${reasons.join(' ')}`);
  }

  /** Hosts may differ in what they hold. So we leave one only once its connections are lost, which the ledger hears of. */
  #candidates(): Address[] {
    const { addresses } = this.#driver;
    if (!this.current) return addresses;
    if (this.#isInUse()) return [this.current];
    return [this.current, ...addresses.filter((address) => address !== this.current)];
  }

  /** A silent host must leave the call time for the others. */
  #shareMs(): number {
    const { addresses, loginTimeoutMs = Number.POSITIVE_INFINITY } = this.#driver;
    return Math.min(loginTimeoutMs, this.#timeoutMs / addresses.length);
  }
}
