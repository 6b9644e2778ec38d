import { hasCode } from '../../core/errors.js';
import { failuresOf } from '../../runtime/async.js';
import { Cluster } from '../cluster/cluster.js';
import { findGeometry } from '../cluster/setup.js';
import type { Site } from '../cluster/site.js';
import type { Database } from '../database/database.js';
import type { Environment } from '../database/environment.js';
import { mostTelling } from '../database/refusals.js';
import { levelRounds } from '../forgetting/removal.js';
import { type Geometry, PEERS } from '../format/geometry.js';
import { findDifferences } from '../healing/differences.js';
import { heal } from '../healing/heal.js';
import { Registry } from '../keys/registry.js';
import type { Connections } from './connections.js';

/** A server and then its clients each poll, and a change must reach both within 5 s. */
export const POLL_MS = 1500;

export interface JoinOptions {
  connections: Connections;
  environmentAt(site: Site): Environment;
  initialize: boolean;
  /** True for a check or a dry run, which neither raises a store's format nor follows its move. */
  onlyLooks: boolean;
}

/** What else is to be done at a poll. */
export interface PollHooks {
  /** The database has just shown its stamp and its clock. */
  onStamp(database: Database): void;
  /** For work that can wait. It must not reject. */
  onRound(): Promise<void>;
}

/** One process's view of one generation, kept fresh by polling each of its databases. */
export class Membership {
  readonly site: Site;
  readonly cluster: Cluster;
  readonly registry: Registry;
  readonly #timers = new Map<unknown, () => void>();
  #stopped = false;

  private constructor(site: Site, cluster: Cluster) {
    this.site = site;
    this.cluster = cluster;
    this.registry = new Registry(cluster);
  }

  /** Joins the generation that the site's databases record, or else `known`, of which one must have been seen open. */
  static async join(site: Site, options: JoinOptions, known?: Geometry): Promise<Membership> {
    const { connections, initialize, onlyLooks } = options;
    const environment = options.environmentAt(site);
    const databases = await connections.open(site, environment);
    try {
      const configured = { databases, tables: site.tables, peers: site.witness === PEERS };
      const { geometry, answered } = known
        ? { geometry: known, answered: databases }
        : await findGeometry(configured, initialize, environment);

      const cluster = new Cluster(databases, geometry, environment, !onlyLooks);
      const membership = new Membership(site, cluster);
      await membership.#readKeys(answered);
      // Only now that all have been read can it show that one lacks a key which another has.
      if (geometry.witness) for (const database of databases) cluster.losses.doubt(database);
      return membership;
    } catch (error) {
      await connections.close(databases);
      throw error;
    }
  }

  startPolling(hooks: PollHooks): void {
    for (const database of this.cluster.databases) {
      this.#repeat(() => this.#poll(database, hooks));
      // Apart from the poll, which a long review must not hold up.
      this.#repeat(() => this.#review(database));
    }
    this.#repeat(() => this.#tidy(hooks));
    if (!this.cluster.geometry.witness) return;

    const { host, timeoutMs } = this.cluster;
    const pause = (): Promise<void> =>
      new Promise((resolve) => this.#timers.set(heal, host.after(timeoutMs, resolve, 'background')));
    this.#repeat(() => this.#heal(pause));
  }

  /** A round of all that polling does, and `renew` with it. It rejects if any part failed. */
  async pollOnce(hooks: PollHooks, renew: () => Promise<void>): Promise<void> {
    const { databases } = this.cluster;
    const polls = databases.map((database) => this.#poll(database, hooks).then(() => this.#review(database)));
    const errors = await failuresOf(polls);
    const sealed = databases.find(({ state }) => state === 'moved');
    if (sealed) throw sealed.refusal;

    if (errors.length < databases.length) errors.push(...(await failuresOf([renew(), this.#tidy(hooks)])));
    if (errors.length > 0) throw errors[0];

    // A caller is waiting, so there is no pause. Levelling a write that is under way costs only a gap.
    if (this.cluster.geometry.witness) await this.#heal(async () => undefined);
  }

  /** It leaves the connections open, for the calls that are under way. */
  stop(): void {
    this.#stopped = true;
    for (const cancel of this.#timers.values()) cancel();
  }

  /** One database that answers is enough, but none may refuse. */
  async #readKeys(answered: Database[]): Promise<void> {
    const databases = this.cluster.databases.filter((database) => answered.includes(database));
    const errors = await failuresOf(databases.map((database) => this.registry.catchUpWith(database)));

    const refusals = errors.filter((error) => !hasCode(error, 'STORE_UNAVAILABLE'));
    if (refusals.length > 0) throw mostTelling(refusals);
    if (errors.length === databases.length) throw errors[0];
  }

  async #review(database: Database): Promise<void> {
    if (!database.health.failure) await this.cluster.losses.review(database);
  }

  #tidy(hooks: PollHooks): Promise<void> {
    return this.registry.finishChanges().then(() => hooks.onRound());
  }

  async #heal(pause: () => Promise<void>): Promise<void> {
    const { cluster } = this;
    if (!cluster.databases.every(({ isUp }) => isUp)) return;
    await cluster.recovery.heal(async () => {
      for await (const some of findDifferences(cluster, pause)) await heal(cluster, this.registry, some);
      await levelRounds(cluster);
    });
  }

  async #poll(database: Database, hooks: PollHooks): Promise<void> {
    if (database.health.failure) this.cluster.losses.doubt(database);
    await database.poll();
    hooks.onStamp(database);
    await this.registry.sync(database);
  }

  #repeat(work: () => Promise<unknown>): void {
    if (this.#stopped) return;
    const again = (): void => this.#repeat(work);
    // The database has logged the failure, and the next round tries again.
    const run = (): void => void work().then(again, again);
    this.#timers.set(work, this.cluster.host.after(POLL_MS, run, 'background'));
  }
}
