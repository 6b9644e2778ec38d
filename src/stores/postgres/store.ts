import type { Store, StoreOptions } from '../../ledger/store.js';
import { tablePrefix } from '../scratch.js';
import { SqlStore } from '../sql/store.js';
import { postgresDialect } from './dialect.js';
import { postgresDriver } from './driver.js';
import { parsePostgresUrl } from './url.js';

/** A store on PostgreSQL, reached directly or through a pooler in transaction mode. */
export function postgresStore(text: string, options: StoreOptions): Store {
  const url = parsePostgresUrl(text);
  const prefix = tablePrefix(options).replace('idmint_', 'idmint.');
  return new SqlStore(url.label, postgresDriver(url, options), postgresDialect(prefix), options);
}
