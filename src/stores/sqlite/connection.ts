import { accessSync, constants, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { DatabaseSync, type DatabaseSyncInstance, type StatementSyncInstance } from '@photostructure/sqlite';
import { MintError, messageOf } from '../../core/errors.js';
import type { StoreOptions } from '../../ledger/store.js';
import { sleep } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';

type Value = string | number | bigint;

interface Write {
  run(): void;
  resolve(): void;
  reject(error: unknown): void;
  expiresAt: number;
}

const BUSY = /database (table |schema )?is locked|locking protocol/;
const UNUSABLE = /not a database|readonly|unable to open|EACCES|EROFS|EISDIR|ENOTDIR|ENOENT/i;

/**
 * One SQLite file, and the only code that knows the driver. Its calls are synchronous, so it never waits for a
 * lock: it lets the event loop run and tries again. Writes that arrive together share one commit.
 */
export class SqliteConnection {
  readonly #path: string;
  readonly #options: StoreOptions;
  #open: { db: DatabaseSyncInstance; inode: bigint; statements: Map<string, StatementSyncInstance> } | undefined;
  #writes: Write[] = [];
  #flushing = false;
  #closed = false;

  constructor(path: string, options: StoreOptions) {
    this.#path = path;
    this.#options = options;
  }

  /** For use inside `read` and `write`. Integers come as bigints. */
  query<Row>(sql: string, ...values: Value[]): Row[] {
    if (!this.#open) throw new Error('The store is closed.');
    let statement = this.#open.statements.get(sql);
    if (!statement) {
      statement = this.#open.db.prepare(sql);
      statement.setReadBigInts(true);
      this.#open.statements.set(sql, statement);
    }
    return statement.all(...values) as Row[];
  }

  /** Runs `work` outside a transaction. With no file or no tables yet, gives `empty`. */
  async read<T>(work: () => T, empty: T): Promise<T> {
    try {
      return await this.#whenFree(() => (this.#connect(false) ? work() : empty));
    } catch (error) {
      if (/no such table/.test(messageOf(error))) return empty;
      throw error;
    }
  }

  /** Creates the file if there is none. */
  create(): Promise<void> {
    return this.#whenFree(() => {
      this.#connect(true);
      this.query('PRAGMA journal_mode = WAL');
    });
  }

  /** Runs `work` in a transaction, and resolves once that is on disk. */
  write<T>(work: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      let result: T;
      this.#writes.push({
        run: () => {
          result = work();
        },
        resolve: () => resolve(result),
        reject,
        expiresAt: systemHost.monotonicMs() + this.#options.timeoutMs,
      });
      if (!this.#flushing) void this.#flush();
    });
  }

  close(): void {
    this.#closed = true;
    // So that a copy of the file alone is whole. If another process is in the way, its own close will do it.
    this.#attempt('PRAGMA wal_checkpoint(TRUNCATE)');
    this.#disconnect();
  }

  async #flush(): Promise<void> {
    this.#flushing = true;
    await systemHost.turn();
    while (this.#writes[0]) {
      try {
        await this.#whenFree(() => this.#commit(), this.#writes[0].expiresAt);
      } catch (error) {
        // Those who came later still have time to wait for the lock.
        const now = BUSY.test(messageOf(error)) ? systemHost.monotonicMs() : Number.POSITIVE_INFINITY;
        for (const write of this.#writes) if (write.expiresAt <= now) write.reject(error);
        this.#writes = this.#writes.filter((write) => write.expiresAt > now);
      }
      await systemHost.turn();
    }
    this.#flushing = false;
  }

  #commit(): void {
    if (!this.#connect(false)) throw new Error('The file is gone.');
    this.query('BEGIN IMMEDIATE');
    try {
      for (const write of this.#writes) write.run();
      this.query('COMMIT');
    } catch (error) {
      this.#attempt('ROLLBACK');
      this.#disconnect();
      throw error;
    }
    for (const write of this.#writes.splice(0)) write.resolve();
  }

  async #whenFree<T>(work: () => T, expiresAt = systemHost.monotonicMs() + this.#options.timeoutMs): Promise<T> {
    for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs + 1, 10)) {
      try {
        return work();
      } catch (error) {
        const message = messageOf(error);
        if (UNUSABLE.test(message)) {
          throw new MintError(
            'INVALID_CONFIG',
            `${message}. The store must be a SQLite file, or a new name, that this user may write, in a writable folder.`,
          );
        }
        if (!BUSY.test(message) || systemHost.monotonicMs() >= expiresAt) throw error;
      }
      await sleep(systemHost, pauseMs * Math.random());
    }
  }

  /** Whether there is a file. One that was deleted or replaced must not be minted from under its old handle. */
  #connect(create: boolean): boolean {
    if (this.#closed) throw new Error('The store is closed.');
    const inode = this.#inode();
    if (this.#open) {
      if (this.#open.inode === inode) return true;
      this.#disconnect();
      this.#options.onLost?.();
    }
    if (inode === undefined && !create) return false;
    // SQLite would quietly open such a file for reading only.
    accessSync(inode === undefined ? dirname(this.#path) : this.#path, constants.W_OK);
    const db = new DatabaseSync(this.#path, { timeout: 0 });
    try {
      // macOS needs fullfsync to reach the disk.
      db.exec('PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON');
      this.#open = { db, inode: inode ?? statSync(this.#path, { bigint: true }).ino, statements: new Map() };
    } catch (error) {
      db.close();
      throw error;
    }
    return true;
  }

  #inode(): bigint | undefined {
    return statSync(this.#path, { bigint: true, throwIfNoEntry: false })?.ino;
  }

  /** For what closing would do, if the driver did not leave a connection open until its statements are collected. */
  #attempt(sql: string): void {
    try {
      this.#open?.db.exec(sql);
    } catch {
      // There was no transaction, or the file is locked.
    }
  }

  #disconnect(): void {
    this.#open?.db.close();
    this.#open = undefined;
  }
}
