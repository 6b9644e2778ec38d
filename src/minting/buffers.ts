import type { MintError } from '../core/errors.js';
import { inParallel } from '../runtime/async.js';
import type { Buffer } from './buffer.js';
import type { Figures } from './minter.js';

/** How many of one key's counters a process keeps in memory. */
export const MAX_BUFFERS = 10_000;

/** One key's buffers by counter. Past the cap, the one unused for longest hands back its values and is forgotten. */
export class Buffers {
  readonly #open: (counter: string) => { buffer: Buffer; forget(): void };
  readonly #byCounter = new Map<string, { buffer: Buffer; forget(): void }>();
  readonly #leaving = new Set<Promise<void>>();
  #newest: string | undefined;
  #halted: MintError | undefined;
  #forgotten = { minted: 0, waits: 0 };

  constructor(open: (counter: string) => { buffer: Buffer; forget(): void }) {
    this.#open = open;
  }

  /** Use it at once: after an await it may have been forgotten. */
  of(counter: string): Buffer {
    if (this.#halted) throw this.#halted;
    let entry = this.#byCounter.get(counter);
    if (entry && counter === this.#newest) return entry.buffer;
    if (entry) this.#byCounter.delete(counter);
    else this.#makeRoom();
    entry ??= this.#open(counter);
    this.#byCounter.set(counter, entry);
    this.#newest = counter;
    return entry.buffer;
  }

  existing(counter: string): Buffer | undefined {
    return this.#byCounter.get(counter)?.buffer;
  }

  all(): Buffer[] {
    return Array.from(this.#byCounter.values(), ({ buffer }) => buffer);
  }

  halt(error: MintError | undefined): void {
    this.#halted = error;
    for (const buffer of this.all()) buffer.halt(error);
  }

  async release(): Promise<void> {
    await Promise.all([inParallel(this.all(), 32, (buffer) => buffer.release()), ...this.#leaving]);
  }

  figures(): Figures {
    const sum = { held: 0, rate: 0, waiting: 0, used: 0, ...this.#forgotten };
    for (const buffer of this.all()) {
      const figures = buffer.figures();
      for (const name of ['held', 'rate', 'minted', 'waits', 'waiting'] as const) sum[name] += figures[name];
      sum.used = Math.max(sum.used, figures.used);
    }
    return { ...sum, runwaySeconds: sum.held === 0 ? 0 : sum.rate < 0.001 ? null : sum.held / sum.rate };
  }

  #makeRoom(): void {
    // Buffers with callers are passed over, so a burst can exceed the cap for a while.
    let tries = 8;
    for (const [counter, entry] of this.#byCounter) {
      if (this.#byCounter.size < MAX_BUFFERS || tries-- === 0) return;
      const { buffer, forget } = entry;
      // One with a hold stays for good, so it goes to the back and leaves the next tries to others.
      if (buffer.hasHold && this.#byCounter.delete(counter)) this.#byCounter.set(counter, entry);
      if (buffer.hasHold || buffer.busy) continue;

      const { minted, waits } = buffer.figures();
      this.#forgotten = { minted: this.#forgotten.minted + minted, waits: this.#forgotten.waits + waits };
      this.#byCounter.delete(counter);
      const leaving: Promise<void> = buffer.release().then(() => {
        forget();
        this.#leaving.delete(leaving);
      });
      this.#leaving.add(leaving);
    }
  }
}
