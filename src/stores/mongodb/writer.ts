import type { Results } from '../../ledger/store.js';
import { sleep } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';
import type { Attempt, Connection } from './connection.js';
import type { Guards } from './guards.js';
import type { Rivals } from './rivals.js';
import { Aborted, guardsIn, type Plan, transact } from './transaction.js';

/** Of the bodies in one transaction. A command may have 16 MB. */
const MAX_BYTES = 4_000_000;
/** After this many conflicts over its rows a group is halved, so that a busy or locked row holds up few others. */
const CONFLICTS_BEFORE_HALVING = 4;
const TRIES_AT_ONCE = 2;
/** The wait after an abort is up to this many times the length of the try, which grows with distance and with load. */
const MOST_BACK_OFF = 16;
/** Of `timeoutMs`, so that a call always gets many tries. */
const BACK_OFF_SHARE = 1 / 20;
/** Of `timeoutMs`. A call that has waited this long hardly backs off, or newcomers could keep overtaking it. */
const URGENT_SHARE = 1 / 5;

/** Items that share a transaction. */
interface Group<Item> {
  items: Item[];
  conflicts: number;
}

/** Tries the transactions of a call until each row has a result, and keeps a locked or bad row from failing others. */
export class Writer {
  readonly #connection: Connection;
  readonly #guards: Guards;
  readonly #rivals: Rivals;
  readonly #timeoutMs: number;

  constructor(connection: Connection, guards: Guards, rivals: Rivals, timeoutMs: number) {
    this.#connection = connection;
    this.#guards = guards;
    this.#rivals = rivals;
    this.#timeoutMs = timeoutMs;
  }

  write<Item, Result>(plan: Plan<Item, Result>, items: Item[]): Promise<Results<Result>> {
    const calledAt = systemHost.monotonicMs();
    const results = new Map<Item, Result | Error>();
    // A group leaves this queue only with its outcome, so a new attempt goes on where the last was lost.
    const queue = bySize(plan, items);
    let aborts = 0;

    return this.#connection.run(async (attempt) => {
      if (!attempt.link.collections.has(plan.collection)) await attempt.requireCollection(plan.collection);

      for (let group = queue[0]; group; group = queue[0]) {
        const { outcome, tryMs } = await this.#try(attempt, plan, group.items);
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
        await this.#rivals.clearAway(attempt, waitedMs, tryMs);
        if (outcome.by === 'a writer under the guard')
          await this.#rivals.holdBack(attempt, guardsIn(plan, group.items));
        // The next try takes another of the guard's locks, or finds them all paused for it, so it need not wait.
        const isAtLocks = outcome.by === 'a rival for a lock' || outcome.by === 'a writer under the guard';
        if (++aborts <= TRIES_AT_ONCE && isAtLocks) continue;
        await sleep(systemHost, this.#backOffMs(aborts, tryMs, waitedMs));
      }
      return items.map((item) => results.get(item) as Result | Error);
    });
  }

  #try<Item, Result>(
    attempt: Attempt,
    plan: Plan<Item, Result>,
    items: Item[],
  ): Promise<{ outcome: Results<Result> | Aborted; tryMs: number }> {
    return attempt.link.transactions.run(async () => {
      // The call then goes on with a new link.
      if (attempt.link.isRetired) throw new Error('The connection was lost.');

      const begunAt = systemHost.monotonicMs();
      const outcome = await transact(attempt, this.#guards, plan, items);
      return { outcome, tryMs: systemHost.monotonicMs() - begunAt };
    });
  }

  #backOffMs(aborts: number, tryMs: number, waitedMs: number): number {
    const isUrgent = waitedMs > this.#timeoutMs * URGENT_SHARE;
    const tries = isUrgent ? 1 : Math.min(2 ** (aborts - 1), MOST_BACK_OFF);
    return systemHost.random() * Math.min(tryMs * tries, this.#timeoutMs * BACK_OFF_SHARE);
  }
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
