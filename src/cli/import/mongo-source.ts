import type { Document, MongoClient } from 'mongodb';
import { readScope } from '../../core/arguments.js';
import { invalid, MintError, messageOf, show } from '../../core/errors.js';
import { isLiteralMap } from '../../core/fields.js';
import { define } from '../../core/keys/definition.js';
import { scopeOf } from '../../mongoose/scope.js';
import type { Row, Source, SourceOptions, Table } from './source.js';

const SCOPED_KEY = define({ scoped: true });

/** The collections in which mongoose-sequence has a document for each `id` and `reference_value`. */
export async function openMongoSource(text: string, { system, tables, timeoutMs }: SourceOptions): Promise<Source> {
  const client = await clientOf(text.trim(), timeoutMs);
  const db = client.db();
  const label = `mongodb://${client.options.srvHost ?? client.options.hosts.join()}/${db.databaseName}`;
  const wanted = tables.length > 0 ? tables : [system.tablesText];

  async function readCollection(name: string): Promise<Table> {
    const documents = await db.collection(name).find({}, { useBigInt64: true }).toArray();
    return { name, label: `${label}/${name}`, rows: documents.map(rowOf) };
  }

  async function read(): Promise<Table[]> {
    const found = await Promise.all(wanted.map(readCollection)).catch((error: unknown) => {
      throw new MintError('STORE_UNAVAILABLE', `${label} cannot be read. ${messageOf(error)}`);
    });
    const filled = found.filter(({ rows }) => rows.length > 0);
    if (filled.length > 0) return filled;
    throw invalid(
      `${label} has no documents in ${wanted.map(show).join(' or ')}. Put the database's name in the URL, and give ` +
        "the plugin's collection_name, if it has one, with --from-table.",
    );
  }

  return { read, close: () => client.close() };
}

async function clientOf(url: string, timeoutMs: number): Promise<MongoClient> {
  if (!/^mongodb(\+srv)?:\/\//.test(url))
    throw invalid('--from: give a URL like mongodb://USER:PASSWORD@HOST/DATABASE.');
  // The driver can end a password at its first @, and the rest would then show as a host or a database.
  if (/@.*@/s.test(url)) throw invalid('--from: the URL has more than one @. Write any inside a part as %40.');
  const { MongoClient } = await import('mongodb').catch((cause: unknown) => {
    throw new MintError('INVALID_CONFIG', 'MongoDB needs its driver. Run: npm install mongodb@7', { cause });
  });

  try {
    // A secondary's counters may be behind, and so may those that a majority has.
    const latest = { readPreference: 'primary', readConcernLevel: 'local' } as const;
    return new MongoClient(url, { ...latest, serverSelectionTimeoutMS: timeoutMs, socketTimeoutMS: timeoutMs });
  } catch (error) {
    // Some of the driver's messages quote the URL, with its password.
    throw invalid(`--from: ${messageOf(error).replace(/"?mongodb(\+srv)?:\/\/.*/s, '(the URL)')}`);
  }
}

function rowOf({ id, reference_value: reference, seq }: Document): Row {
  const name = typeof id === 'string' ? id : null;
  const value = seq === undefined || seq === null ? null : String(seq);
  const row = { name, value, weight: name, collation: '', step: null, description: null, delta: null, remainder: null };

  if (reference === undefined || reference === null) return row;
  const names = isLiteralMap(reference) ? Object.keys(reference) : [];
  const fields = names.length > 1 ? names.map(show).join(' and ') : undefined;
  return { ...row, scope: scopeFor(reference), reference: show(reference), fields };
}

function scopeFor(reference: unknown): string | null {
  try {
    return readScope(SCOPED_KEY, scopeOf(Array.isArray(reference) ? fromList(reference) : reference));
  } catch {
    return null;
  }
}

/** Before version 5, a reference was the JSON of each field, in the order of their names. These keep that order. */
function fromList(texts: string[]): object {
  return Object.fromEntries(texts.map((text, i) => ['_'.repeat(i + 1), JSON.parse(text)]));
}
