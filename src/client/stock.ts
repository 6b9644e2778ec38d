import { MintError } from '../core/errors.js';
import { larger } from '../core/fields.js';
import type { Source } from '../minting/buffer.js';
import { Holdings } from '../minting/holdings.js';
import { refillSize, requireLeft, type Sizing } from '../minting/sizing.js';
import { published } from '../runtime/tracing.js';

/**
 * What a client with `background: false` holds of a sequence key. Callers share its IDs and nothing else: each that lacks
 * some reserves for itself, since a request that another began may be cancelled without a word.
 *
 * Replies can therefore overtake each other, or be one reply that a proxy gave twice. So an ID is kept only if it lies
 * above all that were granted before its reply arrived.
 */
export class Stock {
  readonly #key: string;
  readonly #source: Source;
  readonly #held = new Holdings();
  #sizing: Sizing;
  /** The highest ID ever granted, or ruled out by an advance. */
  #highest = -1n;
  /** A grant that was in flight at a snapshot is dropped too. */
  #snapshots = 0;

  constructor(key: string, source: Source, sizing: Sizing) {
    this.#key = key;
    this.#source = source;
    this.#sizing = sizing;
  }

  resize(sizing: Sizing): void {
    this.#sizing = sizing;
  }

  /** Undefined if fewer are held. */
  tryTake(count: number): string[] | undefined {
    if (this.#held.count < count) return undefined;

    const ids: string[] = [];
    for (const { first, last } of this.#held.takeRanges(count, count)) {
      for (let id = first; id <= last; id++) ids.push(`${id}`);
    }
    return ids;
  }

  /** Empty if nobody wants them any more. */
  async take(count: number, isWanted: () => boolean): Promise<string[]> {
    await this.fill(count, isWanted);
    return isWanted() ? (this.tryTake(count) ?? this.take(count, isWanted)) : [];
  }

  /** Reserves until `count` are held. */
  async fill(count: number, isWanted: () => boolean): Promise<void> {
    while (this.#held.count < count && isWanted()) {
      requireLeft(this.#key, this.#sizing, count - this.#held.count, this.#highest, true);
      const gained = await this.#reserve(count - this.#held.count);
      if (!gained && this.#held.count < count)
        throw new MintError('STORE_UNAVAILABLE', 'Its ranges came too late to use.');
    }
  }

  dropUpTo(mark: bigint): void {
    this.#highest = larger(this.#highest, mark);
    this.#held.dropUpTo(mark);
  }

  dropRevoked(): void {
    this.#held.dropUpTo(-1n);
  }

  afterSnapshot(): void {
    this.#snapshots++;
    this.#held.clear();
  }

  /** False if none of the reply could be kept. */
  async #reserve(need: number): Promise<boolean> {
    const { first, last } = this.#sizing;
    const snapshots = this.#snapshots;
    // It takes no runway, as many requests may each be reserving one.
    const load = { need, ahead: 0, minted: 0, perSecond: 0, left: last - larger(this.#highest, first - 1n) };
    const count = refillSize(this.#sizing, load, 'fill');
    const ask = { count, need: Math.min(need, count), after: this.#highest };
    const grants = await published('reservation', this.#key, count, this.#source.reserve(ask));

    const before = this.#held.count;
    for (const grant of grants) {
      grant.from = larger(grant.from, this.#highest);
      this.#highest = larger(this.#highest, grant.to);
      if (grant.from < grant.to && snapshots === this.#snapshots && !grant.revoked?.()) this.#held.add(grant);
    }
    return this.#held.count > before;
  }
}
