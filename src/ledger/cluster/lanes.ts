import type { LaneStatus } from '../../core/types/status.js';
import type { Database, Roster } from '../database/database.js';
import { laneCount, placeOf, witnessIndexOf } from '../format/geometry.js';

export type ReservationListener = (lane: number, latencyMs: number) => void;

type Figures = Pick<LaneStatus, 'reservations' | 'failures' | 'latencyMs'>;

/** How each lane has fared in this process. */
export class Lanes {
  onReservation: ReservationListener | undefined;
  readonly #roster: Roster;
  readonly #databases: Database[];
  readonly #figures: Figures[];

  constructor(roster: Roster, databases: Database[]) {
    this.#roster = roster;
    this.#databases = databases;
    const unused = (): Figures => ({ reservations: 0, failures: 0, latencyMs: null });
    this.#figures = Array.from({ length: laneCount(roster.geometry) }, unused);
  }

  get anyUp(): boolean {
    return this.status().some(({ state }) => state === 'up');
  }

  countReservation(lane: number, latencyMs: number): void {
    const figures = this.#figures[lane] as Figures;
    figures.reservations++;
    figures.latencyMs = latencyMs;
    this.onReservation?.(lane, latencyMs);
  }

  countFailure(lane: number): void {
    (this.#figures[lane] as Figures).failures++;
  }

  status(): LaneStatus[] {
    // Databases that have never answered fill the places that are left, in no particular order.
    const { geometry } = this.#roster;
    const unplaced = this.#databases.filter(({ index }) => index === undefined);
    const placed = this.#databases.map((_, index) => this.#roster.at(index) ?? unplaced.shift());

    return this.#figures.map((figures, lane) => {
      const { index, table } = placeOf(geometry, lane);
      const database = placed[index] as Database;
      const witness = placed[witnessIndexOf(geometry, index) ?? -1];

      const obstacle = database.isUp && witness ? witness : database;
      const state = stateOf(obstacle);
      const error = state === 'up' ? null : obstacle.refusal.message;
      return { lane, store: database.label, witness: witness?.label ?? null, table, state, error, ...figures };
    });
  }
}

function stateOf({ isUp, state }: Database): LaneStatus['state'] {
  if (isUp) return 'up';
  return state === 'open' || state === 'unchecked' ? 'down' : state;
}
