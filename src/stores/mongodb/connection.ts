import type { ClientSession, Db, Document, FindOptions } from 'mongodb';
import { hasCode, MintError } from '../../core/errors.js';
import type { StoreOptions } from '../../ledger/store.js';
import { deadline, sleep } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';
import type { Driver } from './driver.js';
import { explained, serverCode } from './errors.js';
import { Link } from './link.js';
import type { MongoUrl } from './url.js';

/** Of `timeoutMs`, up to a limit: a reply that takes longer may never come, as from a primary that is cut off. */
const LATE_SHARE = 1 / 3;
const MOST_LATE_MS = 5000;
const RECONNECT_STEP_MS = 20;

export interface Stored extends Document {
  _id: string;
}

/** One try at a call, on one link. */
export class Attempt {
  readonly db: Db;
  readonly link: Link;
  /** False while a commit's outcome is unknown. Nothing else that is sent can take effect twice. */
  isRepeatable = true;
  readonly #lateMs: number | undefined;
  readonly #isOver: () => boolean;

  constructor(link: Link, db: Db, lateMs: number | undefined, isOver: () => boolean) {
    this.link = link;
    this.db = db;
    this.#lateMs = lateMs;
    this.#isOver = isOver;
  }

  /** One exchange with the server. */
  async ask<T>(send: () => Promise<T>): Promise<T> {
    if (this.#isOver()) throw new Error('The call has ended.');
    return this.#lateMs && this.isRepeatable ? deadline(systemHost, this.#lateMs, send()) : send();
  }

  command(command: Document, session?: ClientSession): Promise<Document> {
    return this.ask(() => this.db.command(command, { session, useBigInt64: true }));
  }

  admin(command: Document): Promise<Document> {
    return this.ask(() => this.db.admin().command(command));
  }

  find(collection: string, filter: Document, options: FindOptions): Promise<Stored[]> {
    return this.ask(() => this.db.collection<Stored>(collection).find(filter, options).toArray());
  }

  async now(): Promise<Date> {
    return (await this.admin({ hello: 1 })).localTime;
  }

  listCollections(prefix: string): Promise<string[]> {
    return this.#collections({ $regex: `^${prefix}(records|counters_\\d+)$` });
  }

  /** A write would create it, and a mistyped database with it. */
  async requireCollection(name: string): Promise<void> {
    if ((await this.#collections(name)).length === 0) throw new Error(`The collection ${name} does not exist.`);
  }

  async #collections(name: string | Document): Promise<string[]> {
    const found = await this.ask(() => this.db.listCollections({ name }, { nameOnly: false }).toArray());
    const collated = found.find(({ options }) => options?.collation);
    if (collated) {
      const wayOut = 'Copy its documents to a collection without one, and give that its name.';
      const fault = `The collection ${collated.name} has a collation, under which two names can be equal.`;
      throw new MintError('INVALID_CONFIG', `${fault} ${wayOut}`);
    }

    for (const { name } of found) this.link.collections.add(name);
    return found.map(({ name }) => name);
  }
}

interface Call {
  calledAt: number;
  isOver: boolean;
  /** Gives up the link that it waits on. */
  abandon?: () => void;
}

/** Runs calls on the present link, and again on a new one if that is lost before they could have written. */
export class Connection {
  readonly #driver: Driver;
  readonly #url: MongoUrl;
  readonly #options: StoreOptions;
  /** The links that are open, or may be: the present one, and those that calls still hold. */
  readonly #held = new Map<Call, Link>();
  #link: Link | undefined;
  #closed = false;

  constructor(driver: Driver, url: MongoUrl, options: StoreOptions) {
    this.#driver = driver;
    this.#url = url;
    this.#options = options;
  }

  /** Only the deadline keeps the process alive. */
  async run<T>(work: (attempt: Attempt) => Promise<T>): Promise<T> {
    const call: Call = { calledAt: systemHost.monotonicMs(), isOver: false };
    try {
      return await deadline(systemHost, this.#options.timeoutMs, this.#serve(call, work));
    } catch (error) {
      call.isOver = true;
      call.abandon?.();
      throw this.#closed ? closed() : explained(error);
    }
  }

  close(): void {
    this.#closed = true;
    for (const link of [this.#link, ...this.#held.values()]) link?.close();
  }

  async #serve<T>(call: Call, work: (attempt: Attempt) => Promise<T>): Promise<T> {
    // Only the first link is left for being late. If the next is late too, the server is slow, and gets all the time.
    let lateMs: number | undefined = Math.min(this.#options.timeoutMs * LATE_SHARE, MOST_LATE_MS);

    for (let losses = 0; ; losses++) {
      const { link, release } = this.#lend(call);
      let attempt: Attempt | undefined;
      try {
        attempt = new Attempt(link, (await link.client).db(this.#url.database), lateMs, () => call.isOver);
        return await work(attempt);
      } catch (error) {
        if (isOfTheLink(error)) link.retire();
        // A search that began before this call may have missed a server that is there now.
        const mayRepeat = attempt ? attempt.isRepeatable && link.isRetired : link.begunAt < call.calledAt;
        if (!mayRepeat || call.isOver) throw error;
      } finally {
        release();
      }

      lateMs = undefined;
      if (losses > 0) await sleep(systemHost, losses * RECONNECT_STEP_MS);
    }
  }

  #lend(call: Call): { link: Link; release(): void } {
    if (this.#closed || call.isOver) throw closed();
    if (!this.#link || this.#link.isRetired) this.#link = new Link(this.#driver, this.#url, this.#options);

    const link = this.#link;
    const letGo = link.hold();
    const release = (): void => {
      call.abandon = undefined;
      if (this.#held.delete(call)) letGo();
    };
    this.#held.set(call, link);
    call.abandon = () => {
      if (link.hasConnected) link.retire();
      release();
    };
    return { link, release };
  }
}

/** A late reply, or any failure of the driver's that is not the server's own answer. */
function isOfTheLink(error: unknown): boolean {
  if (error instanceof MintError) return hasCode(error, 'STORE_UNAVAILABLE');
  return error instanceof Error && error.name.startsWith('Mongo') && serverCode(error) === undefined;
}

function closed(): Error {
  return new Error('The store is closed.');
}
