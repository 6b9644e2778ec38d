import type { KeyDefinition } from './key-definition.js';

/** A type that no value has. It is there to show `Why` in the compiler's message. */
export type Refused<Why extends string> = { readonly refused: Why };

/**
 * Carries the type of a definition from `defineKeys`, and exists only for the compiler. A symbol would differ between
 * the declarations of two packages, or of two module formats.
 */
type Mark<D> = { readonly '~defineKeys': D };

/** `description` makes even `{}` pass for a `KeyDefinition`, with which it must have a field in common. */
type Marked<D> = D & Mark<D> & { readonly description?: string };

/** Definitions by name, as read from their marks. One with no mark is `unknown`. */
export type Definitions = Record<string, unknown>;

/** The option `keys`. `K` is inferred from the marks alone, so that plain definitions change no type. */
export type DefinedKeys<K> = { readonly [Name in keyof K]: KeyDefinition & Mark<K[Name]> };

type MarkedNames<K> = { [Name in keyof K]-?: unknown extends K[Name] ? never : Name }[keyof K];

/** `Typed` if the keys came from `defineKeys` and their names are known, and otherwise `Plain`. */
export type IfDefined<K, Typed, Plain> = string extends keyof K
  ? Plain
  : [MarkedNames<K>] extends [never]
    ? Plain
    : Typed;

/** A generic parameter takes any extra field, so a misspelt one must be refused by name. */
type KnownFields<D> = {
  [Field in keyof D]: Field extends keyof Marked<KeyDefinition> ? unknown : Refused<'a key has no such field'>;
};

/**
 * Returns its argument. Given as `keys` to `openMint`, `connect` or `gapless`, that has the compiler check the name,
 * `params`, `scope` and `as` of each call.
 *
 * It cannot check `params` if the pattern is any `string`, or `scope` if `scoped` is any `boolean`. Nor can it match
 * options to a key if the name's type is a union, or if you write the type argument, as in `next<'bigint'>`.
 *
 * A wrapper of the type `typeof openMint` must work for every set of keys, so it compiles only if it just passes the
 * call on. Otherwise write out its type, as in `(options: MintOptions): Promise<Mint>`.
 *
 * @example
 * const keys = defineKeys({ invoices: { kind: 'template', pattern: '{tenant}-{seq:6}' } });
 * const mint = await openMint({ store: 'sqlite:idmint.db', keys });
 * await mint.next('invoices', { params: { tenant: 'acme' } }); // 'acme-000001'
 */
export function defineKeys<const K extends Readonly<Record<string, KeyDefinition>>>(
  keys: K & { [Name in keyof K]: KnownFields<K[Name]> },
): { readonly [Name in keyof K as `${Name & (string | number)}`]: Marked<K[Name]> };
export function defineKeys(keys: object): object {
  return keys;
}
