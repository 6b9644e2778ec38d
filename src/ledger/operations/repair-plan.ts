import { type CountedDefinition, lastValue } from '../../core/definition.js';
import { invalid, type MintError } from '../../core/errors.js';
import { larger, smaller } from '../../core/fields.js';
import { unknownKey } from '../../core/names.js';
import { Template } from '../../core/template.js';
import type { KeyRecord } from '../format/key-record.js';
import type { CounterLevel, Inventory } from './inventory.js';

const DEFAULT_MARGIN = 1_000_000n;

/** How many values to skip in each counter, for reservations that nobody remembers. */
export interface Margins {
  /** By default a million, or a tenth of what a counter has left if that is less. */
  margin?: bigint;
  /** By key, in place of `margin`. */
  keyMargins?: Map<string, bigint>;
  /** Lets a margin take most or all of what a counter has left. */
  allowExhaustion?: boolean;
}

/** Later values exceed `to`. */
interface Lift {
  key: string;
  margin: string;
  to: string;
}

export interface PlannedLifts {
  /** `stored` and `remembered` are null where there was nothing. */
  counters: (Lift & { scope: string; stored: string | null; remembered: string | null })[];
  /** For each template with many counters: the same for all that the store has no row of. */
  floors: Lift[];
}

/** How far a repair lifts each counter. It refuses margins that it cannot apply, before anything is written. */
export class RepairPlan {
  readonly report: PlannedLifts = { counters: [], floors: [] };
  readonly levels: CounterLevel[] = [];
  /** The next revisions of the keys whose floor rises. */
  readonly floored: KeyRecord[] = [];
  readonly #margins: Margins;

  constructor(inventory: Inventory, margins: Margins, nowMs: number) {
    this.#margins = margins;
    const names = Array.from(inventory.keys.values(), ({ name }) => name);
    for (const name of margins.keyMargins?.keys() ?? []) if (!names.includes(name)) throw unknownKey(name, names);

    for (const level of inventory.counters()) {
      const { definition } = level.record;
      const isMirror = level.scope === '' && definition.kind === 'template' && new Template(definition).scoped;
      if (isMirror) this.#planFloor(level, nowMs);
      else this.#planCounter(level, inventory);
    }
  }

  #planCounter({ record, scope, highest }: CounterLevel, inventory: Inventory): void {
    const margin = this.#marginFor(record, scope && ` for ${scope}`, highest);
    this.levels.push({ record, scope, highest: highest + margin });

    const [stored = null, remembered = null] = [inventory.stored, inventory.remembered].map((levels) =>
      levels.of(record.name).get(scope)?.highest.toString(),
    );
    const lift = { margin: `${margin}`, to: `${highest + margin}` };
    this.report.counters.push({ key: record.name, scope, stored, remembered, ...lift });
  }

  /** A counter that was first used in the lost commits has no row. So its margin goes on every counter without one. */
  #planFloor(root: CounterLevel, nowMs: number): void {
    const { record } = root;
    // The root only mirrors the highest scope, and needs no margin.
    this.levels.push(root);

    const floor = record.floor
      ? BigInt(record.floor.past)
      : BigInt((record.definition as CountedDefinition).start) - 1n;
    const margin = this.#marginFor(record, ' for a new counter', floor);
    if (margin === 0n) return;

    const past = `${floor + margin}`;
    const atMs = Math.max(nowMs, record.floor?.atMs ?? 0);
    this.floored.push({ ...record, revision: record.revision + 1, floor: { past, atMs } });
    this.report.floors.push({ key: record.name, margin: `${margin}`, to: past });
  }

  #marginFor({ name, definition }: KeyRecord, counter: string, highest: bigint): bigint {
    const { margin: common, keyMargins, allowExhaustion } = this.#margins;
    const left = larger(lastValue(definition as CountedDefinition) - highest, 0n);
    const asked = keyMargins?.get(name) ?? common ?? smaller(DEFAULT_MARGIN, left / 10n);

    const margin = smaller(asked, left);
    if (margin > left / 2n && !allowExhaustion) throw takesMost(name, counter, asked, left);
    return margin;
  }
}

function takesMost(key: string, counter: string, margin: bigint, left: bigint): MintError {
  return invalid(
    `A margin of ${margin} would take most of the ${left} values that key "${key}" has left${counter}, for good. ` +
      `Nothing was changed. Give the key a margin of its own, with --margin ${key}=N and N at most ${left / 2n}. ` +
      'If it needs more, add --allow-exhaustion.',
  );
}
