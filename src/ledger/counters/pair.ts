import { larger, smaller } from '../../core/fields.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../database/database.js';
import type { Purpose } from '../database/standing.js';
import type { LaneGrant } from './grant.js';
import { type Expected, fallsShort, type Keeper, NOTHING_EXPECTED, type Outcome } from './keeper.js';
import { ABSENT, type Move, type Side, type Written } from './side.js';
import { WitnessQueue } from './waiting.js';

/**
 * A row that the lane's own database and its witness both keep.
 *
 * 1. Each of the two is by itself a whole counter, which never grants a value twice. A grant is what both granted, each
 *    by the reply to a write. So no value repeats while either has kept its commits.
 * 2. The witness rises after the lane, and falls before it. So a lane that is behind its witness proves a loss.
 * 3. A row that one has lost is put back from the other. Only if both are lower than remembered is there a fence.
 */
export class Pair implements Keeper {
  readonly #cluster: Cluster;
  readonly #own: Side;
  readonly #witness: Side;
  /** Most counters never have a rival to wait for. */
  #queue: WitnessQueue | undefined;

  constructor(cluster: Cluster, own: Side, witness: Side) {
    this.#cluster = cluster;
    this.#own = own;
    this.#witness = witness;
  }

  get databases(): (Database | undefined)[] {
    return [this.#own.database, this.#witness.database];
  }

  async write(purpose: Purpose, move: Move, expected: Expected): Promise<Outcome> {
    await this.#cluster.ready(this.#witness.index, purpose);
    let witnessAt = expected.mayBeAbsent ? ABSENT : expected.atLeast;
    // A process that has never seen a root's row compares the two first, or it could heal a loss and never report it.
    // Other counters are too many for that. A loss in one still starts a healing pass below, which reports the rest.
    if (witnessAt === -1n) witnessAt = await this.#compare(expected);
    let floor = ABSENT;

    for (;;) {
      const aboveFloor = floor > move.floor ? { ...move, floor } : move;
      const own = await this.#own.write(purpose, aboveFloor, expected.mayBeAbsent);
      if (!own.grant || fallsShort(own.found, expected)) {
        floor = await this.#reconcile(expected, own);
        witnessAt = floor;
        continue;
      }
      if (own.found < floor) this.#cluster.recovery.noteLoss(own.database);

      // At the key's end there is nothing to witness.
      const moved = own.grant.to > own.found;
      if (!moved && move.count > 0n) {
        return { grant: own.grant, reached: expected.mayBeAbsent ? undefined : expected.atLeast, moved };
      }

      const { from, to } = own.grant;
      if (from === to) {
        // A lift must not take the witness past a reservation that is on its way there.
        const seen = await this.#raiseWitness(purpose, this.#witness.moveTo(moved ? to : move.floor), expected);
        return { grant: own.grant, reached: smaller(to, seen.to), moved };
      }

      const raise = (): Promise<LaneGrant> =>
        this.#raiseWitness(purpose, { count: to - from, floor: from, limit: to }, expected);
      const seen = await (own.found > witnessAt ? this.#inTurn(own.found, own.grant, raise) : raise());
      // A reservation that overtook ours would have left the witness past `to`.
      if (seen.from > from && seen.to === to) this.#cluster.recovery.suspect();
      if (seen.from < to) {
        return { grant: { ...own.grant, from: seen.from, witnessVersion: seen.version }, reached: to, moved };
      }

      floor = seen.to;
      witnessAt = floor;
    }
  }

  async handBack(first: LaneGrant, last: LaneGrant): Promise<boolean> {
    if (this.#witness.database?.health.failure) return false;
    const range = { value: last.to, to: first.from };
    if (!(await this.#witness.handBack({ ...range, version: Number(last.witnessVersion) }))) return false;
    if (last.revoked()) return false;
    if (await this.#own.handBack({ ...range, version: last.lastVersion })) return true;
    // A request that arrives twice is refused the second time. A witness raised then would look like the lane's loss.
    if ((await this.#own.read()) < last.to) return true;

    // Whoever has reserved at the lane meanwhile is waiting for the witness to get there.
    await this.#raiseWitness('mint', this.#witness.moveTo(last.to));
    return false;
  }

  async check(expected: Expected): Promise<void> {
    // A reservation that is waiting for its turn has just shown the lane, and is about to show the witness.
    if (!this.#queue?.isWaiting) await this.#compare(expected);
  }

  /**
   * Brings both to `value`. Say that the lane holds 30 and the witness 20. A process may be on its way to the witness
   * with 21 to 30, and raising the witness would take those from it. So the caller must have seen one of the two hold
   * `value` so long ago that any such process has given up.
   */
  async heal(value: bigint): Promise<void> {
    const reached = await this.#reconcile(NOTHING_EXPECTED);
    const target = smaller(value, reached);
    if (target > ABSENT) await this.#raiseWitness('administer', this.#witness.moveTo(target));
  }

  #inTurn(found: bigint, grant: LaneGrant, raise: () => Promise<LaneGrant>): Promise<LaneGrant> {
    this.#queue ??= new WitnessQueue(this.#cluster, this.#witness);
    return this.#queue.inTurn(found, grant, raise);
  }

  /** Returns what the witness by itself has granted. */
  async #raiseWitness(purpose: Purpose, move: Move, expected = NOTHING_EXPECTED): Promise<LaneGrant> {
    const { database, found, grant } = await this.#witness.write(purpose, move, true);
    if (fallsShort(found, expected)) this.#cluster.recovery.noteLoss(database);
    return grant as LaneGrant;
  }

  /** Reads both, and looks closer if either seems to have lost commits. Returns how far the witness seems to be. */
  async #compare(expected: Expected): Promise<bigint> {
    const [witnessed, own] = await Promise.all([this.#witness.read(), this.#own.read()]);
    // A reservation may have come between the two reads, and a needless write would bar its hand-back.
    const isBehind = own < witnessed && (await this.#own.read()) < witnessed;
    if (isBehind || fallsShort(smaller(own, witnessed), expected)) await this.#reconcile(expected);
    return larger(witnessed, expected.atLeast);
  }

  /**
   * Finds out by writes which of the two has lost commits, if either has, and puts the row back from the other.
   * `earlier` is a write that has already found the lane too low. Returns how far the lane is.
   */
  async #reconcile(expected: Expected, earlier?: Written): Promise<bigint> {
    const { losses, recovery } = this.#cluster;
    // The witness goes first, and its write bars hand-backs. So the lane can be behind it only by a loss.
    const seen = await this.#witness.write('check', this.#witness.moveTo(-1n), false);
    const own = await this.#own.write('check', this.#own.moveTo(seen.found), seen.found > ABSENT);
    const { database, guard, found } = earlier ?? own;
    const reached = own.grant?.to ?? ABSENT;

    if (fallsShort(larger(found, seen.found), expected)) {
      await losses.prove(database, guard);
      throw database.refusal;
    }

    if (earlier || found < seen.found) recovery.noteLoss(database);
    if (fallsShort(seen.found, expected)) {
      recovery.noteLoss(seen.database);
      await this.#raiseWitness('check', this.#witness.moveTo(reached));
    }
    return reached;
  }
}
