import type { Id, IdFormat, IdGenerator } from '../core/api.js';
import { readCount, readScope, refuseParams, requireText } from '../core/arguments.js';
import type { Definition } from '../core/definition.js';
import type { MintError } from '../core/errors.js';
import { readMap } from '../core/fields.js';
import type { Template } from '../core/template.js';
import { requireSafe } from '../minting/cursor.js';
import type { Context } from '../minting/minter.js';
import { notHeld } from '../minting/not-held.js';
import { Merger } from './merger.js';
import type { Servers } from './servers.js';

/** The most that a server gives in one reply. */
const MAX_COUNT = 100_000;
/** A call for more gets requests of its own, so that others neither wait for it nor fail with it. */
const MOST_SHARED = 1000;

export interface FetchedParts {
  key: string;
  definition: Definition;
  template: Template | undefined;
  servers: Servers;
  context: Context;
}

/** A key whose IDs a client does not hold, because they carry a time, must rise across processes or have a scope. */
export class FetchedMinter {
  readonly #parts: FetchedParts;
  /** By query, while they have callers. */
  readonly #mergers = new Map<string, Merger>();
  #halted: MintError | undefined;

  constructor(parts: FetchedParts) {
    this.#parts = parts;
  }

  generator(as: IdFormat, params: unknown, scope?: string): IdGenerator<Id> {
    const { key, definition, template } = this.#parts;
    if (template || definition.kind === 'custom') requireText(key, as);
    if (template) template.bind(params, scope);
    else {
      refuseParams(key, params);
      readScope(definition, scope);
    }

    const query = queryOf(params, scope);
    const take = async (count: number): Promise<Id[]> => inFormat(await this.#take(readCount(count), query), as);
    return {
      tryNext: () => void this.#check(),
      nextSync: () => {
        this.#check();
        return notHeld(key, 'A client holds only plain sequence keys. Use await next().');
      },
      next: async () => (await take(1))[0] as Id,
      take,
    };
  }

  async fill(): Promise<void> {
    this.#check();
  }

  /** Fails later calls with `error`. Those that wait get the server's answer. */
  halt(error: MintError | undefined): void {
    this.#halted = error;
  }

  #check(): void {
    if (this.#halted) throw this.#halted;
  }

  #take(count: number, query: string): Promise<string[]> {
    this.#check();
    if (count > MOST_SHARED) return this.#takeAlone(count, query);
    const merger =
      this.#mergers.get(query) ?? new Merger({ ...this.#parts, query, onIdle: () => this.#mergers.delete(query) });
    this.#mergers.set(query, merger);
    return merger.take(count, this.#parts.context.timeoutMs);
  }

  async #takeAlone(count: number, query: string): Promise<string[]> {
    const { host, timeoutMs } = this.#parts.context;
    const until = host.monotonicMs() + timeoutMs;
    const merger = new Merger({ ...this.#parts, query });
    let ids: string[] = [];
    while (ids.length < count) {
      const leftMs = Math.max(0, until - host.monotonicMs());
      ids = ids.concat(await merger.take(Math.min(count - ids.length, MAX_COUNT), leftMs));
    }
    return ids;
  }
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
