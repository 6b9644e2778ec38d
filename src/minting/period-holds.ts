import type { Host } from '../runtime/host.js';
import type { CounterBuffers } from './buffers.js';
import type { CounterPrinter } from './printers.js';

const LOOK_MS = 1000;
/** A period's counter is filled this long before the period begins. */
const AHEAD_MS = 60_000;

interface Hold {
  count: number;
  counterAt(ms: number): Pick<CounterPrinter, 'counter' | 'call'>;
}

/** The holds on a key whose counter can change with the date. Each follows it into the next period. */
export class PeriodHolds {
  readonly #buffers: CounterBuffers;
  readonly #host: Host;
  readonly #nowMs: () => number;
  /** By the arguments that pick the counter. */
  readonly #holds = new Map<string, Hold>();
  /** What each counter has been told to hold. */
  #counts = new Map<string, number>();
  #cancel: (() => void) | undefined;

  constructor(buffers: CounterBuffers, host: Host, nowMs: () => number) {
    this.#buffers = buffers;
    this.#host = host;
    this.#nowMs = nowMs;
  }

  /** Resolves once the present period's counter has its IDs. */
  async add(name: string, { count, counterAt }: Hold): Promise<void> {
    const { counter, call } = counterAt(this.#nowMs());
    await this.#buffers.of(counter, call).hold(count);

    const hold = { count: Math.max(count, this.#holds.get(name)?.count ?? 0), counterAt };
    this.#holds.set(name, hold);
    this.#counts.set(counter, Math.max(count, this.#counts.get(counter) ?? 0));
    this.#apply(hold);
    this.start();
  }

  start(): void {
    if (this.#holds.size > 0) this.#cancel ??= this.#host.after(LOOK_MS, () => this.#follow(), 'background');
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #follow(): void {
    const before = this.#counts;
    this.#counts = new Map();
    for (const hold of this.#holds.values()) this.#apply(hold);
    for (const counter of before.keys()) if (!this.#counts.has(counter)) this.#buffers.existing(counter)?.setHold(0);

    this.#cancel = undefined;
    this.start();
  }

  #apply({ count, counterAt }: Hold): void {
    const nowMs = this.#nowMs();
    for (const { counter, call } of [counterAt(nowMs), counterAt(nowMs + AHEAD_MS)]) {
      const most = Math.max(count, this.#counts.get(counter) ?? 0);
      this.#counts.set(counter, most);
      this.#buffers.of(counter, call).setHold(most);
    }
  }
}
