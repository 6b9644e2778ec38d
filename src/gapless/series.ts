import type { CounterOptions, CounterValue, Id, IdFormat, IdOf, IdOptions } from '../core/api.js';
import { readCount, readCounterOptions, readIdOptions, requireText } from '../core/arguments.js';
import { counterName } from '../core/counters.js';
import { lastValue } from '../core/definition.js';
import { invalid, MintError } from '../core/errors.js';
import { MAX_VALUE, readBigInt, smaller } from '../core/fields.js';
import { foldName } from '../core/names.js';
import { Template } from '../core/template.js';
import type { GaplessSeries } from './api.js';
import { conflict, frozenText, type SeriesDefinition } from './definition.js';
import { type Dialect, fromHex, type Move, outsideTransaction, rowIs, SERIES_ROW, TABLE } from './dialect.js';
import { type Connection, isPool, type Query, queryOn } from './query.js';

const MAX_SAFE = BigInt(Number.MAX_SAFE_INTEGER);
const FORMATS: Record<IdFormat, (value: bigint) => Id> = { string: String, bigint: BigInt, number: Number };

/** It remembers nothing of any database, so one series can serve several, and a restore cannot leave it ahead. */
export class Series implements GaplessSeries {
  readonly #name: string;
  /** Names that differ only by case are one series, so that a slip in typing one repeats no number. */
  readonly #storedName: string;
  readonly #dialect: Dialect;
  readonly #definition: SeriesDefinition;
  readonly #frozen: string;
  readonly #template: Template | undefined;
  readonly #initial: bigint;
  readonly #lastValue: bigint;

  constructor(name: string, dialect: Dialect, definition: SeriesDefinition) {
    this.#name = name;
    this.#storedName = foldName(name);
    this.#dialect = dialect;
    this.#definition = definition;
    this.#frozen = frozenText(definition);
    this.#template = definition.kind === 'template' ? new Template(definition) : undefined;
    this.#initial = BigInt(definition.start) - 1n;
    this.#lastValue = lastValue(definition);
  }

  async next<F extends IdFormat = 'string'>(transaction: Connection, options?: IdOptions<F>): Promise<IdOf<F>> {
    const [number] = await this.take(transaction, 1, options);
    return number as IdOf<F>;
  }

  async take<F extends IdFormat = 'string'>(
    transaction: Connection,
    count: number,
    options?: IdOptions<F>,
  ): Promise<IdOf<F>[]> {
    const wanted = BigInt(readCount(count));
    const { as, ...picked } = readIdOptions(options);
    const { counter, print } = this.#printer(as, picked);
    const limit = as === 'number' ? smaller(this.#lastValue, MAX_SAFE) : this.#lastValue;
    if (this.#initial + wanted > limit) throw this.#noRoom(wanted, limit);

    const last = await this.#move(transaction, { counter, floor: -1n, count: wanted, limit });
    if (last === undefined) throw this.#noRoom(wanted, limit);
    return Array.from({ length: count }, (_, i) => print(last - wanted + 1n + BigInt(i)) as IdOf<F>);
  }

  async last<F extends IdFormat = 'string'>(connection: Connection, options?: IdOptions<F>): Promise<IdOf<F> | null> {
    const { as, ...picked } = readIdOptions(options);
    const query = queryOn(connection);
    const found = await this.#read(query, rowName(this.#counter(picked)));
    // With no counter, only the series' own row can show a conflict.
    if (found === undefined) await this.#read(query, SERIES_ROW);

    // This does not go by `start`, which may have changed since the counter began.
    const last = BigInt(found ?? -1);
    if (last < 0n) return null;
    if (as === 'number' && last > MAX_SAFE) throw this.#notSafe();
    return FORMATS[as](last) as IdOf<F>;
  }

  async advance(transaction: Connection, past: CounterValue, options?: CounterOptions): Promise<void> {
    // `start` - 1 makes a counter's row and skips nothing, also where `start` is 0.
    const floor = readBigInt('past', past, smaller(this.#initial, 0n), this.#lastValue);
    const counter = this.#counter(readCounterOptions(options));
    await this.#move(transaction, { counter, floor, count: 0n, limit: MAX_VALUE });
  }

  decode(number: string): ReturnType<GaplessSeries['decode']> {
    if (!this.#template) throw invalid(`Series "${this.#name}" has no pattern, so its numbers have no fields.`);
    return { kind: 'template', fields: this.#template.decode(number) };
  }

  #counter(picked: Picked): string {
    return counterName(this.#name, this.#definition, this.#template, picked, Date.now());
  }

  /** The clock is read once, so that the counter and the printed date agree. */
  #printer(as: IdFormat, picked: Picked): { counter: string; print(value: bigint): Id } {
    const template = this.#template;
    if (!template) return { counter: this.#counter(picked), print: FORMATS[as] };

    requireText(this.#name, as);
    const around = template.surround(template.bind(picked.params, picked.scope), Date.now());
    return { counter: around.counter, print: (value) => template.print(around, value, 0) };
  }

  /** A row's value, if it is there and has this definition. */
  async #read(query: Query, counter: string): Promise<string | undefined> {
    const dialect = this.#dialect;
    const sql = `SELECT ${dialect.rowText} AS found FROM ${TABLE} WHERE ${rowIs(dialect, this.#storedName, counter)}`;
    const [definition, last] = (await this.#needingTable(query(sql)))?.split(' ') ?? [];
    if (definition !== undefined) this.#checkDefinition(fromHex(definition));
    return last;
  }

  /** The counter's new value, or undefined if it has no room. */
  async #move(transaction: Connection, { counter, floor, count, limit }: Change): Promise<bigint | undefined> {
    if (isPool(transaction)) throw outsideTransaction();
    const move = {
      series: this.#storedName,
      counter: rowName(counter),
      definition: this.#frozen,
      initial: this.#initial,
      floor,
      count,
      limit,
    };
    const { definition, last } = await this.#needingTable(this.#dialect.move(queryOn(transaction), move));
    this.#checkDefinition(definition);
    return last;
  }

  #checkDefinition(stored: string): void {
    if (stored !== this.#frozen) throw conflict(this.#name, stored, this.#definition);
  }

  #needingTable<T>(work: Promise<T>): Promise<T> {
    return work.catch((cause: unknown) => {
      if (!this.#dialect.isMissingTable(cause)) throw cause;
      const message = `The table ${TABLE} is missing. Create it in a migration:\n${this.#dialect.createTable}`;
      throw new MintError('INVALID_ARGUMENT', message, { cause });
    });
  }

  #noRoom(count: bigint, limit: bigint): MintError {
    if (limit < this.#lastValue) return this.#notSafe();
    return new MintError(
      'EXHAUSTED',
      `This counter of series "${this.#name}" ends at ${limit}, and has no room for ${count} more. ` +
        'Raise max, or go on in a series with a wider pattern.',
    );
  }

  #notSafe(): MintError {
    return new MintError(
      'NOT_SAFE_INTEGER',
      `Series "${this.#name}" is at the end of what a number can hold, 2^53 - 1. Ask for a string or a bigint.`,
    );
  }
}

/** A call's choice of counter, not yet checked. */
type Picked = ReturnType<typeof readCounterOptions>;
type Change = Pick<Move, 'counter' | 'floor' | 'count' | 'limit'>;

/** A series with one counter names it by the empty text, which is taken by its own row. */
const rowName = (counter: string): string => `/${counter}`;
