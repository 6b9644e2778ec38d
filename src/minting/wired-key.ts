import { readScope } from '../core/arguments.js';
import type { MintError } from '../core/errors.js';
import { templateOf } from '../core/keys/counters.js';
import type { Definition } from '../core/keys/definition.js';
import type { Template } from '../core/template/template.js';
import type { Id, IdFormat, SyncIdGenerator } from '../core/types/api.js';
import type { Context } from './context.js';
import { Fills } from './fills.js';
import type { Freshness } from './freshness.js';
import { GeneratorCache } from './generator-cache.js';
import type { Minter } from './minter.js';
import { Interrupted } from './snapshots.js';

/** What calls need of a minter. A client neither hands back nor reports figures. */
export type KeyMinter = Pick<Minter, 'generator' | 'fill' | 'hold' | 'halt'>;

/** A key that a mint or a client uses. A subclass gives it a minter, and keeps that in step with the key's changes. */
export abstract class WiredKey {
  /** As it was when the key was wired. Only its frozen fields can be relied on. */
  readonly definition: Definition;
  readonly template: Template | undefined;
  /** Set if nothing polls. */
  readonly freshness: Freshness | undefined;
  abstract readonly minter: KeyMinter;
  protected readonly name: string;
  protected readonly context: Context;
  /** What is in memory for the key, if it holds anything. */
  protected abstract readonly held: { afterSnapshot(): void } | undefined;
  readonly #generators: GeneratorCache;
  #fills: Fills | undefined;
  #stopped: MintError | undefined;

  constructor(name: string, definition: Definition, context: Context, freshness: Freshness | undefined) {
    this.name = name;
    this.definition = definition;
    this.context = context;
    this.freshness = freshness;
    this.template = templateOf(definition);
    this.#generators = new GeneratorCache(context.generatorBudget, (...call) => this.#newGenerator(...call));
  }

  get fills(): Fills {
    this.#fills ??= new Fills(this.minter, this.context.snapshots);
    return this.#fills;
  }

  protected get isStopped(): boolean {
    return (this.#stopped ?? this.context.snapshots.refusal) !== undefined;
  }

  generator(as: IdFormat, params: unknown, scope?: unknown): SyncIdGenerator<Id> {
    return this.#generators.get(as, this.template ? this.template.withDayOnly(params) : params, scope);
  }

  /** Fails calls with `error`. Undefined lets them through again, unless the process still awaits its snapshot. */
  stop(error: MintError | undefined): void {
    this.#stopped = error;
    this.minter.halt(error ?? this.context.snapshots.refusal);
  }

  /** For a caller that reserves apart from the minter, and must use nothing if the key has stopped meanwhile. */
  requireRunning(): void {
    const error = this.#stopped ?? this.context.snapshots.refusal;
    if (error) throw error;
  }

  /** Fails the calls that wait, which may have some of their IDs already, and drops all that is held. */
  afterSnapshot(): void {
    this.minter.halt(new Interrupted());
    this.held?.afterSnapshot();
    this.stop(this.#stopped);
  }

  #newGenerator(as: IdFormat, params: unknown, given: unknown): SyncIdGenerator<Id> {
    const scope = given === undefined ? undefined : readScope(this.definition, given);
    const generator = this.minter.generator(as, params, scope);
    return this.freshness?.guard(this.name, generator) ?? generator;
  }
}
