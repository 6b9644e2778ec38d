import { readCount, readScope, refuseParams, requireText } from '../core/arguments.js';
import type { MintError } from '../core/errors.js';
import type { Definition } from '../core/keys/definition.js';
import { has } from '../core/keys/kinds.js';
import type { Template } from '../core/template/template.js';
import type { Id, IdFormat, SyncIdGenerator } from '../core/types/api.js';
import { requireSafe } from '../minting/cursor.js';
import { cannotHold, notHeld, ON_DEMAND_ADVICE } from '../minting/not-held.js';
import { published } from '../runtime/tracing.js';
import { Merger, type MergerParts } from './merger.js';
import type { ClientParts } from './parts.js';
import { type ArgumentTexts, textsOf } from './requests.js';
import type { Stock } from './stock.js';

/** The most that a server gives in one reply. */
const MAX_COUNT = 100_000;
/** A call for more gets requests of its own, so that others neither wait for it nor fail with it. */
const MOST_SHARED = 1000;
const NEVER_HELD =
  'A client holds IDs only of a key that is not strict, scrambled or custom, and of a template or a scoped key only if ' +
  'its step is above 1. For a snowflake it needs a node number from the servers. Use await next() or take().';

/** A scope and parameters. Calls with the same `text` can share a request. */
interface Target {
  pick: ArgumentTexts;
  text: string;
}

export interface FetchedParts extends ClientParts {
  key: string;
  definition: Definition;
  template: Template | undefined;
  stock: Stock | undefined;
}

/** A key whose IDs are fetched when callers ask for them. With `background: false`, a plain sequence's go into `stock`. */
export class FetchedMinter {
  readonly #parts: FetchedParts;
  /** By what they pick, while they take callers. */
  readonly #mergers = new Map<string, Merger>();
  #halted: MintError | undefined;

  constructor(parts: FetchedParts) {
    this.#parts = parts;
  }

  generator(as: IdFormat, params: unknown, scope?: string): SyncIdGenerator<Id> {
    const { key, definition, template, stock, context } = this.#parts;
    if (!has(definition, 'numbers')) requireText(key, as);
    if (template) template.bind(params, scope);
    else {
      refuseParams(key, params);
      readScope(definition, scope);
    }

    const pick = textsOf(params, scope);
    const target = { pick, text: JSON.stringify(pick) };
    const take = async (count: number): Promise<Id[]> => {
      const snapshots = context.snapshots.count;
      const ids = await this.#take(readCount(count), target);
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

  #take(count: number, target: Target): string[] | Promise<string[]> {
    const held = this.#tryTake(count);
    if (held) return this.#parts.context.pacer.overdue()?.then(() => held) ?? held;

    const fetching = count > MOST_SHARED ? this.#takeAlone(count, target) : this.#takeShared(count, target);
    return published('wait', this.#parts.key, count, fetching);
  }

  #takeShared(count: number, target: Target): Promise<string[]> {
    const merger = this.#mergers.get(target.text) ?? this.#merger(target, () => this.#mergers.delete(target.text));
    this.#mergers.set(target.text, merger);
    return merger.take(count, this.#parts.context.timeoutMs);
  }

  async #takeAlone(count: number, target: Target): Promise<string[]> {
    const { host, timeoutMs } = this.#parts.context;
    const until = host.monotonicMs() + timeoutMs;
    const merger = this.#merger(target);
    // A stock must see the whole count, or it would give up pieces for a call that then fails.
    const most = this.#parts.stock ? count : MAX_COUNT;
    let ids: string[] = [];
    while (ids.length < count) {
      const leftMs = Math.max(0, until - host.monotonicMs());
      ids = ids.concat(await merger.take(Math.min(count - ids.length, most), leftMs));
    }
    return ids;
  }

  #merger(target: Target, onFull?: () => void): Merger {
    const { key, requests, servers, context, stock } = this.#parts;
    const { scope, params } = target.pick;
    const fetch: MergerParts['fetch'] = (count, isWanted) => {
      if (stock) return stock.take(count, isWanted);
      const read = (reply: unknown): string[] => readIds(reply, count);
      return requests.send({ fields: { route: 'ids', key, count, scope, params }, read, isWanted });
    };
    return new Merger({ key, servers, context, fetch, onFull });
  }
}

function readIds(reply: unknown, count: number): string[] {
  const { ids } = Object(reply);
  if (Array.isArray(ids) && ids.length === count && ids.every((id) => typeof id === 'string')) return ids;
  throw new Error(`its reply does not hold the ${count} IDs asked for`);
}

function inFormat(ids: string[], as: IdFormat): Id[] {
  if (as === 'string') return ids;
  const values = ids.map(BigInt);
  if (as === 'bigint') return values;
  for (const value of values) requireSafe(value);
  return values.map(Number);
}
