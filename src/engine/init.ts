import { isInUse } from '../ledger/format/stamp.js';
import { ROWS_AT_ONCE } from '../ledger/store.js';
import { inParallel } from '../runtime/async.js';
import { openEngine, systemPlatform } from './open.js';
import { withDatabases } from './operations.js';
import { readOptions } from './options/options.js';

export interface InitReport {
  /** Every database, the witness included. */
  stores: string[];
  /** Whether the store had been set up before this run. */
  wasSetUp: boolean;
  createdKeys: string[];
}

/**
 * Sets up the store if it is new, and creates the declared keys that it lacks. It reserves no ID and takes no node
 * number, so it does no harm to a store in use. `options` are the library's.
 */
export async function init(options: object, platform = systemPlatform()): Promise<InitReport> {
  // The survey logs nothing, as opening meets the same failures.
  const settings = readOptions({ ...options, logger: undefined });
  const { stores, wasSetUp } = await withDatabases(settings, settings, platform, async ({ databases }) => {
    // A database that is down is no obstacle if the others show the cluster. Opening decides that.
    const surveys = await Promise.allSettled(databases.map((database) => database.survey()));
    return {
      stores: databases.map(({ fullLabel }) => fullLabel),
      wasSetUp: surveys.some((survey) => survey.status === 'fulfilled' && survey.value.stamps.some(isInUse)),
    };
  });

  const engine = await openEngine({ ...options, keys: undefined, initialize: true }, platform);
  try {
    const createdKeys = [...settings.keys.keys()].filter((name) => !engine.knownRecord(name));
    await inParallel(settings.keys, ROWS_AT_ONCE, ([name, named]) => engine.keys.declare(name, named));
    return { stores, wasSetUp, createdKeys };
  } finally {
    await engine.close();
  }
}
