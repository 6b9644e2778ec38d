import { FieldError, wrong } from '../core/fields.js';
import { readName } from '../core/keys/names.js';

/** Reads a list of key names and prefixes, such as `[orders, search.*]`. */
export function readKeyPatterns(field: string, value: unknown): string[] {
  if (!Array.isArray(value)) throw wrong(field, value, 'a list of key names and prefixes, like [orders, search.*]');

  return value.map((pattern: unknown) => {
    if (pattern === '*') return pattern;
    try {
      readName(typeof pattern === 'string' ? pattern.replace(/\*$/, '') : pattern);
      return pattern as string;
    } catch (error) {
      if (!(error instanceof FieldError)) throw error;
      throw new FieldError([field], `${error.problem} (A prefix has one *, at its end.)`);
    }
  });
}

/** Some keys, by name or by how their names begin. */
export class KeySet {
  readonly #names: Set<string>;
  readonly #prefixes: string[];

  constructor(patterns: string[]) {
    this.#names = new Set(patterns.filter((pattern) => !pattern.endsWith('*')));
    this.#prefixes = patterns.filter((pattern) => pattern.endsWith('*')).map((pattern) => pattern.slice(0, -1));
  }

  has(key: string): boolean {
    return this.#names.has(key) || this.#prefixes.some((prefix) => key.startsWith(prefix));
  }
}
