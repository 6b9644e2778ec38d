import { readMap } from '../core/fields.js';
import { readName } from '../core/keys/names.js';
import type { DefinedKeys, Definitions, IfDefined } from '../core/types/define-keys.js';
import type { NameOf } from '../core/types/typed-api.js';
import type { GaplessDialect, GaplessOptions, GaplessSeries, SyncSeries, TypedSeries, TypedSyncSeries } from './api.js';
import { optionsOf } from './keys.js';
import { readOptions, readSchema, readSqlDialect } from './options.js';
import { Series } from './series.js';
import { Table } from './table.js';

export { MintError, type MintErrorCode } from '../core/errors.js';
export { type NumberFormat, type NumberFormatOptions, numberFormat } from '../core/number-format.js';
export type { ForgetOptions, Params } from '../core/types/api.js';
export { defineKeys } from '../core/types/define-keys.js';
export type { GaplessOptions, GaplessSeries, SyncSeries, TypedSeries, TypedSyncSeries };

/**
 * A series of numbers with no gap, each taken in the caller's own transaction. It opens no connection.
 * With `keys` from `defineKeys`, its definition is `keys[name]`, and the compiler checks each call against that.
 *
 * @example
 * const invoices = gapless('invoices', { dialect: 'postgres', pattern: 'INV-{seq:6}' });
 * await client.query('BEGIN');
 * await invoices.next(client); // 'INV-000001'
 */
export function gapless<K extends Definitions, Name extends NameOf<K>>(
  name: Name,
  options: GaplessOptions & { keys?: DefinedKeys<K> },
): IfDefined<K, TypedSeries<K[Name]>, GaplessSeries> {
  return new Series(name, readOptions(optionsOf(readName(name), options)));
}

/** The same series on SQLite, with calls for a transaction that cannot await, such as better-sqlite3's. */
export function gaplessSync<K extends Definitions, Name extends NameOf<K>>(
  name: Name,
  options: GaplessOptions & { dialect: 'sqlite'; keys?: DefinedKeys<K> },
): IfDefined<K, TypedSyncSeries<K[Name]>, SyncSeries> {
  return new Series(name, readOptions(optionsOf(readName(name), options)));
}

/** The SQL that creates the one table of all gapless series, for your own migration. `schema` must exist already. */
export function gaplessTable(dialect: GaplessDialect, options?: Pick<GaplessOptions, 'schema'>): string {
  const schema = readMap(options ?? {}, ['schema']).get('schema');
  return new Table(readSqlDialect(dialect), readSchema(schema)).create;
}
