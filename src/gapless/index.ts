import { readName } from '../core/names.js';
import { warningsOf } from '../core/warnings.js';
import type { GaplessDialect, GaplessOptions, GaplessSeries } from './api.js';
import { readDialect, readOptions } from './definition.js';
import { Series } from './series.js';

export { MintError, type MintErrorCode } from '../core/errors.js';
export type { GaplessOptions, GaplessSeries };

/**
 * A series of numbers with no gap, each taken in the caller's own transaction. It opens no connection.
 *
 * @example
 * const invoices = gapless('invoices', { dialect: 'postgres', pattern: 'INV-{seq:6}' });
 * await client.query('BEGIN');
 * await invoices.next(client); // 'INV-000001'
 */
export function gapless(name: string, options: GaplessOptions): GaplessSeries {
  const { dialect, definition } = readOptions(options);
  const series = new Series(readName(name), dialect, definition);
  for (const warning of warningsOf(definition)) process.emitWarning(`Series "${name}": ${warning}`);
  return series;
}

/** The SQL that creates the one table of all gapless series, for your own migration. */
export function gaplessTable(dialect: GaplessDialect): string {
  return readDialect(dialect).createTable;
}
