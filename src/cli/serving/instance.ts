import { SERVER_FLAGS } from '../../core/commands.js';
import { hasCode, messageOf } from '../../core/errors.js';
import { isStrict } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import type { Engine } from '../../engine/engine.js';
import { openEngine, systemPlatform } from '../../engine/open.js';
import { readOptions, type Settings } from '../../engine/options/options.js';
import { optionsOf } from '../../engine/options/store-options.js';
import type { Report } from '../../server/figures/report.js';
import { KeySet } from '../../server/key-set.js';
import type { BucketSource } from '../../server/limits/buckets.js';
import { startServer } from '../../server/server.js';
import { StrategyModules } from '../config/strategies.js';
import { DeclaredKeys } from './declared-keys.js';
import type { Log } from './log.js';
import type { Plan, Serving } from './plan.js';
import { checkSite, hasSameDatabases } from './restart.js';

export interface Instance extends Serving {
  report(): Report;
}

interface Role {
  /** Gives the figures of the whole server. `own` gives those of this process. */
  gather(own: () => Report): Promise<Report>;
  /** Whether it takes the place of a worker that has ended. */
  isReplacement: boolean;
  /** In a worker: the tokens' limits, which the primary keeps for all. */
  buckets?: BucketSource;
}

/** An engine and its server, in this process. */
export async function startInstance(plan: Plan, log: Log, { gather, isReplacement, buckets }: Role): Promise<Instance> {
  const { logger } = log;
  const strategies = new StrategyModules(plan.strategies, '.');
  await strategies.load();
  const platform = { ...systemPlatform(), storeFlags: SERVER_FLAGS };
  const engine = await openEngine({ ...plan.options, keys: [], strategies: strategies.functions(), logger }, platform);
  const keys = new DeclaredKeys(engine, logger);
  let inForce = readOptions(plan.options);

  try {
    // A key that was waiting may have been made in another way since. That must not cost a running server its workers.
    if (!isReplacement) await engine.keys.checkDeclared(inForce.keys);
    await keys.start(inForce.keys, (error) => !isReplacement || hasCode(error, 'NODE_IN_USE', 'NO_FREE_NODE'));
    await engine.takeNode().catch((error) => {
      if (hasCode(error, 'NODE_IN_USE', 'INVALID_CONFIG')) throw error;
      logger.warn({ reason: messageOf(error) }, 'no node number yet; a key that needs one will ask again');
    });

    const { url, report, reload, close } = await startServer(
      engine,
      plan.settings,
      logger,
      () => gather(report),
      buckets,
    );
    return {
      url,
      sampleKey: sampleKey(engine, plan),
      report,
      async check({ options }) {
        const wanted = readOptions(options);
        checkSite(inForce, wanted, engine.site);
        await engine.keys.checkDeclared(wanted.keys);
      },
      async reload({ options, settings }) {
        inForce = readOptions(options);
        log.setLevel(settings.logLevel);
        reload(settings);
        expectMove(engine, inForce);
        keys.replace(inForce.keys);
      },
      stop() {
        keys.stop();
        return close().finally(() => engine.close());
      },
    };
  } catch (error) {
    keys.stop();
    await engine.close();
    throw error;
  }
}

/** A worker that was too busy to check the config may not have followed the others yet to the site that it names. */
function expectMove(engine: Engine, settings: Settings): void {
  const isBehind = ![settings, settings.next].some((site) => hasSameDatabases(engine.site, site));
  const next = isBehind ? settings : settings.next;
  engine.expectMove(next && optionsOf(next));
}

/** One that needs no parameter, and in which the gap that a trial leaves does no harm. */
function sampleKey(engine: Engine, { options, settings: { allowAnonymous } }: Plan): string | undefined {
  // With such a list, the example sends no token.
  const open = Array.isArray(allowAnonymous) ? new KeySet(allowAnonymous) : undefined;
  const declared = Object.keys(options.keys ?? {}).flatMap((name) => engine.knownRecord(name) ?? []);
  return [...declared, ...engine.knownRecords()].find(
    ({ name, retired, definition }) =>
      !retired && has(definition, 'numbers') && !isStrict(definition) && (!open || open.has(name)),
  )?.name;
}
