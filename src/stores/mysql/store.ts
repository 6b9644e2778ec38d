import type { Store, StoreOptions } from '../../ledger/store.js';
import { tablePrefix } from '../scratch.js';
import { SqlStore } from '../sql/store.js';
import { parseServerUrl } from '../sql/url.js';
import { mysqlDialect } from './dialect.js';
import { mysqlDriver, URL_OPTIONS } from './driver.js';

/** A store on MySQL or MariaDB. */
export function mysqlStore(text: string, options: StoreOptions): Store {
  const url = parseServerUrl(text, URL_OPTIONS);
  return new SqlStore(url.label, mysqlDriver(url, options), mysqlDialect(tablePrefix(options)), options);
}
