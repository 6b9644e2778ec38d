// Beside its counters, a series has two rows. Its own row fixes its definition, and its name row fixes the spelling of
// its name too. A stored series may lack the name row, and then a call adds it.
import { invalid, MintError, show } from '../core/errors.js';
import { NAME_ROW, type NamedSeries } from './counters.js';
import { ANOTHER_SERIES, conflict, isWrapped, unwrap } from './definition.js';
import { refuseForgotten } from './forgetting.js';
import { required } from './replies.js';
import type { Steps } from './steps.js';
import { fromHex, SERIES_ROW, type StoredSeries, TABLE, Table } from './table.js';

/** Selects one value. */
export type Select = (value: string) => Steps<string>;

/**
 * Writes a row with this `definition` unless the row is there, and gives the `definition` that it then has. It may give
 * the empty text for a name row that another transaction is writing.
 */
export type Claim = (counter: string, text: string) => Steps<string>;

/** The `definition` of the name row. A call that finds this there need check nothing else. A name has no space. */
export const signatureOf = ({ name, definition }: NamedSeries): string => `${name} ${definition}`;

export function plainSelect(table: Table): Select {
  return function* (value) {
    return required(yield `SELECT ${table.reply(value)}`);
  };
}

/**
 * Writes whichever of the two rows is missing, and gives the `definition` of the series' own. The first transaction to
 * commit decides, and its rivals are refused.
 */
export function* register(series: StoredSeries, claim: Claim): Steps<string> {
  const stored = yield* claim(SERIES_ROW, series.definition);
  checkDefinition(series, stored);

  const signature = yield* claim(NAME_ROW, signatureOf(series));
  if (signature) checkSignature(series, signature);
  return stored;
}

/** Refuses a series that has no row yet, and should not get one. */
export function* admit(series: StoredSeries, select: Select): Steps<void> {
  yield* refuseRestart(series, select);
  refuseFaults(series);
}

/** Refuses a new series whose pattern prints wrong numbers. */
export function refuseFaults(series: NamedSeries): void {
  if (series.faults.length === 0) return;
  throw invalid(
    `Series "${series.name}" is new to this database, and its pattern would print wrong numbers and could never ` +
      `change. ${series.faults.join(' ')}`,
  );
}

/** Refuses a series that has no row here because a new `schema` or a new table has hidden the table that it uses. */
function* refuseRestart({ table, name, key }: StoredSeries, select: Select): Steps<void> {
  const listing = table.syntax.earlierSchemas(table.schema);
  const schemas = listing === undefined ? [] : (yield* select(listing)).split('\n');

  for (const schema of schemas.filter((other) => other !== '' && other !== table.schema)) {
    const hasRow = (place: Table): string => `EXISTS ${place.valueIn(key, SERIES_ROW, '1')}`;
    // The list can hold our own table, in which a rival may just have started the series.
    const isOnlyThere = `${hasRow(new Table(table.syntax, schema))} AND NOT ${hasRow(table)}`;
    if ((yield* select(`CASE WHEN ${isOnlyThere} THEN 1 END`)) === '') continue;

    throw new MintError(
      'STORE_MISMATCH',
      `Series "${name}" is in use in the table ${TABLE} of schema ${show(schema)}, and would start again in the one ` +
        `that this call reaches. To go on counting, give it schema: ${show(schema)}. To move it, or to give each ` +
        'tenant a table, see "Schemas" in docs/gapless.md.',
    );
  }
}

function checkDefinition({ name, definition }: NamedSeries, stored: string): void {
  if (unwrap(stored) !== definition) throw conflict(name, unwrap(stored), definition);
}

export function checkSignature(series: NamedSeries, stored: string): void {
  const [name = ''] = stored.split(' ');
  if (name !== series.name) {
    throw new MintError(
      'KEY_CONFLICT',
      `"${series.name}" differs only by case or Unicode form from series "${name}" in this database. If they are one ` +
        `series, write "${name}". ${ANOTHER_SERIES}`,
    );
  }
  checkDefinition(series, stored.slice(name.length + 1));
}

/** A counter's value, or undefined if it has no row. It writes nothing, so it needs no transaction. */
export function* readCounter(series: StoredSeries, counter: string): Steps<bigint | undefined> {
  const { table, key } = series;
  const values = [
    table.definitionIn(key, NAME_ROW),
    table.definitionIn(key, SERIES_ROW),
    table.valueIn(key, counter, 'last_number'),
  ];
  const [signature, definition, last] = required(yield `SELECT ${table.reply(...values)}`).split(' ');

  if (signature) checkSignature(series, fromHex(signature));
  else if (definition) checkDefinition(series, fromHex(definition));
  else yield* refuseRestart(series, plainSelect(table));

  if (definition && isWrapped(fromHex(definition))) yield* refuseForgotten(series, counter);
  return last ? BigInt(last) : undefined;
}
