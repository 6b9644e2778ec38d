const MINUTE_MS = 60_000;

/** How much a request wants of a limit. The three amounts are totals, so `least <= most <= ifSpare`. */
export interface Wish {
  /** With less than this, it is refused. */
  least: number;
  /** What it takes if the bucket has that much. */
  most: number;
  /** What it takes from a bucket that would stay half full. The other half is for callers who are waiting. */
  ifSpare: number;
}

/** A worker's call on a bucket. It is plain data, so that it can pass between processes. */
export interface Draw extends Wish {
  bucket: string;
  perMinute: number;
  /** What the worker drew earlier and did not use. */
  returned: number;
}

export interface Drawn {
  granted: number;
  /** Above 0 if it was refused: the time until the bucket will have `least`. */
  waitMs: number;
}

/** Where a server's buckets are: in this process, or in the primary if there are several workers. */
export interface BucketSource {
  draw(draw: Draw): Promise<Drawn>;
}

export function oneSecondOf(perMinute: number): number {
  return Math.ceil(perMinute / 60);
}

/**
 * What the tokens have used of their limits. A bucket holds one minute's worth, and fills again at an even pace.
 * Each draw names the limit, so a reload can change that and what was used still counts.
 */
export class Buckets implements BucketSource {
  readonly #nowMs: () => number;
  readonly #byName = new Map<string, { used: number; atMs: number; perMinute: number }>();

  constructor(nowMs = (): number => performance.now()) {
    this.#nowMs = nowMs;
  }

  async draw({ bucket, perMinute, returned, least, most, ifSpare }: Draw): Promise<Drawn> {
    const atMs = this.#nowMs();
    const before = this.#byName.get(bucket) ?? { used: 0, atMs, perMinute };
    const refilled = ((atMs - before.atMs) * before.perMinute) / MINUTE_MS;
    const used = Math.min(perMinute, Math.max(0, before.used - refilled - returned));

    const available = Math.floor(perMinute - used);
    const spare = Math.min(ifSpare, Math.floor(available - perMinute / 2));
    // If every crumb were given away as it came, a client would ask for them as fast as it could.
    const isWorthGiving = spare >= Math.min(ifSpare, oneSecondOf(perMinute));
    const granted = available < least ? 0 : Math.max(Math.min(most, available), isWorthGiving ? spare : 0);

    this.#byName.set(bucket, { used: used + granted, atMs, perMinute });
    const waitMs = available < least ? Math.max(1, ((used + least - perMinute) * MINUTE_MS) / perMinute) : 0;
    return { granted, waitMs };
  }
}
