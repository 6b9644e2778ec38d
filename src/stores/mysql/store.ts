import { MintError } from '../../core/errors.js';
import type { Store, StoreOptions } from '../../ledger/store.js';
import { tablePrefix } from '../scratch.js';
import { SqlStore } from '../sql/store.js';
import { mysqlDialect } from './dialect.js';
import { mysqlDriver } from './driver.js';
import type { Settings } from './topology.js';
import { parseMysqlUrl } from './url.js';

/** A store on MySQL or MariaDB. */
export function mysqlStore(text: string, options: StoreOptions): Store {
  const url = parseMysqlUrl(text);
  return new SqlStore(url.label, mysqlDriver(url, options, refuseTiDb), mysqlDialect(tablePrefix(options)), options);
}

/** TiDB can be set to report any version, so one of its own variables counts too. */
function refuseTiDb(settings: Settings): void {
  if (!settings.version?.includes('TiDB') && settings.tidb_txn_mode === undefined) return;
  throw new MintError(
    'INVALID_CONFIG',
    'This server is TiDB, which takes no share locks, so IDs could repeat. Use MySQL, MariaDB or PostgreSQL.',
  );
}
