import { NameClash } from '../../core/errors.js';
import { type Definition, isScoped } from '../../core/keys/definition.js';
import type { Ledger } from '../../ledger/ledger.js';

/** A key's name has up to 128 characters, of up to two code units each. */
const LONGEST_NAME = 256;

/** Each way to read `text` as a name, a colon and a scope, which is how a Redis caller names a scope. */
export function splitsOf(text: string): { name: string; scope: string }[] {
  const splits = [];
  const last = Math.min(LONGEST_NAME, text.length - 2);
  for (let colon = text.indexOf(':'); colon >= 0 && colon <= last; colon = text.indexOf(':', colon + 1)) {
    splits.push({ name: text.slice(0, colon), scope: text.slice(colon + 1) });
  }
  return splits;
}

/**
 * Keeps a key's name from also naming a scope of another key. A Redis caller would move from one counter to the other,
 * and get its IDs again. Retired keys count, as they have given IDs and can be revived.
 */
export class ScopedNames {
  readonly #ledger: Ledger;
  /** The keys that this process is creating, and whether each is scoped. */
  readonly #creating = new Map<string, boolean>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Refuses a new key that clashes. Otherwise its name is held against others until `release`. */
  async claim(name: string, definition: Definition): Promise<void> {
    const scoped = isScoped(definition);
    if (!scoped && possibleOwners(name, scoped).length === 0) return;
    await this.#ledger.registry.catchUp();
    this.claimAmongKnown(name, definition);
  }

  /** The same with no I/O, by the keys that this process knows. */
  claimAmongKnown(name: string, definition: Definition): void {
    const scoped = isScoped(definition);
    const owner = possibleOwners(name, scoped).find((other) => this.#isScoped(other));
    if (owner) throw clash(name, scoped, owner);
    const longer = scoped && this.#names().find((other) => this.#isScopeOf(other, name));
    if (longer) throw clash(longer, this.#isScoped(longer), name);
    this.#creating.set(name, scoped);
  }

  release(name: string): void {
    this.#creating.delete(name);
  }

  #isScoped(name: string): boolean {
    const record = this.#ledger.registry.known(name);
    return record ? isScoped(record.definition) : this.#creating.get(name) === true;
  }

  /** No scope is empty, so `order:` is none of `order`'s, unless it has scopes of its own to follow it. */
  #isScopeOf(other: string, name: string): boolean {
    return other.startsWith(`${name}:`) && (other !== `${name}:` || this.#isScoped(other));
  }

  #names(): string[] {
    return [...this.#ledger.registry.all().map(({ name }) => name), ...this.#creating.keys()];
  }
}

/** A name that a Redis caller could give for the key. */
const redisName = (name: string, scoped: boolean): string => (scoped ? `${name}:1` : name);

/** The other names that would have this one as a scope, if they were those of scoped keys. */
function possibleOwners(name: string, scoped: boolean): string[] {
  const names = splitsOf(redisName(name, scoped)).map((split) => split.name);
  return names.filter((other) => other !== name);
}

function clash(longer: string, longerIsScoped: boolean, scoped: string): NameClash {
  return new NameClash(
    [longer, scoped],
    `A key "${longer}" and a scoped key "${scoped}" cannot both exist, as a Redis caller's ` +
      `"${redisName(longer, longerIsScoped)}" would mean either. Keep to the key that exists, or use another name ` +
      'if your IDs number something else: a new key counts from its own start, and can give the same IDs.',
  );
}
