import type { Store, StoreOptions } from '../../ledger/store.js';
import { tablePrefix } from '../scratch.js';
import { SqlStore } from '../sql/store.js';
import { postgresDialect } from './dialect.js';
import { postgresDriver } from './driver.js';
import { DEFAULT_SCHEMA, schemaOf } from './schema.js';
import { parsePostgresUrl } from './url.js';

/** A store on PostgreSQL, reached directly or through a pooler in transaction mode. */
export function postgresStore(text: string, options: StoreOptions): Store {
  const url = parsePostgresUrl(text);
  const { schema: name = DEFAULT_SCHEMA } = options;
  const label = name === DEFAULT_SCHEMA ? url.label : `${url.label} (schema ${name})`;

  const schema = schemaOf(name);
  const prefix = `${schema.identifier}.${tablePrefix(options).slice('idmint_'.length)}`;
  return new SqlStore(label, postgresDriver(url, options), postgresDialect(schema, prefix), options);
}
