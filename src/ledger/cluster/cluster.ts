import type { Logger } from '../../core/api.js';
import { MintError } from '../../core/errors.js';
import { failuresOf } from '../../runtime/async.js';
import type { Host } from '../../runtime/host.js';
import type { Geometry } from '../format/geometry.js';
import type { Database, Roster } from './database.js';
import { type Environment, shareOf } from './environment.js';
import { Lanes } from './lanes.js';
import { Losses } from './losses.js';
import { mostTelling } from './refusals.js';

/** The databases of one generation, as one process sees them. */
export class Cluster implements Roster, Environment {
  readonly geometry: Geometry;
  /** In the order of the configuration. */
  readonly databases: Database[];
  readonly host: Host;
  readonly logger: Logger;
  readonly timeoutMs: number;
  readonly shareMs: number;
  readonly lanes: Lanes;
  readonly losses: Losses;

  constructor(databases: Database[], geometry: Geometry, environment: Environment) {
    this.geometry = geometry;
    this.databases = databases;
    this.host = environment.host;
    this.logger = environment.logger;
    this.timeoutMs = environment.timeoutMs;
    this.shareMs = shareOf(this.timeoutMs, databases.length);
    this.lanes = new Lanes(this, databases);
    this.losses = new Losses(geometry, environment);
    for (const database of databases) database.join(this);
  }

  at(index: number): Database | undefined {
    return this.databases.find((database) => database.index === index);
  }

  onRevoked(database: Database): void {
    this.losses.noteRevocation(database);
  }

  /** The database at `index`, looking again at those that have not shown their stamp yet. */
  async find(index: number): Promise<Database> {
    const unknown = this.at(index) ? [] : this.databases.filter((database) => database.index === undefined);
    await Promise.allSettled(unknown.map((database) => database.refresh()));

    const database = this.at(index);
    if (database) return database;
    throw mostTelling(unknown.filter(({ index }) => index === undefined).map(({ refusal }) => refusal));
  }

  /** Every database by index, for a change that all must take. */
  async all(): Promise<Database[]> {
    const notOpen = this.databases.filter(({ state }) => state !== 'open');
    await Promise.all(notOpen.map((database) => database.refresh()));

    const refusing = this.databases.find((database) => !database.standing.allows('administer'));
    if (refusing) throw refusing.refusal;
    return this.databases.toSorted((a, b) => Number(a.index) - Number(b.index));
  }

  /** Asks the databases that are well or, if none of those answers, the rest. It rejects only if none does. */
  async ask<T>(read: (database: Database) => Promise<T>): Promise<Map<Database, T>> {
    const answers = new Map<Database, T>();
    const askOne = async (database: Database): Promise<void> => {
      if (!database.standing.allows('administer')) await database.refresh();
      if (!database.standing.allows('administer')) throw database.refusal;
      answers.set(database, await read(database));
    };

    const well = this.databases.filter(
      (database) => database.standing.allows('administer') && !database.health.resting,
    );
    const rest = this.databases.filter((database) => !well.includes(database));
    const errors: unknown[] = [];
    for (const group of [well, rest]) {
      errors.push(...(await failuresOf(group.map(askOne))));
      if (answers.size > 0) return answers;
    }
    throw mostTelling(errors) ?? new MintError('STORE_UNAVAILABLE', 'No database answered.');
  }

  /** The store's format is the oldest that any of its stamps has. */
  get format(): number {
    return Math.min(...this.databases.map(({ standing }) => standing.stored?.stamp.format ?? 1));
  }

  /** The first database that is well, so that all processes tend to follow the same clock. */
  timekeeper(): Database {
    const placed = this.databases.filter(({ index }) => index !== undefined);
    placed.sort((a, b) => Number(a.index) - Number(b.index));
    const well = placed.find(({ health, state }) => !health.failure && state !== 'mismatch');
    return well ?? placed[0] ?? (this.databases[0] as Database);
  }
}
