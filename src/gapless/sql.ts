import { MintError } from '../core/errors.js';
import { COMMENT, isPool, type Runner, runnerOf, sessionOf } from './connection.js';
import type { Counters, NamedSeries } from './counters.js';
import { OutsideTransaction, type SqlDialect } from './dialect.js';
import { readCounter } from './registration.js';
import { messagesOf } from './replies.js';
import { runSteps, runStepsSync, type Steps } from './steps.js';
import { TABLE, Table } from './table.js';

/** A series' counters as rows of the table in `schema`. */
export function sqlCounters(dialect: SqlDialect, named: NamedSeries, schema: string | undefined): Counters {
  const series = { ...named, table: new Table(dialect, schema) };
  const { sync } = dialect;

  function send<T>(transaction: unknown, call: (run: Runner, session: object | undefined) => Promise<T>): Promise<T> {
    if (isPool(transaction)) throw new OutsideTransaction();
    return call(runnerOf(transaction), sessionOf(transaction)).catch(explain);
  }

  function sendSync<T>(transaction: unknown, steps: Steps<T>): T {
    try {
      return runStepsSync(runnerOf(transaction), steps);
    } catch (error) {
      return explain(error);
    }
  }

  function explain(cause: unknown): never {
    // Knex and Drizzle put the statement before the database's words, and the statement always names our table.
    const said = messagesOf(cause).map((message) => message.split(' - ').at(-1) ?? '');
    const words = said.findLast((text) => text.includes(TABLE) && !text.includes(COMMENT));
    if (words === undefined || !dialect.isMissingTable(cause)) throw cause;

    const { name, create } = series.table;
    const message =
      `The table ${name} is missing (${words.trim()}). If a series has been used before, a new table would repeat ` +
      "its numbers: correct the connection's database or the schema, or restore the table and advance each counter " +
      `to the highest number in your documents. Only if none has, create it in a migration:\n${create}`;
    throw new MintError('INVALID_ARGUMENT', message, { cause });
  }

  return {
    move: (tx, change) => send(tx, (run, session) => dialect.move(run, { series, ...change }, session)),
    forget: (tx, choice) => send(tx, (run, session) => dialect.forget(run, { series, choice }, session)),
    read: (connection, counter) => runSteps(runnerOf(connection), readCounter(series, counter)).catch(explain),
    sync: sync && {
      move: (tx, change) => sendSync(tx, sync.move({ series, ...change })),
      forget: (tx, choice) => sendSync(tx, sync.forget({ series, choice })),
    },
  };
}
