import { print, printTable } from '../output.js';
import type { Advice } from './advice.js';
import { type Figures, grouped, type Rate } from './figures.js';

const rateCells = ({ median, least, most }: Rate): string[] => [
  grouped(median),
  `${grouped(least)} to ${grouped(most)}`,
];

export function printReport({ reservations, ids }: Figures, advice: Advice): void {
  printTable([
    ['DATABASES', 'TABLES', 'PROCESSES', 'RESERVATIONS/S', 'ROUNDS', 'MEDIAN MS', 'P99 MS'],
    ...reservations.map(({ databases, tables, processes, perSecond, medianMs, p99Ms }) => [
      ...[databases, tables, processes, ...rateCells(perSecond)],
      ...[medianMs?.toFixed(2), p99Ms?.toFixed(2)],
    ]),
  ]);
  print('');
  printTable([
    ['STEP', 'PROCESSES', 'IDS/S', 'ROUNDS', 'WAITS', 'RESERVATIONS'],
    ...ids.map((row) => [
      row.maxStep === null ? 'adaptive' : grouped(row.step),
      ...[row.processes, ...rateCells(row.perSecond), grouped(row.waits), grouped(row.reservations)],
    ]),
  ]);
  print('');
  printTable([
    ['SETTING', 'ADVICE', 'REASON'],
    ...Object.entries(advice).map(([name, { value, reason }]) => [name, value ?? 'unset', reason]),
  ]);
}
