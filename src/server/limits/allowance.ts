import type { BucketSource, Drawn, Wish } from './buckets.js';

/** A worker draws a tenth of a second's worth ahead, so that most requests need no word with the primary. */
const SHARE_AHEAD = 600;

/** One limit of one token, in one worker. It gives out only what it has drawn from the server's bucket. */
export class Allowance {
  readonly perMinute: number;
  readonly #bucket: string;
  readonly #source: BucketSource;
  /** Drawn, and not used yet. */
  #credit = 0;
  #drawing = 0;

  constructor(bucket: string, perMinute: number, source: BucketSource) {
    this.#bucket = bucket;
    this.perMinute = perMinute;
    this.#source = source;
  }

  /** Whether `spendOne` may be called now. */
  get hasCredit(): boolean {
    return this.#credit > 0;
  }

  spendOne(): void {
    this.#credit--;
  }

  async take(wish: Wish): Promise<Drawn> {
    const wanted = wish.ifSpare;
    if (this.#credit >= wanted) {
      this.#credit -= wanted;
      return { granted: wanted, waitMs: 0 };
    }

    // If each of a burst of requests drew ahead, this worker could end up with what the others need.
    const ahead = this.#drawing === 0 ? Math.floor(this.perMinute / SHARE_AHEAD) : 0;
    const returned = this.#credit;
    this.#credit = 0;
    this.#drawing++;
    try {
      const { granted, waitMs } = await this.#draw({ ...wish, ifSpare: wanted + ahead }, returned);
      this.#credit += Math.max(0, granted - wanted);
      return { granted: Math.min(granted, wanted), waitMs };
    } finally {
      this.#drawing--;
    }
  }

  /** For what was taken for a request that then failed, or got less. */
  giveBack(amount: number): void {
    if (amount > 0) this.#draw({ least: 0, most: 0, ifSpare: 0 }, amount).catch(() => undefined);
  }

  #draw(wish: Wish, returned: number): Promise<Drawn> {
    return this.#source.draw({ ...wish, bucket: this.#bucket, perMinute: this.perMinute, returned });
  }
}
