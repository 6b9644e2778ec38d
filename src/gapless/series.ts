import { readCount, readCounterOptions, readIdOptions } from '../core/arguments.js';
import { invalid, MintError } from '../core/errors.js';
import { FieldError, MAX_VALUE, readBigInt, readMap, smaller } from '../core/fields.js';
import { CounterNames } from '../core/keys/counter-names.js';
import { counterName, templateOf } from '../core/keys/counters.js';
import { isScoped, lastValue } from '../core/keys/definition.js';
import { foldName } from '../core/keys/names.js';
import { numeral } from '../core/template/numerals.js';
import type { Template } from '../core/template/template.js';
import { warningsOf } from '../core/template/warnings.js';
import type { CounterOptions, ForgetOptions, Id, IdFormat, IdOf, IdOptions } from '../core/types/api.js';
import type { CounterValue } from '../core/types/key-definition.js';
import type { Forgotten, GaplessSeries, SyncSeries } from './api.js';
import type { Connection } from './connection.js';
import { type Change, COUNTER_PREFIX, type Counters, type NamedSeries } from './counters.js';
import { readChoice } from './decisions.js';
import { ANOTHER_SERIES, frozenText, type SeriesDefinition } from './definition.js';
import type { SeriesOptions } from './options.js';

const MAX_SAFE = BigInt(Number.MAX_SAFE_INTEGER);
const FORMATS: Record<IdFormat, (value: bigint) => Id> = { string: String, bigint: BigInt, number: Number };

/** A call's choice of counter, not yet checked. */
type Picked = ReturnType<typeof readCounterOptions>;

/** A call whose arguments are checked: its move, and what it makes of the counter's new value. */
interface Plan<T> {
  move: Change;
  result(last: bigint | undefined): T;
}

/** It remembers no value of any database, so one series can serve several, and a restore cannot leave it ahead. */
export class Series implements SyncSeries {
  readonly #name: string;
  readonly #counters: Counters;
  readonly #definition: SeriesDefinition;
  readonly #stored: NamedSeries;
  readonly #template: Template | undefined;
  readonly #initial: bigint;
  readonly #lastValue: bigint;

  constructor(name: string, { dialect, schema, definition }: SeriesOptions) {
    this.#name = name;
    this.#definition = definition;
    this.#stored = {
      name,
      key: foldName(name),
      definition: frozenText(definition),
      faults: warningsOf(definition),
      names: new CounterNames(definition),
    };
    this.#counters = dialect(this.#stored, schema);
    this.#template = templateOf(definition);
    this.#initial = BigInt(definition.start) - 1n;
    this.#lastValue = lastValue(definition);
  }

  next<F extends IdFormat = 'string'>(transaction: Connection, options?: IdOptions<F>): Promise<IdOf<F>> {
    return this.#droppable(this.take(transaction, 1, options).then(([number]) => number as IdOf<F>));
  }

  take<F extends IdFormat = 'string'>(
    transaction: Connection,
    count: number,
    options?: IdOptions<F>,
  ): Promise<IdOf<F>[]> {
    return this.#droppable(this.#carryOut(transaction, () => this.#planTake(count, options)));
  }

  advance(transaction: Connection, past: CounterValue, options?: CounterOptions): Promise<void> {
    return this.#carryOut(transaction, () => this.#planAdvance(past, options));
  }

  async forget(transaction: Connection, which: ForgetOptions): Promise<Forgotten> {
    return { removedRows: await this.#counters.forget(transaction, readChoice(this.#stored, which, Date.now())) };
  }

  nextSync<F extends IdFormat = 'string'>(transaction: Connection, options?: IdOptions<F>): IdOf<F> {
    return this.takeSync(transaction, 1, options)[0] as IdOf<F>;
  }

  takeSync<F extends IdFormat = 'string'>(transaction: Connection, count: number, options?: IdOptions<F>): IdOf<F>[] {
    return this.#carryOutSync(transaction, this.#planTake(count, options));
  }

  advanceSync(transaction: Connection, past: CounterValue, options?: CounterOptions): void {
    this.#carryOutSync(transaction, this.#planAdvance(past, options));
  }

  forgetSync(transaction: Connection, which: ForgetOptions): Forgotten {
    return { removedRows: this.#sync().forget(transaction, readChoice(this.#stored, which, Date.now())) };
  }

  async last<F extends IdFormat = 'string'>(connection: Connection, options?: IdOptions<F>): Promise<IdOf<F> | null> {
    const { as, ...picked } = readIdOptions(options);
    const last = await this.#counters.read(connection, this.#counter(picked));

    // This does not go by `start`, which may have changed since the counter began.
    if (last === undefined || last < 0n) return null;
    if (as === 'number' && last > MAX_SAFE) throw this.#notSafe();
    return FORMATS[as](last) as IdOf<F>;
  }

  async peek<F extends IdFormat = 'string'>(connection: Connection, options?: IdOptions<F>): Promise<IdOf<F>> {
    const { move, result } = this.#planTake(1, options);
    const next = ((await this.#counters.read(connection, move.counter)) ?? move.initial) + 1n;
    return result(next <= move.limit ? next : undefined)[0] as IdOf<F>;
  }

  decode(number: string): ReturnType<GaplessSeries['decode']> {
    if (!this.#template) throw invalid(`Series "${this.#name}" has no pattern, so its numbers have no fields.`);
    return { kind: 'template', fields: this.#template.decode(number) };
  }

  #planTake<F extends IdFormat>(count: number, options: IdOptions<F> | undefined): Plan<IdOf<F>[]> {
    const wanted = BigInt(readCount(count));
    const { as, ...picked } = readIdOptions(options);
    const { counter, print } = this.#printer(as, picked);
    const limit = as === 'number' ? smaller(this.#lastValue, MAX_SAFE) : this.#lastValue;
    if (this.#initial + wanted > limit) throw this.#noRoom(wanted, limit);

    return {
      move: { counter, initial: this.#initial, floor: -1n, count: wanted, limit },
      result: (last) => {
        if (last === undefined) throw this.#noRoom(wanted, limit);
        return Array.from({ length: count }, (_, i) => print(last - wanted + 1n + BigInt(i)) as IdOf<F>);
      },
    };
  }

  #planAdvance(past: CounterValue, options: CounterOptions | undefined): Plan<void> {
    // `start` - 1 makes a counter's row and skips nothing, also where `start` is 0.
    const floor = readBigInt('past', past, smaller(this.#initial, 0n), this.#lastValue);
    const counter = this.#counter(readCounterOptions(options));
    return {
      move: { counter, initial: this.#initial, floor, count: 0n, limit: MAX_VALUE },
      result: () => undefined,
    };
  }

  async #carryOut<T>(transaction: Connection, plan: () => Plan<T>): Promise<T> {
    const { move, result } = plan();
    return result(await this.#counters.move(transaction, move));
  }

  #carryOutSync<T>(transaction: Connection, { move, result }: Plan<T>): T {
    return result(this.#sync().move(transaction, move));
  }

  #sync(): NonNullable<Counters['sync']> {
    if (this.#counters.sync) return this.#counters.sync;
    throw invalid('Only a series on SQLite has calls that end in Sync. Await the one with no Sync.');
  }

  /**
   * A transaction that cannot await drops the promise of a call, and throws an error of its own. The call's failure
   * must then not end the process. It hides nothing, as whoever wants the number gets the failure instead.
   */
  #droppable<T>(numbers: Promise<T>): Promise<T> {
    if (this.#counters.sync) numbers.catch(() => {});
    return numbers;
  }

  #counter(picked: Picked): string {
    this.#checkPicked(picked);
    return rowName(counterName(this.#name, this.#definition, this.#template, picked, Date.now()));
  }

  /** The clock is read once, so that the counter and the printed date agree. */
  #printer(as: IdFormat, picked: Picked): { counter: string; print(value: bigint): Id } {
    const template = this.#template;
    if (!template) return { counter: this.#counter(picked), print: FORMATS[as] };

    if (as !== 'string') {
      throw invalid(`as: the numbers of series "${this.#name}" are text and cannot come as a ${as}. Leave it out.`);
    }
    this.#checkPicked(picked);
    const around = template.surround(template.bind(picked.params, picked.scope), Date.now());
    const stencil = template.stencil(around, 0);
    return { counter: rowName(around.counter), print: (value) => stencil(numeral(value, template.base)) };
  }

  /** The same checks in `core` would speak of a key. */
  #checkPicked({ scope, params }: Picked): void {
    const series = `series "${this.#name}"`;
    if (isScoped(this.#definition) && scope === undefined) {
      throw new FieldError(['scope'], `${series} is scoped, so every call needs one.`);
    }
    if (!isScoped(this.#definition) && scope !== undefined) {
      throw new FieldError(['scope'], `${series} is not scoped. Leave it out.`);
    }
    if (!this.#template && params !== undefined && readMap(params).size > 0) {
      throw new FieldError(['params'], `${series} has no pattern, so it takes no parameters. Leave them out.`);
    }
  }

  #noRoom(count: bigint, limit: bigint): MintError {
    if (limit < this.#lastValue) return this.#notSafe();

    const canRaiseMax = lastValue({ ...this.#definition, max: String(MAX_VALUE) }) > limit;
    return new MintError(
      'EXHAUSTED',
      `This counter of series "${this.#name}" ends at ${limit}, and has no room for ${count} more. ` +
        (canRaiseMax ? 'Raise max.' : `It cannot be widened. ${ANOTHER_SERIES}`),
    );
  }

  #notSafe(): MintError {
    return new MintError(
      'NOT_SAFE_INTEGER',
      `Series "${this.#name}" is at the end of what a number can hold, 2^53 - 1. Ask for a string or a bigint.`,
    );
  }
}

const rowName = (counter: string): string => COUNTER_PREFIX + counter;
