/**
 * The ledger keeps the one rule: an ID leaves a process only from a range that the process has durably reserved.
 * docs/design.md has the glossary. Each step below names its file, under src/ledger unless it says otherwise, and its
 * test, under test/.
 *
 * 1. A database applies each write atomically and durably, and only while the stamp that guards it is unchanged.
 *    store.ts; harness/store-suite.ts
 * 2. All processes agree on the databases and their order, or they do not start. An empty one is set up only on request.
 *    cluster/setup.ts; quick/ledger/setup.test.ts
 * 3. All agree on each key, as the first database decides every change. Its stripe width and secret never change, and a
 *    key with a setting that this version does not know is not used.
 *    keys/registry.ts, format/versions.ts; quick/ledger/registry.test.ts, quick/ledger/formats.test.ts
 * 4. So the lanes of a counter stand for different IDs.
 *    src/core/stripes.ts; quick/core/stripes.test.ts
 * 5. A grant is the values that one write moved a lane's row over, taken from that write's reply. A write with no reply
 *    in time grants nothing.
 *    counters/grant.ts; the plants range-used-before-commit and late-reply-accepted in simulation/plants.mjs
 * 6. A row falls only by a hand-back of unused values, and only if nobody else has written to it since.
 *    counters/row.ts; quick/ledger/registry.test.ts
 * 7. A process reads each granted value once.
 *    src/minting/buffer.ts; quick/minting/holding.test.ts
 * 8. A node number's time is reserved likewise. Each window starts at the horizon that the last one left, and a tick is
 *    used only if all of it lies in the window. No clock is trusted for this.
 *    nodes/claim.ts, src/minting/snowflake.ts; quick/ledger/nodes.test.ts, simulation/windows.ts
 *    A client gets only the time that one write, made for it by a server, moved a horizon over.
 *    nodes/lender.ts, src/client/lease.ts; quick/ledger/lending.test.ts, servers/service/client-nodes.test.ts
 * 9. A migration opens no target until every source is sealed, and every row has been compared with what they hold then.
 *    operations/migration.ts; quick/ledger/migration.test.ts, quick/ledger/early-copy.test.ts
 *    A process that follows it keeps its grants, which the new rows lie above, and never hands them back there.
 *    counters/counter.ts, nodes/claim.ts; quick/ledger/following.test.ts
 *
 * Rows share calls to the store, but each is still a write of its own, with its own guard and its own result.
 *    database/batches.ts; quick/ledger/batches.test.ts
 *
 * A row that was removed and made anew would break step 6, so a forgotten counter never gets one again.
 *    counters/forgotten.ts; quick/ledger/forgetting.test.ts
 *
 * A snapshot of a process's memory breaks steps 7 and 8, as each copy has the same grants and claim. So `afterSnapshot`
 * revokes them all, with those under way, and the copy goes on as a new process would.
 *    database/link.ts, src/minting/snapshots.ts; quick/engine/snapshots.test.ts, servers/clones/clones.test.ts
 *
 * A database that loses commits breaks step 1. With a witness, the rule then rests on the other of its pair:
 *
 * 10. Steps 5, 6 and 8 hold in each of the two by itself, and a process uses only what both granted.
 *     counters/pair.ts, nodes/claim.ts; quick/ledger/witness.test.ts, quick/ledger/witnessed-nodes.test.ts
 * 11. A key, or a change to one, counts only once the first database's witness has accepted that very text.
 *     keys/copies.ts; quick/ledger/witnessed-keys.test.ts
 * 12. A pass copies the higher of the two, after which the other may lose commits in its turn.
 *     healing/heal.ts; quick/ledger/healing.test.ts
 *
 * With no witness, or if both lose the same commits, IDs can repeat. These steps limit the harm:
 *
 * 13. A write that finds less than this process remembers proves the loss, and so does a read behind a seal. The process
 *     drops what that database granted, and fences it for all.
 *     losses/losses.ts, keys/lost-changes.ts; quick/ledger/losses.test.ts, lost-changes.test.ts, made-again.test.ts
 * 14. Only a repair opens a fence, and only after lifting every counter past all that is stored or remembered.
 *     operations/repair.ts; quick/ledger/repair.test.ts
 */

import { hasCode, messageOf } from '../core/errors.js';
import type { StoreStates } from '../core/protocol.js';
import type { MintStatus } from '../core/types/status.js';
import { shared } from '../runtime/async.js';
import { Timeline } from '../runtime/timeline.js';
import type { Cluster } from './cluster/cluster.js';
import type { ReservationListener } from './cluster/lanes.js';
import type { Site } from './cluster/site.js';
import type { Database } from './database/database.js';
import { atStart, Moved } from './database/refusals.js';
import { repairAfter } from './format/stamp.js';
import { Connections, type StoreOpener } from './joining/connections.js';
import { joinDestination, tryAddresses } from './joining/destination.js';
import { type JoinOptions, Membership, POLL_MS, type PollHooks } from './joining/membership.js';
import type { KeyListener, Registry } from './keys/registry.js';
import type { Holder } from './nodes/claim.js';
import { Lease } from './nodes/lease.js';
import { Lender } from './nodes/lender.js';

/** Whoever mints from the ledger. */
export interface LedgerListener {
  onKeyChanged: KeyListener;
  /** It must drop at once the grants that say they are revoked. */
  onRevocation(): void;
  /** The ledger's `cluster` is now another generation. */
  onMove(): void;
  /** Called at each poll, for work that can wait. It must not reject. */
  onPoll(): Promise<void>;
}

export interface LedgerOptions extends Omit<JoinOptions, 'connections'> {
  /** False for a check or a dry run, which is about the configured databases. */
  followsMove: boolean;
  site: Site;
  next: Site | undefined;
  openStore: StoreOpener;
  /** If false, nothing is polled or renewed until a caller asks for it. */
  background: boolean;
  holder: Holder;
  listener: LedgerListener;
}

/** One process's view of the store. When a migration moves that, the ledger goes on with the new generation. */
export class Ledger {
  readonly lease: Lease;
  readonly lender: Lender;
  readonly #options: LedgerOptions & JoinOptions;
  readonly #time: Timeline;
  readonly #reservationListeners: ReservationListener[] = [];
  /** The generations that it has left. Buffers may still hold what they granted. */
  readonly #left: Cluster[] = [];
  #membership: Membership;
  #next: Site | undefined;
  #sharesClock = false;
  /** The attempt to follow a seal that is under way, or that failed a moment ago. */
  #attempt: { done: Promise<void>; standsUntilMs: number } | undefined;
  /** Whether any attempt to follow the present seal has failed. */
  #isStranded = false;

  private constructor(membership: Membership, options: LedgerOptions & JoinOptions) {
    const { holder, background } = options;
    this.#options = options;
    this.#membership = membership;
    this.#time = new Timeline(membership.cluster.host);
    this.lease = new Lease(membership.cluster, holder, background, (work) => this.following(work));
    this.lender = new Lender(holder, this.lease);
    this.#start();
    this.expectMove(options.next);
  }

  static async open(given: LedgerOptions): Promise<Ledger> {
    const options = { ...given, connections: new Connections(given.openStore) };
    const follow = (error: unknown): Promise<Membership> => {
      if (!(error instanceof Moved) || !options.followsMove) throw error;
      return joinDestination(error, { present: options.site, next: options.next, configured: options.site }, options);
    };

    try {
      return new Ledger(await Membership.join(options.site, options).catch(follow), options);
    } catch (error) {
      throw atStart(error);
    }
  }

  /** A move replaces this and `registry`, so keep neither for longer than a call. */
  get cluster(): Cluster {
    return this.#membership.cluster;
  }

  get registry(): Registry {
    return this.#membership.registry;
  }

  get site(): Site {
    return this.#membership.site;
  }

  /** Whether it has seen a seal, and expects to go on in a moment. */
  get awaitsMove(): boolean {
    return this.#attempt !== undefined && !this.#isStranded;
  }

  /** The time for IDs that need no node number, and for new records. */
  nowMs(): number {
    return this.#sharesClock ? this.cluster.host.wallMs() : Math.floor(this.#time.nowMs());
  }

  trust(): StoreStates {
    const { cluster } = this;
    return cluster.members.map((_, index) => cluster.at(index)?.standing.trust ?? null);
  }

  onReservation(listener: ReservationListener): void {
    this.#reservationListeners.push(listener);
  }

  /** Sets the addresses at which to look for the databases that a seal names. */
  expectMove(next: Site | undefined): void {
    const { background, onlyLooks } = this.#options;
    this.#next = next;
    if (next && background && !onlyLooks) void tryAddresses(next, this.#options);
  }

  /** Runs `work`, and if a seal refuses it, runs it again in the new generation. It must read `cluster` and `registry` anew. */
  async following<T>(work: () => Promise<T>): Promise<T> {
    for (;;) {
      const { cluster } = this;
      try {
        return await work();
      } catch (error) {
        await this.moveOn(cluster, error);
      }
    }
  }

  /** For a call that failed in `cluster`. If a seal was the cause, it resolves once that is followed. Otherwise it rejects. */
  async moveOn(cluster: Cluster, error: unknown): Promise<void> {
    if (!(error instanceof Moved) || !this.#options.followsMove) throw error;
    if (cluster !== this.cluster) return;
    // To follow an earlier generation's seal would lead back to this one, again and again.
    if (error.move.from.generation !== cluster.geometry.generation) throw error;

    if (!this.#attempt || cluster.host.monotonicMs() >= this.#attempt.standsUntilMs) {
      this.#attempt = { done: this.#follow(error), standsUntilMs: Number.POSITIVE_INFINITY };
    }
    await this.#attempt.done;
  }

  /** A round of all that polling does, for a process that does not poll. It rejects if any part failed. */
  readonly pollOnce = shared(() =>
    this.following(() => this.#membership.pollOnce(this.#hooks, () => this.lease.renewOnce())),
  );

  /** Revokes every grant, and gives up the node number and the connections. It sends nothing. */
  afterSnapshot(): void {
    const { cluster } = this;
    for (const each of [cluster, ...this.#left]) each.snapshots++;
    for (const { standing } of this.#leftDatabases()) standing.revoke();
    this.#options.connections.afterSnapshot();
    for (const database of cluster.databases) cluster.losses.doubt(database);

    this.lease.afterSnapshot();
    this.#time.restart(cluster.timekeeper().clockOffsetMs);
    // The clock by which a failure was to stand may have jumped.
    if (this.#attempt?.standsUntilMs !== Number.POSITIVE_INFINITY) this.#attempt = undefined;
  }

  /** Learns the keys and the time as they are now. */
  async catchUpAfterSnapshot(): Promise<void> {
    await this.following(() => this.registry.catchUp());
    this.#time.restart(this.cluster.timekeeper().clockOffsetMs);
  }

  status(): Omit<MintStatus, 'ready' | 'keys'> {
    const { cluster, lease } = this;
    const witnessed = cluster.geometry.witness ? cluster.databases : [];
    return {
      node: lease.window?.node ?? null,
      clockOffsetMs: Math.round(cluster.host.wallMs() - cluster.timekeeper().nowMs()) || 0,
      lanes: cluster.lanes.status(),
      losses: witnessed.map((database) => ({ store: database.label, count: cluster.recovery.lossesOf(database) })),
      healing: cluster.recovery.healing,
    };
  }

  async close(): Promise<void> {
    this.registry.close();
    this.#membership.stop();
    await this.#options.connections.closeAll();
  }

  readonly #hooks: PollHooks = {
    onStamp: (database) => {
      this.#followClock();
      const { cluster } = this;
      if (database.state !== 'moved' || !cluster.databases.includes(database)) return;
      // A failure goes to the callers who need the store, and the next poll tries again.
      this.moveOn(cluster, database.refusal).catch(() => undefined);
    },
    onRound: () => this.#options.listener.onPoll(),
  };

  #start(): void {
    const { listener, background } = this.#options;
    const { cluster, registry } = this;
    this.#sharesClock = cluster.databases.every(({ store }) => store.sharesClock);
    this.#followClock();

    registry.onChange = (record, old) => listener.onKeyChanged(record, old);
    cluster.losses.onRevocation((database) => this.#dropGrants([database]));
    cluster.lanes.onReservation = (lane, latencyMs) => {
      for (const each of this.#reservationListeners) each(lane, latencyMs);
    };
    if (background) this.#membership.startPolling(this.#hooks);
  }

  #followClock(): void {
    this.#time.follow(this.cluster.timekeeper().clockOffsetMs);
  }

  #leftDatabases(): Database[] {
    return this.#left.flatMap(({ databases }) => databases);
  }

  /** What earlier generations granted goes too: a loss here may have taken the rows that the migration copied. */
  #dropGrants(revoked: Database[]): void {
    const left = this.#leftDatabases();
    for (const { standing } of left) standing.revoke();
    this.lease.noteRevocation([...revoked, ...left]);
    this.#options.listener.onRevocation();
  }

  async #follow(refusal: Moved): Promise<void> {
    const { connections } = this.#options;
    const { host, logger } = this.cluster;
    try {
      const addresses = { present: this.site, next: this.#next, configured: this.#options.site };
      const joined = await joinDestination(refusal, addresses, this.#options);
      connections.requireOpen();
      this.#switchTo(joined);
    } catch (error) {
      if (!this.#isStranded && !hasCode(error, 'CLOSED')) {
        logger.error({ reason: messageOf(error) }, 'store was sealed by a migration, and cannot be followed now');
      }
      this.#isStranded = true;
      // Without a pause, each call that fails at once would connect anew.
      const pauseMs = hasCode(error, 'STORE_UNAVAILABLE') ? 0 : POLL_MS;
      if (this.#attempt) this.#attempt.standsUntilMs = host.monotonicMs() + pauseMs;
      throw error;
    }
  }

  /** All in one tick, so that no call sees a part of each generation. */
  #switchTo(joined: Membership): void {
    const { connections, listener } = this.#options;
    const old = this.#membership;
    old.stop();
    this.#left.push(old.cluster);
    this.#membership = joined;
    this.#attempt = undefined;
    this.#isStranded = false;
    this.#start();

    if (!keepsGrants(old.cluster, joined.cluster)) this.#dropGrants([]);
    joined.registry.takeOverFrom(old.registry);
    this.lease.moveTo(joined.cluster);
    listener.onMove();

    // A reservation that committed just before the seal may still be on its way back.
    const { host, timeoutMs, logger, databases, geometry } = joined.cluster;
    host.after(timeoutMs, () => void connections.close(old.cluster.databases), 'background');
    logger.info({ stores: databases.map(({ label }) => label), tables: geometry.tables }, 'followed a migration');
  }
}

/** Whether the new stamps show that the process has missed no fence or repair, in any generation since its own. */
function keepsGrants(old: Cluster, joined: Cluster): boolean {
  const stamps = old.databases.flatMap(({ standing }) => standing.stored?.stamp ?? []);
  const expected = repairAfter(stamps, old.digest) ?? '';
  return joined.databases.every(({ standing }) => standing.stored?.stamp.filled && standing.trust === expected);
}
