import type { Plan, PlannedKey } from './plan.js';
import type { Random } from './random.js';

/** Scopes that look alike, or like a counter's name, and must stay apart. */
const SCOPES = ['kZ', 'Kz', 'acme/kZ'];

/**
 * Makes the sequences and templates of a plan scoped, where the store's format allows it. Such a seed also has bursts,
 * faults of single rows, scans in small pages, and an operator who lists and forgets counters.
 */
export function withScopes(plan: Plan, random: Random): Plan {
  if (plan.format === 1) return plan;

  const keys = plan.keys.map(scoped);
  if (!keys.some(({ scopes }) => scopes)) keys.push(scoped(sequence('tenants', plan, random)));
  // Its writes ask nothing about forgetting first, and so overtake the others' when a stamp changes.
  if (keys.length < 3) keys.push(sequence('plain', plan, random));

  const rowFaultRate = plan.network.faults.length > 0 ? random.spread(0.02, 0.3) : 0;
  const network = { ...plan.network, rowFaultRate, pageRows: random.pick([2, 4, 8]) };
  return { ...plan, keys, network, manyCounters: true };
}

function sequence(name: string, { nothingFails }: Plan, random: Random): PlannedKey {
  const strict = nothingFails || random.chance(0.7);
  const range = { start: 1n, max: 2n ** 63n - 1n };
  const definition = { kind: 'sequence', ...range, strict, step: 3, maxStep: null, runwaySeconds: 1 } as const;
  const rules = { order: strict ? 'strict' : 'process', ...range } as const;
  return { name, definition, rules, small: false, params: [undefined] };
}

function scoped(key: PlannedKey): PlannedKey {
  const { kind, pattern } = key.definition;
  // A scoped pattern with a month must print the year.
  if ((kind !== 'sequence' && kind !== 'template') || pattern?.includes('{date:MM}')) return key;

  const common = { ...key, scopes: SCOPES };
  if (!pattern?.includes('||')) return { ...common, definition: { ...key.definition, scoped: true } };

  const definition = { ...key.definition, scoped: true, pattern: pattern.replace('||', '|{till:shared}|') };
  return { ...common, definition, params: key.params.map((params, i) => ({ ...params, till: `t${i % 2}` })) };
}
