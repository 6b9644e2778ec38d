import type { Context } from './context.js';
import type { Deadline } from './deadlines.js';

export interface Waiter {
  /** How many IDs it waits for. */
  readonly count: number;
  reject(error: unknown): void;
}

/**
 * This is a class because V8 puts all of a literal's objects in its old space once a crowd of them has lived long. Each
 * would then keep its caller's promise through young collections, long after the crowd had gone.
 */
class Place<W> implements Deadline {
  readonly waiter: W;
  readonly expiresAt: number;
  readonly onExpiry: () => void;
  behind: Place<W> | undefined;
  older: Deadline | undefined;
  newer: Deadline | undefined;

  constructor(waiter: W, expiresAt: number, onExpiry: () => void) {
    this.waiter = waiter;
    this.expiresAt = expiresAt;
    this.onExpiry = onExpiry;
  }
}

/** One counter's callers in order of arrival, each waiting at most `timeoutMs`. */
export class Queue<W extends Waiter> {
  size = 0;
  /** The sum of their counts. */
  demand = 0;
  readonly #context: Context;
  readonly #onExpiry: () => void;
  #first: Place<W> | undefined;
  #last: Place<W> | undefined;

  /** `onExpiry` is called when the first caller is out of time, and must then shift that caller. */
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
    const { host, timeoutMs, deadlines } = this.#context;
    const place = new Place(waiter, host.monotonicMs() + timeoutMs, this.#onExpiry);
    deadlines.add(place);

    if (this.#last) this.#last.behind = place;
    else this.#first = place;
    this.#last = place;
    this.size++;
    this.demand += waiter.count;
  }

  shift(): W | undefined {
    const place = this.#first;
    if (!place) return undefined;
    this.#context.deadlines.remove(place);

    this.#first = place.behind;
    // One old place that still led to the next would carry all later ones through every young collection.
    place.behind = undefined;
    if (!this.#first) this.#last = undefined;
    this.size--;
    this.demand -= place.waiter.count;
    return place.waiter;
  }

  rejectAll(error: unknown): void {
    while (this.head) this.shift()?.reject(error);
  }
}
