import { Socket } from 'node:net';
import { systemHost } from '../../runtime/host.js';
import type { Driver, Result, Session } from './driver.js';
import type { Hosts } from './hosts.js';
import type { Address } from './url.js';

/** Only for a login, which may wait long on a frozen server. An idle connection sends nothing. */
const KEEP_ALIVE_MS = 30_000;
const LEAST_IDLE_MS = 100;
const LEAST_PING_WAIT_MS = 50;
const PING = 'SELECT 1';

interface Events {
  lost(): void;
  /** `isLate` has become true. */
  late(): void;
}

/** The connection leads nowhere, though the server is well. The statement on it may or may not have run. */
export class SilentConnection extends Error {
  constructor() {
    super('The connection went silent while the server answers a new one, as when a firewall forgets it.');
  }
}

/**
 * One socket and its session. A firewall can forget it without telling either end. So one that has been idle is pinged
 * before a call, and if that is slow the call uses a new connection. When the reply to a statement is late, the server
 * is asked about this session through another. If it is idle there, a read is sent again and a write is given up.
 */
export class Connection {
  readonly begunAt = systemHost.monotonicMs();
  heardAt = 0;
  /** Whether a reply is late, and nobody has yet asked the server why. */
  isLate = false;
  /** Opened before another was lost, so perhaps to a server that we must leave. */
  outdated = false;
  /** Where it leads, or is trying to. */
  address: Address | undefined;
  readonly #timeoutMs: number;
  readonly #hosts: Hosts;
  readonly #events: Events;
  /** Each host that is tried gets a new one. */
  #socket: Socket | undefined;
  #session: Session | undefined;
  #destroyed = false;
  /** The quickest reply since the last ping was sent. */
  #roundTripMs = 0;
  #pending: { sql: string; reject(error: Error): void } | undefined;

  constructor(hosts: Hosts, timeoutMs: number, events: Events) {
    this.#hosts = hosts;
    this.#timeoutMs = timeoutMs;
    this.#events = events;
  }

  /** False while no machine has accepted the socket. */
  get accepted(): boolean {
    return this.#socket !== undefined && !this.#socket.connecting;
  }

  /** A ping costs a round trip. That must be little beside the idle time, and leave time for a new connection. */
  get needsPing(): boolean {
    const idleMs = systemHost.monotonicMs() - this.heardAt;
    return idleMs > Math.max(LEAST_IDLE_MS, 10 * this.#roundTripMs) && this.#roundTripMs < this.#timeoutMs / 8;
  }

  async open(driver: Driver): Promise<void> {
    const password = await driver.password();
    this.#session = await this.#hosts.firstToAdmit((address) => this.#logIn(driver, address, password));
  }

  query(sql: string, lockWaitMs?: number): Promise<Result> {
    return this.#send(sql, this.#timeoutMs / 3, lockWaitMs);
  }

  async ping(): Promise<void> {
    const lateMs = Math.max(LEAST_PING_WAIT_MS, 4 * this.#roundTripMs);
    this.#roundTripMs = Number.POSITIVE_INFINITY;
    await this.#send(PING, lateMs);
  }

  async stall(): Promise<string | undefined> {
    return this.#session?.stall?.();
  }

  /** Whether its late reply will never come. `fresh` is a connection that has just logged in. */
  async isSilent(fresh: Connection): Promise<boolean> {
    const pending = this.#pending;
    if (!this.isLate) return false;
    this.isLate = false;
    // A ping waits for nothing on the server, and a whole login has overtaken it.
    if (pending?.sql === PING) return true;

    const activity = this.#session?.activity;
    if (!activity) return false;
    const bytesRead = this.#socket?.bytesRead;
    const isIdle = async (): Promise<boolean> =>
      (await fresh.query(activity.idleSessions)).rows.some((row) => row.id === activity.id);
    // Asking twice gives a reply that was just sent the time to arrive.
    return (await isIdle()) && (await isIdle()) && this.#pending === pending && this.#socket?.bytesRead === bytesRead;
  }

  quit(): void {
    this.#session?.quit();
    this.destroy();
  }

  /** The statement that awaits its reply fails with `reason`, or else with the driver's error. */
  destroy(reason?: Error): void {
    if (reason) this.#pending?.reject(reason);
    this.#destroyed = true;
    this.#socket?.destroy();
  }

  async #logIn(driver: Driver, address: Address, password: string): Promise<Session> {
    if (this.#destroyed) throw new Error('The login was abandoned.');
    this.#socket?.destroy();

    const dialledAt = systemHost.monotonicMs();
    const socket = new Socket().setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS).unref();
    this.#socket = socket;
    this.address = address;
    const lost = (): void => {
      if (socket === this.#socket) this.#events.lost();
    };
    socket.on('error', lost).on('close', lost);

    const session = await driver.connect({ socket, address, password, lost });
    if (socket.destroyed) throw new Error('The server closed the connection.');
    socket.setKeepAlive(false);
    this.heardAt = systemHost.monotonicMs();
    // A login takes at least four round trips.
    this.#roundTripMs = (this.heardAt - dialledAt) / 4;
    return session;
  }

  async #send(sql: string, lateMs: number, lockWaitMs?: number): Promise<Result> {
    const session = this.#session;
    if (!session) throw new Error('The connection is not open.');
    const sentAt = systemHost.monotonicMs();
    let isAnswered = false;
    const noteLate = (): void => {
      if (isAnswered) return;
      this.isLate = true;
      this.#events.late();
    };
    // Timers run before sockets are read, so after a busy spell the reply may be waiting already.
    const cancel = systemHost.after(lateMs, () => void systemHost.turn().then(noteLate), 'background');

    try {
      const result = await new Promise<Result>((resolve, reject) => {
        this.#pending = { sql, reject };
        session.query(sql, lockWaitMs).then(resolve, reject);
      });
      this.heardAt = systemHost.monotonicMs();
      this.#roundTripMs = Math.min(this.#roundTripMs, this.heardAt - sentAt);
      return result;
    } finally {
      cancel();
      isAnswered = true;
      this.isLate = false;
      this.#pending = undefined;
    }
  }
}
