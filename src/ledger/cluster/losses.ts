import { inParallel } from '../../runtime/async.js';
import { type Geometry, sectionOf } from '../format/geometry.js';
import { type Remembered, rememberedBodies } from '../format/remembered.js';
import type { Guard } from '../store.js';
import type { Database } from './database.js';
import type { Environment } from './environment.js';

/** A part of this process that remembers commits. */
export interface Observer {
  /** Compares the database with what is remembered, and calls `Losses.prove` if a write shows a loss. */
  check(database: Database): Promise<void>;
  remembered(database: Database): Remembered[] | Promise<Remembered[]>;
}

/** Notices a database that has lost commits, fences it, and leaves what this process remembers for the repair. */
export class Losses {
  readonly #geometry: Geometry;
  readonly #environment: Environment;
  readonly #observers = new Set<Observer>();
  readonly #latest = new Map<Database, Observer>();
  readonly #doubted = new Set<Database>();
  /** Each database's `revocations` when it was last told what we remember. */
  readonly #told = new Map<Database, number>();
  readonly #revocationListeners: ((database: Database) => void)[] = [];

  constructor(geometry: Geometry, environment: Environment) {
    this.#geometry = geometry;
    this.#environment = environment;
  }

  /** `observer` has just written to `database`. */
  watch(observer: Observer, database?: Database): void {
    this.#observers.add(observer);
    if (database) this.#latest.set(database, observer);
  }

  forget(observer: Observer): void {
    this.#observers.delete(observer);
  }

  /** `listener` must drop at once what it holds from the database. */
  onRevocation(listener: (database: Database) => void): void {
    this.#revocationListeners.push(listener);
  }

  noteRevocation(database: Database): void {
    const { logger } = this.#environment;
    const { label: store, state, refusal } = database;
    this.doubt(database);

    if (state === 'open') logger.warn({ store }, 'store was repaired; dropping what it granted');
    else logger.error({ store, code: refusal.code }, refusal.message);
    for (const listener of this.#revocationListeners) listener(database);
  }

  /** Has the next review compare the database with all that is remembered. */
  doubt(database: Database): void {
    this.#doubted.add(database);
  }

  /** A write under `guard` has proved a loss. If the fence cannot be stored now, `review` does it later. */
  async prove(database: Database, guard: Guard): Promise<void> {
    // After a repair the proof is out of date, and must be made again.
    if (database.isUnder(guard)) database.condemn();
    else this.doubt(database);
    await this.#fence(database).catch(() => undefined);
  }

  /** Runs beside each poll. A loss takes the latest write first, so one read does unless there is cause for doubt. */
  async review(database: Database): Promise<void> {
    if (database.state !== 'open') return this.#fence(database);
    if (!this.#doubted.delete(database)) return this.#latest.get(database)?.check(database);
    try {
      const check = async (observer: Observer): Promise<unknown> =>
        database.state === 'open' && observer.check(database);
      await inParallel([...this.#observers], 2, check);
    } catch (error) {
      this.doubt(database);
      throw error;
    }
  }

  async #fence(database: Database): Promise<void> {
    const { stored } = database;
    if (database.state !== 'fenced' || !stored) return;
    if (stored.stamp.state === 'open') {
      const fencedAtMs = Math.floor(database.nowMs());
      await database.putStamp({ ...stored.stamp, state: 'fenced', fencedAtMs }, stored.version);
      await database.refresh();
    }

    const { revocations } = database;
    if (database.state !== 'fenced' || this.#told.get(database) === revocations) return;
    this.#told.set(database, revocations);
    try {
      await this.#tell(database);
    } catch (error) {
      this.#told.delete(database);
      throw error;
    }
  }

  async #tell(database: Database): Promise<void> {
    const { host } = this.#environment;
    const section = sectionOf(this.#geometry, 'remembered');
    const entries = await Promise.all(Array.from(this.#observers, (observer) => observer.remembered(database)));

    await inParallel(rememberedBodies(entries.flat()), 8, (body) =>
      database.call((store) => store.put({ section, name: host.token(12), body, version: 'any' })),
    );
  }
}
