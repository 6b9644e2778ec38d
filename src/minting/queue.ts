import type { Context } from './minter.js';

export interface Waiter {
  /** How many IDs it waits for. */
  readonly count: number;
  reject(error: unknown): void;
}

interface Place<W> {
  waiter: W;
  expiresAt: number;
  behind?: Place<W>;
}

/** Callers in order of arrival, each waiting at most `timeoutMs`, on one timer. */
export class Queue<W extends Waiter> {
  size = 0;
  /** The sum of their counts. */
  demand = 0;
  readonly #context: Context;
  readonly #onExpiry: () => void;
  #first: Place<W> | undefined;
  #last: Place<W> | undefined;
  #cancel: (() => void) | undefined;

  /** `onExpiry` is called when the head may be out of time, and must then shift it. */
  constructor(context: Context, onExpiry: () => void) {
    this.#context = context;
    this.#onExpiry = onExpiry;
  }

  get head(): W | undefined {
    return this.#first?.waiter;
  }

  get expired(): boolean {
    return this.#first !== undefined && this.#first.expiresAt <= this.#context.host.monotonicMs();
  }

  /** The demand of the waiters at the front for which `test` holds. */
  demandWhile(test: (waiter: W) => boolean): number {
    let demand = 0;
    for (let place = this.#first; place && test(place.waiter); place = place.behind) demand += place.waiter.count;
    return demand;
  }

  push(waiter: W): void {
    const place = { waiter, expiresAt: this.#context.host.monotonicMs() + this.#context.timeoutMs };
    if (this.#last) this.#last.behind = place;
    else this.#first = place;
    this.#last = place;
    this.size++;
    this.demand += waiter.count;
    this.#arm();
  }

  shift(): W | undefined {
    const waiter = this.head;
    if (!waiter) return undefined;
    this.#first = this.#first?.behind;
    this.size--;
    this.demand -= waiter.count;
    if (!this.#first) {
      this.#cancel?.();
      this.#last = this.#cancel = undefined;
    }
    return waiter;
  }

  rejectAll(error: unknown): void {
    while (this.head) this.shift()?.reject(error);
  }

  #arm(): void {
    if (this.#cancel || !this.#first) return;
    const { host } = this.#context;
    const fire = (): void => {
      this.#cancel = undefined;
      this.#onExpiry();
      this.#arm();
    };
    this.#cancel = host.after(Math.max(1, this.#first.expiresAt - host.monotonicMs()), fire, 'foreground');
  }
}
