// The caller's `{ db, session }`, and the little of the MongoDB driver that a series uses.
import { invalid, MintError } from '../core/errors.js';
import { field } from './connection.js';
import { guardOf, type Session } from './mongodb-guard.js';
import { inTurn } from './turns.js';

export const ROWS = 'idmint_gapless';
export const STARTED = 'idmint_gapless_started';
const ILLEGAL_OPERATION = 20;

export interface Row {
  _id: string;
  signature?: string;
  /** A number, a bigint or a Long, by its size and the client's settings. */
  last_number?: unknown;
  has_forgotten?: boolean;
}

interface Collection {
  findOne(filter: object, options: object): Promise<Row | null>;
  find(filter: object, options: object): { toArray(): Promise<Row[]> };
  findOneAndUpdate(filter: object, update: object, options: object): Promise<Row | null>;
  bulkWrite(writes: object[], options: object): Promise<unknown>;
}

/** The collections of all series, and the options that each command on them must be given. */
export interface Place {
  rows: Collection;
  /** The name of each series that has started. MongoDB makes a dropped `rows` again unasked, and this shows the loss. */
  started: Collection;
  options: { session: Session | undefined; readPreference: 'primary'; comment?: object };
}

export function placeOf(connection: unknown): Place {
  const db = field(connection, 'db');
  const collection = field(db, 'collection');
  const session = field(connection, 'session') ?? undefined;
  if (typeof collection !== 'function' || (session && typeof field(session, 'inTransaction') !== 'function')) {
    throw invalid(
      "On MongoDB the first argument is { db, session }: the driver's Db, such as client.db() or Mongoose's " +
        'connection.db once it has connected, and the session of your transaction.',
    );
  }
  const options = { session: session as Session | undefined, readPreference: 'primary' } as const;
  return { rows: collection.call(db, ROWS), started: collection.call(db, STARTED), options };
}

/**
 * Runs `work` in the transaction that is open now, and in no other. Calls on one session take turns, as the driver
 * allows a transaction only one command at a time.
 */
export async function inTransaction<T>(connection: unknown, work: (place: Place) => Promise<T>): Promise<T> {
  const { options, ...collections } = placeOf(connection);
  const { session } = options;
  const { requireOpen, comment } = guardOf(session);

  requireOpen();
  return inTurn(session, () => work({ ...collections, options: { ...options, comment } }))
    .catch(explain)
    .finally(requireOpen);
}

/** Any other error must stay as it is: the driver retries a transaction by the error's class and labels. */
function explain(cause: unknown): never {
  // For a write, the driver wraps this in advice to turn off retryWrites, which does not help.
  const error = field(cause, 'originalError') ?? cause;
  if (field(error, 'code') !== ILLEGAL_OPERATION || !/replica set/.test(String(field(error, 'message')))) throw cause;

  const message =
    'A gapless series needs transactions, which a standalone MongoDB server lacks. Make it a replica set of one ' +
    'member: start mongod with --replSet rs0, and run rs.initiate() once in mongosh.';
  throw new MintError('INVALID_ARGUMENT', message, { cause });
}
