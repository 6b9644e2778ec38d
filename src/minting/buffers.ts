import type { MintError } from '../core/errors.js';
import { inParallel } from '../runtime/async.js';
import { CounterBuffer, type Source } from './buffer.js';
import type { Kept } from './buffer-budget.js';
import type { Context } from './context.js';
import type { Figures } from './minter.js';
import type { Sizing } from './sizing.js';

/** The source of one of a key's counters. */
export interface CounterSource extends Source {
  /** Called once its buffer has left memory. */
  unwatch(): void;
}

/** A call that picks one of a template's counters. A server is asked for a counter in these terms, and not by name. */
export interface CounterCall {
  params: unknown;
  scope: string | undefined;
  atMs: number;
}

type SourceOf<S> = (counter: string, call?: CounterCall) => S;

/** Enough for hand-backs to share a few large writes. */
const AT_ONCE = 1000;

interface Entry<S extends Source> extends Kept {
  readonly buffer: CounterBuffer<S>;
}

/** One key's buffers by counter. The mint's budget decides when one hands back its values and is evicted. */
export class CounterBuffers<S extends CounterSource = CounterSource> {
  readonly #key: string;
  readonly #context: Context;
  readonly #sourceOf: SourceOf<S>;
  readonly #byCounter = new Map<string, Entry<S>>();
  readonly #leaving = new Set<Promise<void>>();
  readonly #evicted = { minted: 0, waits: 0 };
  #sizing: Sizing;
  #halted: MintError | undefined;

  constructor(key: string, context: Context, sourceOf: SourceOf<S>, sizing: Sizing) {
    this.#key = key;
    this.#context = context;
    this.#sourceOf = sourceOf;
    this.#sizing = sizing;
  }

  /** Use the buffer at once: after an await it may have been evicted, unless it is the root counter's. */
  of(counter: string, call?: CounterCall): CounterBuffer<S> {
    if (this.#halted) throw this.#halted;
    const entry = this.#byCounter.get(counter);
    if (!entry) return this.#open(counter, call);

    if (counter !== '') this.#context.bufferBudget.noteUse(entry);
    return entry.buffer;
  }

  existing(counter: string): CounterBuffer<S> | undefined {
    return this.#byCounter.get(counter)?.buffer;
  }

  sources(): S[] {
    return this.#all().map(({ source }) => source);
  }

  resize(sizing: Sizing): void {
    this.#sizing = sizing;
    for (const buffer of this.#all()) buffer.resize(sizing);
  }

  /** Where nothing can be handed back, a refill of a counter that is never used again would be one more gap. */
  dropRevoked(): void {
    for (const [counter, { buffer }] of this.#byCounter) {
      const isIdle = counter !== '' && !buffer.inUse;
      if (isIdle && buffer.source.handsBack === false) buffer.dropRevoked();
      else buffer.dropUpTo(-1n);
    }
  }

  dropAll(): void {
    for (const buffer of this.#all()) buffer.dropAll();
  }

  dropWhere(isDropped: (counter: string) => boolean): void {
    for (const [counter, { buffer }] of this.#byCounter) if (isDropped(counter)) buffer.dropAll();
  }

  afterSnapshot(): void {
    for (const buffer of this.#all()) buffer.afterSnapshot();
  }

  halt(error: MintError | undefined): void {
    this.#halted = error;
    for (const buffer of this.#all()) buffer.halt(error);
  }

  async release(): Promise<void> {
    await Promise.all([inParallel(this.#all(), AT_ONCE, (buffer) => buffer.release()), ...this.#leaving]);
  }

  figures(): Figures {
    const sum = { held: 0, rate: 0, waiting: 0, used: 0, ...this.#evicted };
    for (const buffer of this.#all()) {
      const figures = buffer.figures();
      for (const name of ['held', 'rate', 'minted', 'waits', 'waiting'] as const) sum[name] += figures[name];
      sum.used = Math.max(sum.used, figures.used);
    }
    return { ...sum, runwaySeconds: sum.held === 0 ? 0 : sum.rate < 0.001 ? null : sum.held / sum.rate };
  }

  #all(): CounterBuffer<S>[] {
    return Array.from(this.#byCounter.values(), ({ buffer }) => buffer);
  }

  #open(counter: string, call: CounterCall | undefined): CounterBuffer<S> {
    const buffer = new CounterBuffer(this.#key, this.#context, this.#sourceOf(counter, call), this.#sizing);
    const tryEvict = (): boolean => this.#tryEvict(counter, buffer);
    const entry = { buffer, tryEvict, movedAt: 0, older: undefined, newer: undefined };
    if (counter !== '') this.#context.bufferBudget.add(entry);
    this.#byCounter.set(counter, entry);
    return buffer;
  }

  #tryEvict(counter: string, buffer: CounterBuffer<S>): boolean {
    if (buffer.inUse) return false;

    const { minted, waits, held } = buffer.counts();
    this.#evicted.minted += minted;
    this.#evicted.waits += waits;
    this.#byCounter.delete(counter);

    // A halted key may have been replaced by another, whose rows it must not write.
    if (held > 0 && !this.#halted) this.#handBackAndEvict(buffer);
    else buffer.source.unwatch();
    return true;
  }

  #handBackAndEvict(buffer: CounterBuffer<S>): void {
    const leaving: Promise<void> = buffer.release().then(() => {
      buffer.source.unwatch();
      this.#leaving.delete(leaving);
    });
    this.#leaving.add(leaving);
  }
}
