/** A process that is restored from a snapshot on another machine may find the clock lower than it was. */
const msBetween = (then: number, now: number): number => Math.abs(now - then);

/** A stretch ends once it has lasted this long, and has so many events that its rate is no accident. */
const STRETCH_MS = 3000;
const STRETCH_COUNT = 10;

/** A count, and its rate with older events weighing less. */
export class Rate {
  total = 0;
  #weight = 0;
  #firstAt = 0;
  #lastAt = 0;
  #memoryMs = 1000;
  /** When the open stretch began, and the total by then. */
  #stretchAt = 0;
  #stretchTotal = 0;
  /** The length and count of the stretch before it. */
  #endedMs = 0;
  #endedCount = 0;

  /** The rate settles within about `seconds` of a change in load. */
  settleWithin(seconds: number): void {
    this.#memoryMs = Math.max(1000, seconds * 250);
  }

  add(count: number, now: number): void {
    if (count === 0) return;
    if (this.total === 0) this.#firstAt = now;
    this.#weight = this.#weightAt(now) + count;
    this.#lastAt = now;
    this.total += count;

    const stretchMs = msBetween(this.#stretchAt, now);
    const stretchCount = this.total - this.#stretchTotal;
    if (this.#stretchTotal === 0) this.#beginStretch(now);
    else if (stretchMs >= STRETCH_MS && stretchCount >= STRETCH_COUNT) {
      this.#endedMs = stretchMs;
      this.#endedCount = stretchCount;
      this.#beginStretch(now);
    }
  }

  /** It is slow to follow a change, so that a short burst does not make a process reserve much. */
  perSecond(now: number): number {
    // A young process has not filled its memory, and is judged on the time that it has had.
    const spanMs = this.#memoryMs * -Math.expm1(-msBetween(this.#firstAt, now) / this.#memoryMs);
    return (this.#weightAt(now) * 1000) / Math.max(spanMs, 100);
  }

  /**
   * The rate to judge a runway by: it follows a rise within two stretches, and a fall slowly. A stretch runs from one
   * event to another, so a large batch now and then is spread over the time between batches.
   */
  presentPerSecond(now: number): number {
    const hasPaused = msBetween(this.#lastAt, now) >= Math.min(this.#endedMs, this.#memoryMs);
    return Math.max(this.perSecond(now), hasPaused ? 0 : (this.#endedCount * 1000) / this.#endedMs);
  }

  #beginStretch(now: number): void {
    this.#stretchAt = now;
    this.#stretchTotal = this.total;
  }

  #weightAt(now: number): number {
    return this.#weight && this.#weight * Math.exp(-msBetween(this.#lastAt, now) / this.#memoryMs);
  }
}
