import { hasCode } from '../../core/errors.js';
import { larger, smaller } from '../../core/fields.js';
import type { Stripes } from '../../core/stripes.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../database/database.js';
import type { Purpose } from '../database/standing.js';
import { rowPlaces } from '../format/geometry.js';
import type { KeyLane } from '../format/key-record.js';
import type { Remembered } from '../format/remembered.js';
import type { Observer } from '../losses/observers.js';
import type { LaneGrant, Values } from './grant.js';
import type { Expected, Keeper, Outcome } from './keeper.js';
import { Lone } from './lone.js';
import { Pair } from './pair.js';
import { type Move, type Rulings, Side } from './side.js';

/** What the row of any other counter than the root has. */
export interface Origin {
  /** The root counter's row in the same lane. */
  root: Row;
  rulings: Rulings;
}

/**
 * One counter's row in one lane: this process's writes to it, and what it remembers of them.
 *
 * A root counter's row is never made anew here, and another counter's only where its root's was found. So a row that
 * is lower than remembered proves a loss, and so does one that is gone and was not forgotten.
 */
export class Row implements Observer {
  readonly lane: number;
  readonly stripes: Stripes;
  /** Its own database's index. */
  readonly index: number;
  readonly #cluster: Cluster;
  readonly #key: string;
  readonly #counter: string;
  readonly #own: Side;
  readonly #keeper: Keeper;
  readonly #root: Row | undefined;
  /** The row cannot rightly lie below this, as only this process could hand it back. */
  #lastSeen: bigint | undefined;
  /** The count of snapshots when that was seen. */
  #seenAfterSnapshots = 0;
  /** In a root counter: the highest value that this process has seen the key's other counters reach in this lane. */
  #highestOfOthers = -1n;
  #lastGrant: LaneGrant | undefined;
  #handBacks = 0;
  #finding: Promise<void> | undefined;

  constructor(cluster: Cluster, { lane, stripes }: KeyLane, key: string, counter: string, origin?: Origin) {
    const [own, witness] = rowPlaces(cluster.geometry, lane, key, counter);
    this.lane = lane;
    this.stripes = stripes;
    this.index = own.index;
    this.#cluster = cluster;
    this.#key = key;
    this.#counter = counter;
    this.#root = origin?.root;

    this.#own = new Side(cluster, own, stripes, origin?.rulings);
    this.#keeper = witness
      ? new Pair(cluster, this.#own, new Side(cluster, witness, stripes, origin?.rulings))
      : new Lone(this.#own, cluster.losses);
  }

  get isUp(): boolean {
    return this.#keeper.databases.every((database) => database?.isUp);
  }

  /** The highest ID that this process has seen granted here. */
  get highestSeen(): bigint {
    return this.stripes.lastIdAt(this.#lastSeen ?? -1n);
  }

  /** The ID that the counter has reached unless commits were lost; undefined if this process cannot tell. */
  get surelyReached(): bigint | undefined {
    const value = this.#seenSinceSnapshot();
    return value === undefined ? undefined : this.stripes.lastIdAt(value);
  }

  /** For a row that a migration has made: it must hold at least the ID `reached`, and is checked for that. */
  expect(reached: bigint): void {
    this.#noteValue(this.stripes.valueUpTo(reached), false);
    for (const database of this.#keeper.databases) if (database) this.#cluster.losses.doubt(database);
  }

  /** Whether a read shows that it has granted all up to the ID `last`. */
  async hasReached(last: bigint): Promise<boolean> {
    return (await this.#own.read()) >= this.stripes.valueUpTo(last);
  }

  /** Undefined if the row is at the limit. */
  async reserve(move: Move): Promise<LaneGrant | undefined> {
    const grant = await this.#write('mint', move);
    if (grant.to > grant.from) {
      this.#lastGrant = grant;
      return grant;
    }

    // Finding the key's end must not bar handing back the values before it.
    if (this.#lastGrant?.lastVersion === grant.version - 1) this.#lastGrant.lastVersion++;
    return undefined;
  }

  /** Brings the row to at least `value`. Its version rises even if its value stays, which bars hand-backs. */
  async lift(value: bigint): Promise<void> {
    await this.#write('administer', this.#own.moveTo(value));
  }

  /** `maxId` must not scan every counter of a template. So each process copies its highest value to the root's row. */
  async mirrorOthers(): Promise<void> {
    const isBehind = this.#highestOfOthers > (this.#lastSeen ?? -1n);
    const hasFailed = this.#keeper.databases.some((database) => database?.health.failure);
    if (isBehind && !hasFailed) await this.lift(this.#highestOfOthers);
  }

  /**
   * Hands back the last of this row's `grants`, and those before it that it follows with no other write in between.
   * Returns the values if the store took them.
   */
  async handBack(grants: LaneGrant[]): Promise<Values | undefined> {
    const [last, ...earlier] = grants.toReversed();
    if (!last || last.revoked() || last.database.health.failure || !last.database.standing.allows('mint')) return;

    let first = last;
    for (const grant of earlier) {
      if (!follows(first, grant)) break;
      first = grant;
    }

    // Forgotten first, as the write may apply without our hearing of it.
    this.#handBacks++;
    this.#lastSeen = smaller(this.#lastSeen ?? first.from, first.from);
    return (await this.#keeper.handBack(first, last)) ? { from: first.from, to: last.to } : undefined;
  }

  async check(): Promise<void> {
    try {
      await this.#keeper.check(this.#expected());
    } catch (error) {
      if (!hasCode(error, 'KEY_RETIRED')) throw error;
      this.#lastSeen = undefined;
      this.unwatch();
    }
  }

  /** A forgotten counter's name must not get back into the store, unless that has lost the decision too. */
  async remembered(database: Database): Promise<Remembered[]> {
    if (this.#lastSeen === undefined || (await this.#own.isForgottenIn(database))) return [];
    return [{ key: this.#key, scope: this.#counter, highest: `${this.highestSeen}` }];
  }

  /** Stops watching it for a loss. */
  unwatch(): void {
    for (const database of this.#keeper.databases)
      if (database) this.#cluster.losses.observersOf(database).remove(this);
  }

  /** For a root: resolves once a write has found the row. A burst of new counters shares that write. */
  async #requireExisting(): Promise<void> {
    this.#finding ??= this.lift(-1n).finally(() => {
      this.#finding = undefined;
    });
    await this.#finding;
  }

  async #write(purpose: Purpose, move: Move): Promise<LaneGrant> {
    if (this.#root && this.#root.#lastSeen === undefined) await this.#root.#requireExisting();

    const outcome = await this.#keeper.write(purpose, move, this.#expected());
    this.#remember(outcome);
    return outcome.grant;
  }

  /** What was seen before a snapshot proves no loss, as the original process may have handed it back since. */
  #seenSinceSnapshot(): bigint | undefined {
    return this.#seenAfterSnapshots === this.#cluster.snapshots ? this.#lastSeen : undefined;
  }

  #expected(): Expected {
    const lastSeen = this.#seenSinceSnapshot() ?? -1n;
    const fallsBefore = this.#countFalls();
    // Only the first write to a row other than the root's may create it.
    const mayBeAbsent = this.#root !== undefined && this.#lastSeen === undefined;
    return new Recollection(mayBeAbsent, () => (this.#countFalls() === fallsBefore ? lastSeen : -1n));
  }

  /** It rises whenever the row may rightly have fallen: by our own hand-back, or by the original's after a snapshot. */
  #countFalls(): number {
    return this.#handBacks + this.#cluster.snapshots;
  }

  #remember({ grant, reached, moved }: Outcome): void {
    // A revoked grant is never used. The repair may not hear of it, and would then look like another loss.
    if (!grant.revoked() && reached !== undefined) this.#noteValue(reached, moved);
  }

  #noteValue(reached: bigint, moved: boolean): void {
    this.#lastSeen = larger(this.#seenSinceSnapshot() ?? reached, reached);
    this.#seenAfterSnapshots = this.#cluster.snapshots;
    if (this.#root) this.#root.#highestOfOthers = larger(this.#root.#highestOfOthers, reached);

    for (const database of this.#keeper.databases) {
      const observers = database && this.#cluster.losses.observersOf(database);
      if (moved) observers?.noteMoved(this);
      else observers?.noteSeen(this);
    }
  }
}

/** A class, since an object literal with a getter is slow to make, and each write makes one. */
class Recollection implements Expected {
  readonly mayBeAbsent: boolean;
  readonly #recall: () => bigint;

  constructor(mayBeAbsent: boolean, recall: () => bigint) {
    this.mayBeAbsent = mayBeAbsent;
    this.#recall = recall;
  }

  get atLeast(): bigint {
    return this.#recall();
  }
}

/** Whether `grant` came straight after `earlier` in every database. */
function follows(grant: LaneGrant, earlier: LaneGrant): boolean {
  const followsAtWitness = grant.witnessVersion === undefined || earlier.witnessVersion === grant.witnessVersion - 1;
  return earlier.to === grant.from && earlier.lastVersion === grant.version - 1 && followsAtWitness;
}
