// Writes a call's mark in a counter's row on MySQL, and first creates the row if need be.
//
// Transactions that wait for a new row deadlock when it is rolled back, and so do those that lock a missing one: each
// is left with a lock on the gap. So a call locks a counter only if it has seen the row. Otherwise it waits on the
// series' own row, which stays. A forget holds that row too, which keeps it apart from calls that create a counter.
//
// Under REPEATABLE READ, a counter that was made after a transaction's snapshot is new to that transaction too. A call
// that adds a missing name row holds up new counters as a first number does, and under READ UNCOMMITTED old ones too.
import { randomInt } from 'node:crypto';
import { isWrapped, wrap } from './definition.js';
import { type Move, OutsideTransaction } from './dialect.js';
import { refuseForgotten } from './forgetting.js';
import { admit, checkSignature, plainSelect, register, signatureOf } from './registration.js';
import { optional, required } from './replies.js';
import type { Steps } from './steps.js';
import { fromHex, NAME_ROW, SERIES_ROW, type StoredSeries } from './table.js';

/**
 * The counters that each session has lately seen and found to be in order, oldest first. A call on one that is
 * COMMITTED skips the look, which would double its statements and fix its transaction's snapshot. No number rests on a
 * sighting: if the row has gone or has another definition, the mark is not written, and the call looks after all.
 *
 * A session also sees the rows that it has made and may yet roll back. So for those, this holds the session's count of
 * commits at the time. If they are still there when that count has changed, they are committed.
 */
const sightings = new Map<string, string>();
const COMMITTED = 'committed';
const MAX_SIGHTINGS = 10_000;

/** An older server reads neither comment, and waits for the lock. */
const SKIP_LOCKED = '/*!80001 SKIP LOCKED */ /*M!100600 SKIP LOCKED */';

export const uniqueName = (): string => `idmint_${randomInt(2 ** 47)}`;

/** `place` names the session and its database. `spare` is a savepoint that may be released. */
export function* markCounter(move: Move, mark: number, place: string, spare: string | undefined): Steps<void> {
  const { series, counter } = move;
  const { table, key, name } = series;
  const row = `${table.rowIs(key, counter)} AND ${hasCounterDefinition(series)}`;
  const writeMark = `UPDATE ${table.name} SET mark = ${mark} WHERE ${row}`;
  const sighting = `${place} ${table.name} ${name} ${counter}`;

  if (sightings.get(sighting) === COMMITTED) {
    // Most drivers count the changed rows, which saves reading the mark. A wrong count could only fail the call.
    const isMarked = (yield writeMark) === '1' || (yield* readMark(series, counter))?.mark === mark;
    if (isMarked) return remember(sighting, COMMITTED);
    sightings.delete(sighting);
  }

  // This refuses a call outside a transaction before it waits for a lock or creates a row.
  if (spare) yield `RELEASE SAVEPOINT ${spare}`;

  // Under READ UNCOMMITTED, a row that was seen can be gone.
  const sees = yield* look(series, counter);
  if (sees.name && sees.counter && (yield* lockExisting(move))) {
    const madeAt = sightings.get(sighting);
    if (madeAt === undefined || madeAt !== (yield* countCommits())) remember(sighting, COMMITTED);
  } else {
    remember(sighting, yield* countCommits());
    const isLocked = !sees.name && sees.counter && (yield* lockUnnamed(move));
    if (!isLocked) yield* createCounter(move, sees.series);
  }
  yield writeMark;
}

/** Writes a mark in the series' own row, which it first creates if need be, and gives that row's `definition`. */
export function* markSeries(series: StoredSeries, mark: number, spare: string | undefined): Steps<string> {
  if (spare) yield `RELEASE SAVEPOINT ${spare}`;

  const sees = yield* look(series, SERIES_ROW);
  const stored = yield* lockSeries(series, sees.series);
  yield `UPDATE ${series.table.name} SET mark = ${mark} WHERE ${series.table.rowIs(series.key, SERIES_ROW)}`;
  return stored;
}

export function* readMark(series: StoredSeries, counter: string): Steps<{ mark: number; last: bigint } | undefined> {
  const { table, key } = series;
  const reply = table.reply('mark', 'last_number');
  const found = optional(yield `SELECT ${reply} FROM ${table.name} WHERE ${table.rowIs(key, counter)} FOR UPDATE`);
  const [mark, last] = found?.split(' ') ?? [];
  return last === undefined ? undefined : { mark: Number(mark), last: BigInt(last) };
}

/** Admits and registers the series where needed, locks its own row, and gives that row's `definition`. */
function* lockSeries(series: StoredSeries, seesSeries: boolean): Steps<string> {
  if (!seesSeries) yield* admit(series, plainSelect(series.table));
  return yield* register(series, (row, text) => claim(series, row, text));
}

function* createCounter({ series, counter, initial }: Move, seesSeries: boolean): Steps<void> {
  const { table, definition } = series;
  const stored = yield* lockSeries(series, seesSeries);
  if (isWrapped(stored)) yield* refuseForgotten(series, counter, 'LOCK IN SHARE MODE');

  // A rollback may have given up the lock by now, so the INSERT takes it again and tests the stamp.
  const text = isWrapped(stored) ? wrap(definition) : definition;
  const row = `${fromSeriesRow(series, counter, text, initial)} AND own.definition = ${table.syntax.literal(stored)}`;
  const orAdopt = `ON DUPLICATE KEY UPDATE ${table.name}.definition = ${table.syntax.literal(text)}`;
  yield `INSERT ${table.into} ${row} FOR UPDATE ${orAdopt}`;
}

/** SQL for whether a counter's row has a definition that this series gives it. Any other row counts as missing. */
function hasCounterDefinition({ table, definition }: StoredSeries): string {
  return `definition IN (${[definition, wrap(definition)].map(table.syntax.literal).join(', ')})`;
}

function remember(sighting: string, state: string): void {
  sightings.delete(sighting);
  sightings.set(sighting, state);
  if (sightings.size > MAX_SIGHTINGS) sightings.delete(sightings.keys().next().value as string);
}

/** A text that changes only when the session commits. */
function* countCommits(): Steps<string> {
  return (yield "SHOW SESSION STATUS LIKE 'Com_commit'") ?? '';
}

/** Gives false if the counter's row or the name row is missing. */
function* lockExisting({ series, counter }: Move): Steps<boolean> {
  const { table, key } = series;
  const nameRow = table.definitionIn(key, NAME_ROW, 'LOCK IN SHARE MODE');
  const reply = table.reply(nameRow, hasCounterDefinition(series));
  const found = optional(yield `SELECT ${reply} FROM ${table.name} WHERE ${table.rowIs(key, counter)} FOR UPDATE`);
  const [signature, hasDefinition] = found?.split(' ') ?? [];
  if (signature) checkSignature(series, fromHex(signature));
  return Boolean(signature) && hasDefinition === '1';
}

/**
 * Locks a counter of a series with no name row, and gives false if its row is missing. The name row is left to a
 * later call if the series' own row is locked: to wait for that could deadlock callers that keep to a fixed order.
 */
function* lockUnnamed({ series, counter }: Move): Steps<boolean> {
  const { table, key } = series;
  const lock = (row: string): string =>
    `SELECT ${table.reply(hasCounterDefinition(series))} FROM ${table.name} WHERE ${table.rowIs(key, row)} FOR UPDATE`;

  if (optional(yield lock(counter)) !== '1') return false;

  const holdsSeries = optional(yield `${lock(SERIES_ROW)} ${SKIP_LOCKED}`) !== undefined;
  if (holdsSeries) checkSignature(series, yield* claim(series, NAME_ROW, signatureOf(series)));
  return true;
}

/** HANDLER is the one read that locks nothing under SERIALIZABLE too. */
function* look(series: StoredSeries, counter: string): Steps<{ name: boolean; series: boolean; counter: boolean }> {
  const { table, key } = series;
  // An ORM whose transaction has just ended sends no CLOSE, and the name then stays taken on that connection.
  const handler = uniqueName();
  function* sees(row: string): Steps<boolean> {
    const primaryKey = [key, row].map(table.syntax.literal).join(', ');
    // The row's first column is `series`.
    return (yield `HANDLER ${handler} READ \`PRIMARY\` = (${primaryKey})`) === key;
  }

  yield `HANDLER ${table.name} OPEN AS ${handler}`;
  const name = yield* sees(NAME_ROW);
  const found = { name, series: name || (yield* sees(SERIES_ROW)), counter: yield* sees(counter) };
  yield `HANDLER ${handler} CLOSE`;
  return found;
}

/** The series' own row is locked for writing. The name row is not, as other transactions may hold it for reading. */
function* claim(series: StoredSeries, row: string, text: string): Steps<string> {
  const { table, key } = series;
  if (row === SERIES_ROW) yield `INSERT ${table.into} VALUES (${table.newRow(key, row, text, 0n)}) ${orLock(series)}`;
  else yield `INSERT IGNORE ${table.into} ${fromSeriesRow(series, row, text, 0n)}`;

  const stored = required(yield `SELECT ${table.reply(table.definitionIn(key, row, 'LOCK IN SHARE MODE'))}`);
  if (!stored) throw new OutsideTransaction();
  return fromHex(stored);
}

/** A row is made from the series' own, so that after a rollback it never stands without one. */
function fromSeriesRow({ table, key }: StoredSeries, row: string, text: string, last: bigint): string {
  return `SELECT ${table.newRow(key, row, text, last)} FROM ${table.name} AS own WHERE ${table.rowIs(key, SERIES_ROW)}`;
}

export const orLock = ({ table }: StoredSeries): string =>
  `ON DUPLICATE KEY UPDATE ${table.name}.mark = ${table.name}.mark`;
