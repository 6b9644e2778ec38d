import type { Finding } from '../../ledger/store.js';
import type { Dialect } from '../sql/dialect.js';
import type { Query } from '../sql/driver.js';

const TYPES = { json: 'MEDIUMTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin', integer: 'BIGINT', time: 'DATETIME(3)' };
const TABLES = 'information_schema.tables WHERE table_schema = DATABASE()';

export function mysqlDialect(prefix: string): Dialect {
  return {
    prefix,
    listTables: `SELECT table_name AS name FROM ${TABLES}`,
    createTable(table, { columns, primaryKey, comment }) {
      // Only VARBINARY keeps "order", "Order" and "order " apart.
      const lines = columns.map(
        ([name, kind, meaning]) =>
          `${name} ${typeof kind === 'number' ? `VARBINARY(${kind})` : TYPES[kind]} NOT NULL COMMENT '${meaning}'`,
      );
      return `CREATE TABLE IF NOT EXISTS ${table} (${lines.join(', ')}, PRIMARY KEY (${primaryKey}))
        ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = '${comment}'`;
    },
    // The cast makes a comparison with a text column go byte by byte.
    fromHex: (digits) => `CAST(X'${digits}' AS BINARY)`,
    toHex: (column) => `HEX(${column})`,
    now: 'UTC_TIMESTAMP(3)',
    unixMs: (time) => `TIMESTAMPDIFF(MICROSECOND, '1970-01-01', ${time}) DIV 1000`,
    shareLock: 'LOCK IN SHARE MODE',
    // InnoDB queues new share locks behind a writer that waits.
    queueFor: () => [],
    onConflict: (_, assignments) => (assignments ? `ON DUPLICATE KEY UPDATE ${assignments}` : ''),
    // A transaction would need no variables, but an error halfway leaves its locks held until the client speaks.
    note: (name, value) => `(@idmint_${name} := ${value})`,
    noted: (name) => `@idmint_${name}`,
    after: (scope, key) => `(scope > ${scope} OR (scope = ${scope} AND key_name > ${key}))`,
    diagnose: (query) => diagnose(query, prefix),
  };
}

async function diagnose(query: Query, prefix: string): Promise<Finding[]> {
  const { rows } = await query<'Variable_name' | 'Value'>(`SHOW GLOBAL VARIABLES WHERE Variable_name IN
    ('innodb_flush_log_at_trx_commit', 'innodb_doublewrite', 'innodb_flush_method', 'log_bin', 'sync_binlog', 'read_only')`);
  const settings = Object.fromEntries(rows.map((row) => [row.Variable_name, row.Value]));
  const findings: Finding[] = [];
  const report = (level: Finding['level'], name: string, advice: string): void => {
    findings.push({ level, message: `${name} is ${settings[name]}, so ${advice}` });
  };
  if (['0', '2'].includes(settings.innodb_flush_log_at_trx_commit ?? '')) {
    report('danger', 'innodb_flush_log_at_trx_commit', 'a crash can lose commits and repeat IDs. Set it to 1.');
  }
  if (settings.innodb_flush_method === 'nosync') {
    report('danger', 'innodb_flush_method', 'a power cut can lose commits and repeat IDs. Use the default.');
  }
  if (settings.log_bin === 'ON' && settings.sync_binlog !== '1') {
    report('danger', 'sync_binlog', 'a power cut can lose commits from the binary log and its replicas. Set it to 1.');
  }
  if (settings.innodb_doublewrite === 'OFF') {
    report('warning', 'innodb_doublewrite', 'a power cut can tear a page unless the disk writes it whole. Turn it on.');
  }
  if (settings.read_only !== 'OFF') report('danger', 'read_only', 'nothing can be reserved here. Use the primary.');

  const tables = await query<'name' | 'kind'>(`SELECT table_name AS name, engine AS kind FROM ${TABLES}
    AND table_name REGEXP '^${prefix}(records|counters_[0-9]+)$' AND engine <> 'InnoDB'`);
  for (const { name, kind } of tables.rows) {
    const message = `${name} has the engine ${kind}, which can lose commits. Run ALTER TABLE ${name} ENGINE = InnoDB.`;
    findings.push({ level: 'danger', message });
  }
  return findings;
}
