import { type BlockCipher, Scrambler } from '../core/template/scramble.js';
import type { Cursor } from './cursor.js';

/** The most values that are scrambled ahead for one counter, and for all counters of the process together. */
const LONGEST_BATCH = 256;
const MOST_AHEAD = 65_536;

/** What the values from `first` on scramble to. */
interface Batch {
  first: bigint;
  scrambled: bigint[];
}

/** The latest batch of each counter. It starts again from none whenever `MOST_AHEAD` values have gone in. */
let batches = new WeakMap<Cursor, Batch>();
let valuesInBatches = 0;

function keep(cursor: Cursor, batch: Batch): void {
  valuesInBatches += batch.scrambled.length;
  if (valuesInBatches > MOST_AHEAD) {
    batches = new WeakMap();
    valuesInBatches = batch.scrambled.length;
  }
  batches.set(cursor, batch);
}

/**
 * Scrambles the values of one key's counters. A batch costs a tenth as much for each value as a value alone does, so
 * `next` scrambles ahead the values that are likely to come next.
 *
 * A batch is only a table to look up. Each ID's value is still read from the cursor, and always scrambles to the same.
 * If 1 to 256 are in a batch and the key is advanced past 100, the cursor gives 101 next, and 1 to 100 are never shown.
 */
export class ScrambledValues {
  readonly #newScrambler: (counter: string) => Scrambler;
  #latest: { counter: string; scrambler: Scrambler } | undefined;

  constructor(cipher: BlockCipher, { radix, width }: { radix: number; width: number }) {
    this.#newScrambler = (counter) => new Scrambler(cipher, radix, width, counter);
  }

  of(counter: string, values: bigint[]): bigint[] {
    if (this.#latest?.counter !== counter) this.#latest = { counter, scrambler: this.#newScrambler(counter) };
    return this.#latest.scrambler.scramble(values);
  }

  /** Reads one value from the counter's cursor, and gives what it scrambles to. */
  next(counter: string, cursor: Cursor): bigint {
    const inCursor = cursor.end - cursor.at;
    const first = cursor.bigint();
    const batch = batches.get(cursor);
    const index = batch ? Number(first - batch.first) : -1;
    const known = batch?.scrambled[index];
    if (known !== undefined) return known;

    // Where calls go round many counters, each cursor has one value at a time. So a batch that was used up doubles.
    const doubled = index === batch?.scrambled.length ? 2 * index : 0;
    const length = Math.min(Math.max(inCursor, doubled), LONGEST_BATCH);
    const values = [first];
    for (let value = first + 1n; values.length < length; value++) values.push(value);

    const scrambled = this.of(counter, values);
    keep(cursor, { first, scrambled });
    return scrambled[0] as bigint;
  }
}
