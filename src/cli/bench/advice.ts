import { type Figures, grouped, type IdRow, type Rate, type ReservationRow } from './figures.js';

interface Setting<T = number> {
  value: T;
  reason: string;
}

export interface Advice {
  databases: Setting;
  tables: Setting;
  step: Setting;
  maxStep: Setting<number | null>;
}

type Measured = { perSecond: Rate };

const LEAST_GAIN = 1.2;

/** Faster by more than noise: by a margin in the median, and in every round. */
function beats({ perSecond: a }: Measured, { perSecond: b }: Measured): boolean {
  return a.median >= LEAST_GAIN * b.median && a.least > b.most;
}

/** The first row that no other beats. There is one, as nothing beats the highest median. */
function firstUnbeaten<Row extends Measured>(rows: Row[]): Row {
  return rows.find((row) => !rows.some((other) => beats(other, row))) as Row;
}

const rate = ({ perSecond }: Measured): string => grouped(perSecond.median);

/** Rows come in rising order of databases, tables and step. */
export function advise({ reservations, ids }: Figures): Advice {
  const processes = Math.max(...reservations.map((row) => row.processes));
  const busiest = reservations.filter((row) => row.processes === processes);
  const databases = adviseDatabases(busiest.filter(({ tables }) => tables === 1));
  const tables = adviseTables(busiest.filter((row) => row.databases === databases.value));
  return { databases, tables, ...adviseSteps(ids) };
}

function adviseDatabases(rows: ReservationRow[]): Setting {
  const [one, all] = rows as [ReservationRow, ReservationRow?];
  if (!all) return { value: 1, reason: 'Only one is configured. Add another to survive its loss.' };
  const measured = `${all.databases} databases gave ${rate(all)} reservations a second and the first alone ${rate(one)}`;
  if (beats(all, one)) return { value: all.databases, reason: `${measured}.` };
  if (beats(one, all)) return { value: 1, reason: `${measured}. Keep the others only to survive its loss.` };
  return { value: all.databases, reason: `${measured}, which is within the noise. Several survive the loss of one.` };
}

function adviseTables(rows: ReservationRow[]): Setting {
  const one = rows[0] as ReservationRow;
  const best = firstUnbeaten(rows);
  const reason =
    best === one
      ? `One table gave ${rate(one)} reservations a second, and more were not clearly faster.`
      : `${best.tables} tables gave ${rate(best)} reservations a second and one gave ${rate(one)}. ` +
        'That matters only if one key needs about as many.';
  return { value: best.tables, reason };
}

function adviseSteps(rows: IdRow[]): Pick<Advice, 'step' | 'maxStep'> {
  const adaptive = rows.find(({ maxStep }) => maxStep === null) as IdRow;
  const fixed = rows.filter((row) => row !== adaptive);
  const faster = fixed.filter((row) => beats(row, adaptive));
  if (faster.length > 0) {
    const best = firstUnbeaten(faster);
    const measured = `Fixed at this size it gave ${rate(best)} IDs a second, and the adaptive step ${rate(adaptive)}.`;
    return {
      step: { value: best.step, reason: measured },
      maxStep: {
        value: null,
        reason: 'A larger step gives that speed from the start. A cap would only cut the runway.',
      },
    };
  }
  const enough = fixed.find((row) => !beats(adaptive, row));
  const reason = enough
    ? `If you need a cap, ${grouped(enough.step)} is the smallest that kept up, with ${rate(enough)} IDs a second.`
    : 'Every fixed step was clearly slower.';
  return {
    step: {
      value: adaptive.step,
      reason: `Growing from here it gave ${rate(adaptive)} IDs a second, and no fixed step was clearly faster.`,
    },
    maxStep: { value: null, reason },
  };
}
