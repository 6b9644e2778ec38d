import type { Id, IdFormat, SyncIdGenerator } from '../core/api.js';
import { isLiteralMap } from '../core/fields.js';

/** Past this many, it starts again from none. */
const MOST_KEPT = 4096;

type Make = (as: IdFormat, params: unknown, scope: unknown) => SyncIdGenerator<Id>;

/** A place in a tree whose edges are a call's arguments. */
interface Branch {
  generator: SyncIdGenerator<Id> | undefined;
  branches: Map<unknown, Branch> | undefined;
}

const newBranch = (): Branch => ({ generator: undefined, branches: undefined });

/** One key's generators by their arguments, so that `next` checks the same arguments only once. */
export class GeneratorCache {
  readonly #make: Make;
  #strings: SyncIdGenerator<Id> | undefined;
  #numbers: SyncIdGenerator<Id> | undefined;
  #root = newBranch();
  #kept = 0;

  /** `make` throws for arguments that are wrong. */
  constructor(make: Make) {
    this.#make = make;
  }

  get(as: IdFormat, params: unknown, scope: unknown): SyncIdGenerator<Id> {
    if (params !== undefined || scope !== undefined || as === 'bigint') return this.#find(as, params, scope);
    if (as === 'number') {
      this.#numbers ??= this.#make(as, params, scope);
      return this.#numbers;
    }
    this.#strings ??= this.#make(as, params, scope);
    return this.#strings;
  }

  #find(as: IdFormat, params: unknown, scope: unknown): SyncIdGenerator<Id> {
    const path = pathOf(as, params, scope);
    if (!path) return this.#make(as, params, scope);

    let branch: Branch | undefined = this.#root;
    for (const edge of path) branch = branch?.branches?.get(edge);
    return branch?.generator ?? this.#keep(path, this.#make(as, params, scope));
  }

  #keep(path: unknown[], generator: SyncIdGenerator<Id>): SyncIdGenerator<Id> {
    if (this.#kept++ % MOST_KEPT === 0) this.#root = newBranch();

    let branch = this.#root;
    for (const edge of path) {
      const next = branch.branches?.get(edge) ?? newBranch();
      branch.branches = (branch.branches ?? new Map()).set(edge, next);
      branch = next;
    }
    branch.generator = generator;
    return generator;
  }
}

/** Undefined if the arguments could mean something else next time, as a `Date` could. */
function pathOf(as: IdFormat, params: unknown, scope: unknown): unknown[] | undefined {
  const path = [as, scope];
  if (params === undefined) return path;
  if (!isLiteralMap(params)) return undefined;

  for (const name in params) {
    const value = params[name];
    if (typeof value === 'object') return undefined;
    path.push(name, value);
  }
  return path;
}
