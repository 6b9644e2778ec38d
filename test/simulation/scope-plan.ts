import type { Plan, PlannedKey } from './plan.js';

/** Scopes that look alike, or like a counter's name, and must stay apart. */
const SCOPES = ['kZ', 'Kz', 'acme/kZ'];

/** Makes the sequences and templates of a plan scoped, where the store's format allows it. */
export function withScopes(plan: Plan): Plan {
  return plan.format === 1 ? plan : { ...plan, keys: plan.keys.map(scoped) };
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
