import type { LaneStatus, Logger } from '../../core/api.js';
import { hasCode, MintError, type MintErrorCode } from '../../core/errors.js';
import type { Host } from '../../runtime/host.js';
import type { Geometry } from '../format/stamp.js';
import { Member, type Membership } from '../member.js';
import type { Database, Surroundings } from './database.js';
import { shareOf } from './setup.js';

/** A lane's counter table and database. Neighbouring lanes lie in different databases. */
export function placeOf({ members }: Geometry, lane: number): { index: number; table: number } {
  return { index: lane % members.length, table: Math.floor(lane / members.length) };
}

export function laneCount({ members, tables }: Geometry): number {
  return members.length * tables;
}

const MOST_TELLING: MintErrorCode[] = ['STORE_MOVED', 'STORE_UNAVAILABLE', 'STORE_ROLLED_BACK', 'STORE_MISMATCH'];

/** Of several databases' failures, the one that best tells a caller what to do. */
export function mostTelling(errors: unknown[]): unknown {
  return MOST_TELLING.flatMap((code) => errors.filter((error) => hasCode(error, code)))[0] ?? errors[0];
}

export type ReservationListener = (lane: number, latencyMs: number, failed: boolean) => void;

/** The databases of one generation, as one process sees them. */
export class Cluster implements Membership {
  readonly geometry: Geometry;
  readonly members: Member[];
  readonly host: Host;
  readonly logger: Logger;
  readonly timeoutMs: number;
  readonly shareMs: number;
  readonly distrustListeners: ((member: Member) => void)[] = [];
  readonly reservationListeners: ReservationListener[] = [];
  readonly #lanes: Pick<LaneStatus, 'reservations' | 'failures' | 'latencyMs'>[];

  constructor(databases: Database[], geometry: Geometry, { host, logger, timeoutMs }: Surroundings) {
    this.geometry = geometry;
    this.host = host;
    this.logger = logger;
    this.timeoutMs = timeoutMs;
    this.shareMs = shareOf(timeoutMs, databases.length);
    this.members = databases.map((database) => new Member(database, this));
    this.#lanes = Array.from({ length: laneCount(geometry) }, () => ({
      reservations: 0,
      failures: 0,
      latencyMs: null,
    }));
  }

  readonly at = (index: number): Member | undefined => this.members.find((member) => member.index === index);

  onDistrust(member: Member): void {
    const { database, state, refusal } = member;
    if (state === 'open') this.logger.warn({ store: database.label }, 'store was repaired; dropping what it granted');
    else this.logger.error({ store: database.label, code: refusal.code }, refusal.message);
    for (const listener of this.distrustListeners) listener(member);
  }

  /** The member at `index`, looking again at those that have not shown their stamp yet. */
  async find(index: number): Promise<Member> {
    const unknown = this.at(index) ? [] : this.members.filter((member) => member.index === undefined);
    await Promise.allSettled(unknown.map((member) => member.refresh()));
    const member = this.at(index);
    if (member) return member;
    throw mostTelling(unknown.filter(({ index }) => index === undefined).map(({ refusal }) => refusal));
  }

  /** Every member by index, for a change that all must take. */
  async all(): Promise<Member[]> {
    const doubtful = this.members.filter(({ state }) => state !== 'open');
    await Promise.all(doubtful.map((member) => member.refresh()));
    for (const member of this.members) member.guard(true);
    return this.members.toSorted((a, b) => Number(a.index) - Number(b.index));
  }

  /**
   * Asks the members that are well; or, if none of those answers, the rest. Rejects only if none does.
   * A fenced member can be read.
   */
  async ask<T>(read: (member: Member) => Promise<T>): Promise<Map<Member, T>> {
    const readable = ({ state }: Member): boolean => state === 'open' || state === 'fenced';
    const well = this.members.filter((member) => readable(member) && !member.database.resting);
    const answers = new Map<Member, T>();
    const errors: unknown[] = [];
    for (const group of [well, this.members.filter((member) => !well.includes(member))]) {
      const asked = group.map(async (member) => {
        if (!readable(member)) await member.refresh();
        if (!readable(member)) throw member.refusal;
        answers.set(member, await read(member));
      });
      for (const outcome of await Promise.allSettled(asked))
        if (outcome.status === 'rejected') errors.push(outcome.reason);
      if (answers.size > 0) return answers;
    }
    throw mostTelling(errors) ?? new MintError('STORE_UNAVAILABLE', 'No database answered.');
  }

  countReservation(lane: number, latencyMs: number, failed: boolean): void {
    const figures = this.#lanes[lane];
    if (figures && failed) figures.failures++;
    else if (figures) Object.assign(figures, { reservations: figures.reservations + 1, latencyMs });
    for (const listener of this.reservationListeners) listener(lane, latencyMs, failed);
  }

  lanes(): LaneStatus[] {
    // Databases that have never answered fill the places that are left, in no particular order.
    const unplaced = this.members.filter(({ index }) => index === undefined);
    const placed = this.members.map((_, index) => this.at(index) ?? unplaced.shift());
    return this.#lanes.flatMap((figures, lane) => {
      const { index, table } = placeOf(this.geometry, lane);
      const member = placed[index];
      if (!member) return [];
      const up = member.state === 'open' && !member.database.resting;
      const state = up ? 'up' : member.state === 'open' || member.state === 'unchecked' ? 'down' : member.state;
      return {
        lane,
        store: member.database.label,
        table,
        state,
        error: up ? null : member.refusal.message,
        ...figures,
      };
    });
  }
}
