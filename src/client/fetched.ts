import { readCount, readScope, refuseParams, requireText } from '../core/arguments.js';
import type { MintError } from '../core/errors.js';
import { readMap } from '../core/fields.js';
import type { Definition } from '../core/keys/definition.js';
import { has } from '../core/keys/kinds.js';
import type { Template } from '../core/template/template.js';
import type { Id, IdFormat, SyncIdGenerator } from '../core/types/api.js';
import type { Context } from '../minting/context.js';
import { requireSafe } from '../minting/cursor.js';
import { cannotHold, notHeld, ON_DEMAND_ADVICE } from '../minting/not-held.js';
import { Slots } from '../runtime/slots.js';
import { published } from '../runtime/tracing.js';
import { Merger, type MergerParts } from './merger.js';
import type { Servers } from './servers.js';
import type { Stock } from './stock.js';

/** The most that a server gives in one reply. */
const MAX_COUNT = 100_000;
/** A call for more gets requests of its own, so that others neither wait for it nor fail with it. */
const MOST_SHARED = 1000;
/** Each scope needs a request of its own, and each request under way a socket. Thousands would exhaust both ends. */
const MOST_REQUESTS = 128;
const NEVER_HELD = 'A client holds only sequences that are neither strict nor scoped. Use await next() or take().';

export interface FetchedParts {
  key: string;
  definition: Definition;
  template: Template | undefined;
  stock: Stock | undefined;
  servers: Servers;
  context: Context;
}

/**
 * A key whose IDs are fetched when callers ask for them. Those that carry a time, must rise across processes or have a
 * scope are never held. With `background: false`, a plain sequence is fetched too, into its `stock`.
 */
export class FetchedMinter {
  readonly #parts: FetchedParts;
  /** By query, while they take callers. */
  readonly #mergers = new Map<string, Merger>();
  readonly #requests: Slots;
  #halted: MintError | undefined;

  constructor(parts: FetchedParts) {
    this.#parts = parts;
    // In a Worker, no request may wait for another's fetch.
    this.#requests = new Slots(parts.context.background ? MOST_REQUESTS : Number.POSITIVE_INFINITY);
  }

  generator(as: IdFormat, params: unknown, scope?: string): SyncIdGenerator<Id> {
    const { key, definition, template, stock, context } = this.#parts;
    if (!has(definition, 'numbers')) requireText(key, as);
    if (template) template.bind(params, scope);
    else {
      refuseParams(key, params);
      readScope(definition, scope);
    }

    const query = queryOf(params, scope);
    const take = async (count: number): Promise<Id[]> => {
      const snapshots = context.snapshots.count;
      const ids = await this.#take(readCount(count), query);
      // Some of them may have been in memory when a snapshot was taken, and so be in every copy of it.
      return snapshots === context.snapshots.count ? inFormat(ids, as) : take(count);
    };
    const tryNext = (): Id | undefined => inFormat(this.#tryTake(1) ?? [], as)[0];
    return {
      tryNext,
      nextSync: () => tryNext() ?? notHeld(key, stock ? ON_DEMAND_ADVICE : NEVER_HELD),
      next: async () => (await take(1))[0] as Id,
      take,
    };
  }

  async fill(): Promise<void> {
    const { stock, context } = this.#parts;
    if (this.#halted) throw this.#halted;
    if (!stock) return;

    const fetch: MergerParts['fetch'] = (count, isWanted) => stock.fill(count, isWanted).then(() => []);
    await new Merger({ ...this.#parts, fetch }).take(1, context.timeoutMs);
  }

  async hold(): Promise<void> {
    throw cannotHold(this.#parts.key, `is fetched for each call. ${NEVER_HELD}`);
  }

  /** Fails later calls with `error`. Those that wait get the server's answer. */
  halt(error: MintError | undefined): void {
    this.#halted = error;
  }

  #tryTake(count: number): string[] | undefined {
    if (this.#halted) throw this.#halted;
    return this.#parts.stock?.tryTake(count);
  }

  #take(count: number, query: string): string[] | Promise<string[]> {
    const held = this.#tryTake(count);
    if (held) return this.#parts.context.pacer.overdue()?.then(() => held) ?? held;

    const fetching = count > MOST_SHARED ? this.#takeAlone(count, query) : this.#takeShared(count, query);
    return published('wait', this.#parts.key, count, fetching);
  }

  #takeShared(count: number, query: string): Promise<string[]> {
    const merger = this.#mergers.get(query) ?? this.#merger(query, () => this.#mergers.delete(query));
    this.#mergers.set(query, merger);
    return merger.take(count, this.#parts.context.timeoutMs);
  }

  async #takeAlone(count: number, query: string): Promise<string[]> {
    const { host, timeoutMs } = this.#parts.context;
    const until = host.monotonicMs() + timeoutMs;
    const merger = this.#merger(query);
    let ids: string[] = [];
    while (ids.length < count) {
      const leftMs = Math.max(0, until - host.monotonicMs());
      ids = ids.concat(await merger.take(Math.min(count - ids.length, MAX_COUNT), leftMs));
    }
    return ids;
  }

  #merger(query: string, onFull?: () => void): Merger {
    const { key, servers, stock } = this.#parts;
    const fetch: MergerParts['fetch'] = (count, isWanted) => {
      if (stock) return stock.take(count, isWanted);
      const path = `/v1/ids/${encodeURIComponent(key)}?count=${count}${query}`;
      const read = (reply: unknown): string[] => readIds(reply, count);
      return this.#requests.run(async () => (isWanted() ? servers.post({ path, read }) : []));
    };
    return new Merger({ ...this.#parts, fetch, onFull });
  }
}

function readIds(reply: unknown, count: number): string[] {
  const { ids } = Object(reply);
  if (Array.isArray(ids) && ids.length === count && ids.every((id) => typeof id === 'string')) return ids;
  throw new Error(`its reply does not hold the ${count} IDs asked for`);
}

/** The same for calls that can share a request. */
function queryOf(params: unknown, scope: string | undefined): string {
  const pairs = Array.from(readMap(params ?? {}), ([name, value]) => {
    const text = value instanceof Date ? value.toISOString() : `${value}`;
    return `&param.${name}=${encodeURIComponent(text)}`;
  });
  if (scope !== undefined) pairs.push(`&scope=${encodeURIComponent(scope)}`);
  return pairs.sort().join('');
}

function inFormat(ids: string[], as: IdFormat): Id[] {
  if (as === 'string') return ids;
  const values = ids.map(BigInt);
  if (as === 'bigint') return values;
  for (const value of values) requireSafe(value);
  return values.map(Number);
}
