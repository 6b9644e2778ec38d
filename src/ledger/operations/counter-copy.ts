import { larger, MAX_VALUE } from '../../core/fields.js';
import { inParallel } from '../../runtime/async.js';
import { type KeyPlace, placesOf } from '../counters/walk.js';
import type { Geometry } from '../format/geometry.js';
import type { KeyRecord } from '../format/key-record.js';
import { type CounterAddress, type Guard, ROWS_AT_ONCE } from '../store.js';
import type { Stamped } from './generation.js';
import type { Inventory } from './inventory.js';
import { type Joined, type JoinedKey, RowJoin } from './join.js';

/** The generation that a migration fills, and the pending stamps that guard its writes. */
export interface Targets {
  geometry: Geometry;
  stamps: Stamped[];
}

/** What a pass may do besides raising rows. Both need sources that are sealed. */
export interface Corrections {
  mayLower?: boolean;
  /** A test for each key that has forgotten counters. */
  forgotten?: Map<KeyRecord, (counter: string) => Promise<boolean>>;
}

interface CopiedKey extends JoinedKey {
  record: KeyRecord;
  /** The first so many of its places are in the sources, and the rest in the targets. */
  sources: number;
}

/** One pass over every counter, which brings its rows in the targets to its level in the sources. It compares values only. */
export class CounterCopy {
  /** How many counters the sources have, as far as it has got. */
  counters = 0;
  /** How many of them it had to write. */
  changed = 0;
  /** Set once a guard has refused, after which nothing more is written. */
  wasRefused = false;
  readonly #inventory: Inventory;
  readonly #targets: Targets;
  readonly #corrections: Corrections;

  constructor(inventory: Inventory, targets: Targets, corrections: Corrections = {}) {
    this.#inventory = inventory;
    this.#targets = targets;
    this.#corrections = corrections;
  }

  /** It begins each page while the one before is under way, so that no database stands idle. */
  async run(onPage: (counters: number) => void): Promise<this> {
    let earlier = Promise.resolve();
    try {
      for await (const page of new RowJoin(this.#keys()).pages()) {
        const before = earlier;
        earlier = this.#copyPage(page);
        // Its failure is met in the next round.
        earlier.catch(() => undefined);
        await before;
        onPage(this.counters);
        if (this.wasRefused) break;
      }
    } finally {
      await earlier;
    }
    onPage(this.counters);
    return this;
  }

  #keys(): CopiedKey[] {
    const { geometry, stamps } = this.#targets;
    const databases = stamps.map(({ database }) => database);
    return this.#inventory.countedKeys().map(({ record, places, rowless }) => ({
      record,
      rowless,
      sources: places.length,
      places: [...places, ...placesOf(geometry, databases, { record, writtenUnder: () => [record] })],
    }));
  }

  async #copyPage(page: Joined<CopiedKey>[]): Promise<void> {
    const { forgotten } = this.#corrections;
    const isForgotten = forgotten?.size
      ? await Promise.all(page.map(({ key, counter }) => forgotten.get(key.record)?.(counter)))
      : [];

    const writes = page.flatMap((joined, i) => (isForgotten[i] ? this.#removalsOf(joined) : this.#writesOf(joined)));
    await inParallel(writes, ROWS_AT_ONCE, async (write) => this.wasRefused || write());
  }

  #removalsOf({ key, counter, values }: Joined<CopiedKey>): (() => Promise<void>)[] {
    const copies = key.places.filter((_, i) => i >= key.sources && values[i] !== undefined);
    return copies.map((place) => async () => {
      if (!(await place.database.batches.remove(...this.#rowAndGuard(place, counter)))) this.wasRefused = true;
    });
  }

  #writesOf({ key, counter, values, isRepeat }: Joined<CopiedKey>): (() => Promise<void>)[] {
    const { record, places, sources } = key;
    let stored: bigint | undefined;
    for (let i = 0; i < sources; i++) {
      const value = values[i];
      if (value !== undefined) stored = larger(stored ?? -1n, (places[i] as KeyPlace).stripes.lastIdAt(value));
    }

    // An earlier pass copied a row that the sources have lost since. It can only cause a gap.
    const level = this.#inventory.levelOf(record, counter, stored);
    if (level === undefined) return [];

    const writes: (() => Promise<void>)[] = [];
    for (let i = sources; i < places.length; i++) {
      const [place, found] = [places[i] as KeyPlace, values[i]];
      const wanted = place.stripes.valueUpTo(level);
      const isRight = found === wanted || (found !== undefined && found > wanted && !this.#corrections.mayLower);
      if (!isRight) writes.push(() => this.#set(place, counter, wanted));
    }

    if (!isRepeat) this.counters++;
    if (writes.length > 0) this.changed++;
    return writes;
  }

  /** To lower a row takes its version, which only a write gives. */
  async #set(place: KeyPlace, counter: string, value: bigint): Promise<void> {
    const { batches } = place.database;
    const [row, guard] = this.#rowAndGuard(place, counter);
    for (;;) {
      const reply = await batches.reserve(row, { count: 0n, floor: value, limit: MAX_VALUE, create: true }, guard);
      if (typeof reply !== 'object') this.wasRefused = true;
      if (typeof reply !== 'object' || reply.before <= value || !this.#corrections.mayLower) return;

      if (await batches.handBack(row, { version: reply.version, value: reply.before, to: value }, guard)) return;
    }
  }

  #rowAndGuard({ database, address }: KeyPlace, counter: string): [CounterAddress, Guard] {
    return [{ ...address, counter }, (this.#targets.stamps[Number(database.index)] as Stamped).guard];
  }
}
