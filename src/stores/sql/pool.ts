import { Socket } from 'node:net';
import { MintError, messageOf } from '../../core/errors.js';
import type { StoreOptions } from '../../ledger/store.js';
import { deadline, sleep } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';
import type { Driver, Fault, Query, Session } from './driver.js';

const MAX_CONNECTIONS = 4;
const SPARE_CONNECTION_MS = 10_000;
const KEEP_ALIVE_MS = 30_000;

const WAYS_OUT: Partial<Record<Fault, string>> = {
  login: 'Check the user and the password, which must be percent-encoded, and whether the server demands TLS.',
  database: 'Create the database, or name another in the URL.',
  rights: 'Grant the user that right, or create the tables by hand as docs/stores.md shows.',
  tls: "Check the URL's TLS options against the server and its certificate.",
};

interface Connection {
  socket: Socket;
  opening: Promise<Session>;
  session?: Session;
  /** Opened before another was lost, so perhaps to a server that we must leave. */
  suspect?: boolean;
}

interface Call {
  row: string | undefined;
  expiresAt: number;
  start?: () => void;
  connection?: Connection;
}

/** A few connections, opened on demand. Only a call's deadline keeps the process alive. */
export class Pool {
  readonly #driver: Driver;
  readonly #options: StoreOptions;
  readonly #connections = new Set<Connection>();
  readonly #idle: Connection[] = [];
  readonly #waiting = new Set<Call>();
  readonly #running = new Set<Call>();
  #cancelTrim: (() => void) | undefined;
  #closed = false;

  constructor(driver: Driver, options: StoreOptions) {
    this.#driver = driver;
    this.#options = options;
  }

  /**
   * Runs `work` on one connection, with one deadline for both. Calls that name the same `row` take turns, so that a
   * locked row ties up one connection only.
   */
  async run<T>(work: (query: Query) => Promise<T>, row?: string): Promise<T> {
    const { timeoutMs } = this.#options;
    const call: Call = { row, expiresAt: systemHost.monotonicMs() + timeoutMs };
    try {
      return await deadline(systemHost, timeoutMs, this.#serve(call, work));
    } catch (error) {
      if (call.connection) this.#lose(call.connection);
      throw this.#explained(error);
    } finally {
      this.#release(call);
    }
  }

  close(): void {
    this.#closed = true;
    this.#cancelTrim?.();
    this.#closeIdle(this.#idle.length);
    for (const connection of this.#connections) this.#destroy(connection);
    for (const call of this.#waiting) call.start?.();
    this.#waiting.clear();
  }

  async #serve<T>(call: Call, work: (query: Query) => Promise<T>): Promise<T> {
    if (!this.#closed) {
      await new Promise<void>((resolve) => {
        call.start = resolve;
        this.#waiting.add(call);
        this.#dispatch();
      });
    }
    if (!call.connection) throw new Error('The store is closed.');
    const session = await call.connection.opening;
    return work(async (sql) => {
      for (let attempt = 1; systemHost.monotonicMs() < call.expiresAt; attempt++) {
        try {
          return await session.query(sql);
        } catch (error) {
          if (this.#driver.fault(error) !== 'rolled back') throw error;
        }
        await sleep(systemHost, attempt * systemHost.random());
      }
      throw new MintError('STORE_UNAVAILABLE', `The store did not answer within ${this.#options.timeoutMs} ms.`);
    });
  }

  #dispatch(): void {
    const now = systemHost.monotonicMs();
    const busyRows = [...this.#running].map((call) => call.row);
    for (const call of this.#waiting) {
      if (this.#running.size === MAX_CONNECTIONS) return;
      if (call.expiresAt <= now || (call.row && busyRows.includes(call.row))) continue;
      this.#waiting.delete(call);
      this.#running.add(call);
      busyRows.push(call.row);
      call.connection = this.#idle.pop() ?? this.#open();
      call.start?.();
    }
  }

  #release(call: Call): void {
    this.#waiting.delete(call);
    const { connection } = call;
    if (!connection) return;
    this.#running.delete(call);
    if (connection.suspect) this.#destroy(connection);
    if (this.#connections.has(connection)) this.#idle.push(connection);
    this.#dispatch();
    if (this.#idle.length < 2) return;
    // One stays open, as its loss is how we learn of a restart.
    const trim = (): void => {
      this.#cancelTrim = undefined;
      this.#closeIdle(this.#idle.length - 1);
    };
    this.#cancelTrim ??= systemHost.after(SPARE_CONNECTION_MS, trim, false);
  }

  #open(): Connection {
    const lost = (): void => this.#lose(connection);
    const socket = new Socket().setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS).unref();
    const connection: Connection = {
      socket: socket.on('error', lost).on('close', lost),
      opening: this.#driver.connect(socket, lost).then((session) => {
        connection.session = session;
        return session;
      }),
    };
    this.#connections.add(connection);
    return connection;
  }

  /** The others go too: they may lead to a demoted primary, or be dead without a word. */
  #lose(connection: Connection): void {
    if (!this.#destroy(connection) || !connection.session) return;
    const index = this.#idle.indexOf(connection);
    if (index >= 0) this.#idle.splice(index, 1);
    this.#closeIdle(this.#idle.length);
    for (const other of this.#connections) other.suspect = true;
    this.#options.onLost?.();
  }

  #closeIdle(count: number): void {
    for (const connection of this.#idle.splice(0, count)) {
      connection.session?.quit();
      this.#destroy(connection);
    }
  }

  #destroy(connection: Connection): boolean {
    connection.socket.destroy();
    return this.#connections.delete(connection);
  }

  /** A driver's error is not passed on, even as a cause: it can carry the statement, and so a key's secret. */
  #explained(error: unknown): Error {
    if (error instanceof MintError) return error;
    if (this.#closed) return new Error('The store is closed.');
    const fault = this.#driver.fault(error);
    const wayOut = fault && WAYS_OUT[fault];
    const message = messageOf(error);
    return wayOut
      ? new MintError('INVALID_CONFIG', `${message.replace(/[.:\s]+$/, '')}. ${wayOut}`)
      : new Error(message);
  }
}
