/**
 * Each write is a transaction: it locks its guard, reads its rows, writes them and commits. It reads from a snapshot,
 * and the server aborts it if a row that it writes has changed since. So what it read is what it replaced.
 *
 * One that changed nothing commits too, as only a majority's answer shows that this primary has not been deposed.
 *
 * A transaction that the server has aborted is tried again. One whose commit has no answer never is. A commit itself
 * may be sent twice, but the server knows it by its number, and applies it once.
 */
import type { ClientSession, Document } from 'mongodb';
import type { Guard, Results } from '../../ledger/store.js';
import { systemHost } from '../../runtime/host.js';
import type { Attempt, Stored } from './connection.js';
import { DUPLICATE_KEY, INTERRUPTED, isTransient, NO_SUCH_TRANSACTION, serverCode, WRITE_CONFLICT } from './errors.js';
import type { Guards } from './guards.js';
import { noteAborted } from './internals.js';
import { apply, type Change, Refusal } from './statements.js';

export interface Plan<Item, Result> {
  collection: string;
  guard: Guard | undefined;
  /** The result if the guard differs. */
  refused: Result;
  /** The fields that `decide` reads. */
  projection: Document;
  idOf(item: Item): string;
  bytesOf?(item: Item): number;
  /** The name of the guard that it may change. */
  guardOf?(item: Item): string | undefined;
  /** If it throws, that row fails. */
  decide(item: Item, stored: Stored | undefined): Change & { result: Result };
}

interface Decided<Item, Result> {
  results: Results<Result>;
  /** The items whose documents got an `update`, as each written record does. */
  written: Item[];
}

/** Whom a transaction can meet, at each of its steps. */
type Rival = 'a rival for a lock' | 'a rival for a row' | 'a writer under the guard';

/** The transaction is over, and has changed nothing. */
export class Aborted extends Error {
  readonly by: Rival | 'a bad row' | 'something else';

  constructor(by: Aborted['by'], message = 'Another session keeps the row locked. End its transaction.') {
    super(message);
    this.by = by;
  }
}

export async function transact<Item, Result>(
  attempt: Attempt,
  guards: Guards,
  plan: Plan<Item, Result>,
  items: Item[],
): Promise<Results<Result> | Aborted> {
  const session = startSession(attempt);
  session.startTransaction({ readConcern: { level: 'local' } });
  let rival: Rival = 'a rival for a lock';

  try {
    const { guard } = plan;
    const holds = !guard || (await guards.check(attempt, session, guard, guardsIn(plan, items).includes(guard.name)));

    rival = 'a rival for a row';
    const { results, written } = holds ? await writeRows(attempt, session, plan, items) : refuse(plan, items);

    // This comes last, so that of many rivals who would change a guard, only the winner holds up its writers.
    rival = 'a writer under the guard';
    const changed = guardsIn(plan, written);
    if (changed.length > 0) await guards.takeAll(attempt, session, changed);

    attempt.isRepeatable = false;
    await commit(attempt, session);
    attempt.isRepeatable = true;
    return results;
  } catch (error) {
    const aborted = attempt.isRepeatable ? abortedBy(error, rival) : abortedAtCommit(error);
    if (!aborted) throw error;

    attempt.isRepeatable = true;
    noteAborted(session);
    return aborted;
  } finally {
    // This aborts a transaction that is still open. The call does not wait for that, as the server may be silent.
    session.endSession().catch(() => undefined);
  }
}

/** The driver uses its sessions again, and each is given its ID once. */
const ownIds = new WeakSet<object>();

/**
 * The server knows a transaction only by its session's ID and its number. The driver draws that ID from Node's
 * generator, so the copies of a memory snapshot would draw the same, and be taken for one another.
 */
function startSession(attempt: Attempt): ClientSession {
  const session = attempt.db.client.startSession({ causalConsistency: false });
  const uuid = session.id?.id;
  if (uuid && !ownIds.has(uuid)) {
    uuid.buffer.set(Buffer.from(systemHost.token(uuid.length()), 'hex'));
    ownIds.add(uuid);
  }
  return session;
}

/** A rival that ends the session just then interrupts the commit, or only its answer. The server tells which. */
async function commit(attempt: Attempt, session: ClientSession): Promise<void> {
  for (;;) {
    try {
      return await attempt.ask(() => session.commitTransaction());
    } catch (error) {
      if ((error as { code?: unknown }).code !== INTERRUPTED) throw error;
    }
  }
}

async function writeRows<Item, Result>(
  attempt: Attempt,
  session: ClientSession,
  plan: Plan<Item, Result>,
  items: Item[],
): Promise<Decided<Item, Result>> {
  const { collection, projection } = plan;
  const ids = items.map(plan.idOf);
  const find = {
    find: collection,
    filter: { _id: { $in: ids } },
    projection,
    batchSize: ids.length,
    singleBatch: true,
  };
  const found: Stored[] = (await attempt.command(find, session)).cursor.firstBatch;
  // A dropped collection reads as empty, and its counters would start over. From here on, a drop waits for the commit.
  if (found.length === 0) await attempt.requireCollection(collection);
  const stored = new Map(found.map((document) => [document._id, document]));

  const changes = new Map<string, Change>();
  const results = ids.map((id, i) => {
    try {
      const decision = plan.decide(items[i] as Item, stored.get(id));
      changes.set(id, decision);
      return decision.result;
    } catch (error) {
      return error as Error;
    }
  });
  await apply(attempt, session, collection, changes);
  return { results, written: items.filter((_, i) => changes.get(ids[i] as string)?.update) };
}

function refuse<Item, Result>(plan: Plan<Item, Result>, items: Item[]): Decided<Item, Result> {
  return { results: items.map(() => plan.refused), written: [] };
}

export function guardsIn<Item>({ guardOf }: Plan<Item, unknown>, items: Item[]): string[] {
  return guardOf ? items.flatMap((item) => guardOf(item) ?? []) : [];
}

function abortedBy(error: unknown, rival: Rival): Aborted | undefined {
  const isAtRows = rival === 'a rival for a row';
  const code = error instanceof Refusal ? error.code : serverCode(error);
  if (code === WRITE_CONFLICT) return new Aborted(rival);
  if (code === DUPLICATE_KEY) return new Aborted(isAtRows ? rival : 'something else');
  if (code === INTERRUPTED || isTransient(error)) return new Aborted('something else', (error as Error).message);
  return error instanceof Refusal && isAtRows ? new Aborted('a bad row', error.message) : undefined;
}

/** The server labels this answer as transient only once a majority has confirmed it. */
function abortedAtCommit(error: unknown): Aborted | undefined {
  if (serverCode(error) !== NO_SUCH_TRANSACTION || !isTransient(error)) return undefined;
  return new Aborted('something else', (error as Error).message);
}
