import type { Tally } from './worker.js';

/** A count a second, over the rounds of one measurement. */
export interface Rate {
  median: number;
  least: number;
  most: number;
}

export interface ReservationRow {
  databases: number;
  tables: number;
  processes: number;
  perSecond: Rate;
  /** Null if no reservation ended in time. */
  medianMs: number | null;
  p99Ms: number | null;
}

export interface IdRow {
  step: number;
  /** Null for the adaptive step. */
  maxStep: number | null;
  processes: number;
  perSecond: Rate;
  ids: number;
  waits: number;
  reservations: number;
}

export interface Figures {
  reservations: ReservationRow[];
  ids: IdRow[];
}

/** For each round, each process's tally. */
export type Rounds = Tally[][];

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const sorted = (values: number[]): number[] => values.toSorted((a, b) => a - b);
const quantile = (ordered: number[], share: number): number | undefined =>
  ordered[Math.ceil(share * ordered.length) - 1];

function rateOf(rounds: Rounds, countOf: (tally: Tally) => number): Rate {
  const rates = rounds.map((round) => (1000 * sum(round.map(countOf))) / Math.max(...round.map(({ ms }) => ms)));
  const ordered = sorted(rates.map(Math.round));
  return { median: quantile(ordered, 0.5) ?? 0, least: ordered[0] ?? 0, most: ordered.at(-1) ?? 0 };
}

export function reservationFigures(rounds: Rounds): Pick<ReservationRow, 'perSecond' | 'medianMs' | 'p99Ms'> {
  const latenciesMs = sorted(rounds.flat().flatMap((tally) => tally.latenciesMs));
  const at = (share: number): number | null => {
    const ms = quantile(latenciesMs, share);
    return ms === undefined ? null : Number(ms.toFixed(3));
  };
  return { perSecond: rateOf(rounds, (tally) => tally.latenciesMs.length), medianMs: at(0.5), p99Ms: at(0.99) };
}

export function idFigures(rounds: Rounds): Pick<IdRow, 'perSecond' | 'ids' | 'waits' | 'reservations'> {
  const tallies = rounds.flat();
  return {
    perSecond: rateOf(rounds, ({ ids }) => ids),
    ids: sum(tallies.map(({ ids }) => ids)),
    waits: sum(tallies.map(({ waits }) => waits)),
    reservations: sum(tallies.map(({ latenciesMs }) => latenciesMs.length)),
  };
}

export const grouped = (count: number): string => count.toLocaleString('en-US');
