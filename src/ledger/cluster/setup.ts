import { hasCode, MintError } from '../../core/errors.js';
import { type Geometry, IDENTITY, mismatch, moved, newStamp, type Stamped, sameGeometry } from '../format/stamp.js';
import { CLUSTER_SECTION } from '../store.js';
import type { Database, Surroundings, Survey } from './database.js';

export interface Expected {
  tables: number;
  initialize: boolean;
}

/** Each database's share of `timeoutMs`, which leaves time to try the others within the same call. */
export function shareOf(timeoutMs: number, databases: number): number {
  return databases === 1 ? timeoutMs : timeoutMs / (databases + 1);
}

export function stampFor(survey: Survey, geometry: Geometry): Stamped | undefined {
  return survey.stamps.find(({ stamp }) => sameGeometry(stamp, geometry));
}

export function notAMember(database: Database, survey: Survey): MintError {
  return mismatch(
    survey.stamps.length === 0
      ? `${database.label} is empty, but belongs in a cluster that is set up. Restore it and run idmint repair; ` +
          'or, if it is new, add it with idmint migrate.'
      : `${database.label} belongs to another cluster, or to another generation of this one. Check the store URLs.`,
  );
}

export function listedTwice(a: Database, b: Database): MintError {
  return mismatch(`${a.label} and ${b.label} are the same database, or copies of one. List each database once.`);
}

/** The geometry that the databases record, after setting them up if all are new. */
export async function join(
  databases: Database[],
  expected: Expected,
  around: Surroundings,
): Promise<{ geometry: Geometry; answered: Database[] }> {
  let seen = await surveyReachable(databases, around);
  if (!newestInUse(seen)) {
    const down = databases.find((database) => !seen.has(database));
    if (down) throw down.failure ?? new MintError('STORE_UNAVAILABLE', `${down.label} did not answer.`);
    await setUp(databases, seen, expected, around);
    seen = await surveyReachable(databases, around);
  }
  const geometry = newestInUse(seen);
  if (!geometry)
    throw new MintError('STORE_UNAVAILABLE', 'The store was emptied while it was being set up. Try again.');
  const fits = ({ members, tables }: Geometry): boolean =>
    members.length === databases.length && tables === expected.tables;
  const surveys = [...seen.values()];
  const allHave = (other: Geometry): boolean => surveys.every((survey) => stampFor(survey, other));
  // One seal is enough, as the other databases may have been read before theirs.
  const isLeft = ({ stamp }: Stamped): boolean =>
    stamp.state === 'moved' && fits(stamp) && (!fits(geometry) || (allHave(stamp) && !allHave(geometry)));
  if (surveys.some(({ stamps }) => stamps.some(isLeft))) throw moved(`${databases[0]?.label}`);
  if (!fits(geometry)) {
    throw mismatch(
      `This cluster has ${geometry.members.length} database(s) with tables: ${geometry.tables}, but the configuration ` +
        `has ${databases.length} with tables: ${expected.tables}. Correct it, or change the cluster with idmint migrate.`,
    );
  }
  return { geometry, answered: [...seen.keys()] };
}

function newestInUse(seen: Map<Database, Survey>): Geometry | undefined {
  const stamps = [...seen.values()].flatMap((survey) => survey.stamps.map(({ stamp }) => stamp));
  return stamps.filter(({ state }) => state !== 'pending').sort((a, b) => b.generation - a.generation)[0];
}

/** Waits for every database; but once one shows a cluster, only for its share of the time. */
async function surveyReachable(databases: Database[], around: Surroundings): Promise<Map<Database, Survey>> {
  const seen = new Map<Database, Survey>();
  let unreadable: unknown;
  await new Promise<void>((resolve) => {
    let cancel: (() => void) | undefined;
    let waiting = databases.length;
    const ask = async (database: Database): Promise<void> => {
      try {
        seen.set(database, await database.survey());
      } catch (error) {
        if (!hasCode(error, 'STORE_UNAVAILABLE')) unreadable = error;
      }
      if (--waiting === 0) {
        cancel?.();
        resolve();
      } else if (newestInUse(seen)) {
        cancel ??= around.host.after(shareOf(around.timeoutMs, databases.length), resolve, true);
      }
    };
    for (const database of databases) void ask(database);
  });
  if (unreadable) throw unreadable;
  return new Map(seen);
}

async function setUp(
  databases: Database[],
  seen: Map<Database, Survey>,
  expected: Expected,
  around: Surroundings,
): Promise<void> {
  for (const [database, { stamps }] of seen) {
    if (stamps.some(({ stamp }) => stamp.generation > 1)) {
      throw new MintError(
        'STORE_UNAVAILABLE',
        `A migration to ${database.label} is unfinished. Run idmint migrate again.`,
      );
    }
  }
  if (!expected.initialize && [...seen.values()].every(({ stamps }) => stamps.length === 0)) {
    throw mismatch(
      `${databases[0]?.label} is empty and initialize is false. If it was wiped, restore it and run idmint repair. ` +
        'If this is the first start, start once with initialize: true.',
    );
  }
  const members = await identify(databases, expected.tables, around);
  const identities = [...members.keys()];
  // Rivals work out the same text from the same databases, whatever the order or spelling of their URLs.
  const geometry = { cluster: `${identities[0]}`, generation: 1, members: identities, tables: expected.tables };
  await stampPending(members, geometry);
  await openPending(members, geometry);
}

/** Prepares each database and gives it an identity if it has none. Returns them by identity, in its order. */
export async function identify(
  databases: Database[],
  tables: number,
  { host }: Surroundings,
): Promise<Map<string, Database>> {
  const members = new Map<string, Database>();
  const identified = databases.map(async (database) => {
    await database.call((store) => store.prepare(tables));
    const body = host.token(12);
    await database.call((store) => store.put({ section: CLUSTER_SECTION, name: IDENTITY, body, version: 0 }));
    const { identity = body } = await database.survey();
    const twin = members.get(identity);
    if (twin) throw listedTwice(twin, database);
    members.set(identity, database);
  });
  await Promise.all(identified);
  return new Map([...members].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Stamps the members one by one, so that of two rivals that disagree, the first database lets only one go on. */
export async function stampPending(members: Map<string, Database>, geometry: Geometry): Promise<void> {
  for (const [index, database] of [...members.values()].entries()) {
    if (await database.putStamp(newStamp(geometry, index), 0)) continue;
    const survey = await database.survey();
    if (stampFor(survey, geometry)) continue;
    const other = survey.stamps[0]?.stamp;
    throw mismatch(
      `${database.label} was set up as one of ${other?.members.length} database(s) with tables: ${other?.tables}, ` +
        'by a process with another configuration. Give all processes the same store and tables.',
    );
  }
  // A first start and a migration may both have found the databases empty. Each looks after writing, so one sees both.
  for (const database of members.values()) {
    if ((await database.survey()).stamps.every(({ stamp }) => stamp.cluster === geometry.cluster)) continue;
    throw mismatch(
      `${database.label} was claimed by a first start and a migration at once. Stop the processes that name it, and empty it.`,
    );
  }
}

/** Call only once every member is stamped and filled. */
export async function openPending(members: Map<string, Database>, geometry: Geometry): Promise<void> {
  for (const database of members.values()) {
    const survey = await database.survey();
    const stamped = stampFor(survey, geometry);
    if (!stamped) throw notAMember(database, survey);
    if (stamped.stamp.state === 'pending')
      await database.putStamp({ ...stamped.stamp, state: 'open' }, stamped.version);
  }
}
