import { hasCode, MintError, messageOf } from '../../core/errors.js';
import type { StoreConfig } from '../../core/types/api.js';
import { isMemory } from '../../engine/options/store-options.js';
import type { Store, StoreOptions } from '../../ledger/store.js';
import { systemHost } from '../../runtime/host.js';
import { openStore } from '../../stores/open-store.js';
import { noteContainer, type Removal, scratchUrl } from './containers.js';

interface Place {
  store: Store;
  /** Whether it may hold scratch data now. */
  used: boolean;
  removeContainer?: Removal;
}

/** The scratch data of one run. Only this creates tables, one database at a time, so none can appear after `remove`. */
export class Scratch {
  readonly name = systemHost.token(4);
  readonly stores: StoreConfig[];
  readonly #options: StoreOptions;
  readonly #places: Place[] = [];

  constructor(stores: StoreConfig[], timeoutMs: number) {
    if (stores.some(isMemory)) {
      throw new MintError('INVALID_CONFIG', 'store: processes cannot share memory:, so name a database to measure.');
    }
    this.stores = stores.map((store) => ({ ...store, url: scratchUrl(store.url, this.name) }));
    this.#options = { timeoutMs, scratch: this.name };
  }

  /** Gives the first `databases` empty tables, and returns them. */
  async renew(databases: number, tables: number): Promise<StoreConfig[]> {
    // A fault in any database should show before the first measurement.
    if (this.#places.length === 0) for (const store of this.stores) await this.#enter(store);
    for (const place of this.#places.slice(0, databases)) {
      await explained(place.store, async () => {
        await place.store.erase();
        await place.store.prepare(tables);
      });
    }
    return this.stores.slice(0, databases);
  }

  /** Removes all that it can, and tells what it could not. */
  async remove(): Promise<string[]> {
    const faults: string[] = [];
    // Last first, as a later root may lie in what an earlier one created.
    for (const { store, used, removeContainer } of this.#places.toReversed()) {
      try {
        // The last write of a killed process may still land during the first try.
        if (used) await store.erase().catch(() => store.erase());
        await store.close();
        await removeContainer?.();
      } catch (error) {
        await store.close();
        faults.push(
          `${store.label} may still hold the scratch data named ${this.name}: ${reasonOf(error)} ` +
            'To remove it, see idmint bench --help.',
        );
      }
    }
    return faults;
  }

  async #enter({ url, ...access }: StoreConfig): Promise<void> {
    const options = { ...access, ...this.#options };
    const place: Place = { store: await openStore(url, options), used: false };
    const { store } = place;
    this.#places.push(place);
    await explained(store, async () => {
      // This finds nothing, but shows a store that is out of reach to be clean.
      await store.erase();
      place.removeContainer = await noteContainer(url, options);
      place.used = true;
      await store.prepare(0);
    });
  }
}

/** Without a store's advice to create its tables by hand, which is no way out for scratch tables. */
const reasonOf = (error: unknown): string =>
  messageOf(error)
    .replace(/ Grant the user .*/, '')
    .replace(/\.?$/, '.');

async function explained(store: Store, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    const fault = `${store.label}: ${reasonOf(error)}`;
    if (!hasCode(error, 'INVALID_CONFIG'))
      throw new MintError('STORE_UNAVAILABLE', `${fault} Check that it is running and reachable.`);
    throw new MintError(
      'INVALID_CONFIG',
      `${fault} idmint bench needs a user with the right to create and drop scratch tables: see idmint bench --help.`,
    );
  }
}
