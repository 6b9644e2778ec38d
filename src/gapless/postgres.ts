// A call first adds a ticket to a setting that lasts as long as the transaction, or the savepoint that it is in. Its
// writes need the ticket. Outside a transaction the setting is gone by the next statement, so nothing is written.
import { randomUUID } from 'node:crypto';
import { larger } from '../core/fields.js';
import {
  type Dialect,
  fromHex,
  INSERT,
  type Move,
  newRow,
  type Outcome,
  outsideTransaction,
  rowIs,
  rowToMove,
  SERIES_ROW,
  TABLE,
  toHex,
} from './dialect.js';
import { isError, type Query, required } from './query.js';

const UNDEFINED_TABLE = '42P01';
const TICKETS = "current_setting('idmint.tickets', true)";
/**
 * How a call goes on after its first statement.
 *
 * - `update`: it first tries one UPDATE, which is all that a counter in use needs.
 * - `follow`: another call is under way in its transaction. To lock sooner than that one could deadlock.
 * - `upsert`: under SERIALIZABLE, an UPDATE's search for a new counter would clash with others' inserts.
 */
const WAY =
  "CASE WHEN current_setting('transaction_isolation') = 'serializable' THEN 'upsert' " +
  `WHEN ${TICKETS} <> '' THEN 'follow' ELSE 'update' END`;
const DEFINITION_IN_HEX = "encode(convert_to(definition, 'UTF8'), 'hex')";

export const postgres: Dialect = {
  createTable: `CREATE TABLE IF NOT EXISTS ${TABLE} (
  series text COLLATE "C" NOT NULL,
  counter text COLLATE "C" NOT NULL,
  definition text NOT NULL,
  last_number bigint NOT NULL,
  PRIMARY KEY (series, counter)
)`,
  literal: (text) => `convert_from(decode('${toHex(text)}', 'hex'), 'UTF8')`,
  rowText: `${DEFINITION_IN_HEX} || ' ' || last_number`,
  isMissingTable: (error) => isError(error, UNDEFINED_TABLE),
  move: moveCounter,
};

async function moveCounter(query: Query, move: Move): Promise<Outcome> {
  const { counter, initial, floor, count, limit } = move;
  const ticket = `'${randomUUID()}'`;
  const addTicket = setTickets(`concat(${TICKETS}, ${ticket})`);
  const way = required(await query(`SELECT ${WAY} AS found, ${addTicket} AS added`));

  const from = `GREATEST(${TABLE}.last_number, ${floor})`;
  const raise = `SET last_number = ${from} + ${count} WHERE ${from} <= ${limit - count}`;
  const returning = `RETURNING last_number::text, ${setTickets(`replace(${TICKETS}, ${ticket}, '')`)} AS removed`;

  // This stands in for the UPDATE, so that overlapping calls reach their upserts in order.
  if (way === 'follow') await query('SELECT 1');
  if (way === 'update') {
    const picked = `${rowToMove(postgres, move)} AND ${holds(ticket)}`;
    const moved = await query(`UPDATE ${TABLE} ${raise} AND ${picked} ${returning}`);
    if (moved !== undefined) return { definition: move.definition, last: BigInt(moved) };
  }

  const definition = fromHex((await readDefinition(query, move)) ?? (await defineSeries(query, move, ticket)));
  if (definition !== move.definition) return { definition, last: undefined };

  const row = newRow(postgres, move, counter, larger(initial, floor) + count);
  const last = await query(`${insertWith(ticket, row)} DO UPDATE ${raise} ${returning}`);
  if (last !== undefined) return { definition, last: BigInt(last) };

  if ((await query(`SELECT 1 AS found WHERE ${holds(ticket)}`)) === undefined) throw outsideTransaction();
  return { definition, last: undefined };
}

/** The first transaction to commit decides. Its rivals wait here, and then read what it stored. */
async function defineSeries(query: Query, move: Move, ticket: string): Promise<string> {
  await query(`${insertWith(ticket, newRow(postgres, move, SERIES_ROW, 0n))} DO NOTHING`);
  const stored = await readDefinition(query, move);
  if (stored === undefined) throw outsideTransaction();
  return stored;
}

/** It locks nothing, so scopes do not wait for each other. */
function readDefinition(query: Query, { series }: Move): Promise<string | undefined> {
  return query(`SELECT ${DEFINITION_IN_HEX} AS found FROM ${TABLE} WHERE ${rowIs(postgres, series, SERIES_ROW)}`);
}

function insertWith(ticket: string, row: string): string {
  return `${INSERT} SELECT ${row} WHERE ${holds(ticket)} ON CONFLICT (series, counter)`;
}

const holds = (ticket: string): string => `strpos(${TICKETS}, ${ticket}) > 0`;
const setTickets = (tickets: string): string => `length(set_config('idmint.tickets', ${tickets}, true))`;
