import { MintError } from '../core/errors.js';
import type { Id, IdFormat, SyncIdGenerator } from '../core/types/api.js';
import type { Context } from '../minting/context.js';
import type { KeyMinter } from '../minting/wired-key.js';
import { deadline } from '../runtime/async.js';

/** The servers have not given what it takes to mint a key here, though they may well give its IDs. No caller sees it. */
export class NotOffered extends MintError {
  /** How much of its time a caller may have spent on finding that out. */
  readonly waitedMs: number;

  constructor(waitedMs: number) {
    super('NO_FREE_NODE', 'The servers do not let this client mint the key itself now. Use await next() or take().');
    this.waitedMs = waitedMs;
  }
}

export interface LocalFirstParts {
  local: KeyMinter;
  fetched: KeyMinter;
  /** It is asked for each ID, and is false for a while after a `NotOffered`. */
  isOffered(): boolean;
  context: Context;
}

/** A key that is minted in this process while the servers allow that, and is otherwise fetched from them. */
export class LocalFirstMinter implements KeyMinter {
  readonly #parts: LocalFirstParts;

  constructor(parts: LocalFirstParts) {
    this.#parts = parts;
  }

  generator(as: IdFormat, params: unknown, scope?: string): SyncIdGenerator<Id> {
    const { isOffered } = this.#parts;
    const local = this.#parts.local.generator(as, params, scope);
    let made: SyncIdGenerator<Id> | undefined;
    const fetched = (): SyncIdGenerator<Id> => {
      made ??= this.#parts.fetched.generator(as, params, scope);
      return made;
    };

    const fetchNext = (error: unknown): Promise<Id> => this.#instead(error, () => fetched().next());
    return {
      tryNext: () => (isOffered() ? local : fetched()).tryNext(),
      nextSync: () => (isOffered() ? local : fetched()).nextSync(),
      next: () => (isOffered() ? local.next().catch(fetchNext) : fetched().next()),
      take: (count) =>
        isOffered()
          ? local.take(count).catch((error) => this.#instead(error, () => fetched().take(count)))
          : fetched().take(count),
    };
  }

  fill(params: unknown, scope?: unknown): Promise<void> {
    return this.#withEither(params, (minter, kept) => minter.fill(kept, scope));
  }

  hold(count: number, params: unknown, scope?: unknown): Promise<void> {
    return this.#withEither(params, (minter, kept) => minter.hold(count, kept, scope));
  }

  halt(error: MintError | undefined): void {
    this.#parts.local.halt(error);
    this.#parts.fetched.halt(error);
  }

  /** A hold sends its parameters again in each period, and the caller may have changed its object by then. */
  #withEither(params: unknown, work: (minter: KeyMinter, params: unknown) => Promise<void>): Promise<void> {
    const { local, fetched, isOffered } = this.#parts;
    if (!isOffered()) return work(fetched, params);

    const kept = params && { ...params };
    return work(local, kept).catch((error) => this.#instead(error, () => work(fetched, kept)));
  }

  #instead<T>(error: unknown, fetch: () => Promise<T>): Promise<T> {
    if (!(error instanceof NotOffered)) throw error;

    const { host, timeoutMs } = this.#parts.context;
    return deadline(host, timeoutMs - error.waitedMs, fetch(), 'The servers');
  }
}
