import { Socket } from 'node:net';
import { systemHost } from '../../runtime/host.js';
import type { Driver, Result, Session } from './driver.js';
import type { Hosts } from './hosts.js';
import type { Address } from './url.js';

/** Only for a login, which may wait long on a frozen server. An idle connection sends nothing. */
const KEEP_ALIVE_MS = 30_000;
/** A connection that spoke this recently is used without a probe. */
const TRUSTED_MS = 100;
const LEAST_PROBE_WAIT_MS = 50;
const ROUND_TRIPS_A_LOGIN = 4;

export interface ConnectionEvents {
  lost(connection: Connection): void;
  /** A reply is late enough to ask whether the connection still leads anywhere. */
  overdue(): void;
}

/** A statement that awaits its reply. */
interface Request {
  reject(error: Error): void;
  /** Set once the reply is overdue: how much the socket had read by then. */
  bytesWhenOverdue?: number;
}

/** The connection leads nowhere, though the server is well. The statement on it may or may not have run. */
export class Forgotten extends Error {
  constructor() {
    super('The connection went silent while the server answers a new one, as when a firewall forgets it.');
  }
}

/** One socket and its session, with what it takes to tell a dead one from a slow one. */
export class Connection {
  readonly begunAt = systemHost.monotonicMs();
  /** How long it took to connect and log in. */
  loginMs = 0;
  /** The quickest reply since the last probe began. */
  roundTripMs = 0;
  heardAt = 0;
  /** Opened before another was lost, so perhaps to a server that we must leave. */
  outdated = false;
  /** Where it leads, or is trying to. */
  address: Address | undefined;
  readonly #hosts: Hosts;
  readonly #timeoutMs: number;
  readonly #events: ConnectionEvents;
  /** Each host that is tried gets a new one. */
  #socket: Socket | undefined;
  #dialledAt = 0;
  #destroyed = false;
  #session: Session | undefined;
  #request: Request | undefined;

  constructor(hosts: Hosts, timeoutMs: number, events: ConnectionEvents) {
    this.#hosts = hosts;
    this.#timeoutMs = timeoutMs;
    this.#events = events;
  }

  /** False while no machine has accepted the socket. */
  get accepted(): boolean {
    return this.#socket !== undefined && !this.#socket.connecting;
  }

  get overdue(): boolean {
    return this.#request?.bytesWhenOverdue !== undefined;
  }

  /** A probe costs a round trip. That must be little beside the idle time, and leave time for a new connection. */
  get needsProbe(): boolean {
    const idleMs = systemHost.monotonicMs() - this.heardAt;
    return idleMs > Math.max(TRUSTED_MS, 10 * this.roundTripMs) && this.roundTripMs < this.#timeoutMs / 8;
  }

  async open(driver: Driver): Promise<void> {
    const password = await driver.password();
    this.#session = await this.#hosts.firstToAdmit((address) => this.#logIn(driver, address, password));

    this.heardAt = systemHost.monotonicMs();
    this.loginMs = this.heardAt - this.#dialledAt;
    this.roundTripMs = this.loginMs / ROUND_TRIPS_A_LOGIN;
  }

  query(sql: string): Promise<Result> {
    return this.#send(sql, this.#timeoutMs / 3);
  }

  async probe(): Promise<void> {
    const sentAt = systemHost.monotonicMs();
    await this.#send('SELECT 1', Math.max(LEAST_PROBE_WAIT_MS, 4 * this.roundTripMs));
    this.roundTripMs = this.heardAt - sentAt;
  }

  async stall(): Promise<string | undefined> {
    return this.#session?.stall?.();
  }

  /**
   * Whether the server, asked through `fresh`, has this session idle while its reply stays overdue. It is asked
   * twice, which gives a reply that was just sent the time to arrive.
   */
  async isForgotten(fresh: Connection): Promise<boolean> {
    const request = this.#request;
    const bytes = request?.bytesWhenOverdue;
    const activity = this.#session?.activity;
    if (!request || !activity) return false;

    const { id, idleSessions } = activity;
    const isIdle = async (): Promise<boolean> => (await fresh.query(idleSessions)).rows.some((row) => row.id === id);
    return (await isIdle()) && (await isIdle()) && this.#request === request && this.#socket?.bytesRead === bytes;
  }

  /** Its reply is late for some other reason than the connection. */
  excuse(): void {
    if (this.#request) this.#request.bytesWhenOverdue = undefined;
  }

  /** Fails the statement that awaits its reply. */
  giveUp(): void {
    this.#request?.reject(new Forgotten());
  }

  quit(): void {
    this.#session?.quit();
    this.destroy();
  }

  destroy(): void {
    this.#destroyed = true;
    this.#socket?.destroy();
  }

  async #logIn(driver: Driver, address: Address, password: string): Promise<Session> {
    if (this.#destroyed) throw new Error('The login was abandoned.');
    this.#socket?.destroy();

    const socket = new Socket().setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS).unref();
    this.#socket = socket;
    this.#dialledAt = systemHost.monotonicMs();
    this.address = address;

    const lost = (): void => {
      if (socket === this.#socket) this.#events.lost(this);
    };
    const session = await driver.connect({
      socket: socket.on('error', lost).on('close', lost),
      address,
      password,
      lost,
    });
    if (socket.destroyed) throw new Error('The server closed the connection.');
    socket.setKeepAlive(false);
    return session;
  }

  async #send(sql: string, patienceMs: number): Promise<Result> {
    const sentAt = systemHost.monotonicMs();
    let cancel = (): void => {};
    try {
      const result = await new Promise<Result>((resolve, reject) => {
        if (!this.#session) throw new Error('The connection is not open.');
        const request: Request = { reject };
        this.#request = request;
        // Timers run before sockets are read, so after a busy spell the reply may be waiting already.
        cancel = systemHost.after(
          patienceMs,
          () => void systemHost.turn().then(() => this.#doubt(request)),
          'background',
        );
        this.#session.query(sql).then(resolve, reject);
      });
      this.heardAt = systemHost.monotonicMs();
      this.roundTripMs = Math.min(this.roundTripMs, this.heardAt - sentAt);
      return result;
    } finally {
      cancel();
      this.#request = undefined;
    }
  }

  #doubt(request: Request): void {
    if (request !== this.#request) return;
    request.bytesWhenOverdue = this.#socket?.bytesRead;
    this.#events.overdue();
  }
}
