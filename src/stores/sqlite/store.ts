import { statfs } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { MintError, show } from '../../core/errors.js';
import {
  CLUSTER_SECTION,
  type CounterAddress,
  type CounterRow,
  type Finding,
  type Guard,
  type HandBackRequest,
  type RecordWrite,
  type Reserved,
  type ReserveRequest,
  reservedTo,
  type ScanQuery,
  type Store,
  type StoredRecord,
  type StoreOptions,
} from '../../ledger/store.js';
import { requireScratch, tablePrefix } from '../scratch.js';
import { SqliteConnection } from './connection.js';

const PAGE_ROWS = 1000;
const ONE_COUNTER = 'generation = ? AND scope = ? AND key_name = ?';
/** Linux's numbers for NFS, SMB, CIFS and SMB2; and for tmpfs. */
const NETWORK_FILE_SYSTEMS = [0x6969, 0x517b, 0xff534d42, 0xfe534d42];
const TMPFS = 0x01021994;

interface RecordColumns {
  name: string;
  body: string;
  version: bigint;
}

interface CounterColumns {
  key_name: string;
  scope: string;
  last_reserved: bigint;
  version: bigint;
  updated_at: string;
}

/** The embedded store: one file that many processes of one machine share. Its clock is the machine's. */
export class SqliteStore implements Store {
  readonly label: string;
  readonly #path: string;
  readonly #options: StoreOptions;
  readonly #file: SqliteConnection;
  readonly #prefix: string;

  constructor(url: string, options: StoreOptions) {
    const path = url.replace(/^sqlite:(\/\/)?/i, '');
    if (path === '' || path === ':memory:') {
      throw new MintError(
        'INVALID_CONFIG',
        `store: ${show(url)} names no file. Use sqlite:PATH, or memory: for unit tests.`,
      );
    }
    this.label = `sqlite:${path}`;
    this.#path = resolve(path);
    this.#options = options;
    this.#file = new SqliteConnection(this.#path, options);
    this.#prefix = tablePrefix(options);
  }

  async prepare(tables: number): Promise<void> {
    await this.#file.create();
    await this.#file.write(() => {
      this.#file.query(`CREATE TABLE IF NOT EXISTS ${this.#prefix}records (
        section TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, version INTEGER NOT NULL,
        PRIMARY KEY (section, name)) STRICT`);
      for (let table = 0; table < tables; table++) {
        this.#file.query(`CREATE TABLE IF NOT EXISTS ${this.#prefix}counters_${table} (
          generation INTEGER NOT NULL, scope TEXT NOT NULL, key_name TEXT NOT NULL,
          last_reserved INTEGER NOT NULL, version INTEGER NOT NULL, updated_at TEXT NOT NULL,
          PRIMARY KEY (generation, scope, key_name)) STRICT, WITHOUT ROWID`);
      }
    });
  }

  get(section: string, name: string): Promise<StoredRecord | undefined> {
    return this.#file.read(() => this.#record(section, name), undefined);
  }

  async list(section: string): Promise<{ records: StoredRecord[]; nowMs: number }> {
    const sql = `SELECT * FROM ${this.#prefix}records WHERE section = ?`;
    const rows = await this.#file.read(() => this.#file.query<RecordColumns>(sql, section), []);
    return { records: rows.map(storedRecord), nowMs: Date.now() };
  }

  put({ section, name, body, version }: RecordWrite, guard?: Guard): Promise<boolean> {
    return this.#file.write(() => {
      const current = this.#record(section, name)?.version ?? 0;
      if ((guard && !this.#holds(guard)) || (version !== 'any' && version !== current)) return false;
      this.#file.query(`REPLACE INTO ${this.#prefix}records VALUES (?, ?, ?, ?)`, section, name, body, current + 1);
      return true;
    });
  }

  reserve(at: CounterAddress, request: ReserveRequest, guard: Guard): Promise<Reserved | 'refused' | 'missing'> {
    return this.#file.write(() => {
      if (!this.#holds(guard)) return 'refused';
      const row = this.#counter(at);
      if (!row && !request.create) return 'missing';
      const before = row?.last_reserved ?? request.floor;
      return { before, version: this.#set(at, row, reservedTo(before, request)) };
    });
  }

  handBack(at: CounterAddress, { version, value, to }: HandBackRequest, guard: Guard): Promise<boolean> {
    return this.#file.write(() => {
      const row = this.#counter(at);
      if (!this.#holds(guard) || row?.version !== BigInt(version) || row.last_reserved !== value) return false;
      this.#set(at, row, to);
      return true;
    });
  }

  async counter(at: CounterAddress): Promise<CounterRow | undefined> {
    const row = await this.#file.read(() => this.#counter(at), undefined);
    return row && counterRow(row);
  }

  async scan(query: ScanQuery, cursor = '["",""]'): Promise<{ rows: CounterRow[]; cursor?: string }> {
    const [scope, key] = JSON.parse(cursor) as [string, string];
    const sql = `SELECT * FROM ${this.#prefix}counters_${query.table}
      WHERE generation = ? AND ${query.rootsOnly ? 'scope = ? AND key_name > ?' : '(scope, key_name) > (?, ?)'}
      ORDER BY scope, key_name LIMIT ${PAGE_ROWS}`;
    const rows = await this.#file.read(() => this.#file.query<CounterColumns>(sql, query.generation, scope, key), []);
    const last = rows[PAGE_ROWS - 1];
    return { rows: rows.map(counterRow), cursor: last && JSON.stringify([last.scope, last.key_name]) };
  }

  async diagnose(): Promise<Finding[]> {
    const { type } = await statfs(dirname(this.#path));
    const message = NETWORK_FILE_SYSTEMS.includes(type)
      ? 'The file is on a network file system, where its locks do not hold. Use a local disk or a database server.'
      : type === TMPFS && 'The file is on tmpfs, which a reboot empties. Move it to a disk.';
    return message ? [{ level: 'danger', message }] : [];
  }

  async erase(): Promise<void> {
    requireScratch(this.#options);
    const sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB ?";
    const tables = await this.#file.read(() => this.#file.query<{ name: string }>(sql, `${this.#prefix}*`), []);
    await Promise.all(tables.map(({ name }) => this.#file.write(() => this.#file.query(`DROP TABLE ${name}`))));
  }

  async close(): Promise<void> {
    this.#file.close();
  }

  #record(section: string, name: string): StoredRecord | undefined {
    const sql = `SELECT * FROM ${this.#prefix}records WHERE section = ? AND name = ?`;
    return this.#file.query<RecordColumns>(sql, section, name).map(storedRecord)[0];
  }

  #holds({ name, body }: Guard): boolean {
    return this.#record(CLUSTER_SECTION, name)?.body === body;
  }

  #counter({ table, generation, scope, key }: CounterAddress): CounterColumns | undefined {
    const sql = `SELECT * FROM ${this.#prefix}counters_${table} WHERE ${ONE_COUNTER}`;
    return this.#file.query<CounterColumns>(sql, generation, scope, key)[0];
  }

  #set({ table, generation, scope, key }: CounterAddress, row: CounterColumns | undefined, value: bigint): number {
    const version = Number(row?.version ?? 0) + 1;
    const updatedAt = row?.last_reserved === value ? row.updated_at : new Date().toISOString();
    const sql = `REPLACE INTO ${this.#prefix}counters_${table} VALUES (?, ?, ?, ?, ?, ?)`;
    this.#file.query(sql, generation, scope, key, value, version, updatedAt);
    return version;
  }
}

function storedRecord({ name, body, version }: RecordColumns): StoredRecord {
  return { name, body, version: Number(version) };
}

function counterRow(row: CounterColumns): CounterRow {
  return { key: row.key_name, scope: row.scope, value: row.last_reserved, updatedAtMs: Date.parse(row.updated_at) };
}
