/**
 * Each write is a transaction: it locks its guard, reads its rows, writes them and commits. It reads from a snapshot,
 * and the server aborts it if a row that it writes has changed since. So what it read is what it replaced.
 *
 * One that changed nothing commits too, as only a majority's answer shows that this primary has not been deposed.
 *
 * A transaction that the server has aborted is tried again. One whose commit has no answer never is. The driver may
 * send a commit twice, but the server knows it by its number, and applies it once.
 */
import type { ClientSession, Document } from 'mongodb';
import type { Guard, Results } from '../../ledger/store.js';
import { sleep } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';
import type { Attempt, Connection, Stored } from './connection.js';
import { DUPLICATE_KEY, INTERRUPTED, isTransient, NO_SUCH_TRANSACTION, serverCode, WRITE_CONFLICT } from './errors.js';
import type { Guards } from './guards.js';
import { noteAborted } from './internals.js';
import type { Rivals } from './rivals.js';
import { apply, type Change, Refusal } from './statements.js';

/** Of the bodies in one transaction. A command may have 16 MB. */
const MAX_BYTES = 4_000_000;
/** After this many conflicts over its rows a group is halved, so that a busy or locked row holds up few others. */
const CONFLICTS_BEFORE_HALVING = 4;
const TRIES_AT_ONCE = 2;
/** The wait after an abort is up to this many times the length of the try, which grows with distance and with load. */
const MOST_BACK_OFF = 16;
/** Of `timeoutMs`, so that a call always gets many tries. */
const BACK_OFF_SHARE = 1 / 20;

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

/** Items that share a transaction. */
interface Group<Item> {
  items: Item[];
  conflicts: number;
}

/** The transaction is over, and has changed nothing. */
class Aborted extends Error {
  readonly by: 'a rival for a row' | 'a rival for a lock' | 'a bad row' | 'something else';

  constructor(by: Aborted['by'], message = 'Another session keeps the row locked. End its transaction.') {
    super(message);
    this.by = by;
  }
}

export class Writer {
  readonly #connection: Connection;
  readonly #guards: Guards;
  readonly #rivals: Rivals;
  readonly #prefix: string;
  readonly #timeoutMs: number;

  constructor(connection: Connection, guards: Guards, rivals: Rivals, prefix: string, timeoutMs: number) {
    this.#connection = connection;
    this.#guards = guards;
    this.#rivals = rivals;
    this.#prefix = prefix;
    this.#timeoutMs = timeoutMs;
  }

  write<Item, Result>(plan: Plan<Item, Result>, items: Item[]): Promise<Results<Result>> {
    const calledAt = systemHost.monotonicMs();
    const results = new Map<Item, Result | Error>();
    // A group leaves this queue only with its outcome, so a new attempt goes on where the last was lost.
    const queue = bySize(plan, items);
    let aborts = 0;

    return this.#connection.run(async (attempt) => {
      await this.#requireCollection(attempt, plan.collection);

      for (let group = queue[0]; group; group = queue[0]) {
        const changed = group.items.flatMap((item) => plan.guardOf?.(item) ?? []);
        if (aborts > 0 && changed.length > 0) await this.#rivals.holdBack(attempt, changed);
        const begunAt = systemHost.monotonicMs();
        const outcome = await this.#transact(attempt, plan, group.items, changed);
        const tryMs = systemHost.monotonicMs() - begunAt;
        queue.shift();

        if (!(outcome instanceof Aborted)) {
          for (const [i, item] of group.items.entries()) results.set(item, outcome[i] as Result | Error);
          continue;
        }

        // Rows that are done must not wait for a locked one until the call fails.
        const waitedMs = systemHost.monotonicMs() - calledAt;
        const isTimeUp = waitedMs > this.#timeoutMs * (results.size > 0 ? 0.5 : 0.9);
        if (isTimeUp || (outcome.by === 'a bad row' && group.items.length === 1)) {
          for (const item of group.items) results.set(item, new Error(outcome.message));
          continue;
        }

        queue.push(...regroup(group, outcome));
        await this.#rivals.clearAway(attempt, waitedMs);
        // The next try takes another of the guard's locks, so it need not wait for this one.
        if (++aborts <= TRIES_AT_ONCE && outcome.by === 'a rival for a lock') continue;
        const mostMs = Math.min(tryMs * Math.min(2 ** (aborts - 1), MOST_BACK_OFF), this.#timeoutMs * BACK_OFF_SHARE);
        await sleep(systemHost, systemHost.random() * mostMs);
      }
      return items.map((item) => results.get(item) as Result | Error);
    });
  }

  /** MongoDB would create it, and a mistyped database with it. */
  async #requireCollection(attempt: Attempt, name: string): Promise<void> {
    if (attempt.link.collections.has(name) || (await attempt.listCollections(this.#prefix)).includes(name)) return;
    throw new Error(`The collection ${name} does not exist.`);
  }

  async #transact<Item, Result>(
    attempt: Attempt,
    plan: Plan<Item, Result>,
    items: Item[],
    changed: string[],
  ): Promise<Results<Result> | Aborted> {
    const session = attempt.db.client.startSession({ causalConsistency: false });
    session.startTransaction({ readConcern: { level: 'local' } });
    let isAtRows = false;

    try {
      const holds = await this.#guards.lock(attempt, session, plan.guard, changed);
      isAtRows = true;
      const results = holds ? await writeRows(attempt, session, plan, items) : items.map(() => plan.refused);

      attempt.isRepeatable = false;
      await attempt.ask(() => session.commitTransaction());
      attempt.isRepeatable = true;
      return results;
    } catch (error) {
      const aborted = attempt.isRepeatable ? abortedBy(error, isAtRows) : abortedAtCommit(error);
      if (!aborted) throw error;

      attempt.isRepeatable = true;
      noteAborted(session);
      return aborted;
    } finally {
      // This aborts a transaction that is still open. The call does not wait for that, as the server may be silent.
      session.endSession().catch(() => undefined);
    }
  }
}

async function writeRows<Item, Result>(
  attempt: Attempt,
  session: ClientSession,
  plan: Plan<Item, Result>,
  items: Item[],
): Promise<Results<Result>> {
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
  return results;
}

function abortedBy(error: unknown, isAtRows: boolean): Aborted | undefined {
  const code = error instanceof Refusal ? error.code : serverCode(error);
  if (code === WRITE_CONFLICT) return new Aborted(isAtRows ? 'a rival for a row' : 'a rival for a lock');
  if (code === DUPLICATE_KEY) return new Aborted(isAtRows ? 'a rival for a row' : 'something else');
  if (code === INTERRUPTED || isTransient(error)) return new Aborted('something else', (error as Error).message);
  return error instanceof Refusal && isAtRows ? new Aborted('a bad row', error.message) : undefined;
}

/** The server labels this answer as transient only once a majority has confirmed it. */
function abortedAtCommit(error: unknown): Aborted | undefined {
  if (serverCode(error) !== NO_SUCH_TRANSACTION || !isTransient(error)) return undefined;
  return new Aborted('something else', (error as Error).message);
}

function regroup<Item>(group: Group<Item>, { by }: Aborted): Group<Item>[] {
  const { items } = group;
  const conflicts = group.conflicts + (by === 'a rival for a row' ? 1 : 0);
  const staysWhole = by !== 'a bad row' && (conflicts < CONFLICTS_BEFORE_HALVING || items.length === 1);
  if (staysWhole) return [{ items, conflicts }];

  const middle = Math.ceil(items.length / 2);
  return [items.slice(0, middle), items.slice(middle)].map((half) => ({ items: half, conflicts: 0 }));
}

function bySize<Item>(plan: Plan<Item, unknown>, items: Item[]): Group<Item>[] {
  const groups: Group<Item>[] = [];
  let bytes = Number.POSITIVE_INFINITY;
  for (const item of items) {
    const size = plan.bytesOf?.(item) ?? 0;
    if (bytes + size > MAX_BYTES) {
      groups.push({ items: [], conflicts: 0 });
      bytes = 0;
    }
    groups.at(-1)?.items.push(item);
    bytes += size;
  }
  return groups;
}
