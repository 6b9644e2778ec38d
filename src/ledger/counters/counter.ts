import { type CountedDefinition, lastValue } from '../../core/definition.js';
import { MintError } from '../../core/errors.js';
import { larger, MAX_VALUE, smaller } from '../../core/fields.js';
import type { Stripes } from '../../core/stripes.js';
import type { Ask, Source } from '../../minting/buffer.js';
import type { Grant } from '../../minting/holdings.js';
import { SHARE_OF_WHAT_IS_LEFT } from '../../minting/sizing.js';
import { type Cluster, mostTelling, placeOf } from '../cluster/cluster.js';
import type { Remembered, Rollbacks, Witness } from '../cluster/losses.js';
import { highestId, type KeyRecord, lanesOf } from '../format/key-record.js';
import type { Member } from '../member.js';
import { type CounterAddress, type Guard, type ReserveRequest, reservedTo } from '../store.js';

interface Lane {
  readonly lane: number;
  readonly stripes: Stripes;
  /** The row cannot lawfully lie below this: only this process could hand it back. */
  remembered?: bigint;
  /** On a root counter: the highest value that its scopes reached here, if the row has not been raised to it yet. */
  peak?: bigint;
  lastGrant?: LaneGrant;
}

/** The outcome of one write. */
export interface LaneGrant extends Grant {
  readonly lane: Lane;
  readonly member: Member;
  readonly guard: Guard;
  readonly version: number;
  /** The row's version after our own reservations that came straight after this one and got nothing. */
  lastVersion: number;
}

export interface CounterParts {
  cluster: Cluster;
  rollbacks: Rollbacks;
  /** The key's current record. */
  record(): KeyRecord;
}

/**
 * One counter of one key, across its lanes.
 *
 * 1. A grant is computed from the reply to its own write, and only if that came in time.
 * 2. A root counter is never created here, and a scope's only where its root is found: a row that is gone, or lower
 *    than remembered, proves that commits were lost.
 */
export class Counter implements Source<LaneGrant>, Witness {
  readonly rising: boolean;
  readonly #parts: CounterParts;
  readonly #scope: string;
  readonly #root: Counter | undefined;
  readonly #lanes: Lane[];
  #turn = 0;
  #handBacks = 0;
  #loggedAt = Number.NEGATIVE_INFINITY;

  constructor(parts: CounterParts, scope = '', root?: Counter) {
    this.#parts = parts;
    this.#scope = scope;
    this.#root = root;
    this.#lanes = lanesOf(parts.record(), parts.cluster.geometry);
    // A floor skips values, which a template with a bounded counter cannot spare.
    this.rising = this.#definition.kind !== 'template' || lastValue(this.#definition) === MAX_VALUE;
  }

  get #definition(): CountedDefinition {
    return this.#parts.record().definition as CountedDefinition;
  }

  async reserve(ask: Ask): Promise<LaneGrant[]> {
    const { cluster } = this.#parts;
    const indexOf = ({ lane }: Lane): number => placeOf(cluster.geometry, lane).index;
    const isWell = (lane: Lane): boolean => {
      const member = cluster.at(indexOf(lane));
      return member?.state === 'open' && !member.database.resting;
    };
    const inTurn = [...this.#lanes.slice(this.#turn), ...this.#lanes.slice(0, this.#turn)];
    const failed = new Map<number, unknown>();
    for (const lane of [...inTurn.filter(isWell), ...inTurn.filter((lane) => !isWell(lane))]) {
      if (failed.has(indexOf(lane))) continue;
      const begunAt = cluster.host.monotonicMs();
      try {
        const grant = await this.#reserveIn(lane, ask);
        if (!grant) continue;
        cluster.countReservation(lane.lane, cluster.host.monotonicMs() - begunAt, false);
        const usedUp = grant.to - grant.from >= lane.stripes.restOfStripe(grant.from);
        this.#turn = (this.#lanes.indexOf(lane) + Number(usedUp)) % this.#lanes.length;
        this.#log(grant, ask);
        return [grant];
      } catch (error) {
        cluster.countReservation(lane.lane, cluster.host.monotonicMs() - begunAt, true);
        failed.set(indexOf(lane), error);
      }
    }
    throw mostTelling([...failed.values()]) ?? this.#exhausted();
  }

  async handBack(grants: LaneGrant[]): Promise<void> {
    const handed = this.#lanes.map(async (lane) => {
      const [last, ...earlier] = grants.filter((grant) => grant.lane === lane).reverse();
      if (!last || last.revoked?.() || last.member.database.failure) return;
      // Consecutive versions show that nobody reserved, advanced or checked in between.
      let first = last;
      for (const grant of earlier) {
        if (grant.to !== first.from || grant.lastVersion !== first.version - 1) break;
        first = grant;
      }
      // Forgotten first, as the write may apply without our hearing of it.
      this.#handBacks++;
      lane.remembered = smaller(lane.remembered ?? first.from, first.from);
      const request = { version: last.lastVersion, value: last.to, to: first.from };
      await last.member.call((store) => store.handBack(this.#address(lane), request, last.guard));
    });
    await Promise.allSettled(handed);
  }

  /** Makes every later value exceed `past`. Each row's version rises even if its value stays, which bars hand-backs. */
  async advance(past: bigint): Promise<void> {
    await Promise.all(this.#lanes.map((lane) => this.#raise(lane, lane.stripes.valueUpTo(past))));
  }

  /** Raises a root counter to the highest value of its scopes, which is how `maxId` finds it without a scan. */
  async publishPeaks(): Promise<void> {
    const published = this.#lanes.map(async (lane) => {
      const { peak, remembered = -1n } = lane;
      const member = this.#memberOf(lane);
      if (peak !== undefined && peak > remembered && !member?.database.failure) await this.#raise(lane, peak);
    });
    await Promise.allSettled(published);
  }

  /** The highest ID that this process has seen granted. */
  get highestSeen(): bigint {
    return this.#lanes.reduce((highest, lane) => larger(highest, this.#highestIn(lane)), -1n);
  }

  async check(member: Member): Promise<void> {
    for (const lane of this.#lanesIn(member)) {
      const row = await member.call((store) => store.counter(this.#address(lane)));
      // A read can be overtaken, so it only tells when to check with a write.
      if (!row || row.value < (lane.remembered ?? -1n)) await this.#raise(lane, -1n);
    }
  }

  remembered(member: Member): Remembered[] {
    const { name } = this.#parts.record();
    return this.#lanesIn(member).map((lane) => ({
      key: name,
      scope: this.#scope,
      highest: `${this.#highestIn(lane)}`,
    }));
  }

  #highestIn({ stripes, remembered = -1n }: Lane): bigint {
    return highestId(this.#definition, stripes, remembered);
  }

  #memberOf({ lane }: Lane): Member | undefined {
    const { cluster } = this.#parts;
    return cluster.at(placeOf(cluster.geometry, lane).index);
  }

  #lanesIn(member: Member): Lane[] {
    return this.#lanes.filter((lane) => lane.remembered !== undefined && this.#memberOf(lane) === member);
  }

  #address({ lane }: Lane): CounterAddress {
    const { geometry } = this.#parts.cluster;
    const { table } = placeOf(geometry, lane);
    return { table, generation: geometry.generation, key: this.#parts.record().name, scope: this.#scope };
  }

  /** Undefined if the lane has no value left. */
  async #reserveIn(lane: Lane, { count, need, after }: Ask): Promise<LaneGrant | undefined> {
    const last = lastValue(this.#definition);
    const share = BigInt(SHARE_OF_WHAT_IS_LEFT);
    const floor = lane.stripes.valueUpTo(smaller(after, last));
    // Others may have used up the key since we last looked, so the limit keeps the share, and the write tells us.
    for (let tries = 0; ; tries++) {
      const left = last - larger(this.#highestIn(lane), after) - BigInt(need);
      const ahead = tries > 1 ? 0n : smaller(BigInt(count - need), larger(left, 0n) / (share + 1n));
      const limit = lane.stripes.valueUpTo(last - share * ahead);
      const grant = await this.#write(lane, { count: larger(BigInt(need) + ahead, 1n), floor, limit }, false);
      if (grant.to > grant.from) {
        lane.lastGrant = grant;
        return grant;
      }
      // Finding the key's end must not bar handing back the values before it.
      if (lane.lastGrant?.lastVersion === grant.version - 1) lane.lastGrant.lastVersion++;
      if (ahead === 0n) return undefined;
    }
  }

  #raise(lane: Lane, floor: bigint): Promise<LaneGrant> {
    return this.#write(lane, { count: 0n, floor: larger(floor, lane.stripes.valueUpTo(-1n)), limit: MAX_VALUE }, true);
  }

  async #write(lane: Lane, change: Omit<ReserveRequest, 'create'>, behindFence: boolean): Promise<LaneGrant> {
    const { cluster, rollbacks } = this.#parts;
    const member = this.#memberOf(lane) ?? (await cluster.find(placeOf(cluster.geometry, lane.lane).index));
    const root = this.#root;
    const rootLane = root ? root.#lanes[this.#lanes.indexOf(lane)] : undefined;
    if (member.state !== 'open') await member.refresh();
    if (root && rootLane && rootLane.remembered === undefined) await root.#raise(rootLane, -1n);
    for (;;) {
      const guard = member.guard(behindFence);
      const [era, handBacks, known] = [member.era, this.#handBacks, lane.remembered];
      const request = { ...change, create: rootLane !== undefined && known === undefined };
      const result = await member.call((store) => store.reserve(this.#address(lane), request, guard));
      if (result === 'refused') {
        await member.refresh();
        if (member.guard(behindFence).body === guard.body) throw member.refusal;
        continue;
      }
      if (result === 'missing' || (known !== undefined && result.before < known && handBacks === this.#handBacks)) {
        await rollbacks.fence(member, guard);
        if (result === 'missing' || !behindFence) throw member.refusal;
      }
      const to = reservedTo(result.before, request);
      const revoked = (): boolean => member.era !== era;
      // A revoked grant is never used. The repair may not hear of it, and would then look like another loss.
      if (!revoked()) {
        lane.remembered = larger(lane.remembered ?? to, to);
        rollbacks.watch(this, member);
        if (rootLane) rootLane.peak = larger(rootLane.peak ?? to, to);
      }
      const from = larger(result.before, request.floor);
      const { stripes } = lane;
      const { version } = result;
      return { stripes, from, to, lane, member, guard, version, lastVersion: version, revoked };
    }
  }

  /** The log is a record of each ceiling. A counter that holds nothing would write a line for each ID, and may not. */
  #log({ stripes, from, to, lane }: LaneGrant, { count, need }: Ask): void {
    const { host, logger } = this.#parts.cluster;
    const counter = this.#root ?? this;
    const level = count > need || host.monotonicMs() - counter.#loggedAt >= 1000 ? 'info' : 'debug';
    if (level === 'info') counter.#loggedAt = host.monotonicMs();
    const range = { first: `${stripes.idOf(from + 1n)}`, last: `${stripes.idOf(to)}` };
    logger[level](
      { key: this.#parts.record().name, scope: this.#scope || undefined, lane: lane.lane, ...range },
      'reserved',
    );
  }

  #exhausted(): MintError {
    const last = lastValue(this.#definition);
    const raisable = last === BigInt(this.#definition.max) && last < MAX_VALUE;
    return new MintError(
      'EXHAUSTED',
      `Key "${this.#parts.record().name}"${this.#scope && ` for ${this.#scope}`} has too few IDs left; its last value is ` +
        `${last}. ${raisable ? 'Raise its max with idmint keys update.' : 'Use another key, with more room.'}`,
    );
  }
}
