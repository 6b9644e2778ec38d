import type { Socket } from 'node:net';
import type { Document, MongoClient, ServerDescription } from 'mongodb';
import { MintError, messageOf } from '../../core/errors.js';
import type { StoreOptions } from '../../ledger/store.js';
import { systemHost } from '../../runtime/host.js';
import { Slots } from '../../runtime/slots.js';
import { currentPassword } from '../sql/password.js';
import type { Driver } from './driver.js';
import { closeAtOnce, stopMonitors, watchSockets } from './internals.js';
import type { MongoUrl } from './url.js';

const MAX_CONNECTIONS = 6;
/** Fewer than connections, or one would keep its locks while it waits for a connection, and be taken for dead. */
const MAX_TRANSACTIONS = 4;
/** How often each member is asked for its state, until one is primary. */
const LOOK_MS = 100;
/** Of `timeoutMs`. The search must end before the call does, or the call could not say what it found. */
const SEARCH_SHARE = 0.9;
const WRITABLE = ['RSPrimary', 'Mongos', 'LoadBalancer'];

const STANDALONE =
  'This MongoDB server is standalone, and idmint needs the transactions of a replica set. One member is enough: ' +
  'start mongod with --replSet rs0, and run rs.initiate() once in mongosh. Its data stays.';
const RENAMED =
  'The set gave these names for its members. If it has one member, as in a container, add directConnection=true.';

/** By this name, idmint tells its own transactions on a database from those of the application. */
export function appNameOf({ database }: MongoUrl, { scratch }: StoreOptions): string {
  return `idmint ${scratch ? `scratch ${scratch}` : 'store'} in ${database}`;
}

/**
 * One client of the driver, which serves for as long as one primary does. It finds that primary and then stops
 * watching the members, so nothing runs between calls, and nothing keeps the process alive. At the first sign of
 * trouble it is given up, and the next link searches anew, with a new look at DNS and a new password.
 */
export class Link {
  readonly begunAt = systemHost.monotonicMs();
  readonly client: Promise<MongoClient>;
  readonly transactions = new Slots(MAX_TRANSACTIONS);
  /** Those that were seen to exist. */
  readonly collections = new Set<string>();
  /** Whether it has ever reached a primary. */
  hasConnected = false;
  /** Whether it takes no more calls. */
  isRetired = false;
  readonly #options: StoreOptions;
  readonly #sockets = new Set<Socket>();
  #client: MongoClient | undefined;
  #members: ServerDescription[] = [];
  #calls = 0;
  #isClosed = false;
  #endSearch: (error: unknown) => void = () => undefined;

  constructor(driver: Driver, url: MongoUrl, options: StoreOptions) {
    this.#options = options;
    const giveUp = (): void => this.#close(noPrimary(this.#members, url));
    const cancel = systemHost.after(options.timeoutMs * SEARCH_SHARE, giveUp, 'background');

    this.client = new Promise<MongoClient>((resolve, reject) => {
      this.#endSearch = reject;
      this.#connect(driver, url).then(resolve, (error: unknown) => this.#close(error));
    }).finally(cancel);
  }

  /** Keeps it open for a call, even if it is retired meanwhile. Gives the function that ends this. */
  hold(): () => void {
    this.#calls++;
    return () => {
      if (--this.#calls === 0 && this.isRetired) this.close();
    };
  }

  /** The calls that hold it may finish, since to cut off a commit would leave a gap. */
  retire(): void {
    if (this.isRetired) return;
    this.isRetired = true;
    if (this.hasConnected) this.#options.onLost?.();
  }

  /** Sends nothing. The server forgets the link's sessions by itself. */
  close(): void {
    this.#close(new Error('The connection was closed.'));
  }

  #close(reason: unknown): void {
    this.isRetired = true;
    this.#isClosed = true;
    this.#endSearch(reason);
    for (const socket of this.#sockets) socket.destroy();
    // The driver may be in the middle of telling us something.
    queueMicrotask(() => this.#client && closeAtOnce(this.#client));
  }

  #lose(): void {
    if (!this.hasConnected || this.#isClosed) return;
    this.retire();
    this.close();
  }

  async #connect(driver: Driver, url: MongoUrl): Promise<MongoClient> {
    const password = await currentPassword(url.password, this.#options);
    if (this.#isClosed) throw new Error('The login was abandoned.');

    const client = newClient(driver, url, password, this.#options);
    this.#client = client;
    watchSockets(driver, client, (socket, isMonitor) => this.#adopt(socket, isMonitor));
    client.on('serverHeartbeatSucceeded', ({ reply }) => {
      if (isStandalone(reply)) this.#close(new MintError('INVALID_CONFIG', STANDALONE));
    });
    client.on('serverDescriptionChanged', ({ newDescription }) => {
      if (newDescription.type === 'Unknown') this.#lose();
    });

    // With directConnection, the driver is content with a member in any state.
    await Promise.all([this.#untilPrimary(client, url), client.connect()]);
    stopMonitors(client);
    if (!this.#members.some(isWritable)) throw noPrimary(this.#members, url);
    this.hasConnected = true;
    return client;
  }

  #untilPrimary(client: MongoClient, url: MongoUrl): Promise<void> {
    return new Promise((resolve, reject) => {
      client.on('topologyDescriptionChanged', ({ newDescription }) => {
        if (this.#isClosed) return this.close();

        this.#members = [...newDescription.servers.values()];
        if (this.#members.some(isWritable)) resolve();
        else if (this.#members.every(({ error }) => error)) reject(noPrimary(this.#members, url));
      });
    });
  }

  #adopt(socket: Socket, isMonitor: boolean): void {
    if (this.#isClosed) socket.destroy();
    this.#sockets.add(socket.unref().setKeepAlive(false));
    socket.on('close', () => {
      this.#sockets.delete(socket);
      if (!isMonitor) this.#lose();
    });
  }
}

function newClient(driver: Driver, url: MongoUrl, password: string, options: StoreOptions): MongoClient {
  return new driver.MongoClient(url.forDriver, {
    auth: url.user ? { username: url.user, password } : undefined,
    appName: appNameOf(url, options),
    // The server's default can be a single member, as in a set with an arbiter. The driver's own limit is 10 s.
    writeConcern: { w: 'majority', journal: true, wtimeoutMS: options.timeoutMs },
    // A number would lose digits above 2^53.
    useBigInt64: true,
    retryReads: false,
    retryWrites: false,
    maxPoolSize: MAX_CONNECTIONS,
    serverMonitoringMode: 'poll',
    heartbeatFrequencyMS: LOOK_MS,
    minHeartbeatFrequencyMS: LOOK_MS,
    connectTimeoutMS: options.timeoutMs,
    // Calls have deadlines of their own.
    serverSelectionTimeoutMS: 0,
  });
}

const isWritable = ({ type }: ServerDescription): boolean => WRITABLE.includes(type);
const isStandalone = (hello: Document): boolean => !hello.setName && !hello.isreplicaset && hello.msg !== 'isdbgrid';

function noPrimary(members: ServerDescription[], { label }: MongoUrl): Error {
  if (members.length === 0) {
    return new Error("No member of the replica set was found. Check the URL's hosts and its option replicaSet.");
  }

  const states = members.map((member) => `${member.address}: ${stateOf(member)}.`);
  const isInUrl = ({ hostAddress: { host = '' } }: ServerDescription): boolean => label.toLowerCase().includes(host);
  const areRenamed = label.startsWith('mongodb:') && !members.some(isInUrl);
  return new Error(['No primary was found.', ...states, ...(areRenamed ? [RENAMED] : [])].join(' '));
}

function stateOf({ type, error }: ServerDescription): string {
  if (error) return messageOf(error).replace(/\.$/, '');
  if (type === 'RSGhost') return 'in no replica set yet, as before rs.initiate()';
  return type === 'Unknown' ? 'no answer' : `not primary (${type})`;
}
