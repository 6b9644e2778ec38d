import { hasCode } from '../core/errors.js';
import { Cluster, mostTelling } from './cluster/cluster.js';
import { atStart, Database, type Surroundings } from './cluster/database.js';
import { Rollbacks } from './cluster/losses.js';
import { type Expected, join } from './cluster/setup.js';
import { Registry } from './keys/registry.js';
import type { Member } from './member.js';
import { type Holder, Lease } from './nodes/lease.js';
import { Timeline } from './nodes/timeline.js';
import type { Store } from './store.js';

/** A server and then its clients each poll, and a change must reach both within 5 s. */
const POLL_MS = 1500;

/** Opens a store that reports lost connections to `onLost`. */
export type StoreOpener = (onLost: () => void) => Promise<Store>;

/** One process's view of the stores, kept fresh by polling each of them. */
export class Ledger {
  readonly cluster: Cluster;
  readonly registry: Registry;
  readonly rollbacks: Rollbacks;
  readonly lease: Lease;
  /** Work that can wait, run now and then. It must not reject. */
  chores: () => Promise<void> = async () => undefined;
  readonly #time: Timeline;
  readonly #timers = new Map<unknown, () => void>();
  #closed = false;

  private constructor(cluster: Cluster, holder: Holder) {
    this.cluster = cluster;
    this.rollbacks = new Rollbacks(cluster);
    this.registry = new Registry(cluster, this.rollbacks);
    this.lease = new Lease(cluster, this.rollbacks, holder);
    this.#time = new Timeline(cluster.host);
    this.rollbacks.watch(this.registry);
  }

  static async open(openers: StoreOpener[], expected: Expected, holder: Holder, around: Surroundings): Promise<Ledger> {
    const databases: Database[] = [];
    let ledger: Ledger | undefined;
    try {
      for (const [i, open] of openers.entries()) {
        const store = await open(() => {
          const member = ledger?.cluster.members[i];
          if (member) member.suspect = true;
        });
        databases.push(new Database(store, around));
      }
      const { geometry, answered } = await join(databases, expected, around);
      ledger = new Ledger(new Cluster(databases, geometry, around), holder);
      await ledger.#start(answered);
      return ledger;
    } catch (error) {
      await Promise.allSettled(databases.map(({ store }) => store.close()));
      throw atStart(error);
    }
  }

  /** The time for IDs that need no node number, and for new records. */
  nowMs(): number {
    return Math.floor(this.#time.nowMs());
  }

  /** This machine's wall clock minus the store's. */
  get clockOffsetMs(): number {
    return Math.round(this.cluster.host.wallMs() - this.#timekeeper().database.nowMs()) || 0;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.registry.close();
    for (const cancel of this.#timers.values()) cancel();
    await Promise.allSettled(this.cluster.members.map(({ database }) => database.store.close()));
  }

  async #start(answered: Database[]): Promise<void> {
    const { members } = this.cluster;
    const synced = members
      .filter(({ database }) => answered.includes(database))
      .map(async (member) => {
        await member.refresh();
        member.guard(true);
        await this.registry.sync(member);
      });
    const outcomes = await Promise.allSettled(synced);
    const errors = outcomes.flatMap((outcome): unknown[] => (outcome.status === 'rejected' ? [outcome.reason] : []));
    const refusals = errors.filter((error) => !hasCode(error, 'STORE_UNAVAILABLE'));
    if (refusals.length > 0) throw mostTelling(refusals);
    if (errors.length === outcomes.length) throw errors[0];
    this.#time.follow(this.#timekeeper().database.clockOffsetMs);
    for (const member of members) {
      this.#repeat(() => this.#poll(member));
      // Apart from the poll, which a long review must not hold up.
      this.#repeat(async () => member.database.failure ?? this.rollbacks.review(member));
    }
    this.#repeat(() => this.registry.tidy().then(this.chores));
  }

  /** The first database that is well, so that all processes tend to follow the same clock. */
  #timekeeper(): Member {
    const rank = ({ index, database, state }: Member): number =>
      index === undefined ? 2e6 : index + (database.failure || state === 'mismatch' ? 1e6 : 0);
    return this.cluster.members.reduce((best, member) => (rank(member) < rank(best) ? member : best));
  }

  async #poll(member: Member): Promise<void> {
    if (member.database.failure) member.suspect = true;
    await member.refresh();
    this.#time.follow(this.#timekeeper().database.clockOffsetMs);
    await this.registry.sync(member);
  }

  #repeat(work: () => Promise<unknown>): void {
    if (this.#closed) return;
    const again = (): void => this.#repeat(work);
    // The database has logged the failure, and the next round tries again.
    const run = (): void => void work().then(again, again);
    this.#timers.set(work, this.cluster.host.after(POLL_MS, run, false));
  }
}
