import { invalid, show } from '../errors.js';
import { highestId, type Layout } from '../layout.js';
import { type Base, digitsOf, numeral, valueOfNumeral, zeroOf } from './numerals.js';
import { type Part, seqOf } from './parts.js';
import { parseSnowflakePattern } from './pattern.js';
import { splitter } from './split.js';

/** Prints a snowflake's integer as text, and reads it back. All its IDs have one width, so they sort as the integers do. */
export class SnowflakePattern {
  readonly #pattern: string;
  readonly #highest: bigint;
  readonly #base: Base | undefined;
  readonly #digits: string;
  readonly #width: number;
  readonly #idAt: number;
  readonly #head: string;
  readonly #tail: string;
  readonly #split: (id: unknown) => string[] | undefined;
  /** The IDs that differ from the latest only in their last two digits: the first, the end, and the text that they share. */
  #block = { first: 0n, end: 0n, prefix: '' };

  constructor(pattern: string, layout: Layout) {
    this.#highest = highestId(layout);
    const parts = parseSnowflakePattern(pattern, this.#highest);
    const id = seqOf(parts);
    const textOf = (some: Part[]): string => some.map((part) => (part.type === 'literal' ? part.text : '')).join('');

    this.#pattern = pattern;
    this.#base = id.base;
    this.#digits = digitsOf(id.base);
    this.#width = id.width as number;
    this.#idAt = parts.indexOf(id);
    this.#head = textOf(parts.slice(0, this.#idAt));
    this.#tail = textOf(parts.slice(this.#idAt));
    this.#split = splitter(parts);
  }

  print(value: bigint): string {
    if (value < this.#block.first || value >= this.#block.end) this.#openBlock(value);

    const digits = this.#digits;
    const { first, prefix } = this.#block;
    const offset = Number(value - first);
    return prefix + (digits.charAt(offset / digits.length) + digits.charAt(offset % digits.length) + this.#tail);
  }

  read(id: unknown): bigint {
    const text = this.#split(id)?.[this.#idAt];
    const value = text === undefined ? undefined : valueOfNumeral(text, this.#base);
    if (value !== undefined && value <= this.#highest) return value;
    throw invalid(`id: ${show(id)} does not fit the pattern ${this.#pattern}.`);
  }

  #openBlock(value: bigint): void {
    const size = BigInt(this.#digits.length ** 2);
    const first = value - (value % size);
    const padded = numeral(first, this.#base).padStart(this.#width, zeroOf(this.#base));
    this.#block = { first, end: first + size, prefix: this.#head + padded.slice(0, -2) };
  }
}
