/**
 * What a key can have or do. Code asks for the trait that it needs, so that a new kind is one more row of `TRAITS`.
 *
 * - `counter`: it counts in the store, from `start` to `max`.
 * - `layout`: its IDs are a time, a node number and a count, packed into bits.
 * - `pattern`: a `Template` prints its IDs. A snowflake's pattern is not one.
 * - `strategy`: the user's own function prints its IDs.
 * - `numbers`: its IDs are whole numbers, and not just text. A snowflake loses this if it has a pattern.
 * - `ranges`: its IDs are its counter's values, so a caller can be given the two ends of many.
 * - `fields`: `decode` can take its IDs apart.
 * - `scopes`: it can be `scoped`, and `strict`.
 */
type Trait = 'counter' | 'layout' | 'pattern' | 'strategy' | 'numbers' | 'ranges' | 'fields' | 'scopes';

const TRAITS = {
  sequence: ['counter', 'numbers', 'ranges', 'scopes'],
  snowflake: ['layout', 'numbers', 'fields'],
  template: ['counter', 'pattern', 'fields', 'scopes'],
  custom: ['counter', 'strategy'],
} as const satisfies Record<string, readonly Trait[]>;

export type KeyKind = keyof typeof TRAITS;

export const KINDS = Object.keys(TRAITS) as KeyKind[];

/** The kinds that have a trait. */
export type KindWith<T extends Trait> = { [K in KeyKind]: T extends (typeof TRAITS)[K][number] ? K : never }[KeyKind];

/** A kind that needs a newer idmint has no trait. */
export function has<Key extends { kind: string }, T extends Trait>(
  key: Key,
  trait: T,
): key is Key & { kind: KindWith<T> } {
  if (trait === 'numbers' && 'pattern' in key) return false;
  const traits: readonly Trait[] = Object.hasOwn(TRAITS, key.kind) ? TRAITS[key.kind as KeyKind] : [];
  return traits.includes(trait);
}
