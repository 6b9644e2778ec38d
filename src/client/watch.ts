import { closed, hasCode, MintError } from '../core/errors.js';
import { MAX_WATCHED } from '../core/protocol.js';
import type { Context } from '../minting/context.js';
import { KeysInUse } from '../minting/keys-in-use.js';
import { fetchNews, type News, type Occasion } from './news.js';
import type { ClientParts } from './parts.js';
import { RemoteKey } from './remote-key.js';
import type { Servers } from './servers.js';

/** A server learns of a change within 1.5 s, and a client must within 5 s, even past a server that hangs. */
const POLL_MS = 1000;

/** The keys that a client uses: it learns each on first use, and then polls for changes to all of them, if it may. */
export class Watch {
  readonly keys = new KeysInUse<RemoteKey>();
  readonly #parts: ClientParts;
  readonly #servers: Servers;
  readonly #context: Context;
  /** The names first used in this turn of the event loop, which share a request. */
  #gathering: { names: Set<string>; news: Promise<News> } | undefined;
  #cancelPoll: (() => void) | undefined;
  #closed = false;

  constructor(parts: ClientParts) {
    this.#parts = parts;
    this.#servers = parts.servers;
    this.#context = parts.context;
  }

  /** It tries until `isWanted` says that the caller has gone. */
  async find(name: string, isWanted: () => boolean): Promise<RemoteKey> {
    for (let failures = 1; ; failures++) {
      try {
        return this.keys.get(name) ?? this.#wire(name, await this.#lookUp(name));
      } catch (error) {
        if (!hasCode(error, 'STORE_UNAVAILABLE') || !isWanted()) throw error;
      }
      await this.#servers.pause(failures);
    }
  }

  /** Asks for news of all the keys in use now. It never rejects: with no server to ask, a client mints on. */
  async checkAll(): Promise<void> {
    const names = this.keys.names();
    const requests: Promise<News>[] = [];
    while (names.length > 0) requests.push(this.#hear(names.splice(0, MAX_WATCHED), 'poll'));
    await Promise.allSettled(requests);
  }

  close(): void {
    this.#closed = true;
    this.#cancelPoll?.();
    const error = closed();
    for (const key of this.keys.all()) key.stop(error);
  }

  #lookUp(name: string): Promise<News> {
    if (!this.#gathering || this.#gathering.names.size === MAX_WATCHED) {
      const names = new Set<string>();
      const news = this.#context.host.turn().then(() => {
        if (this.#gathering?.names === names) this.#gathering = undefined;
        return this.#hear([...names], 'lookup');
      });
      this.#gathering = { names, news };
    }
    this.#gathering.names.add(name);
    return this.#gathering.news;
  }

  #wire(name: string, { keys }: News): RemoteKey {
    const news = keys.get(name);
    if (this.#closed) throw closed();
    if (!news || news instanceof MintError) throw news;
    const key = this.keys.get(name) ?? new RemoteKey(name, news, this.#parts, () => this.#lookUp(name));
    this.keys.add(name, key);
    if (this.#context.background && !this.#cancelPoll) this.#schedulePoll();
    return key;
  }

  /** Fetches news, and applies it to the keys in use. */
  async #hear(names: string[], occasion: Occasion): Promise<News> {
    const news = await fetchNews(this.#servers, names, occasion);
    if (this.#closed) throw closed();

    const { requests, leases, clock } = this.#parts;
    if (news.nowMs === undefined) requests.oldServer.note();
    else clock.hear(news.nowMs);
    requests.oldServer.endIfDue();

    const hasStoreChanged = leases.hear(news.stores);
    for (const [name, entry] of news.keys) {
      const key = this.keys.get(name);
      if (!(entry instanceof MintError)) key?.follow(entry);
      else if (hasCode(entry, 'UNKNOWN_KEY', 'FORBIDDEN', 'UNAUTHORIZED')) key?.disown();
      else if (hasCode(entry, 'KEY_CONFLICT')) key?.refuse(entry);
      else if (hasStoreChanged) key?.dropAll();
    }
    return news;
  }

  #schedulePoll(): void {
    if (this.#closed) return;
    this.#cancelPoll = this.#context.host.after(POLL_MS, () => void this.#poll(), 'background');
  }

  async #poll(): Promise<void> {
    await this.checkAll();
    this.#schedulePoll();
  }
}
