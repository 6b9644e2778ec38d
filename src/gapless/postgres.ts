// A call first adds a ticket to a setting that lasts as long as the transaction, or the savepoint that it is in. Its
// writes need the ticket. Outside a transaction the setting is gone by the next statement, so nothing is written.
//
// Two locks keep a forget apart from calls that create a counter. A series' first forget locks the table. So a call
// that has read that the series never forgot needs only the lock which that read took. Later forgets take an advisory
// lock, which only calls that create a counter share. Both locks are fair: a shared row lock could starve a forget.
import { randomInt } from 'node:crypto';
import { invalid } from '../core/errors.js';
import { larger } from '../core/fields.js';
import type { Runner } from './connection.js';
import { NAME_ROW } from './counters.js';
import { wrap } from './definition.js';
import { isRefusal, type Move, OutsideTransaction, type SqlDialect } from './dialect.js';
import { type Forget, refuseForgotten, removeCounters, storeDecision, type Writer } from './forgetting.js';
import { admit, checkSignature, plainSelect, register } from './registration.js';
import { hasErrorCode, required } from './replies.js';
import { runSteps, type Steps } from './steps.js';
import { fromHex, SERIES_ROW, type StoredSeries, TABLE, toHex } from './table.js';
import { inTurn } from './turns.js';

const UNDEFINED_TABLE = '42P01';
const NO_TRANSACTION = '25P01';
const TICKETS = "current_setting('idmint.tickets', true)";
const setTickets = (tickets: string): string => `length(set_config('idmint.tickets', ${tickets}, true))`;
const ticketsWithout = (ticket: string): string => `replace(${TICKETS}, '${ticket}', '')`;

/** A setting that each forget changes, for calls that overlap with it in its transaction. */
const OWN_STAMP = "concat(current_setting('idmint.stamp', true))";
const KEEPS_SNAPSHOT = "(current_setting('transaction_isolation') IN ('repeatable read', 'serializable'))::int";

/** The first keys of two advisory locks, whose second key is the table. In ASCII they are "idmf" and "idmn". */
const FORGETS_LOCK = 0x69646d66;
const NEW_COUNTERS_LOCK = 0x69646d6e;

/** The tables that this role can read on its search path, and in `public`, where most search paths end. */
const EARLIER_SCHEMAS = `(SELECT string_agg(nspname, chr(10))
  FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
  WHERE relname = '${TABLE}' AND (nspname = ANY (current_schemas(true)) OR nspname = 'public')
  AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(pg_class.oid, 'SELECT'))`;

export const postgres: SqlDialect = {
  columns: `(
  series text COLLATE "C" NOT NULL,
  counter text COLLATE "C" NOT NULL,
  definition text NOT NULL,
  last_number bigint NOT NULL,
  PRIMARY KEY (series, counter)
)`,
  quote: '"',
  // Most names are plain, and the planner is slow over the conversion.
  literal: (text) => (/^[\w/#-]*$/.test(text) ? `'${text}'` : `convert_from(decode('${toHex(text)}', 'hex'), 'UTF8')`),
  inHex: (column) => `encode(convert_to(${column}, 'UTF8'), 'hex')`,
  concat: (values) => `concat(${values.join(', ')})`,
  earlierSchemas: () => EARLIER_SCHEMAS,
  isMissingTable: (error) => hasErrorCode(error, UNDEFINED_TABLE),
  move: (run, move, session) => callInTurn(run, move.series, session, (ticket) => moveCounter(move, ticket)),
  forget: (run, forget, session) => callInTurn(run, forget.series, session, (ticket) => forgetCounters(forget, ticket)),
};

/**
 * Every statement reads the whole setting, so old tickets would slow a long transaction. A call on an unknown session
 * removes its ticket as it ends. Any other call may hand its ticket on, so its session's next ticket removes it.
 */
const latestTickets = new WeakMap<object, string>();

/**
 * pg wants one statement at a time, so calls take turns. A call that waited goes on with the ticket of the one before
 * it: a ticket of its own could land in the connection's next transaction. So it also shares that call's fate.
 */
function callInTurn<T>(
  run: Runner,
  series: StoredSeries,
  session: object | undefined,
  work: (ticket: Ticket) => Steps<T>,
): Promise<T> {
  return inTurn(session, async (turn, before) => {
    turn.failure = before?.failure;
    if (turn.failure) throw turn.failure;

    turn.proof = before?.proof ?? `<${randomText()}>`;
    try {
      return await runSteps(run, work(new Ticket(series, turn.proof, session, before !== undefined)));
    } catch (error) {
      if (!isRefusal(error)) turn.failure = error;
      throw error;
    }
  });
}

const randomText = (): string => randomInt(2 ** 47).toString(36);

function* moveCounter(move: Move, ticket: Ticket): Steps<bigint | undefined> {
  const { series, counter, initial, floor, count, limit } = move;
  const { table, key, definition } = series;
  const { isNamed, hasForgotten, keepsSnapshot, ownStamp } = yield* readState(series, ticket);
  if (!isNamed) yield* startSeries(series, ticket);

  const text = hasForgotten ? wrap(definition) : definition;
  const from = `GREATEST(${TABLE}.last_number, ${floor})`;
  const raise = `last_number = ${from} + ${count} WHERE ${from} <= ${limit - count}`;

  let last = '';
  if (hasForgotten) {
    // A row with any other definition was made with no look for a decision, so it counts as missing.
    last = yield* ticket.update(`${raise} AND ${table.rowIs(key, counter)} AND definition = ${postgres.literal(text)}`);
  }
  if (hasForgotten && !last) {
    yield* ticket.lock('pg_advisory_xact_lock_shared', NEW_COUNTERS_LOCK);
    yield* refuseForgotten(series, counter);
  }

  if (!last) {
    const row = table.newRow(key, counter, text, larger(initial, floor) + count);
    const hasSameStamp = `${OWN_STAMP} = ${postgres.literal(ownStamp)}`;
    const onConflict = `UPDATE SET ${hasForgotten ? 'definition = EXCLUDED.definition, ' : ''}${raise}`;
    last = yield* ticket.insert(row, onConflict, hasSameStamp, { testsSnapshot: keepsSnapshot });
    if (!last && (yield* ticket.select(OWN_STAMP)) !== ownStamp) return yield* moveCounter(move, ticket);
  }

  // The write may have waited for the lock, with the caller's ROLLBACK queued behind it.
  yield* ticket.finish();
  return last ? BigInt(last) : undefined;
}

function* forgetCounters(forget: Forget, ticket: Ticket): Steps<number> {
  const { series } = forget;
  const { table, key } = series;
  if ((yield* ticket.select(KEEPS_SNAPSHOT)) === '1') {
    throw invalid(
      'On PostgreSQL, forget needs a READ COMMITTED transaction. This one keeps its snapshot, so it could miss ' +
        'counters that others have started since. Begin it with ISOLATION LEVEL READ COMMITTED.',
    );
  }

  // Two forgets that had both read the table would deadlock when they came to lock it.
  yield* ticket.lock('pg_advisory_xact_lock', FORGETS_LOCK);
  const { isNamed, hasForgotten } = yield* readState(series, ticket);
  if (!hasForgotten) yield* lockTable(series);
  yield* ticket.lock('pg_advisory_xact_lock', NEW_COUNTERS_LOCK);
  if (!isNamed) yield* startSeries(series, ticket);

  const writer: Writer = {
    isOpen: ticket.isHeld,
    orKeep: 'ON CONFLICT DO NOTHING',
    latest: '',
    // For a series that its statistics take to be small, the planner would read and sort every counter for each page.
    rowsAfter: (counter, count) =>
      `(SELECT series, counter FROM ${table.name} ` +
      `WHERE (series, counter) > (${[key, counter].map(postgres.literal)}) ` +
      `ORDER BY series, counter LIMIT ${count}) AS page`,
    *write(sql) {
      yield sql;
    },
  };
  yield* storeDecision(forget, writer, !hasForgotten);
  if (!hasForgotten) yield* ticket.update(`last_number = 1 WHERE ${table.rowIs(key, NAME_ROW)}`);
  yield* ticket.select(`set_config('idmint.stamp', '${randomText()}', true)`);
  const removed = yield* removeCounters(forget, writer);

  yield* ticket.finish();
  return removed;
}

/** Waits for every transaction that has so much as read the table. */
function* lockTable({ table }: StoredSeries): Steps<void> {
  try {
    yield `LOCK TABLE ${table.name} IN ACCESS EXCLUSIVE MODE`;
  } catch (cause) {
    throw hasErrorCode(cause, NO_TRANSACTION) ? new OutsideTransaction('', { cause }) : cause;
  }
}

interface State {
  isNamed: boolean;
  /** The name row's `last_number` is then 1, so that a call need read no other row. */
  hasForgotten: boolean;
  keepsSnapshot: boolean;
  ownStamp: string;
}

/** Refuses the call if the name row is another series'. */
function* readState(series: StoredSeries, ticket: Ticket): Steps<State> {
  const nameRow = series.table.valueIn(series.key, NAME_ROW, `${postgres.inHex('definition')} || ' ' || last_number`);
  const found = yield* ticket.select(KEEPS_SNAPSHOT, OWN_STAMP, nameRow);
  const [keepsSnapshot, ownStamp = '', signature, hasForgotten] = found.split(' ');
  if (signature) checkSignature(series, fromHex(signature));
  return {
    isNamed: Boolean(signature),
    hasForgotten: hasForgotten === '1',
    keepsSnapshot: keepsSnapshot === '1',
    ownStamp,
  };
}

function* startSeries(series: StoredSeries, ticket: Ticket): Steps<void> {
  const { table, key } = series;
  const stored = yield* ticket.select(table.definitionIn(key, SERIES_ROW));
  if (!stored) yield* admit(series, (value) => ticket.select(value));

  // Only the holder of the series' own row writes the name row, and nobody waits for that. In a series that has
  // counters but no name row, such a wait could deadlock callers that take their counters in a fixed order.
  const holdsSeries = `EXISTS ${table.valueIn(key, SERIES_ROW, '1', 'FOR UPDATE SKIP LOCKED')}`;

  yield* register(series, function* (counter, text) {
    // A rival's INSERT of the series' own row waits here, and only a later statement sees what it waited for.
    yield* ticket.insert(table.newRow(key, counter, text, 0n), 'NOTHING', counter === NAME_ROW ? holdsSeries : 'true');
    return fromHex(yield* ticket.select(table.definitionIn(key, counter)));
  });
}

/** Sends a call's statements. The first adds the ticket. Later ones test it, and refuse the call if it is gone. */
class Ticket {
  readonly #series: StoredSeries;
  readonly #text: string;
  readonly #session: object | undefined;
  #isAdded: boolean;
  /** SQL for whether the ticket is still there. */
  readonly isHeld: string;

  constructor(series: StoredSeries, text: string, session: object | undefined, isAdded: boolean) {
    this.#series = series;
    this.#text = text;
    this.#session = session;
    this.#isAdded = isAdded;
    this.isHeld = `strpos(${TICKETS}, '${text}') > 0`;
  }

  /** Gives the values with a space between each two. */
  select(...values: string[]): Steps<string> {
    return this.#isAdded ? this.#test(values) : this.#add(values);
  }

  /** Takes an advisory lock on the table, until the transaction ends. */
  *lock(lockFunction: string, key: number): Steps<void> {
    const table = `${postgres.literal(this.#series.table.name)}::regclass::oid::int`;
    yield* this.select(`CASE WHEN ${this.isHeld} THEN ${lockFunction}(${key}, ${table})::text END`);
  }

  /** `change` is what follows SET, with its WHERE. Gives the `last_number` that was written, or the empty text. */
  update(change: string): Steps<string> {
    return this.#write(`UPDATE ${this.#series.table.name} SET ${change} AND ${this.isHeld}`);
  }

  /**
   * Gives the same. With `testsSnapshot`, it fails with error 40001 if the series has forgotten since the transaction's
   * snapshot: PostgreSQL refuses to skip an INSERT for a version of the series' own row that the snapshot cannot see.
   */
  insert(row: string, onConflict: string, condition: string, { testsSnapshot = false } = {}): Steps<string> {
    const { table, key, definition } = this.#series;
    const insert = (values: string, action: string): string =>
      `INSERT ${table.into} SELECT ${values} WHERE ${this.isHeld} AND ${condition} ` +
      `ON CONFLICT (series, counter) DO ${action}`;

    const test = testsSnapshot
      ? `tested AS (${insert(table.newRow(key, SERIES_ROW, definition, 0n), 'NOTHING')}), `
      : '';
    return this.#write(insert(row, onConflict), test);
  }

  /** Tests the ticket for the last time. */
  *finish(): Steps<void> {
    const removeIfHeld = `CASE WHEN ${this.isHeld} THEN ${setTickets(ticketsWithout(this.#text))} END`;
    const wasHeld = this.#session ? this.select('1') : plainSelect(this.#series.table)(removeIfHeld);
    if (!(yield* wasHeld)) throw new OutsideTransaction();
  }

  *#add(values: string[]): Steps<string> {
    const old = this.#session && latestTickets.get(this.#session);
    if (this.#session) latestTickets.set(this.#session, this.#text);
    this.#isAdded = true;

    const add = setTickets(`concat('${this.#text}', ${old ? ticketsWithout(old) : TICKETS})`);
    return required(yield `SELECT ${this.#series.table.reply(...values)}, ${add} AS added`);
  }

  *#test(values: string[], prefix = ''): Steps<string> {
    const reply = this.#series.table.reply(`(${this.isHeld})::int`, ...values);
    const found = required(yield `${prefix}SELECT ${reply}`);
    if (!found.startsWith('1 ')) throw new OutsideTransaction();
    return found.slice(2);
  }

  #write(write: string, otherWrites = ''): Steps<string> {
    const prefix = `WITH ${otherWrites}written AS (${write} RETURNING last_number) `;
    return this.#test(['(SELECT last_number FROM written)'], prefix);
  }
}
