import type { MintError } from '../core/errors.js';
import { inParallel } from '../runtime/async.js';
import type { Buffer } from './buffer.js';
import type { Figures } from './minter.js';

/** How many of one key's counters a process keeps in memory. */
export const MAX_BUFFERS = 10_000;

/** One key's buffers by scope. Past the cap, the one unused for longest hands back its values and is forgotten. */
export class Buffers {
  readonly #open: (scope: string) => { buffer: Buffer; forget(): void };
  readonly #byScope = new Map<string, { buffer: Buffer; forget(): void }>();
  readonly #leaving = new Set<Promise<void>>();
  #newest: string | undefined;
  #halted: MintError | undefined;
  #forgotten = { minted: 0, waits: 0 };

  constructor(open: (scope: string) => { buffer: Buffer; forget(): void }) {
    this.#open = open;
  }

  /** Use it at once: after an await it may have been forgotten. */
  of(scope: string): Buffer {
    if (this.#halted) throw this.#halted;
    let entry = this.#byScope.get(scope);
    if (entry && scope === this.#newest) return entry.buffer;
    if (entry) this.#byScope.delete(scope);
    else this.#makeRoom();
    entry ??= this.#open(scope);
    this.#byScope.set(scope, entry);
    this.#newest = scope;
    return entry.buffer;
  }

  existing(scope: string): Buffer | undefined {
    return this.#byScope.get(scope)?.buffer;
  }

  all(): Buffer[] {
    return Array.from(this.#byScope.values(), ({ buffer }) => buffer);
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
    for (const [scope, { buffer, forget }] of this.#byScope) {
      if (this.#byScope.size < MAX_BUFFERS || tries-- === 0) return;
      if (buffer.busy) continue;
      const { minted, waits } = buffer.figures();
      this.#forgotten = { minted: this.#forgotten.minted + minted, waits: this.#forgotten.waits + waits };
      this.#byScope.delete(scope);
      const leaving: Promise<void> = buffer.release().then(() => {
        forget();
        this.#leaving.delete(leaving);
      });
      this.#leaving.add(leaving);
    }
  }
}
