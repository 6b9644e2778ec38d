import type { Host } from '../runtime/host.js';
import { Timeline } from '../runtime/timeline.js';

/** The store's clock as servers report it, for the dates in IDs. It is late by as long as a reply takes. */
export class StoreClock {
  isKnown = false;
  readonly #host: Host;
  readonly #time: Timeline;

  constructor(host: Host) {
    this.#host = host;
    this.#time = new Timeline(host);
  }

  nowMs(): number {
    return Math.floor(this.#time.nowMs());
  }

  hear(nowMs: number): void {
    const offsetMs = nowMs - this.#host.monotonicMs();
    if (this.isKnown) this.#time.follow(offsetMs);
    else this.#time.restart(offsetMs);
    this.isKnown = true;
  }

  afterSnapshot(): void {
    this.isKnown = false;
  }
}
