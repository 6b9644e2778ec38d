import { FieldError, readBoolean, readInteger, readMap, under, wrong } from '../../core/fields.js';
import { define } from '../../core/keys/definition.js';
import { type Named, readNamed } from '../../core/keys/key-fields.js';
import { foldName, readName } from '../../core/keys/names.js';
import { MAX_NODE_BITS } from '../../core/layout.js';
import type { Logger, Strategy } from '../../core/types/api.js';
import { databasesOf, type Site } from '../../ledger/cluster/site.js';
import { isMemory, readNext, readStores, readTables, readWitness } from './store-options.js';

export const MAX_KEYS = 50_000;
export const OPTION_NAMES = [
  'store',
  'witness',
  'tables',
  'next',
  'keys',
  'node',
  'initialize',
  'strategies',
  'timeoutMs',
  'logger',
  'background',
];

/** `MintOptions`, checked and with the defaults filled in. */
export interface Settings extends Site {
  /** Where the cluster is to move. */
  next: Site | undefined;
  keys: Map<string, Named>;
  node: number | undefined;
  initialize: boolean;
  strategies: Map<string, Strategy>;
  timeoutMs: number;
  logger: Logger;
  background: boolean;
}

const ignore = (): void => undefined;
const SILENT: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** A fault is a `FieldError` with the code INVALID_CONFIG. */
export function readOptions(options: unknown): Settings {
  const read = (): Settings => {
    if (typeof options === 'string' || Array.isArray(options))
      throw new FieldError([], 'Give the URL in an options object: { store: URL }.');
    const given = readMap(options ?? {}, OPTION_NAMES);
    const stores = readStores('store', given.get('store'));
    const witness = given.has('witness') ? readWitness('witness', given.get('witness'), stores) : undefined;
    // Any other empty database may be one that was in use, and setting it up would give its IDs again.
    const isAlwaysNew = databasesOf({ stores, witness }).every(isMemory);
    const site = { stores, witness, tables: readTables('tables', given.get('tables') ?? 1) };
    return {
      ...site,
      next: given.has('next') ? under(['next'], () => readNext(given.get('next'), site)) : undefined,
      keys: under(['keys'], () => readKeys(given.get('keys') ?? [])),
      node: given.has('node') ? readInteger('node', given.get('node'), 0, 2 ** MAX_NODE_BITS - 1) : undefined,
      initialize: readBoolean('initialize', given.get('initialize') ?? isAlwaysNew),
      strategies: under(['strategies'], () => readStrategies(given.get('strategies') ?? {})),
      timeoutMs: readInteger('timeoutMs', given.get('timeoutMs') ?? 5000, 1, 3_600_000),
      logger: readLogger(given.get('logger') ?? SILENT),
      background: readBoolean('background', given.get('background') ?? true),
    };
  };
  return under([], read, 'INVALID_CONFIG');
}

function readKeys(value: unknown): Map<string, Named> {
  const entries = Array.isArray(value) ? value.map((name): [unknown, unknown] => [name, {}]) : [...readMap(value)];
  if (entries.length > MAX_KEYS)
    throw new FieldError([], `there are more than ${MAX_KEYS}. Use a template's parameter.`);
  const keys = new Map<string, Named>();
  const spellings = new Map<string, string>();
  for (const [given, input] of entries) {
    under([String(given).slice(0, 128)], () => {
      const name = readName(given);
      const twin = spellings.get(foldName(name)) ?? name;
      if (twin !== name) throw new FieldError([], `it differs from "${twin}" only by case. Rename one.`);
      spellings.set(foldName(name), name);
      const named = readNamed(input);
      // With no kind, the fields may describe a key that exists as another kind.
      if (named.kind) define(named);
      keys.set(name, named);
    });
  }
  return keys;
}

function readStrategies(value: unknown): Map<string, Strategy> {
  const strategies = readMap(value);
  for (const [name, strategy] of strategies)
    if (typeof strategy !== 'function') throw wrong(name, strategy, 'a function');
  return strategies as Map<string, Strategy>;
}

function readLogger(value: unknown): Logger {
  const logger = value as Record<string, unknown>;
  if (Object.keys(SILENT).every((level) => typeof logger[level] === 'function')) return harmless(value as Logger);
  throw new FieldError(['logger'], 'it needs the methods debug, info, warn and error, as pino has.');
}

/** A logger that throws or rejects loses its line, and must fail nothing else. */
function harmless(logger: Logger): Logger {
  const at =
    (level: keyof Logger) =>
    (fields: object, message: string): void => {
      const log = async (): Promise<void> => logger[level](fields, message);
      log().catch(ignore);
    };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
