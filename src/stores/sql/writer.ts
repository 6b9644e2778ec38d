import { messageOf } from '../../core/errors.js';
import type { Results } from '../../ledger/store.js';
import { sleep } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';
import type { Selection } from './change.js';
import type { Dialect } from './dialect.js';
import type { Driver, Query } from './driver.js';
import type { Pool } from './pool.js';

/** Of `timeoutMs`: how long a statement for several rows first waits for a lock. It holds its other rows meanwhile. */
const LOCK_WAIT_SHARE = 1 / 25;
/** Of `timeoutMs`: a row that stays locked at one version for this long is stuck, and not merely busy. */
const STUCK_SHARE = 1 / 10;
const LOOK_MS = 25;
const MAX_REMEMBERED = 10_000;

/** How one kind of write takes many items, each of which names one row of a table. */
export interface Method<Item, Result> {
  table: string;
  /** Tells the table's rows apart. Rows are locked in the order of this text. */
  identify(item: Item): string;
  select(items: Item[]): Selection;
  /** Divides the items, in order, into those that can share a statement. */
  divide(items: Item[]): Item[][];
  /** Commits at most once. It gives undefined for an item that it did not write, and that must be tried again. */
  write(query: Query, items: Item[]): Promise<(Result | undefined)[]>;
}

/**
 * Sends the rows of a call in one order, and keeps a locked or refused row from failing the others. A statement that
 * meets a lock waits briefly and is rolled back. Its locked rows are watched, which needs SKIP LOCKED. Those that stay
 * locked and unchanged fail, with no value lost, and the rest are written.
 *
 * Two cases still fail a sound row. A rival's statements may hold it for all the time that we watch. And a lock on an
 * uncommitted row, or on a gap in MySQL's index, cannot be watched: new counters are then written in ever smaller
 * groups, and a group that still waits after half of `timeoutMs` fails whole.
 */
export class Writer {
  readonly #pool: Pool;
  readonly #driver: Driver;
  readonly #sql: Dialect;
  readonly #timeoutMs: number;
  /** The version of each row that was found stuck, by table and ID. Later calls do not wait for it again. */
  readonly #stuck = new Map<string, string>();

  constructor(pool: Pool, driver: Driver, dialect: Dialect, timeoutMs: number) {
    this.#pool = pool;
    this.#driver = driver;
    this.#sql = dialect;
    this.#timeoutMs = timeoutMs;
  }

  write<Item, Result>(method: Method<Item, Result>, items: Item[]): Promise<Results<Result>> {
    if (items.length === 1) {
      const row = method.table + method.identify(items[0] as Item);
      return this.#pool.run((query) => writeAlone(query, method, items), { row });
    }

    const rows = items.map((item) => ({ item, id: method.identify(item) }));
    const sorted = rows.sort((a, b) => (a.id < b.id ? -1 : 1)).map(({ item }) => item);
    return this.#pool.run(async (query) => {
      const results = await this.#writeTogether(query, method, sorted);
      return items.map((item) => results.get(item) as Result | Error);
    }, {});
  }

  async #writeTogether<Item, Result>(
    query: Query,
    method: Method<Item, Result>,
    items: Item[],
  ): Promise<Map<Item, Result | Error>> {
    const results = new Map<Item, Result | Error>();
    const halfTime = systemHost.monotonicMs() + this.#timeoutMs / 2;
    let lockWaitMs = this.#timeoutMs * LOCK_WAIT_SHARE;
    const briefly: Query = (sql) => query(sql, lockWaitMs);
    const fail = (some: Item[], error: Error): void => {
      for (const item of some) results.set(item, error);
    };
    const unsettled = (some: Item[]): Item[] => some.filter((item) => !results.has(item));

    const suspects = this.#stuck.size > 0 ? items.filter((item) => this.#stuck.has(idOf(method, item))) : [];
    if (suspects.length > 0) fail((await this.#examine(query, method, suspects, halfTime)).stuck, locked());

    // Each group is one statement. What it leaves unwritten joins the end of this list.
    const groups = method.divide(unsettled(items));
    for (const group of groups) {
      if (group.length === 0) continue;
      try {
        const written = await method.write(briefly, group);
        for (const [i, result] of written.entries()) if (result !== undefined) results.set(group[i] as Item, result);
        groups.push(unsettled(group));
      } catch (error) {
        const fault = this.#driver.fault(error);
        if (fault === 'bad row') {
          if (group.length === 1) fail(group, new Error(messageOf(error)));
          else groups.push(...halves(group));
          continue;
        }
        if (fault !== 'locked') throw error;

        const { stuck, present, absent } = await this.#examine(query, method, group, halfTime);
        if (stuck.length > 0) {
          fail(stuck, locked());
          groups.push(unsettled(group));
        } else if (present.length > 0) {
          // Rows that are merely busy have a long queue, and we must stay in it for longer.
          if (absent.length === 0) lockWaitMs *= 2;
          groups.push(present, absent);
        } else if (systemHost.monotonicMs() < halfTime) {
          // The lock on a row that someone has inserted and not committed cannot be seen. Only a write finds it.
          groups.push(...halves(absent));
        } else {
          fail(absent, locked());
        }
      }
    }
    return results;
  }

  /** Watches the rows that are locked, until each has come free or changed, or else has shown itself stuck. */
  async #examine<Item>(
    query: Query,
    method: Method<Item, unknown>,
    items: Item[],
    halfTime: number,
  ): Promise<Record<'stuck' | 'present' | 'absent', Item[]>> {
    const read = async (some: Item[], lock: string): Promise<Map<Item, string>> => {
      const sql = `SELECT place, version FROM ${this.#sql.lookUp(method.select(some), lock)}`;
      const { rows } = await query<'place' | 'version'>(sql);
      return new Map(rows.map(({ place, version }) => [some[Number(place) - 1] as Item, version]));
    };
    const versions = await read(items, '');
    const present = items.filter((item) => versions.has(item));
    const isKnown = (item: Item): boolean => this.#stuck.get(idOf(method, item)) === versions.get(item);

    // A rival's statement holds sound rows while it waits for a stuck one. We outlast that wait if there is time.
    const soonest = systemHost.monotonicMs() + this.#timeoutMs * STUCK_SHARE;
    const until = Math.max(soonest, Math.min(soonest + (this.#driver.lockWaitSlackMs ?? 0), halfTime));

    let stuck = present;
    while (stuck.length > 0) {
      const free = await read(stuck, 'FOR UPDATE SKIP LOCKED');
      const now = await read(stuck, '');
      stuck = stuck.filter((item) => !free.has(item) && now.get(item) === versions.get(item));
      if (stuck.every(isKnown) || systemHost.monotonicMs() >= until) break;
      await sleep(systemHost, LOOK_MS);
    }

    if (this.#stuck.size > MAX_REMEMBERED) this.#stuck.clear();
    for (const item of items) this.#stuck.delete(idOf(method, item));
    for (const item of stuck) this.#stuck.set(idOf(method, item), versions.get(item) as string);
    return { stuck, present, absent: items.filter((item) => !versions.has(item)) };
  }
}

/** A lone row holds up no other, so it waits for its lock as long as the call may. */
async function writeAlone<Item, Result>(query: Query, method: Method<Item, Result>, items: Item[]): Promise<Result[]> {
  for (;;) {
    const [result] = await method.write(query, items);
    if (result !== undefined) return [result];
  }
}

function idOf<Item>(method: Method<Item, unknown>, item: Item): string {
  return method.table + method.identify(item);
}

function halves<Item>(items: Item[]): Item[][] {
  const middle = Math.ceil(items.length / 2);
  return [items.slice(0, middle), items.slice(middle)];
}

function locked(): Error {
  return new Error('Another session keeps the row locked. End its transaction.');
}
