import { larger, smaller } from './fields.js';

/**
 * How one lane's counter maps to IDs. The IDs from `start` are cut into stripes of `width` and dealt to the lanes in
 * turn. A lane counts its own IDs from `start`, so with one lane a value is its ID. A counter holds the last value
 * reserved: `start - 1` at first.
 */
export class Stripes {
  readonly #start: bigint;
  readonly #width: bigint;
  readonly #lanes: bigint;
  readonly #lane: bigint;

  constructor(start: bigint, width: number, lanes: number, lane: number) {
    this.#start = start;
    this.#width = BigInt(width);
    this.#lanes = BigInt(lanes);
    this.#lane = BigInt(lane);
  }

  /** The ID of a value, which is at least `start`. */
  idOf(value: bigint): bigint {
    if (this.#lanes === 1n) return value;
    const position = value - this.#start;
    return this.#start + ((position / this.#width) * this.#lanes + this.#lane) * this.#width + (position % this.#width);
  }

  /** The last ID that the lane has granted when its counter is at `value`; `start - 1` if none. */
  lastIdAt(value: bigint): bigint {
    return value < this.#start ? this.#start - 1n : this.idOf(value);
  }

  /** The lane's last value whose ID is at most `id`, or `start - 1`. */
  valueUpTo(id: bigint): bigint {
    const count = larger(id - this.#start + 1n, 0n);
    const round = this.#width * this.#lanes;
    const inLastRound = smaller(larger((count % round) - this.#lane * this.#width, 0n), this.#width);
    return this.#start - 1n + (count / round) * this.#width + inLastRound;
  }

  /** How many of the values after `from`, up to `to`, have consecutive IDs. */
  runLength(from: bigint, to: bigint): bigint {
    return this.#lanes === 1n ? to - from : smaller(to - from, this.restOfStripe(from));
  }

  /** How many values after `from` lie in the same stripe as the first of them. */
  restOfStripe(from: bigint): bigint {
    return this.#width - ((from + 1n - this.#start) % this.#width);
  }
}
