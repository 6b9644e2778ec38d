import { MintError, messageOf } from '../core/errors.js';
import type { Store, StoreOptions } from '../ledger/store.js';

type Opener = (url: string, options: StoreOptions) => Promise<Store>;

// Each driver loads only when a URL names it.
const openSqlite: Opener = async (url, options) => {
  const { SqliteStore } = await import('./sqlite/store.js').catch(explainDriver('@photostructure/sqlite'));
  return new SqliteStore(url, options);
};

const openPostgres: Opener = async (url, options) => {
  const { postgresStore } = await import('./postgres/store.js').catch(explainDriver('pg'));
  return postgresStore(url, options);
};

const openMysql: Opener = async (url, options) => {
  const { mysqlStore } = await import('./mysql/store.js').catch(explainDriver('mysql2'));
  return mysqlStore(url, options);
};

const openZooKeeper: Opener = async (url, options) => {
  const { ZooKeeperStore } = await import('./zookeeper/store.js').catch(explainDriver('node-zookeeper-client'));
  return new ZooKeeperStore(url, options);
};

const openMongo: Opener = async (url, options) => {
  const { mongoStore } = await import('./mongodb/store.js');
  return mongoStore(url, options);
};

const openMemory: Opener = async (_, options) => {
  const { MemoryStore } = await import('./memory.js');
  return new MemoryStore(options);
};

const openers = new Map<string, Opener>([
  ['sqlite', openSqlite],
  ['zookeeper', openZooKeeper],
  ['memory', openMemory],
  ['mysql', openMysql],
  ['mariadb', openMysql],
  ['postgres', openPostgres],
  ['postgresql', openPostgres],
  ['mongodb', openMongo],
  ['mongodb+srv', openMongo],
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
      'Use sqlite:PATH, mysql://, postgres://, mongodb://, zookeeper:// or memory:.',
  );
}

/** It advises marking all of idmint as external, since under pnpm the user's bundle could not find the driver. */
function explainDriver(driver: string): (cause: unknown) => never {
  return (cause) => {
    const [reason] = messageOf(cause).trim().split('\n');
    throw new MintError(
      'INVALID_CONFIG',
      `The driver ${driver} could not be loaded (${reason}). If this program is bundled, mark idmint as external: ` +
        "--external:idmint for esbuild, or serverExternalPackages: ['idmint'] for Next.js. " +
        `Deploy every file of idmint and of ${driver}: see "A bundler" in idmint's docs/recipes.md.`,
      { cause },
    );
  };
}
