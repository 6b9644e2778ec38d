import { scanTable } from '../counters/scan.js';
import { type KeyPlace, readRow } from '../counters/walk.js';
import type { Database } from '../database/database.js';
import { type CounterRow, ROWS_AT_ONCE } from '../store.js';

/** What the counters that wait for their other rows may weigh together, which comes to about 50 MB. */
const MOST_WEIGHT = 1_200_000;
/** A waiting counter weighs this, and one more for each of its places. */
const COUNTER_WEIGHT = 4;

export interface JoinedKey {
  places: KeyPlace[];
  /** Counters to report even if they have no row. */
  rowless: string[];
}

/** One counter's rows. */
export interface Joined<Key extends JoinedKey> {
  key: Key;
  counter: string;
  /** By place; undefined where it has no row. */
  values: (bigint | undefined)[];
  /** Set where the same counter is reported twice, in all reports but one. */
  isRepeat: boolean;
}

/** The scan of one table, which may hold the places of many keys. */
interface Scan<Key extends JoinedKey> {
  pages: AsyncGenerator<CounterRow[]>;
  /** By the key's name as it is filed there. */
  places: Map<string, { waiting: Waiting<Key>; place: number }>;
  rows: number;
  hasEnded: boolean;
}

/** One key's counters that may still have rows to come. */
interface Waiting<Key extends JoinedKey> {
  key: Key;
  /** By place. */
  scans: Scan<Key>[];
  counters: Map<string, Joined<Key>>;
}

/**
 * Brings together each counter's rows from all its places, roots included. Callers wait while a migration does this, and
 * a scan costs a fraction of reading the same rows by name. So all tables are scanned side by side, and a counter waits
 * in memory until it has been met in each. If too many wait, the rows that they lack are read by name. The scans meet
 * those rows later all the same, and the counter is then reported again.
 */
export class RowJoin<Key extends JoinedKey> {
  readonly #scans: Scan<Key>[] = [];
  readonly #waiting: Waiting<Key>[];
  readonly #mostWeight: number;
  #weight = 0;
  #hasReportedEarly = false;

  constructor(keys: Key[], mostWeight = MOST_WEIGHT) {
    this.#mostWeight = mostWeight;
    this.#waiting = keys.map((key) => ({ key, scans: [], counters: new Map() }));

    const scans = new Map<Database, Scan<Key>[]>();
    for (const waiting of this.#waiting) {
      for (const [place, { database, address }] of waiting.key.places.entries()) {
        const byTable = scans.get(database) ?? [];
        scans.set(database, byTable);
        byTable[address.table] ??= this.#newScan(database, address);

        const scan = byTable[address.table] as Scan<Key>;
        scan.places.set(address.key, { waiting, place });
        waiting.scans.push(scan);
      }
      for (const counter of waiting.key.rowless) this.#open(waiting, counter);
    }
  }

  async *pages(): AsyncGenerator<Joined<Key>[]> {
    for (let scan = this.#furthestBehind(); scan; scan = this.#furthestBehind()) {
      const page = await scan.pages.next();
      if (page.done) scan.hasEnded = true;
      else yield this.#add(scan, page.value);

      if (this.#weight <= this.#mostWeight) continue;
      this.#hasReportedEarly = true;
      yield* this.#reportWaiting();
    }
    yield* this.#reportWaiting();
  }

  #newScan(database: Database, { table, generation }: KeyPlace['address']): Scan<Key> {
    const pages = scanTable(database, { table, generation, rootsOnly: false });
    const scan = { pages, places: new Map(), rows: 0, hasEnded: false };
    this.#scans.push(scan);
    return scan;
  }

  /** Tables of one engine have one order, so scans that keep in step meet a counter at about the same time. */
  #furthestBehind(): Scan<Key> | undefined {
    const unfinished = this.#scans.filter(({ hasEnded }) => !hasEnded);
    return unfinished.reduce((a, b) => (a && a.rows <= b.rows ? a : b), unfinished[0]);
  }

  /** Returns the counters that these rows complete. */
  #add(scan: Scan<Key>, rows: CounterRow[]): Joined<Key>[] {
    const complete: Joined<Key>[] = [];
    scan.rows += rows.length;
    for (const { key, counter, value } of rows) {
      const owner = scan.places.get(key);
      if (!owner) continue;

      const { waiting, place } = owner;
      const joined = waiting.counters.get(counter) ?? this.#open(waiting, counter);
      joined.values[place] = value;
      if (waiting.scans.some((each, i) => this.#mayHaveRow(each, joined.values[i]))) continue;
      this.#close(waiting, joined);
      complete.push(joined);
    }
    return complete;
  }

  /** Once a counter has been reported early, a scan that has ended may have met it back then. */
  #mayHaveRow({ hasEnded, rows }: Scan<Key>, value: bigint | undefined): boolean {
    return value === undefined && !(hasEnded && (rows === 0 || !this.#hasReportedEarly));
  }

  #open({ key, counters }: Waiting<Key>, counter: string): Joined<Key> {
    const joined = { key, counter, values: key.places.map(() => undefined), isRepeat: false };
    counters.set(counter, joined);
    this.#weight += COUNTER_WEIGHT + key.places.length;
    return joined;
  }

  #close({ key, counters }: Waiting<Key>, { counter }: Joined<Key>): void {
    counters.delete(counter);
    this.#weight -= COUNTER_WEIGHT + key.places.length;
  }

  async *#reportWaiting(): AsyncGenerator<Joined<Key>[]> {
    let page: Joined<Key>[] = [];
    let reads: Promise<void>[] = [];
    for (const waiting of this.#waiting) {
      for (const joined of waiting.counters.values()) {
        this.#close(waiting, joined);
        page.push(joined);
        if (waiting.scans.some((scan, i) => this.#mayHaveRow(scan, joined.values[i]))) {
          reads.push(this.#readTheRest(waiting, joined));
        }
        if (page.length < ROWS_AT_ONCE) continue;

        await Promise.all(reads);
        yield page;
        [page, reads] = [[], []];
      }
    }
    await Promise.all(reads);
    yield page;
  }

  async #readTheRest({ key, scans }: Waiting<Key>, joined: Joined<Key>): Promise<void> {
    const { counter, values } = joined;
    const firstRow = (): number => values.findIndex((value) => value !== undefined);
    const firstScanned = firstRow();

    const reads = key.places.map(async (place, i) => {
      if (this.#mayHaveRow(scans[i] as Scan<Key>, values[i])) values[i] = (await readRow(place, counter))?.value;
    });
    await Promise.all(reads);
    // Each row is scanned once, so just one report has the counter's first row from a scan.
    joined.isRepeat = firstRow() !== firstScanned;
  }
}
