import { MAX_VALUE } from '../../core/fields.js';
import { inParallel } from '../../runtime/async.js';
import { type Geometry, type RowPlace, rowPlaces } from '../format/geometry.js';
import { type KeyLane, type KeyRecord, lanesOf } from '../format/key-record.js';
import { ROWS_AT_ONCE } from '../store.js';
import type { Stamped } from './generation.js';
import type { CounterLevel } from './inventory.js';

/** Writes counters into a generation, guarded by stamps that were read before the counters were. */
export class Lifter {
  /** Set once a guard has refused, after which nothing more is written. */
  wasRefused = false;
  readonly #stamps: Stamped[];
  readonly #geometry: Geometry;
  readonly #lanes = new WeakMap<KeyRecord, KeyLane[]>();

  constructor(stamps: Stamped[], geometry: Geometry) {
    this.#stamps = stamps;
    this.#geometry = geometry;
  }

  /** Lifts each counter to its level in every lane and then at the lane's witness, creating the rows if need be. */
  lift(counters: CounterLevel[]): Promise<void> {
    return inParallel(counters, ROWS_AT_ONCE, async ({ record, counter, highest }) => {
      for (const { lane, stripes } of this.#lanesOf(record)) {
        const places = rowPlaces(this.#geometry, lane, record.name, counter);
        for (const place of places) await this.#raise(place, stripes.valueUpTo(highest));
      }
    });
  }

  /** Gives each counter an unused row in its key's last lane, so that a walk meets it there. */
  anchor(counters: CounterLevel[]): Promise<void> {
    return inParallel(counters, ROWS_AT_ONCE, async ({ record, counter }) => {
      const { lane, stripes } = this.#lanesOf(record).at(-1) as KeyLane;
      await this.#raise(rowPlaces(this.#geometry, lane, record.name, counter)[0], stripes.valueUpTo(-1n));
    });
  }

  #lanesOf(record: KeyRecord): KeyLane[] {
    const lanes = this.#lanes.get(record) ?? lanesOf(record, this.#geometry);
    this.#lanes.set(record, lanes);
    return lanes;
  }

  async #raise({ index, address }: RowPlace, floor: bigint): Promise<void> {
    if (this.wasRefused) return;
    const { database, guard } = this.#stamps[index] as Stamped;
    const reply = await database.batches.reserve(address, { count: 0n, floor, limit: MAX_VALUE, create: true }, guard);
    if (reply === 'refused') this.wasRefused = true;
  }
}
