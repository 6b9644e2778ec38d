import { closed } from '../../core/errors.js';
import type { StoreConfig } from '../../core/types/api.js';
import { databasesOf, type Site } from '../cluster/site.js';
import { Database } from '../database/database.js';
import type { Environment } from '../database/environment.js';
import type { Store } from '../store.js';

/** Opens a store that reports lost connections to `onLost`. */
export type StoreOpener = (address: StoreConfig, onLost: () => void) => Promise<Store>;

/** Every database that a process has open. During a move those are of two generations, and a close must reach all. */
export class Connections {
  readonly #openStore: StoreOpener;
  readonly #databases = new Set<Database>();
  #closed = false;

  constructor(openStore: StoreOpener) {
    this.#openStore = openStore;
  }

  /** In the order of `databasesOf`. The caller closes them, unless this rejects. */
  async open(site: Site, environment: Environment): Promise<Database[]> {
    const databases: Database[] = [];
    try {
      for (const [i, address] of databasesOf(site).entries()) {
        const connect = (): Promise<Store> => this.#openStore(address, () => databases[i]?.noteLostConnection());
        const database = new Database(await connect(), environment, i === site.stores.length, connect);
        databases.push(database);
        this.#databases.add(database);
        this.requireOpen();
      }
      return databases;
    } catch (error) {
      await this.close(databases);
      throw error;
    }
  }

  requireOpen(): void {
    if (this.#closed) throw closed();
  }

  afterSnapshot(): void {
    for (const database of this.#databases) database.afterSnapshot();
  }

  /** It never rejects. */
  async close(databases: Database[]): Promise<void> {
    const open = databases.filter((database) => this.#databases.delete(database));
    await Promise.allSettled(open.map((database) => database.close()));
  }

  closeAll(): Promise<void> {
    this.#closed = true;
    return this.close([...this.#databases]);
  }
}
