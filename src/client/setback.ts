import type { Host } from '../runtime/host.js';

const LASTS_MS = 10_000;

/** Something that a server did not offer, and that is not asked for again for a while. Asking `isOn` reads no clock. */
export class Setback {
  isOn = false;
  readonly #host: Host;
  #untilMs = 0;

  constructor(host: Host) {
    this.#host = host;
  }

  note(): void {
    this.isOn = true;
    this.#untilMs = this.#host.monotonicMs() + LASTS_MS;
  }

  endIfDue(): void {
    if (this.#host.monotonicMs() >= this.#untilMs) this.isOn = false;
  }
}
