import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { MintError } from '../../core/errors.js';
import { FieldError, readMap, under } from '../../core/fields.js';
import type { MintOptions, StoreConfig } from '../../core/types/api.js';
import { type Platform, systemPlatform } from '../../engine/open.js';
import { OPTION_NAMES, readOptions, type Settings } from '../../engine/options/options.js';
import { isPostgres, optionsOf, SITE_NAMES } from '../../engine/options/store-options.js';
import type { Site } from '../../ledger/cluster/site.js';
import type { ServerSettings } from '../../server/settings.js';
import { tell } from '../output.js';
import type { ConfigFile } from './file.js';
import { InputFiles } from './input-files.js';
import { type ConfigFlags, type Override, readOverrides, readVariable } from './overrides.js';
import { flagsOfRun } from './run-flags.js';
import { checkServer, readServer } from './secret-files.js';
import { StrategyModules } from './strategies.js';

const DEFAULT_FILE = 'idmint.yaml';
const DEFAULT_DATABASE = 'idmint.db';
const NAMES = [...OPTION_NAMES.filter((name) => name !== 'logger' && name !== 'background'), 'server'];
const DROPS_SCHEMA =
  'it would drop the schema that the config file names, and so lead to another store. Change the url in the file, ' +
  'where a variable can stand for it.';

/** What the flags, the variables and the file say together, all checked. */
export interface Config {
  /** For `openEngine`, which also takes a `logger`. */
  options: MintOptions;
  /** The same, as `readOptions` gives them. */
  settings: Settings;
  /** For the engine's functions, so that their advice names the store as this run did. */
  platform: Platform & { storeFlags: string };
  file: ConfigFile | undefined;
  /** That file, and those that `readServer` has opened. */
  files: InputFiles;
  /** Opens the files of tokens and certificates, which only `serve` needs. A fault is for `locate`. */
  readServer(): ServerSettings;
  strategies: StrategyModules;
  /** Turns a `FieldError` whose path starts at the top of the config into one that names its line, flag or variable. */
  locate(error: unknown): unknown;
  /** Says so if opening the store will create the default one. */
  announceDefaultStore(): void;
}

/** The config, with no side effect: no strategy is loaded yet. */
export async function readConfig(flags: ConfigFlags, files = new InputFiles()): Promise<Config> {
  const overrides = readOverrides(flags);
  const file = await findFile(flags, overrides, files);
  const locate = (error: unknown): unknown => (error instanceof FieldError ? located(error, overrides, file) : error);
  try {
    const given = readMap(file?.value ?? {}, NAMES);
    const server = under(['server'], () => readMap(given.get('server') ?? {}));
    for (const { option, value } of overrides)
      (option.startsWith('server.') ? server : given).set(option.replace('server.', ''), value);
    // A `store:` left empty is an error, not a wish for the default.
    const byDefault = !given.has('store');
    if (byDefault) given.set('store', `sqlite:${DEFAULT_DATABASE}`);
    if (byDefault && flags.setsUpDefaultStore && !given.has('initialize')) given.set('initialize', true);
    const folder = resolve(dirname(file?.name ?? '.'));
    const strategies = under(['strategies'], () => new StrategyModules(given.get('strategies') ?? {}, folder));
    given.delete('server');
    const settings = readOptions({ ...Object.fromEntries(given), strategies: strategies.functions() });
    const { stores, witness, tables, keys, node, initialize, timeoutMs } = settings;
    refuseDroppedSchema(file, 'store', stores);
    if (typeof witness === 'object') refuseDroppedSchema(file, 'witness', [witness]);
    checkServer(server);
    return {
      options: {
        ...{ store: stores, witness, tables, node, initialize, timeoutMs },
        next: settings.next && optionsOf(settings.next),
        keys: Object.fromEntries(keys),
        strategies: strategies.functions(),
      },
      settings,
      platform: { ...systemPlatform(), storeFlags: flagsOfRun(settings, file?.name, overrides, byDefault) },
      file,
      files,
      readServer: () => readServer(server, folder, files),
      strategies,
      locate,
      announceDefaultStore() {
        if (!byDefault || !initialize || existsSync(DEFAULT_DATABASE)) return;
        tell(`No store is named, so creating sqlite:${DEFAULT_DATABASE} in ${process.cwd()}. Keep that file.`);
      },
    };
  } catch (error) {
    throw locate(error);
  }
}

/** Where a file alone puts a cluster. Flags and variables are about the present one, and play no part. */
export async function readSite(name: string): Promise<Site> {
  const { ConfigFile } = await import('./file.js');
  const file = new ConfigFile(name, new Set(NAMES.filter((option) => !SITE_NAMES.includes(option))));
  try {
    return readOptions(Object.fromEntries(readMap(file.value ?? {}, NAMES)));
  } catch (error) {
    if (!(error instanceof FieldError)) throw error;
    const { message } = file.explain(error);
    throw new MintError('INVALID_CONFIG', `--to-config: ${message}`);
  }
}

function refuseDroppedSchema(file: ConfigFile | undefined, option: string, stores: StoreConfig[]): void {
  if (!file?.skippedSchemas.has(option)) return;
  if (stores.some(({ url }) => isPostgres(url))) throw new FieldError([option], DROPS_SCHEMA);
}

async function findFile(flags: ConfigFlags, overrides: Override[], files: InputFiles): Promise<ConfigFile | undefined> {
  const name = flags.config ?? readVariable('IDMINT_CONFIG') ?? (existsSync(DEFAULT_FILE) ? DEFAULT_FILE : undefined);
  if (name === undefined) return undefined;
  // The YAML parser takes long to load.
  const { ConfigFile } = await import('./file.js');
  return new ConfigFile(name, new Set(overrides.map(({ option }) => option)), files);
}

function located(error: FieldError, overrides: Override[], file: ConfigFile | undefined): MintError {
  const origin = overrides.find(({ option }) => `${error.path.join('.')}.`.startsWith(`${option}.`))?.origin;
  if (!origin) return file?.explain(error) ?? new MintError('INVALID_CONFIG', error.message);
  return new MintError(origin.startsWith('--') ? 'INVALID_ARGUMENT' : 'INVALID_CONFIG', `${origin}: ${error.problem}`);
}
