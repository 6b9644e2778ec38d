import type { Logger, Strategy } from '../core/api.js';
import { define, type Named, readNamed } from '../core/definition.js';
import { FieldError, readBoolean, readInteger, readMap, under, wrong } from '../core/fields.js';
import { MAX_NODE_BITS } from '../core/layout.js';
import { foldName, readName } from '../core/names.js';
import { PEERS } from '../ledger/format/geometry.js';

export const MAX_KEYS = 50_000;
export const MAX_TABLES = 64;
const MAX_DATABASES = 32;
export const OPTION_NAMES = [
  'store',
  'witness',
  'tables',
  'keys',
  'node',
  'initialize',
  'strategies',
  'timeoutMs',
  'logger',
  'background',
];

/** `MintOptions`, checked and with the defaults filled in. */
export interface Settings {
  stores: string[];
  /** A URL, or 'peers'. */
  witness: string | undefined;
  tables: number;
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
    return {
      stores,
      witness: given.has('witness') ? readWitness('witness', given.get('witness'), stores) : undefined,
      tables: readInteger('tables', given.get('tables') ?? 1, 1, MAX_TABLES),
      keys: under(['keys'], () => readKeys(given.get('keys') ?? [])),
      node: given.has('node') ? readInteger('node', given.get('node'), 0, 2 ** MAX_NODE_BITS - 1) : undefined,
      initialize: readBoolean('initialize', given.get('initialize') ?? true),
      strategies: under(['strategies'], () => readStrategies(given.get('strategies') ?? {})),
      timeoutMs: readInteger('timeoutMs', given.get('timeoutMs') ?? 5000, 1, 3_600_000),
      logger: readLogger(given.get('logger') ?? SILENT),
      background: readBoolean('background', given.get('background') ?? true),
    };
  };
  return under([], read, 'INVALID_CONFIG');
}

/** The value is never shown, as it may hold a password. */
export function readStores(field: string, value: unknown): string[] {
  const urls: unknown[] = Array.isArray(value) ? value : [value];
  if (urls.length === 0 || !urls.every((url): url is string => typeof url === 'string' && url.trim() !== '')) {
    throw new FieldError([field], 'it is missing or empty. Give a URL, such as "sqlite:idmint.db", or a list of URLs.');
  }
  if (urls.length > MAX_DATABASES) throw new FieldError([field], `it lists more than ${MAX_DATABASES} databases.`);
  return urls.map((url) => url.trim());
}

/** Undefined for `none`. The value is never shown, as it may hold a password. */
export function readWitness(field: string, value: unknown, stores: string[]): string | undefined {
  const text = typeof value === 'string' ? value.trim() : '';
  const refuse = (message: string): FieldError => new FieldError([field], message);
  const isMemory = (url: string): boolean => /^memory:/i.test(url);

  if (/^none$/i.test(text)) return undefined;
  if (/^peers$/i.test(text)) {
    if (stores.length > 1) return PEERS;
    throw refuse('peers needs two databases or more. Name another, or give the URL of a witness.');
  }

  if (!text.includes(':')) throw refuse('give one URL, such as "mysql://idmint@other/ids", or peers, or none.');
  if (isMemory(text) && !stores.every(isMemory)) throw refuse('memory: forgets all that it saw. Name a database.');
  return text;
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
