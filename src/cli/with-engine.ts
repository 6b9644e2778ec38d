import type { Engine } from '../engine/engine.js';
import { openEngine } from '../engine/open.js';
import { openAsItIs, withDatabases } from '../engine/operations.js';
import type { SharedFlags } from './command.js';
import { type Config, readConfig } from './config/config.js';
import { stderrLogger } from './output.js';

type Work<T> = (engine: Engine, config: Config) => Promise<T>;

/**
 * Runs `work` with an engine on the configured stores, and closes it whatever happens. Of the config's keys only `key`
 * is declared, and it is not filled: filling would reserve, and take the node number of a running server.
 */
export async function withEngine<T>(flags: SharedFlags, { key }: { key?: string }, work: Work<T>): Promise<T> {
  const config = await readConfig(flags);
  config.announceDefaultStore();
  const opening = openEngine({ ...config.options, keys: [], logger: stderrLogger }, config.platform);

  return runAndClose(opening, config, async (engine) => {
    const named = key !== undefined && config.settings.keys.get(key);
    if (named) await engine.keys.declare(key, named).catch(throwLocated(config));
    return work(engine, config);
  });
}

/** The same for a command that only reads. It sets up no store, creates no key and raises no format. */
export async function withReadingEngine<T>(flags: SharedFlags, work: Work<T>): Promise<T> {
  const config = await readConfig(flags);
  return runAndClose(openToRead(config), config, work);
}

async function openToRead(config: Config): Promise<Engine> {
  // A store that the first write would set up reads as one with no keys.
  if (config.settings.initialize && (await isEmpty(config))) return openEngine({ store: 'memory:' }, config.platform);

  // Work in the background would write, as when it heals a pair.
  const { engine } = await openAsItIs({ ...config.options, background: false, logger: stderrLogger }, config.platform);
  return engine;
}

/** A database that is down does not count as empty. Opening decides whether the others are enough. */
async function isEmpty({ settings, platform }: Config): Promise<boolean> {
  const surveys = await withDatabases(settings, settings, platform, ({ databases }) =>
    Promise.allSettled(databases.map((database) => database.survey())),
  );
  return surveys.every((survey) => survey.status === 'fulfilled' && survey.value.stamps.length === 0);
}

async function runAndClose<T>(opening: Promise<Engine>, config: Config, work: Work<T>): Promise<T> {
  const engine = await opening.catch(throwLocated(config));
  try {
    return await work(engine, config);
  } finally {
    await engine.close();
  }
}

function throwLocated(config: Config): (error: unknown) => never {
  return (error) => {
    throw config.locate(error);
  };
}
