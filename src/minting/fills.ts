import { hasCode, type MintErrorCode } from '../core/errors.js';
import { inParallel } from '../runtime/async.js';
import type { Minter } from './minter.js';
import type { Snapshots } from './snapshots.js';

/** Failures that concern one key only. INVALID_ARGUMENT is for a hold that no longer fits the key's `maxStep`. */
const OF_ONE_KEY: MintErrorCode[] = [
  'KEY_RETIRED',
  'KEY_CONFLICT',
  'UNKNOWN_KEY',
  'EXHAUSTED',
  'FORBIDDEN',
  'RATE_LIMITED',
  'INVALID_ARGUMENT',
];

/** What a generator, or the declaration of a key, asks to have in memory. */
export interface Fill {
  params?: unknown;
  scope?: unknown;
  hold?: number;
}

/** One key's fills, which are made again after a snapshot so that `nextSync` finds IDs in memory as it did before. */
export class Fills {
  readonly #minter: Pick<Minter, 'fill' | 'hold'>;
  readonly #snapshots: Snapshots;
  /** By their arguments. */
  readonly #holds = new Map<string, Fill>();
  /** Of those with no hold only the last is kept, as a program may get a generator for each of a million scopes. */
  #latest: Fill | undefined;

  constructor(minter: Pick<Minter, 'fill' | 'hold'>, snapshots: Snapshots) {
    this.#minter = minter;
    this.#snapshots = snapshots;
  }

  /** Resolves once it is filled. While a snapshot is awaited, the fill is only noted. */
  async add(fill: Fill): Promise<void> {
    const { refusal } = this.#snapshots;
    try {
      await this.#make(fill);
    } catch (error) {
      if (!refusal || error !== refusal) throw error;
    }

    // The caller may go on to change its object of parameters.
    const kept = { ...fill, params: fill.params && { ...fill.params } };
    if (fill.hold) this.#holds.set(JSON.stringify(kept), kept);
    else this.#latest = kept;
  }

  /** A key that cannot be filled for a reason of its own is passed over, so that it stops no other key. */
  async repeat(): Promise<void> {
    const fills = [...this.#holds.values(), ...(this.#latest ? [this.#latest] : [])];
    await inParallel(fills, 8, async (fill) => {
      try {
        await this.#make(fill);
      } catch (error) {
        if (!hasCode(error, ...OF_ONE_KEY)) throw error;
      }
    });
  }

  #make({ params, scope, hold }: Fill): Promise<void> {
    return hold ? this.#minter.hold(hold, params, scope) : this.#minter.fill(params, scope);
  }
}
