import { closed } from '../core/errors.js';
import { readName } from '../core/keys/names.js';
import { Calls, type KeyFormat } from '../minting/calls.js';
import { newContext } from '../minting/context.js';
import { Pacer } from '../minting/pacer.js';
import { inParallel } from '../runtime/async.js';
import { type Host, systemHost } from '../runtime/host.js';
import type { Settings } from './options.js';
import { type ClientParts, newParts } from './parts.js';
import type { RemoteKey } from './remote-key.js';
import { Servers } from './servers.js';
import { Watch } from './watch.js';

/** Calls that gather for one of its turns were made in one tick, and so in workerd by one request. */
const TICK_HOST: Host = { ...systemHost, turn: () => Promise.resolve() };

/** What `connect` returns. Its fields are private, so that logging a client does not print its token. */
export class RemoteMint extends Calls<RemoteKey> {
  readonly #parts: ClientParts;
  readonly #watch: Watch;
  #closed = false;

  constructor(settings: Settings) {
    const { timeoutMs, background } = settings;
    const host = background ? systemHost : TICK_HOST;
    const context = newContext({ host, background, timeoutMs, refill: () => this.#refill() });
    // The pacer is there to give the event loop a real turn, which `TICK_HOST` does not.
    context.pacer = new Pacer(systemHost, background);
    const parts = newParts(new Servers(settings, systemHost), context);
    const watch = new Watch(parts);
    super(watch.keys, context);
    this.#parts = parts;
    this.#watch = watch;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#watch.close();
    this.#parts.leases.close();
    this.#parts.servers.close();
  }

  protected withKey<T>(name: string, work: (key: RemoteKey) => Promise<T>): Promise<T> {
    const key = this.#watch.keys.get(name);
    return key ? work(key) : this.#call(name, work);
  }

  protected withFreshKey<T>(name: string, work: (key: RemoteKey) => Promise<T>): Promise<T> {
    return this.#call(name, async (key) => {
      await key.freshness?.ensure();
      return work(key);
    });
  }

  protected formatOf(name: string): Promise<KeyFormat> {
    return this.#call(name, async (key) => key);
  }

  protected requireOpen(): void {
    if (this.#closed) throw closed();
  }

  protected dropAfterSnapshot(): void {
    const { servers, leases, clock } = this.#parts;
    for (const part of [servers, leases, clock]) part.afterSnapshot();
    for (const key of this.#watch.keys.all()) key.afterSnapshot();
  }

  async #refill(): Promise<void> {
    // News that came later could drop the ranges that have just been fetched.
    if (this.#parts.context.background) await this.#watch.checkAll();
    await inParallel(this.#watch.keys.all(), 32, async ({ freshness, fills }) => {
      await freshness?.ensure();
      await fills.repeat();
    });
  }

  /** Learning the key and using it share one `timeoutMs`. */
  #call<T>(name: string, work: (key: RemoteKey) => Promise<T>): Promise<T> {
    const { host, timeoutMs } = this.#parts.context;
    return new Promise((resolve, reject) => {
      this.requireOpen();
      readName(name);
      let waiting = true;
      const expire = (): void => {
        waiting = false;
        reject(this.#parts.servers.timedOut(name));
      };
      const cancel = host.after(timeoutMs, expire, 'foreground');
      this.#watch
        .find(name, () => waiting)
        .then(async (key) => {
          if (key.clash) throw key.clash;
          if (waiting) resolve(await work(key));
        })
        .catch(reject)
        .finally(cancel);
    });
  }
}
