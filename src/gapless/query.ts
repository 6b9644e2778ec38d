import { invalid } from '../core/errors.js';

/** A connection with `query`, such as a pg client or a mysql2 connection, or a function that runs SQL on one. */
export type Connection = { query(sql: string): unknown } | ((sql: string) => unknown);

/** Runs a statement. It gives the first column of the first row as text, or undefined if there is no row. */
export type Query = (sql: string) => Promise<string | undefined>;

/** Where Drizzle, Sequelize and Prisma keep the driver's error. TypeORM copies its fields. */
const WRAPPERS = ['cause', 'parent', 'meta', 'driverAdapterError'];
const MAX_WRAPPERS = 6;

export function queryOn(connection: unknown): Query {
  const run = runnerOf(connection);
  // The comment names us in the server's log, and keeps Sequelize from dropping the rows of an INSERT.
  return async (sql) => firstValue(await run(`/* idmint */ ${sql}`));
}

/** The pools of pg and mysql2. The database gives any other away, unless BEGIN was sent through the pool too. */
export function isPool(connection: unknown): boolean {
  return field(connection, 'idleCount') !== undefined || field(connection, 'getConnection') !== undefined;
}

/** For a statement that always has a row. */
export function required(value: string | undefined): string {
  if (value !== undefined) return value;
  throw invalid("The connection gave no rows for a query that has one. Return the driver's result with its rows.");
}

/** Whether the driver's error has this code, or a message that matches, however an ORM has wrapped it. */
export function isError(error: unknown, sign: string | RegExp, depth = MAX_WRAPPERS): boolean {
  if (error === undefined || depth === 0) return false;
  const found =
    typeof sign === 'string'
      ? ['code', 'errno', 'originalCode'].some((name) => String(field(error, name)) === sign)
      : sign.test(String(field(error, 'message')));
  return found || WRAPPERS.some((name) => isError(field(error, name), sign, depth - 1));
}

function runnerOf(connection: unknown): (sql: string) => unknown {
  if (typeof connection === 'function') return (sql) => connection(sql);

  // mysql2's callback API gives no promise of its own.
  const promise = field(connection, 'promise');
  const target: unknown = typeof promise === 'function' ? promise.call(connection) : connection;
  const query = field(target, 'query');
  if (typeof query === 'function') return (sql) => query.call(target, sql);
  throw invalid('The first argument is the transaction: give an object with query(sql), or a function that runs SQL.');
}

/** Drivers give `rows`, `{ rows }` or `[rows, fields]`, and a row as an object or an array. */
function firstValue(result: unknown): string | undefined {
  if (result === undefined || result === null) return undefined;
  if (result instanceof Uint8Array) return Buffer.from(result).toString();
  if (typeof result !== 'object') return String(result);
  if (Array.isArray(result)) return firstValue(result[0]);
  return firstValue('rows' in result ? result.rows : Object.values(result)[0]);
}

function field(value: unknown, name: string): unknown {
  return typeof value === 'object' && value !== null ? Reflect.get(value, name) : undefined;
}
