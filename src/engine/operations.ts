import { define } from '../core/definition.js';
import { readInteger, under } from '../core/fields.js';
import { Database } from '../ledger/cluster/database.js';
import { atStart } from '../ledger/cluster/refusals.js';
import {
  type MigrationProgress,
  type MigrationReport,
  migrate as migrateLedger,
} from '../ledger/operations/migration.js';
import { type RepairOptions, type RepairReport, repair as repairLedger } from '../ledger/operations/repair.js';
import { type UpgradeOptions, type UpgradeReport, upgrade as upgradeLedger } from '../ledger/operations/upgrade.js';
import { type Opened, openWithLedger, type Platform, systemPlatform } from './open.js';
import { MAX_TABLES, readOptions, readStores, type Settings } from './options.js';

/** Opens what is there: it creates no store and no key, and takes no node number. */
export function openAsItIs(options: object, platform: Platform): Promise<Opened> {
  return openWithLedger({ ...options, keys: undefined, initialize: false }, platform);
}

/** Runs `work` on databases that have joined no cluster, and closes them. */
export async function withDatabases<T>(
  urls: string[],
  { timeoutMs, logger }: Settings,
  { host, openStore }: Platform,
  work: (databases: Database[]) => Promise<T>,
): Promise<T> {
  const databases: Database[] = [];
  try {
    for (const url of urls)
      databases.push(new Database(await openStore(url, { timeoutMs }), { host, logger, timeoutMs }));
    return await work(databases);
  } catch (error) {
    throw atStart(error);
  } finally {
    await Promise.allSettled(databases.map(({ store }) => store.close()));
  }
}

/** `options` are the library's. */
export async function repair(
  options: object,
  how: Omit<RepairOptions, 'declared'>,
  platform = systemPlatform(),
): Promise<RepairReport> {
  const settings = readOptions(options);
  const declared = new Map(
    Array.from(settings.keys, ([name, named]) => [
      name,
      () => under(['keys', name], () => define(named), 'INVALID_CONFIG'),
    ]),
  );
  return withDatabases(settings.stores, settings, platform, (databases) =>
    repairLedger({ databases, tables: settings.tables }, { ...how, declared }, platform.host),
  );
}

/** `options` are the library's. */
export async function upgrade(
  options: object,
  how: UpgradeOptions,
  platform = systemPlatform(),
): Promise<UpgradeReport> {
  const settings = readOptions(options);
  return withDatabases(settings.stores, settings, platform, (databases) =>
    upgradeLedger({ databases, tables: settings.tables }, how),
  );
}

/** `options` are the library's, and say where the cluster is now. The target keeps its `tables` unless it names others. */
export async function migrate(
  options: object,
  to: { store: unknown; tables?: unknown },
  progress: MigrationProgress = () => undefined,
  platform = systemPlatform(),
): Promise<MigrationReport> {
  const settings = readOptions(options);
  const { stores, timeoutMs, logger } = settings;
  const tables = readInteger('--to-tables', to.tables ?? settings.tables, 1, MAX_TABLES);
  return withDatabases([...stores, ...readStores('--to', to.store)], settings, platform, (databases) =>
    migrateLedger(
      { databases: databases.slice(0, stores.length), tables: settings.tables },
      { databases: databases.slice(stores.length), tables },
      { host: platform.host, logger, timeoutMs },
      progress,
    ),
  );
}
