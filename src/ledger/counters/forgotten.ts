import { MintError } from '../../core/errors.js';
import { CounterNames } from '../../core/keys/counter-names.js';
import type { Database } from '../database/database.js';
import type { Environment } from '../database/environment.js';
import { type Decision, type Decisions, fieldsInShape, hashOf, parseDecisions, recordOf } from '../format/forgotten.js';
import { type Geometry, sectionOf } from '../format/geometry.js';
import type { KeyRecord } from '../format/key-record.js';
import type { Guard } from '../store.js';

const anyName = (_name: string): boolean => true;

/**
 * Tells which of one key's counters are forgotten. A forgotten counter has no row, and must never get one again.
 *
 * 1. Whoever forgets stores the decision, then changes the stamp, and only then removes rows.
 * 2. Whoever writes to a row takes a guard, then asks here, and writes under that very guard.
 *
 * So a write either knows of the decision, or commits before the stamp changes and its row is removed with the rest, or
 * is refused by its guard and asks again. No pause, however long, makes a difference.
 */
export class Forgotten {
  readonly #key: string;
  readonly #names: CounterNames;
  readonly #section: string;
  readonly #digest: Environment['digest'];
  /** The key's own record, read once under each guard. Most keys have none, and then no more is read. */
  readonly #readings = new Map<Database, { guard: Guard; decisions: Promise<Decisions> }>();

  constructor({ name, definition }: KeyRecord, geometry: Geometry, { digest }: Pick<Environment, 'digest'>) {
    this.#key = name;
    this.#names = new CounterNames(definition);
    this.#section = sectionOf(geometry, 'forgotten');
    this.#digest = digest;
  }

  /**
   * By what `database` held at some moment after `guard` was read from it. A caller who knows which records it has gives
   * `mayExist`, and saves the reading of the others.
   */
  async includes(counter: string, database: Database, guard: Guard, mayExist = anyName): Promise<boolean> {
    const { decisions, shapes } = await this.#readOwn(database, guard);
    if (!shapes) return this.isCoveredBy(decisions, counter);

    const fields = this.#names.fieldsOf(counter);
    const names = shapes.map((shape) => recordOf(this.#digest, this.#key, fieldsInShape(fields, shape)));
    const reads = names.filter(mayExist).map((name) => database.batches.get(this.#section, name));
    const others = (await Promise.all(reads)).flatMap((stored) => parseDecisions(stored).decisions);
    return this.isCoveredBy([...decisions, ...others], counter);
  }

  /** Whether `includes` could be true of any counter at all. */
  async includesAny(database: Database, guard: Guard): Promise<boolean> {
    const { decisions, shapes } = await this.#readOwn(database, guard);
    return decisions.length > 0 || shapes !== undefined;
  }

  isCoveredBy(decisions: Decision[], counter: string): boolean {
    if (decisions.length === 0 || counter === '') return false;

    const hashes = decisions.some(({ fields }) => fields.length > 0) ? this.#hashesOf(counter) : [];
    return decisions.some(
      ({ fields, before }) =>
        fields.every((hash) => hashes.includes(hash)) &&
        (before === undefined || this.#names.endedBefore(counter, before)),
    );
  }

  /** It does not quote the counter, whose text was meant to go. */
  refusal(): MintError {
    return new MintError(
      'KEY_RETIRED',
      `This counter of key "${this.#key}" was forgotten, and would repeat its IDs if it started again. ` +
        'That cannot be undone. Check the scope, the parameters and the date.',
    );
  }

  #hashesOf(counter: string): string[] {
    return this.#names.fieldsOf(counter).map((field) => hashOf(this.#digest, this.#key, field));
  }

  #readOwn(database: Database, guard: Guard): Promise<Decisions> {
    const known = this.#readings.get(database);
    if (known?.guard.body === guard.body) return known.decisions;

    const name = hashOf(this.#digest, this.#key);
    const decisions = database.batches.get(this.#section, name).then(parseDecisions);
    this.#readings.set(database, { guard, decisions });
    decisions.catch(() => this.#readings.delete(database));
    return decisions;
  }
}
