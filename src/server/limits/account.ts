import { invalid, RateLimited, show } from '../../core/errors.js';
import { Allowance } from './allowance.js';
import type { BucketSource, Wish } from './buckets.js';

export const LIMIT_NAMES = ['idsPerMinute', 'newCountersPerMinute'] as const;
type LimitName = (typeof LIMIT_NAMES)[number];
export type Limits = Partial<Record<LimitName, number>>;

const UNITS: Record<LimitName, string> = { idsPerMinute: 'IDs', newCountersPerMinute: 'new counters' };

/** What one token has done. It is plain data, so that it can pass between processes. */
export interface TokenFigures {
  name: string;
  ids: number;
  /** By the limit that a request would have passed, or `forbidden` if it lacked a right. */
  refusals: Record<LimitName | 'forbidden', number>;
}

/** The figures and limits of the tokens of one name, in one worker. It outlives a reload. */
export class Account {
  readonly figures: TokenFigures;
  /** Undefined where there is no limit. */
  allowances: Partial<Record<LimitName, Allowance>> = {};
  /** The counters that are being looked for in the store. Requests for one share the look, and are charged once. */
  readonly admissions = new Map<string, Promise<void>>();
  readonly #buckets: BucketSource;

  constructor(name: string, buckets: BucketSource) {
    this.figures = { name, ids: 0, refusals: { idsPerMinute: 0, newCountersPerMinute: 0, forbidden: 0 } };
    this.#buckets = buckets;
  }

  setLimits(limits: Limits): void {
    for (const limit of LIMIT_NAMES) {
      const perMinute = limits[limit];
      if (perMinute === this.allowances[limit]?.perMinute) continue;
      const bucket = `${limit} ${this.figures.name}`;
      this.allowances[limit] = perMinute === undefined ? undefined : new Allowance(bucket, perMinute, this.#buckets);
    }
  }

  /** How much of the wish the limit allows. It fails if that is under `least`. */
  async take(limit: LimitName, wish: Wish): Promise<number> {
    const allowance = this.allowances[limit];
    if (!allowance) return wish.ifSpare;

    if (wish.least > allowance.perMinute) {
      this.figures.refusals[limit]++;
      const advice = limit === 'idsPerMinute' ? 'Ask for fewer at a time, or raise' : 'Raise';
      throw invalid(`${this.#rule(limit)}, so no wait can make room for ${wish.least}. ${advice} its limits.${limit}.`);
    }

    const { granted, waitMs } = await allowance.take(wish);
    if (waitMs > 0) throw this.#refuse(limit, waitMs);
    return granted;
  }

  /** For a request that came just after the limit's last ID was taken. */
  refuseOneId(): RateLimited {
    return this.#refuse('idsPerMinute', 60_000 / (this.allowances.idsPerMinute?.perMinute ?? 60));
  }

  #refuse(limit: LimitName, waitMs: number): RateLimited {
    const seconds = Math.ceil(waitMs / 1000);
    this.figures.refusals[limit]++;
    return new RateLimited(`${this.#rule(limit)}. Try again in ${seconds} s, or raise its limits.${limit}.`, seconds);
  }

  #rule(limit: LimitName): string {
    const perMinute = this.allowances[limit]?.perMinute;
    return `Token ${show(this.figures.name)} may have ${perMinute} ${UNITS[limit]} a minute from this server`;
  }
}
