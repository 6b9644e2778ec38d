import type { Document, FindOptions } from 'mongodb';
import type {
  CounterRow,
  Finding,
  Guard,
  HandBackRequest,
  RecordPage,
  RecordWrite,
  ReserveRequest,
  ReserveResult,
  Results,
  RowName,
  RowWrite,
  ScanQuery,
  ServerIdentity,
  Store,
  StoredRecord,
  StoreOptions,
  TableAddress,
} from '../../ledger/store.js';
import { requireScratch, tablePrefix } from '../scratch.js';
import { badUrl } from '../sql/url.js';
import { type Attempt, Connection, type Stored } from './connection.js';
import { diagnose, identifyServer } from './diagnose.js';
import { type Driver, loadDriver } from './driver.js';
import { NAMESPACE_EXISTS, serverCode } from './errors.js';
import { Guards } from './guards.js';
import { counterId, readCounter, readRecord, recordId, rowNameOf, under } from './layout.js';
import { appNameOf } from './link.js';
import { type Counters, handingBack, putting, removing, reserving } from './plans.js';
import { Rivals } from './rivals.js';
import { type MongoUrl, parseMongoUrl } from './url.js';
import { Writer } from './writer.js';

const PAGE_RECORDS = 1000;
/** Each read waits for a majority, so a page of counters is as large as the port allows. */
const PAGE_ROWS = 4000;

export async function mongoStore(text: string, options: StoreOptions): Promise<Store> {
  const url = parseMongoUrl(text);
  if (options.password && !url.user) throw badUrl('a password needs a user. Put USER@ before the hosts in the URL.');
  return new MongoStore(await loadDriver(), url, options);
}

/** A store in a database of a replica set: one collection for the records, and one for each table of counters. */
class MongoStore implements Store {
  readonly label: string;
  readonly #options: StoreOptions;
  readonly #prefix: string;
  readonly #records: string;
  readonly #connection: Connection;
  readonly #rivals: Rivals;
  readonly #writer: Writer;

  constructor(driver: Driver, url: MongoUrl, options: StoreOptions) {
    this.label = url.label;
    this.#options = options;
    this.#prefix = tablePrefix(options);
    this.#records = `${this.#prefix}records`;
    this.#connection = new Connection(driver, url, options);

    const guards = new Guards(this.#records);
    this.#rivals = new Rivals(guards, appNameOf(url, options), options.timeoutMs);
    this.#writer = new Writer(this.#connection, guards, this.#rivals, options.timeoutMs);
  }

  prepare(tables: number): Promise<void> {
    return this.#connection.run(async (attempt) => {
      const present = await attempt.listCollections(this.#prefix);
      const wanted = [this.#records, ...Array.from({ length: tables }, (_, table) => this.#collectionOf(table))];
      for (const name of wanted.filter((each) => !present.includes(each))) {
        await attempt.db.createCollection(name).catch((error: unknown) => {
          if (serverCode(error) !== NAMESPACE_EXISTS) throw error;
        });
      }
    });
  }

  async get(section: string, names: string[]): Promise<(StoredRecord | undefined)[]> {
    const ids = names.map((name) => recordId(section, name));
    return (await this.#lookUp(this.#records, ids)).map((stored) => stored && readRecord(stored));
  }

  list(section: string, cursor?: string): Promise<RecordPage> {
    const page = { sort: { _id: 1 }, projection: { body: 1, version: 1, now: '$$NOW' } } as const;
    return this.#connection.run(async (attempt) => {
      const found = await read(attempt, this.#records, under(section, cursor), PAGE_RECORDS, page);
      const now: Date = found[0]?.now ?? (await attempt.now());
      return { records: found.map(readRecord), nowMs: now.getTime(), cursor: found[PAGE_RECORDS - 1]?._id };
    });
  }

  put(writes: RecordWrite[], guard?: Guard): Promise<Results<boolean>> {
    return this.#writer.write(putting(this.#records, guard), writes);
  }

  reserve(table: TableAddress, rows: RowWrite<ReserveRequest>[], guard: Guard): Promise<Results<ReserveResult>> {
    return this.#writer.write(reserving(this.#counters(table, guard)), rows);
  }

  handBack(table: TableAddress, rows: RowWrite<HandBackRequest>[], guard: Guard): Promise<Results<boolean>> {
    return this.#writer.write(handingBack(this.#counters(table, guard)), rows);
  }

  remove(table: TableAddress, rows: RowName[], guard: Guard): Promise<Results<boolean>> {
    return this.#writer.write(removing(this.#counters(table, guard)), rows);
  }

  async counters({ table, generation }: TableAddress, rows: RowName[]): Promise<Results<CounterRow | undefined>> {
    const ids = rows.map((row) => counterId(generation, row));
    return (await this.#lookUp(this.#collectionOf(table), ids)).map((stored) => {
      try {
        return stored && readCounter(stored);
      } catch (error) {
        return error as Error;
      }
    });
  }

  async scan(query: ScanQuery, cursor?: string): Promise<{ rows: CounterRow[]; cursor?: string }> {
    const { table, generation, rootsOnly, keys } = query;
    const filter = under(rootsOnly ? `${generation}\n` : `${generation}`, cursor);
    const found = await this.#connection.run((attempt) =>
      read(attempt, this.#collectionOf(table), filter, PAGE_ROWS, { sort: { _id: 1 } }),
    );

    const isWanted = ({ key, counter }: RowName): boolean => !(rootsOnly && counter) && (!keys || keys.includes(key));
    const rows = found.filter((stored) => isWanted(rowNameOf(stored))).map(readCounter);
    return { rows, cursor: found[PAGE_ROWS - 1]?._id };
  }

  diagnose(): Promise<Finding[]> {
    return this.#connection.run(diagnose);
  }

  identifyServer(): Promise<ServerIdentity> {
    return this.#connection.run(identifyServer);
  }

  async erase(): Promise<void> {
    requireScratch(this.#options);
    await this.#connection.run(async (attempt) => {
      // A drop would wait for the transaction of a process that was killed.
      await this.#rivals.endTransactions(attempt, 0);
      for (const name of await attempt.listCollections(this.#prefix)) await attempt.db.dropCollection(name);
      attempt.link.collections.clear();
    });
  }

  async close(): Promise<void> {
    this.#connection.close();
  }

  #collectionOf(table: number): string {
    return `${this.#prefix}counters_${table}`;
  }

  #counters({ table, generation }: TableAddress, guard: Guard): Counters {
    return { collection: this.#collectionOf(table), generation, guard };
  }

  async #lookUp(collection: string, ids: string[]): Promise<(Stored | undefined)[]> {
    const found = await this.#connection.run((attempt) => read(attempt, collection, { _id: { $in: ids } }, ids.length));
    const byId = new Map(found.map((stored) => [stored._id, stored]));
    return ids.map((id) => byId.get(id));
  }
}

/**
 * A deposed primary serves old data until it learns of its successor. After a linearizable read, the server has a
 * majority confirm that it is still primary, and that what it read will stay.
 */
function read(
  attempt: Attempt,
  collection: string,
  filter: Document,
  limit: number,
  more?: FindOptions,
): Promise<Stored[]> {
  return attempt.find(collection, filter, { ...more, limit, batchSize: limit + 1, readConcern: 'linearizable' });
}
