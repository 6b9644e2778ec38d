// No statement of MySQL can ask whether it is in a transaction, so a call proves it:
//
// 1. It sets a savepoint, and writes a random mark in the counter's row, which locks that.
// 2. It releases the savepoint. That fails unless one transaction has lasted since, so the mark is not committed.
// 3. It moves the counter only where the mark still stands. A rollback takes the mark away.
//
// A forget does the same with a mark in the series' own row.
//
// A call takes 7 statements, or 13 if its connection is new to the counter. It takes one more with a driver that counts
// no changed rows, as Kysely's and Prisma's, and two more if another call overlaps it.
import { randomInt } from 'node:crypto';
import { MintError } from '../core/errors.js';
import type { Runner } from './connection.js';
import { isWrapped } from './definition.js';
import { type Dialect, isRefusal, type Move, OutsideTransaction } from './dialect.js';
import { type Forget, removeCounters, storeDecision, type Writer } from './forgetting.js';
import { markCounter, markSeries, orLock, readMark, uniqueName } from './mysql-marks.js';
import { hasErrorCode, messagesOf, required, TAG_IN_SQL } from './replies.js';
import { runSteps, type Steps } from './steps.js';
import { SERIES_ROW, type StoredSeries, TABLE, toHex } from './table.js';
import { inTurn, type Turn } from './turns.js';

const NO_SUCH_TABLE = '1146';
const CANNOT_BE_PREPARED = '1295';
const NO_SUCH_SAVEPOINT = '1305';

/** A name with no schema reaches only the connection's own database. */
const EARLIER_SCHEMAS = `(SELECT DATABASE() FROM information_schema.tables
  WHERE table_schema = DATABASE() AND table_name = '${TABLE}' LIMIT 1)`;

export const mysql: Dialect = {
  // The older row formats allow a column of an index only 767 bytes.
  columns: `(
  series VARBINARY(768) NOT NULL,
  counter VARBINARY(640) NOT NULL,
  definition BLOB NOT NULL,
  last_number BIGINT NOT NULL,
  mark BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (series, counter)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
  quote: '`',
  literal: (text) => `X'${toHex(text)}'`,
  inHex: (column) => `HEX(${column})`,
  concat: (values) => `CONCAT(${values.map((value) => `IFNULL(${value}, '')`).join(', ')})`,
  earlierSchemas: (schema) => (schema === undefined ? undefined : EARLIER_SCHEMAS),
  isMissingTable: (error) => hasErrorCode(error, NO_SUCH_TABLE),
  move: (run, move) => callInTurn(run, (call) => moveCounter(move, call)).catch(explain),
  forget: (run, forget) => callInTurn(run, (call) => forgetCounters(forget, call)).catch(explain),
};

interface Session {
  /** Different for every session of every server. */
  name: string;
  /** In hex. */
  database: string;
  /** Empty on Oracle's MySQL. */
  mariaDbVersion: string;
}

interface Savepoints {
  /** It was set no later than the call's first statement, so it proves the transaction to be the caller's. */
  proof: string;
  /** Set just after that one, to test for a transaction early. A call that another has tested for needs none. */
  spare?: string;
}

interface Call {
  /** It names the session and its database. */
  place: string;
  savepoints: Savepoints;
  turn: Turn;
  mark: number;
}

/**
 * Calls on one session take turns, as releasing a savepoint drops all later ones. So a call that waits may lose its
 * own, and then uses the one that the call before it leaves. If that call fails, only its own can show that its
 * transaction is still the one in which it began.
 */
async function callInTurn<T>(run: Runner, work: (call: Call) => Steps<T>): Promise<T> {
  const own = { proof: uniqueName(), spare: uniqueName() };
  const session = await runSteps(run, begin(own));

  return inTurn(session.name, async (turn, before) => {
    const runOnLatest = (await hasSnapshotIsolation(run, session)) ? withoutSnapshotIsolation(run) : run;
    const savepoints = before?.proof ? { proof: before.proof } : own;
    const place = `${session.name} ${session.database}`;
    return runSteps(runOnLatest, work({ place, savepoints, turn, mark: randomInt(1, 2 ** 47) }));
  });
}

/**
 * Servers in containers can share a host name and a port. MariaDB has no UUID, so its session keeps a random number;
 * MySQL has deprecated the `:=` that sets it. Each runs only its own comment.
 */
function* begin({ proof, spare }: Required<Savepoints>): Steps<Session> {
  yield `SAVEPOINT ${proof}`;
  yield `SAVEPOINT ${spare}`;

  const onMySql = '/*!50700 , @@server_uuid */';
  const onMariaDb = `/*M! , @idmint_session := COALESCE(@idmint_session, ${randomInt(2 ** 47)}), VERSION() */`;
  const pieces = `CONNECTION_ID(), IFNULL(HEX(DATABASE()), '') ${onMySql} ${onMariaDb}`;
  const found = required(yield `SELECT CONCAT(${TAG_IN_SQL}, CONCAT_WS(' ', ${pieces})) AS found`);
  const [id, database = '', unique, mariaDbVersion = ''] = found.split(' ');
  return { name: `${unique} ${id}`, database, mariaDbVersion };
}

function* moveCounter(move: Move, call: Call): Steps<bigint | undefined> {
  const { series, counter, floor, count, limit } = move;
  const { table, key } = series;
  const { mark, place, savepoints } = call;
  const movedMark = -mark;
  yield* proveMark(call, markCounter(move, mark, place, savepoints.spare));

  const from = `GREATEST(last_number, ${floor})`;
  yield `UPDATE ${table.name} SET last_number = ${from} + ${count}, mark = ${movedMark} ` +
    `WHERE ${table.rowIs(key, counter)} AND mark = ${mark} AND ${from} <= ${limit - count}`;

  const found = yield* finish(call, series, counter);
  return found.mark === movedMark ? found.last : undefined;
}

function* forgetCounters(forget: Forget, call: Call): Steps<number> {
  const { series } = forget;
  const { table, key } = series;
  const stored = yield* proveMark(call, markSeries(series, call.mark, call.savepoints.spare));

  // A write may read its own table only through a copy, which the LIMIT forces.
  const ownRow = `SELECT mark AS own_mark FROM ${table.name} WHERE ${table.rowIs(key, SERIES_ROW)} LIMIT 1`;
  const writer: Writer = {
    isOpen: `(SELECT own_mark FROM (${ownRow}) AS own) = ${call.mark}`,
    orKeep: orLock(series),
    latest: 'FOR UPDATE',
    *write(sql) {
      yield sql;
    },
  };
  yield* storeDecision(forget, writer, !isWrapped(stored));
  const removed = yield* removeCounters(forget, writer);

  yield* finish(call, series, SERIES_ROW);
  return removed;
}

/** Runs the steps that write the call's mark, and proves that the mark is not committed. */
function* proveMark<T>({ savepoints, turn }: Call, marking: Steps<T>): Steps<T> {
  let result: T;
  try {
    result = yield* marking;
  } catch (error) {
    if (isRefusal(error)) turn.proof = savepoints.proof;
    throw error;
  }
  yield `RELEASE SAVEPOINT ${savepoints.proof}`;
  return result;
}

/** Reads the marked row, refuses the call if its mark has gone, and leaves a savepoint for a call that waits. */
function* finish({ mark, turn }: Call, series: StoredSeries, row: string): Steps<{ mark: number; last: bigint }> {
  let found = yield* readMark(series, row);

  // A call whose savepoints were dropped had at most two more statements to send, so it has joined the line by now.
  const left = turn.isFollowed ? uniqueName() : undefined;
  if (left) {
    yield `SAVEPOINT ${left}`;
    // A mark that still stands shows that the savepoint is in the same transaction.
    found = yield* readMark(series, row);
  }
  if (found === undefined || Math.abs(found.mark) !== mark) throw new OutsideTransaction();

  turn.proof = left;
  return found;
}

/** Whether each version of MariaDB that this process has met has the variable. */
const snapshotIsolation = new Map([['', false]]);

async function hasSnapshotIsolation(run: Runner, { mariaDbVersion }: Session): Promise<boolean> {
  function* ask(): Steps<boolean> {
    const reply = yield "SHOW VARIABLES LIKE 'innodb_snapshot_isolation'";
    return reply?.startsWith('innodb_snapshot_isolation') ?? false;
  }
  const has = snapshotIsolation.get(mariaDbVersion) ?? (await runSteps(run, ask()));
  snapshotIsolation.set(mariaDbVersion, has);
  return has;
}

/**
 * With that variable on, MariaDB refuses to lock a row that has changed since the transaction's snapshot, as a busy
 * counter always has. A call decides only on rows that it has locked, so its own statements can do without the test.
 */
function withoutSnapshotIsolation(run: Runner): Runner {
  const prefix = '/*M! SET STATEMENT innodb_snapshot_isolation = OFF FOR */';
  return (sql) => run(/^(SELECT|INSERT|UPDATE|DELETE) /.test(sql) ? `${prefix} ${sql}` : sql);
}

function explain(cause: unknown): never {
  if (cause instanceof MintError) throw cause;
  if (hasErrorCode(cause, NO_SUCH_SAVEPOINT)) throw new OutsideTransaction('', { cause });
  if (!hasErrorCode(cause, CANNOT_BE_PREPARED)) throw cause;

  const advice = "Use query and not execute, or give Prisma's adapter { useTextProtocol: true }.";
  const message = `MySQL cannot prepare a gapless series' statements (${messagesOf(cause).at(-1)}). ${advice}`;
  throw new MintError('INVALID_ARGUMENT', message, { cause });
}
