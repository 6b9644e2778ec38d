import type { DefinedKeys, Definitions, IfDefined } from '../core/define-keys.js';
import { readName } from '../core/names.js';
import type { NameOf } from '../core/typed-api.js';
import { warningsOf } from '../core/warnings.js';
import type { GaplessDialect, GaplessOptions, GaplessSeries, TypedSeries } from './api.js';
import { readDialect, readOptions } from './definition.js';
import { optionsOf } from './keys.js';
import { Series } from './series.js';

export type { Params } from '../core/api.js';
export { defineKeys } from '../core/define-keys.js';
export { MintError, type MintErrorCode } from '../core/errors.js';
export type { GaplessOptions, GaplessSeries, TypedSeries };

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
  const { dialect, definition } = readOptions(optionsOf(readName(name), options));
  const series = new Series(name, dialect, definition);
  for (const warning of warningsOf(definition)) process.emitWarning(`Series "${name}": ${warning}`);
  return series;
}

/** The SQL that creates the one table of all gapless series, for your own migration. */
export function gaplessTable(dialect: GaplessDialect): string {
  return readDialect(dialect).createTable;
}
