// No statement of MySQL can ask whether it is in a transaction, so a call proves it:
//
// 1. It sets a savepoint, locks the counter's row, and writes a random mark there.
// 2. It releases the savepoint. That fails unless one transaction has lasted since, so the mark is not committed.
// 3. It moves the counter only where the mark still stands. A rollback takes the mark away.
import { randomInt } from 'node:crypto';
import { invalid } from '../core/errors.js';
import {
  type Dialect,
  fromHex,
  INSERT,
  type Move,
  newRow,
  type Outcome,
  outsideTransaction,
  rowIs,
  SERIES_ROW,
  TABLE,
  toHex,
} from './dialect.js';
import { isError, type Query, required } from './query.js';

const NO_SUCH_TABLE = '1146';
const CANNOT_BE_PREPARED = '1295';
const NO_SUCH_SAVEPOINT = '1305';

const OR_LOCK = `ON DUPLICATE KEY UPDATE ${TABLE}.mark = ${TABLE}.mark`;

const LEFT_FOR_NEXT = 'idmint_next';
const uniqueName = (): string => `idmint_${randomInt(2 ** 47)}`;

export const mysql: Dialect = {
  createTable: `CREATE TABLE IF NOT EXISTS ${TABLE} (
  series VARBINARY(768) NOT NULL,
  counter VARBINARY(640) NOT NULL,
  definition BLOB NOT NULL,
  last_number BIGINT NOT NULL,
  mark BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (series, counter)
) ENGINE = InnoDB`,
  literal: (text) => `X'${toHex(text)}'`,
  rowText: "CONCAT(HEX(definition), ' ', last_number)",
  isMissingTable: (error) => isError(error, NO_SUCH_TABLE),
  move: (query, move) => moveInTurn(query, move).catch(explain),
};

/** The latest call on each connection that has one under way. Every build and package of idmint must share it. */
const LATEST_CALLS = Symbol.for('idmint.gapless.mysql.latestCalls');
const shared = globalThis as { [LATEST_CALLS]?: Map<string, Promise<Outcome>> };
shared[LATEST_CALLS] ??= new Map();
const latestCalls = shared[LATEST_CALLS];

/**
 * Calls on one connection take turns, as releasing a savepoint drops all later ones. So a call that waits loses its
 * own, and uses the one that the call before it leaves. If that call fails, only its own can show that its transaction
 * is still the one in which it began.
 */
async function moveInTurn(query: Query, move: Move): Promise<Outcome> {
  const [own, spare] = [uniqueName(), uniqueName()];
  await query(`SAVEPOINT ${own}`);
  await query(`SAVEPOINT ${spare}`);
  const connection = await nameConnection(query);

  async function withOwn(): Promise<Outcome> {
    // This refuses a call outside a transaction before it waits for a lock or creates a row.
    await query(`RELEASE SAVEPOINT ${spare}`);
    return moveCounter(query, move, own);
  }
  const withLeft = (): Promise<Outcome> => moveCounter(query, move, LEFT_FOR_NEXT);

  const call = latestCalls.get(connection)?.then(withLeft, withOwn) ?? withOwn();
  latestCalls.set(connection, call);
  try {
    return await call;
  } finally {
    if (latestCalls.get(connection) === call) latestCalls.delete(connection);
  }
}

/**
 * Servers in containers can share a host name and a port. MariaDB has no UUID, so its session keeps a random number;
 * MySQL has deprecated the `:=` that sets it. Each runs only its own comment.
 */
async function nameConnection(query: Query): Promise<string> {
  const onMySql = '/*!50700 , @@server_uuid */';
  const onMariaDb = `/*M! , @idmint_session := COALESCE(@idmint_session, ${randomInt(2 ** 47)}) */`;
  const pieces = `@@hostname, @@port, CONNECTION_ID() ${onMySql} ${onMariaDb}`;
  return required(await query(`SELECT CONCAT_WS(' ', ${pieces}) AS found`));
}

/** A call with another definition tests its mark too, as only that shows the savepoint it leaves to be sound. */
async function moveCounter(query: Query, move: Move, savepoint: string): Promise<Outcome> {
  const { floor, count, limit } = move;
  const mark = randomInt(1, 2 ** 47);
  const movedMark = -mark;

  const { row, definition } = await lockCounter(query, move);
  await query(`UPDATE ${TABLE} SET mark = ${mark} WHERE ${row}`);
  await query(`RELEASE SAVEPOINT ${savepoint}`);
  await query(`SAVEPOINT ${LEFT_FOR_NEXT}`);

  const from = `GREATEST(last_number, ${floor})`;
  await query(
    `UPDATE ${TABLE} SET last_number = ${from} + ${count}, mark = ${movedMark} ` +
      `WHERE ${row} AND mark = ${mark} AND definition = ${mysql.literal(move.definition)} ` +
      `AND ${from} <= ${limit - count}`,
  );

  const found = await query(`SELECT CONCAT(mark, ' ', last_number) AS found FROM ${TABLE} WHERE ${row} FOR UPDATE`);
  const [markFound, last = ''] = found?.split(' ') ?? [];
  if (Number(markFound) === movedMark) return { definition, last: BigInt(last) };
  if (Number(markFound) === mark) return { definition, last: undefined };
  throw outsideTransaction();
}

/**
 * Locks the counter's row, and gives the SQL that picks it and the series' definition. A missing row is created if the
 * definition is the move's. If it is not, the series' own row stands in for it.
 *
 * Transactions that wait for a new row deadlock when it is rolled back, and so do those that lock a missing one: each
 * is left with a lock on the gap. So whoever does not see the row waits on the series' own row, which stays.
 */
async function lockCounter(query: Query, move: Move): Promise<{ row: string; definition: string }> {
  const { series, counter, initial } = move;
  const counterRow = rowIs(mysql, series, counter);
  const seriesRow = rowIs(mysql, series, SERIES_ROW);
  const lock = (row: string): Promise<string | undefined> =>
    query(`SELECT HEX(definition) AS found FROM ${TABLE} WHERE ${row} FOR UPDATE`);

  // Under READ UNCOMMITTED, a row that was seen can be gone.
  const copied = (await seesCounter(query, move)) ? await lock(counterRow) : undefined;
  if (copied !== undefined) return { row: counterRow, definition: fromHex(copied) };

  await query(`${INSERT} VALUES (${newRow(mysql, move, SERIES_ROW, 0n)}) ${OR_LOCK}`);
  const stored = await lock(seriesRow);
  if (stored === undefined) throw outsideTransaction();

  const definition = fromHex(stored);
  if (definition !== move.definition) return { row: seriesRow, definition };

  // Made from the series' row, so that it never stands without one.
  await query(
    `${INSERT} SELECT series, ${mysql.literal(counter)}, definition, ${initial} ` +
      `FROM ${TABLE} AS own WHERE ${seriesRow} ${OR_LOCK}`,
  );
  return { row: counterRow, definition };
}

/** HANDLER is the one read that locks nothing under SERIALIZABLE too. */
async function seesCounter(query: Query, { series, counter }: Move): Promise<boolean> {
  // An ORM whose transaction has just ended sends no CLOSE, and the name then stays taken on that connection.
  const handler = uniqueName();
  await query(`HANDLER ${TABLE} OPEN AS ${handler}`);
  const found = await query(
    `HANDLER ${handler} READ \`PRIMARY\` = (${mysql.literal(series)}, ${mysql.literal(counter)})`,
  );
  await query(`HANDLER ${handler} CLOSE`);
  return found !== undefined;
}

function explain(error: unknown): never {
  if (isError(error, NO_SUCH_SAVEPOINT)) throw outsideTransaction({ cause: error });
  if (isError(error, CANNOT_BE_PREPARED)) {
    throw invalid(
      "MySQL cannot prepare a gapless series' statements. Use query and not execute, or give Prisma's adapter " +
        '{ useTextProtocol: true }.',
    );
  }
  throw error;
}
