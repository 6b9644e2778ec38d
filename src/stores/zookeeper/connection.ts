import type { StoreOptions } from '../../ledger/store.js';
import { deadline, systemHost } from '../../minting/host.js';
import { Session } from './session.js';
import type { Address, ZooKeeperUrl } from './url.js';

const MAX_HEAD_START_MS = 500;

/** Keeps one session with an ensemble, and replaces it after any doubt. */
export class ZooKeeperConnection {
  readonly #url: ZooKeeperUrl;
  readonly #options: StoreOptions;
  /** The one in use, or those that race to become it. */
  readonly #sessions = new Set<Session>();
  #current: Session | undefined;
  #connecting: Promise<Session> | undefined;
  #nextHost: number;
  #closed = false;

  constructor(url: ZooKeeperUrl, options: StoreOptions) {
    this.#url = url;
    this.#options = options;
    this.#nextHost = Math.floor(systemHost.random() * url.hosts.length);
  }

  /** Runs one call of the store on one session. At the deadline that session ends, and with it all further sending. */
  async call<T>(work: (session: Session) => Promise<T>): Promise<T> {
    if (this.#closed) throw closedError();
    let session: Session | undefined;
    let settled = false;
    let abandoned = false;
    const run = async (): Promise<T> => {
      try {
        session = this.#current ?? (await this.#connect());
        if (abandoned) throw new Error('The session came too late.');
        return await work(session);
      } finally {
        settled = true;
      }
    };
    try {
      return await deadline(systemHost, this.#options.timeoutMs, run(), 'ZooKeeper');
    } catch (error) {
      abandoned = true;
      if (!settled) session?.end(error as Error);
      throw error;
    }
  }

  close(): void {
    this.#closed = true;
    for (const session of this.#sessions) session.end(closedError());
  }

  #connect(): Promise<Session> {
    this.#connecting ??= this.#race().finally(() => {
      this.#connecting = undefined;
    });
    return this.#connecting;
  }

  /** Tries each host once. The next starts when one fails or has had its head start, and the first session wins. */
  async #race(): Promise<Session> {
    const { hosts, credentials } = this.#url;
    const { timeoutMs } = this.#options;
    const headStartMs = Math.min(MAX_HEAD_START_MS, timeoutMs / (2 * hosts.length));
    let cancel = (): void => {};
    let over = false;
    const race = new Promise<Session>((resolve, reject) => {
      let started = 0;
      let failed = 0;
      const start = (): void => {
        cancel();
        if (this.#closed) reject(closedError());
        if (this.#closed || over || started === hosts.length) return;
        started++;
        const address = hosts[this.#nextHost++ % hosts.length] as Address;
        const session = new Session(address, credentials, (ended) => this.#forget(ended));
        this.#sessions.add(session);
        cancel = systemHost.after(headStartMs, start, false);
        session.opened.then(
          () => resolve(session),
          (error: unknown) => (++failed === hosts.length ? reject(error) : start()),
        );
      };
      start();
    });
    try {
      const winner = await deadline(systemHost, timeoutMs, race, 'ZooKeeper');
      if (this.#sessions.has(winner)) this.#current = winner;
      return winner;
    } finally {
      over = true;
      cancel();
      for (const session of this.#sessions) if (session !== this.#current) session.end(new Error('Not needed.'));
    }
  }

  #forget(session: Session): void {
    this.#sessions.delete(session);
    if (session !== this.#current) return;
    this.#current = undefined;
    if (!this.#closed) this.#options.onLost?.();
  }
}

function closedError(): Error {
  return new Error('The store is closed.');
}
