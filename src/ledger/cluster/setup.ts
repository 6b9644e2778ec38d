import { hasCode, MintError } from '../../core/errors.js';
import type { Geometry } from '../format/geometry.js';
import { IDENTITY, newStamp, type StoredStamp, type Survey, stampFor } from '../format/stamp.js';
import { FORMAT } from '../format/versions.js';
import { CLUSTER_SECTION } from '../store.js';
import type { Database } from './database.js';
import { type Environment, shareOf } from './environment.js';
import { listedTwice, mismatch, moved } from './refusals.js';

/** What the configuration says of the cluster. */
export interface Expected {
  tables: number;
  initialize: boolean;
}

type Surveys = Map<Database, Survey>;

/** The geometry that the databases record, after setting them up if all are new. */
export async function findGeometry(
  databases: Database[],
  expected: Expected,
  environment: Environment,
): Promise<{ geometry: Geometry; answered: Database[] }> {
  let surveys = await surveyReachable(databases, environment);
  if (!newestInUse(surveys)) {
    requireFreshStart(databases, surveys, expected);
    await setUp(databases, expected.tables, environment);
    surveys = await surveyReachable(databases, environment);
  }

  const geometry = newestInUse(surveys);
  if (!geometry) {
    throw new MintError('STORE_UNAVAILABLE', 'The store was emptied while it was being set up. Try again.');
  }
  requireFit(geometry, databases, [...surveys.values()], expected);
  return { geometry, answered: [...surveys.keys()] };
}

function newestInUse(surveys: Surveys): Geometry | undefined {
  const stamps = [...surveys.values()].flatMap((survey) => survey.stamps.map(({ stamp }) => stamp));
  return stamps.filter(({ state }) => state !== 'pending').sort((a, b) => b.generation - a.generation)[0];
}

/** Refuses a configuration that describes a generation which was sealed, or none at all. */
function requireFit(newest: Geometry, databases: Database[], surveys: Survey[], expected: Expected): void {
  const fits = ({ members, tables }: Geometry): boolean =>
    members.length === databases.length && tables === expected.tables;
  const allHave = (geometry: Geometry): boolean => surveys.every((survey) => stampFor(survey, geometry));

  // One seal is enough, as the other databases may have been read before theirs.
  const isLeftBehind = ({ stamp }: StoredStamp): boolean =>
    stamp.state === 'moved' && fits(stamp) && (!fits(newest) || (allHave(stamp) && !allHave(newest)));
  if (surveys.some(({ stamps }) => stamps.some(isLeftBehind))) throw moved(`${databases[0]?.label}`);

  if (!fits(newest)) {
    throw mismatch(
      `This cluster has ${newest.members.length} database(s) with tables: ${newest.tables}, but the configuration ` +
        `has ${databases.length} with tables: ${expected.tables}. Correct it, or change the cluster with idmint migrate.`,
    );
  }
}

/** Waits for every database; but once one shows a cluster, only for its share of the time. */
async function surveyReachable(databases: Database[], { host, timeoutMs }: Environment): Promise<Surveys> {
  const surveys: Surveys = new Map();
  let unreadable: unknown;

  await new Promise<void>((resolve) => {
    let cancel: (() => void) | undefined;
    let waiting = databases.length;
    const ask = async (database: Database): Promise<void> => {
      try {
        surveys.set(database, await database.survey());
      } catch (error) {
        if (!hasCode(error, 'STORE_UNAVAILABLE')) unreadable = error;
      }

      if (--waiting === 0) {
        cancel?.();
        resolve();
      } else if (newestInUse(surveys)) {
        cancel ??= host.after(shareOf(timeoutMs, databases.length), resolve, 'foreground');
      }
    };
    for (const database of databases) void ask(database);
  });

  if (unreadable) throw unreadable;
  return new Map(surveys);
}

function requireFreshStart(databases: Database[], surveys: Surveys, { initialize }: Expected): void {
  const down = databases.find((database) => !surveys.has(database));
  if (down) throw down.health.failure ?? new MintError('STORE_UNAVAILABLE', `${down.label} did not answer.`);

  for (const [{ label }, { stamps }] of surveys) {
    if (stamps.some(({ stamp }) => stamp.generation > 1)) {
      throw new MintError('STORE_UNAVAILABLE', `A migration to ${label} is unfinished. Run idmint migrate again.`);
    }
  }

  if (!initialize && [...surveys.values()].every(({ stamps }) => stamps.length === 0)) {
    throw mismatch(
      `${databases[0]?.label} is empty and initialize is false. If it was wiped, restore it and run idmint repair. ` +
        'If this is the first start, start once with initialize: true.',
    );
  }
}

async function setUp(databases: Database[], tables: number, environment: Environment): Promise<void> {
  const byIdentity = await identify(databases, tables, environment);

  // Rivals work out the same text from the same databases, whatever the order or spelling of their URLs.
  const members = [...byIdentity.keys()];
  const geometry = { cluster: `${members[0]}`, generation: 1, members, tables };
  await stampPending([...byIdentity.values()], geometry, FORMAT);
  await openPending([...byIdentity.values()], geometry);
}

/** Prepares each database and gives it an identity if it has none. Returns them by identity, in its order. */
export async function identify(
  databases: Database[],
  tables: number,
  { host }: Environment,
): Promise<Map<string, Database>> {
  const byIdentity = new Map<string, Database>();
  const identifyOne = async (database: Database): Promise<void> => {
    await database.call((store) => store.prepare(tables));
    const body = host.token(12);
    await database.call((store) => store.put({ section: CLUSTER_SECTION, name: IDENTITY, body, version: 0 }));

    const { identity = body } = await database.survey();
    const twin = byIdentity.get(identity);
    if (twin) throw listedTwice(twin.label, database.label);
    byIdentity.set(identity, database);
  };

  await Promise.all(databases.map(identifyOne));
  return new Map([...byIdentity].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Stamps the databases in the order of their indexes, so that of two rivals that disagree, only one gets past the first. */
export async function stampPending(databases: Database[], geometry: Geometry, wantedFormat: number): Promise<void> {
  let format = wantedFormat;
  for (const [index, database] of databases.entries()) {
    if (await database.putStamp(newStamp(geometry, index, format), 0)) continue;

    const survey = await database.survey();
    const rival = stampFor(survey, geometry)?.stamp;
    if (rival) {
      // The rival may be of an earlier release.
      format = rival.format;
      continue;
    }

    const other = survey.stamps[0]?.stamp;
    throw mismatch(
      `${database.label} was set up as one of ${other?.members.length} database(s) with tables: ${other?.tables}, ` +
        'by a process with another configuration. Give all processes the same store and tables.',
    );
  }

  // A first start and a migration may both have found the databases empty. Each looks after writing, so one sees both.
  for (const database of databases) {
    const { stamps } = await database.survey();
    if (stamps.every(({ stamp }) => stamp.cluster === geometry.cluster)) continue;
    throw mismatch(
      `${database.label} was claimed by a first start and a migration at once. Stop the processes that name it, and empty it.`,
    );
  }
}

/** Call only once every database is stamped and filled. */
export async function openPending(databases: Database[], geometry: Geometry): Promise<void> {
  for (const database of databases) {
    const { stamp, version } = await database.readStamp(geometry);
    if (stamp.state === 'pending') await database.putStamp({ ...stamp, state: 'open' }, version);
  }
}
