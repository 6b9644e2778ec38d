// The options that name databases. No message shows what was given, as it may hold a password.

import { FieldError, readInteger, suggest, under } from '../../core/fields.js';
import type { NextCluster, StoreConfig } from '../../core/types/api.js';
import type { Site, Witness } from '../../ledger/cluster/site.js';
import { PEERS } from '../../ledger/format/geometry.js';

const MAX_DATABASES = 32;
const MAX_TABLES = 64;
/** PostgreSQL cuts a longer name short, so that two would be one. */
const MAX_SCHEMA_BYTES = 63;
export const SITE_NAMES = ['store', 'witness', 'tables'];
const FIELDS = ['url', 'password', 'schema'];

const MISSING = 'it is missing or empty. Give a URL, such as "sqlite:idmint.db", or a list of URLs.';
const NOT_A_STORE =
  'give the URL as text, or { url, password, schema }. ' +
  'idmint keeps a connection of its own, so it takes no pool or client, nor their settings.';

export interface SiteOptions {
  store?: unknown;
  witness?: unknown;
  tables?: unknown;
}

export const isPostgres = (url: string): boolean => /^postgres(ql)?:/i.test(url);
const takesPassword = (url: string): boolean => /^(postgres(ql)?|mysql|mariadb|mongodb(\+srv)?):/i.test(url);
export const isMemory = ({ url }: StoreConfig): boolean => /^memory:/i.test(url);

export function readStores(field: string, value: unknown): StoreConfig[] {
  if (!Array.isArray(value)) return [under([field], () => readStore(value))];

  if (value.length === 0) throw new FieldError([field], MISSING);
  if (value.length > MAX_DATABASES) throw new FieldError([field], `it lists more than ${MAX_DATABASES} databases.`);
  return Array.from(value, (each, i) => under([field, `${i}`], () => readStore(each)));
}

/** Undefined for `none`. */
export function readWitness(field: string, value: unknown, stores: StoreConfig[]): Witness | undefined {
  const text = typeof value === 'string' ? value.trim() : '';
  const refuse = (message: string): FieldError => new FieldError([field], message);

  if (/^none$/i.test(text)) return undefined;
  if (/^peers$/i.test(text)) {
    if (stores.length > 1) return PEERS;
    throw refuse('peers needs two databases or more. Name another, or give the URL of a witness.');
  }

  const isOne = text.includes(':') || (isObject(value) && !Array.isArray(value));
  if (!isOne) throw refuse('give one URL, such as "mysql://idmint@other/ids", or peers, or none.');
  const witness = under([field], () => readStore(value));
  if (isMemory(witness) && !stores.every(isMemory)) throw refuse('memory: forgets all that it saw. Name a database.');
  return witness;
}

export function readTables(field: string, value: unknown): number {
  return readInteger(field, value, 1, MAX_TABLES);
}

/** A site that is given by how it differs from `now`. `fields` are the names under which the user gave each part. */
export function readMove(given: SiteOptions, now: Site, fields: Record<keyof SiteOptions, string>): Site {
  const stores = readStores(fields.store, given.store ?? now.stores);
  return {
    stores,
    tables: readTables(fields.tables, given.tables ?? now.tables),
    witness: readWitness(fields.witness, given.witness ?? now.witness ?? 'none', stores),
  };
}

export function readNext(value: unknown, now: Site): Site {
  const names = isObject(value) && !Array.isArray(value) ? Object.keys(value) : [];
  if (names.length === 0 || names.some((name) => !SITE_NAMES.includes(name))) {
    throw new FieldError([], 'give a map with some of store, witness and tables, such as { store: URL }.');
  }

  // An empty `store:` is more likely a variable that is not set than a wish to stay.
  const given: SiteOptions = value as SiteOptions;
  const empty = SITE_NAMES.find((name) => given[name as keyof SiteOptions] === null);
  if (empty) throw new FieldError([empty], 'it is empty. Give a value, or leave it out to keep the present one.');
  return readMove(given, now, { store: 'store', witness: 'witness', tables: 'tables' });
}

/** The options that name a site. */
export function optionsOf({ stores, witness, tables }: Site): NextCluster {
  return { store: stores, witness: witness ?? 'none', tables };
}

/** Some clients are functions. */
function isObject(value: unknown): value is object {
  return typeof value === 'function' || (typeof value === 'object' && value !== null);
}

function readStore(value: unknown): StoreConfig {
  if (typeof value === 'string' && value.trim() !== '') return { url: value.trim() };
  if (!isObject(value)) throw new FieldError([], MISSING);
  if (!('url' in value)) throw new FieldError([], NOT_A_STORE);

  // An unquoted comma in a config file turns the end of a password into a name.
  const stray = Object.keys(value).find((name) => !FIELDS.includes(name));
  if (stray !== undefined) throw new FieldError([], `it takes only url, password and schema.${suggest(stray, FIELDS)}`);

  const given: { url: unknown; password?: unknown; schema?: unknown } = value;
  const url = typeof given.url === 'string' ? given.url.trim() : '';
  if (!url) throw new FieldError(['url'], 'it is missing or empty. Give the URL of one database, as text.');
  return { url, password: readPassword(given.password, url), schema: readSchema(given.schema, url) };
}

function readPassword(value: unknown, url: string): StoreConfig['password'] {
  if (value === undefined) return undefined;
  const refuse = (message: string): FieldError => new FieldError(['password'], message);

  if (!takesPassword(url)) throw refuse('it is only for postgres://, mysql://, mariadb:// and mongodb:// URLs.');
  if (typeof value === 'function') return value as StoreConfig['password'];
  if (typeof value === 'string' && value !== '') return value;
  throw refuse('it is empty or not text. Give it in quotes, or in a program as a function that returns it.');
}

function readSchema(value: unknown, url: string): string | undefined {
  if (value === undefined) return undefined;
  const refuse = (message: string): FieldError => new FieldError(['schema'], message);

  if (!isPostgres(url)) throw refuse('it is only for postgres:// URLs. Elsewhere, name another database in the URL.');
  if (typeof value !== 'string' || value === '') throw refuse('it is empty or not text. Give a name in quotes.');
  if (Buffer.byteLength(value) > MAX_SCHEMA_BYTES) throw refuse(`it is longer than ${MAX_SCHEMA_BYTES} bytes.`);
  if (value.startsWith('pg_')) throw refuse('PostgreSQL keeps names that start with pg_ for itself.');
  // A line break left on a variable would name another schema, and so start a new store.
  if (value !== value.trim() || /\p{C}/u.test(value)) {
    throw refuse('it has a space at one end, or a character that does not print. Remove that.');
  }
  return value;
}
