import type { LaneStatus } from '../../core/status.js';
import { laneCount, placeOf } from '../format/geometry.js';
import type { Database, Roster } from './database.js';

export type ReservationListener = (lane: number, latencyMs: number) => void;

type Figures = Pick<LaneStatus, 'reservations' | 'failures' | 'latencyMs'>;

/** How each lane has fared in this process. */
export class Lanes {
  readonly #roster: Roster;
  readonly #databases: Database[];
  readonly #figures: Figures[];
  readonly #listeners: ReservationListener[] = [];

  constructor(roster: Roster, databases: Database[]) {
    this.#roster = roster;
    this.#databases = databases;
    const unused = (): Figures => ({ reservations: 0, failures: 0, latencyMs: null });
    this.#figures = Array.from({ length: laneCount(roster.geometry) }, unused);
  }

  get anyUp(): boolean {
    return this.status().some(({ state }) => state === 'up');
  }

  onReservation(listener: ReservationListener): void {
    this.#listeners.push(listener);
  }

  countReservation(lane: number, latencyMs: number): void {
    const figures = this.#figures[lane] as Figures;
    figures.reservations++;
    figures.latencyMs = latencyMs;
    for (const listener of this.#listeners) listener(lane, latencyMs);
  }

  countFailure(lane: number): void {
    (this.#figures[lane] as Figures).failures++;
  }

  status(): LaneStatus[] {
    // Databases that have never answered fill the places that are left, in no particular order.
    const unplaced = this.#databases.filter(({ index }) => index === undefined);
    const placed = this.#databases.map((_, index) => this.#roster.at(index) ?? unplaced.shift());

    return this.#figures.map((figures, lane) => {
      const { index, table } = placeOf(this.#roster.geometry, lane);
      const database = placed[index] as Database;
      const state = stateOf(database);
      const error = state === 'up' ? null : database.refusal.message;
      return { lane, store: database.label, table, state, error, ...figures };
    });
  }
}

function stateOf({ isUp, state }: Database): LaneStatus['state'] {
  if (isUp) return 'up';
  return state === 'open' || state === 'unchecked' ? 'down' : state;
}
