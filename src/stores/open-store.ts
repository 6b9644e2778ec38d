import { MintError } from '../core/errors.js';
import type { Store, StoreOptions } from '../ledger/store.js';

type Opener = (url: string, options: StoreOptions) => Promise<Store>;

const openPostgres: Opener = async (url, options) => (await import('./postgres/store.js')).postgresStore(url, options);
const openMysql: Opener = async (url, options) => (await import('./mysql/store.js')).mysqlStore(url, options);

// Each driver loads only when a URL names it.
const openers = new Map<string, Opener>([
  ['sqlite', async (url, options) => new (await import('./sqlite/store.js')).SqliteStore(url, options)],
  ['zookeeper', async (url, options) => new (await import('./zookeeper/store.js')).ZooKeeperStore(url, options)],
  ['memory', async (_, options) => new (await import('./memory.js')).MemoryStore(options)],
  ['mysql', openMysql],
  ['mariadb', openMysql],
  ['postgres', openPostgres],
  ['postgresql', openPostgres],
]);

/** The store that a URL names. It connects on first use. */
export async function openStore(url: string, options: StoreOptions): Promise<Store> {
  const scheme = /^([a-z][a-z0-9+.-]*):/i.exec(url)?.[1]?.toLowerCase();
  const open = openers.get(scheme ?? '');
  if (open) return open(url, options);
  // Only the scheme is shown, as the rest may hold a password.
  throw new MintError(
    'INVALID_CONFIG',
    `store: ${scheme ? `"${scheme}:" is not a known kind of store` : 'the URL has no scheme'}. ` +
      'Use sqlite:PATH, mysql://, postgres://, zookeeper:// or memory:.',
  );
}
