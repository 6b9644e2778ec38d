// What a caller may pass as its transaction, and how SQL is run on each.
import { invalid } from '../core/errors.js';

/**
 * A transaction: a pg client, a mysql2 connection or another object with `query(sql)`; that of Drizzle, Knex,
 * postgres.js, Prisma or Sequelize; a database of better-sqlite3 or node:sqlite; or a function that runs SQL and
 * returns the rows. On MongoDB it is `{ db, session }`, and `last` needs no session.
 */
export type Connection =
  | { query(sql: string): unknown }
  | { execute(sql: string): unknown }
  | { raw(sql: string): unknown }
  | { unsafe(sql: string): unknown }
  | { $queryRawUnsafe(sql: string): unknown }
  | { afterCommit(listener: () => void): unknown }
  | { prepare(sql: string): { all(): unknown } }
  | ((sql: string) => unknown)
  | { db: { collection(name: string): unknown } | undefined; session?: { inTransaction(): boolean } | null };

/** The methods that run SQL text, best first. The transactions of Knex and postgres.js are functions as well. */
const METHODS = ['query', 'unsafe', 'raw', '$queryRawUnsafe', 'execute'];

/** Where the transactions of pg, Drizzle, Sequelize and TypeORM keep their pg client. */
const PG_CLIENT_PATHS = [[], ['session', 'client'], ['connection'], ['queryRunner', 'databaseConnection']];

/** Runs SQL text, and gives whatever the driver does. */
export type Runner = (sql: string) => unknown;

/** It names us in the server's log, and keeps Sequelize from dropping the rows of an INSERT. */
export const COMMENT = '/* idmint */';

export function runnerOf(connection: unknown): Runner {
  const run = driverCallOf(connection);
  return (sql) => run(`${COMMENT} ${sql}`);
}

function driverCallOf(connection: unknown): Runner {
  // mysql2's callback API gives no promise of its own.
  const promise = field(connection, 'promise');
  const target: unknown = typeof promise === 'function' ? promise.call(connection) : connection;

  for (const name of METHODS) {
    const method = field(target, name);
    if (typeof method === 'function') return (sql) => method.call(target, sql);
  }
  if (typeof target === 'function') return (sql) => target(sql);

  const prepare = field(target, 'prepare');
  if (typeof prepare === 'function') return (sql) => prepare.call(target, sql).all();

  const sequelize = field(target, 'sequelize');
  const query = field(sequelize, 'query');
  if (typeof query === 'function' && field(target, 'afterCommit')) {
    return (sql) => query.call(sequelize, sql, { transaction: target });
  }
  throw invalid(
    'The first argument is the transaction: give an object with query(sql), or a function that runs SQL in it and ' +
      'returns the rows, such as (sql) => db.prepare(sql).all().',
  );
}

/** The pools of pg and mysql2. The database gives any other away, unless BEGIN was sent through the pool too. */
export function isPool(connection: unknown): boolean {
  return field(connection, 'idleCount') !== undefined || field(connection, 'getConnection') !== undefined;
}

/**
 * An object that stands for the one PostgreSQL session of a transaction, if the driver shows one. The caller's own
 * object or function cannot serve, as it may lead each request to a different transaction.
 */
export function sessionOf(connection: unknown): object | undefined {
  const knexClient = field(connection, 'isTransaction') === true ? field(connection, 'client') : undefined;
  const context = field(connection, 'ctx');
  const pgPromiseContext = field(context, 'inTransaction') === true ? context : undefined;
  const candidates = PG_CLIENT_PATHS.map((path) => path.reduce(field, connection));
  const pgClient = candidates.find((candidate) => typeof field(candidate, 'processID') === 'number');

  const session = knexClient ?? pgPromiseContext ?? field(pgClient, 'connection');
  return typeof session === 'object' && session !== null ? session : undefined;
}

export function field(value: unknown, name: string): unknown {
  const hasFields = (typeof value === 'object' && value !== null) || typeof value === 'function';
  return hasFields ? Reflect.get(value, name) : undefined;
}
