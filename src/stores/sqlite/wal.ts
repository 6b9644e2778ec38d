import { systemHost } from '../../runtime/host.js';
import { isLocked } from './batches.js';
import { Connection } from './connection.js';
import { identityOf } from './identity.js';
import { holdsDeleted, processesUsing } from './linux.js';

/** Looking into every process is too slow to do for each transaction. */
const CONVERSION_RETRY_MS = 5000;

export function isInWalMode(connection: Connection): boolean {
  return connection.exists("SELECT 1 FROM pragma_journal_mode WHERE journal_mode = 'wal'");
}

export function hasOtherTables(connection: Connection): boolean {
  return connection.exists(
    "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'idmint_*' AND name NOT GLOB 'sqlite_*'",
  );
}

/**
 * Takes a file out of WAL mode, or guards one that must stay in it. Any connection may find the file in that mode, as
 * a restored backup or an earlier version of idmint can put it back.
 *
 * In WAL mode a process shows that it uses the `-wal` by a lock that it keeps for life, and can lose unawares. Whoever
 * then closes the file believes itself the last, and deletes the `-wal` from under it. So:
 *
 * 1. We never delete one that may be in use. Our last connection to close is a read-only anchor, which cannot.
 * 2. We never write to one that was deleted, and we fail a transaction during which it was.
 * 3. We copy each commit into the file itself before we acknowledge it, unless a reader is in the way.
 */
export class WalGuard {
  readonly #onLost: () => void;
  #anchor: { connection: Connection; files: string } | undefined;
  #sharesFile = false;
  #convertAfter = Number.NEGATIVE_INFINITY;

  constructor(onLost: () => void) {
    this.#onLost = onLost;
  }

  /** Whether the file is open between transactions. */
  get anchored(): boolean {
    return this.#anchor !== undefined;
  }

  /** Gives `work` a new connection, which has cached nothing. Call it with the lock file held. */
  connect(path: string, work: (connection: Connection) => void): void {
    if (this.#anchor && this.#anchor.files !== filesOf(path)) {
      this.closeAnchor();
      this.#onLost();
    }

    const isDue = !this.#anchor && systemHost.monotonicMs() >= this.#convertAfter;
    // Locks alone would miss a process that has lost its own.
    const seemsUnused = isDue && processesUsing(`${path}-shm`).length === 0;

    const connection = new Connection(path, 'write');
    try {
      // macOS needs fullfsync to reach the disk.
      connection.run('PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON');
      const inWalMode = isInWalMode(connection);
      this.#sharesFile = inWalMode && hasOtherTables(connection);

      if (!inWalMode || (seemsUnused && !this.#sharesFile && convert(connection))) {
        this.closeAnchor();
        work(connection);
      } else {
        if (isDue) this.#convertAfter = systemHost.monotonicMs() + CONVERSION_RETRY_MS;
        this.#guard(path, connection, work);
      }
    } finally {
      connection.close();
      // Other tables may have a connection in this process, whose locks would go if we closed our descriptor.
      if (!this.#sharesFile) this.closeAnchor();
    }
  }

  closeAnchor(): void {
    this.#anchor?.connection.close();
    this.#anchor = undefined;
  }

  #guard(path: string, connection: Connection, work: (connection: Connection) => void): void {
    const files = this.#anchor?.files ?? this.#openAnchor(path);

    // The first lets the -wal start again from its beginning, where it would otherwise grow with each process.
    connection.run('PRAGMA wal_checkpoint(PASSIVE)');
    work(connection);
    connection.run('PRAGMA wal_checkpoint(PASSIVE)');

    if (filesOf(path) !== files) throw new Error('The file, its -wal or its -shm was deleted during a transaction.');
  }

  #openAnchor(path: string): string {
    const files = filesOf(path);
    this.#anchor = { connection: new Connection(path, 'read'), files };
    try {
      // A connection takes its lock with its first read.
      this.#anchor.connection.run('SELECT 1 FROM sqlite_schema LIMIT 1');

      // The connections of one process share one -shm, so ours would be the deleted one as well.
      if (this.#sharesFile && holdsDeleted(`${path}-shm`)) {
        throw new Error('The database is locked: this process has another connection to a -wal that was deleted.');
      }
      return files;
    } catch (error) {
      // So that `connect` closes this anchor, after its own connection.
      this.#sharesFile = false;
      throw error;
    }
  }
}

/** Empties the `-wal`, so that it cannot be replayed over a file that is restored later. */
export function emptyWal(path: string, connection: Connection): void {
  // To a process that has lost its locks, one empty -wal looks like another, and its cache would seem up to date.
  if (processesUsing(`${path}-shm`).every((pid) => pid === process.pid)) {
    connection.run('PRAGMA wal_checkpoint(TRUNCATE)');
  }
}

/** False if another process has the file open. */
function convert(connection: Connection): boolean {
  try {
    connection.run('PRAGMA journal_mode = DELETE');
  } catch (error) {
    if (!isLocked(error)) throw error;
  }
  return !isInWalMode(connection);
}

function filesOf(path: string): string {
  return ['', '-wal', '-shm'].map((suffix) => identityOf(path + suffix)).join(' ');
}
