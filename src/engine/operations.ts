import { invalid } from '../core/errors.js';
import { under } from '../core/fields.js';
import { define } from '../core/keys/definition.js';
import type { StoreConfig } from '../core/types/api.js';
import type { Configured } from '../ledger/cluster/configured.js';
import { databasesOf, type Site } from '../ledger/cluster/site.js';
import { Database } from '../ledger/database/database.js';
import { atStart } from '../ledger/database/refusals.js';
import { levelRounds } from '../ledger/forgetting/removal.js';
import { PEERS } from '../ledger/format/geometry.js';
import { type Differences, findDifferences, NO_TALLY, type Tally, tally } from '../ledger/healing/differences.js';
import { heal } from '../ledger/healing/heal.js';
import type { Ledger } from '../ledger/ledger.js';
import { type DetachReport, detach as detachLedger } from '../ledger/operations/detach.js';
import {
  type MigrationOptions,
  type MigrationReport,
  migrate as migrateLedger,
} from '../ledger/operations/migration.js';
import { type RepairOptions, type RepairReport, repair as repairLedger } from '../ledger/operations/repair.js';
import { type UpgradeOptions, type UpgradeReport, upgrade as upgradeLedger } from '../ledger/operations/upgrade.js';
import type { OpenedFor } from '../ledger/store.js';
import { sleep } from '../runtime/async.js';
import { environmentOf, type Opened, openWithLedger, type Platform, systemPlatform } from './open.js';
import { readOptions, type Settings } from './options/options.js';
import { readMove, type SiteOptions } from './options/store-options.js';

/** Opens what is there: it creates no store and no key, converts no file, raises no format, and takes no node number. */
export function openAsItIs(options: object, platform: Platform): Promise<Opened> {
  const openStore: Platform['openStore'] = (url, given) => platform.openStore(url, { ...given, purpose: 'inspection' });
  return openWithLedger(
    { ...options, keys: undefined, initialize: false },
    { ...platform, openStore, onlyLooks: true },
  );
}

/**
 * Runs `work` on the site's databases, which have joined no cluster, and closes them. Work that writes must give
 * its `purpose`.
 */
export async function withDatabases<T>(
  site: Site,
  settings: Settings,
  platform: Platform,
  work: (configured: Configured) => Promise<T>,
  purpose: OpenedFor = 'inspection',
): Promise<T> {
  const environment = environmentOf(settings, platform);
  const databases: Database[] = [];
  try {
    for (const [i, { url, ...access }] of databasesOf(site).entries()) {
      const store = await platform.openStore(url, { ...access, timeoutMs: settings.timeoutMs, purpose });
      databases.push(new Database(store, environment, i === site.stores.length));
    }
    return await work({ databases, tables: site.tables, peers: site.witness === PEERS });
  } catch (error) {
    throw atStart(error);
  } finally {
    await Promise.allSettled(databases.map(({ store }) => store.close()));
  }
}

/** What some databases of a witnessed cluster lack. To rule out a write under way, it may wait for `timeoutMs`. */
export function findLasting({ cluster }: Ledger): AsyncGenerator<Differences> {
  return findDifferences(cluster, () => sleep(cluster.host, cluster.timeoutMs));
}

/** `options` are the library's. `healed` is null with no witness, and during a migration. */
export async function repair(
  options: object,
  how: Omit<RepairOptions, 'declared'>,
  platform = systemPlatform(),
): Promise<RepairReport & { healed: Tally | null }> {
  const settings = readOptions(options);
  const declared = new Map(
    Array.from(settings.keys, ([name, named]) => [
      name,
      () => under(['keys', name], () => define(named), 'INVALID_CONFIG'),
    ]),
  );
  const work = (configured: Configured) =>
    repairLedger(configured, { ...how, declared }, environmentOf(settings, platform));
  const report = await withDatabases(settings, settings, platform, work, how.dryRun ? 'inspection' : 'use');
  if (!settings.witness || report.migrating) return { ...report, healed: null };

  const { engine, ledger } = await openAsItIs(options, platform);
  try {
    let healed = NO_TALLY;
    for await (const differences of findLasting(ledger)) {
      if (!how.dryRun) await heal(ledger.cluster, ledger.registry, differences);
      healed = tally(differences, healed);
    }
    if (!how.dryRun) await levelRounds(ledger.cluster);
    return { ...report, healed };
  } finally {
    await engine.close();
  }
}

/** `options` are the library's. */
export async function upgrade(
  options: object,
  how: UpgradeOptions,
  platform = systemPlatform(),
): Promise<UpgradeReport> {
  const settings = readOptions(options);
  const work = (configured: Configured) => upgradeLedger(configured, how);
  return withDatabases(settings, settings, platform, work, how.dryRun ? 'inspection' : 'use');
}

/** `options` are the library's. The witness that they name is never opened, as it may be the original cluster's. */
export async function detach(options: object, platform = systemPlatform()): Promise<DetachReport> {
  const settings = readOptions(options);
  const site = { ...settings, witness: undefined };
  return withDatabases(site, settings, platform, ({ databases }) => detachLedger(databases, platform.host), 'use');
}

/** Where a migration goes. What it leaves out stays as it is. With no store, witness or tables, it goes to `next`. */
export interface Move extends SiteOptions {
  /** The URLs of databases that are gone for good, as the configuration has them or as `doctor` shows them. */
  lost?: string[];
}

/** `options` are the library's, and say where the cluster is now. */
export async function migrate(
  options: object,
  to: Move,
  how: MigrationOptions = {},
  platform = systemPlatform(),
): Promise<MigrationReport> {
  const settings = readOptions(options);
  const environment = environmentOf(settings, platform);
  const named = readMove(to, settings, { store: '--to', witness: '--to-witness', tables: '--to-tables' });
  const site = (to.store ?? to.witness ?? to.tables) === undefined ? (settings.next ?? named) : named;

  const moveFrom = (from: Configured): Promise<MigrationReport> => {
    const lost = [...new Set(to.lost?.map((url) => lostDatabase(url.trim(), databasesOf(settings), from.databases)))];
    const moveTo = (targets: Configured) => migrateLedger({ ...from, lost }, targets, environment, how);
    return withDatabases(site, settings, platform, moveTo, how.dryRun ? 'inspection' : 'use');
  };
  return withDatabases(settings, settings, platform, moveFrom, how.dryRun ? 'inspection' : 'migration source');
}

/** The database that `--lost` names. Its label will do for its URL, which keeps a password off the command line. */
function lostDatabase(url: string, stores: StoreConfig[], databases: Database[]): Database {
  const labelled = databases.filter(({ label }) => url === label);
  // Two schemas of one database share a URL, and that URL may also be the label of one schema. So labels come first.
  const [database, twin] = labelled.length > 0 ? labelled : databases.filter((_, i) => url === stores[i]?.url);
  if (database && !twin) return database;

  const labels = databases.map(({ label }) => label).join(', ');
  throw invalid(twin ? `--lost: it fits more than one of ${labels}.` : `--lost: it must be one of ${labels}.`);
}
