import { hasCode, MintError } from '../../core/errors.js';
import type { Database } from '../database/database.js';
import { type Environment, shareOf } from '../database/environment.js';
import { IF_A_COPY, listedTwice, mismatch, moved, notSetUp } from '../database/refusals.js';
import { type Geometry, identitiesOf, sameGeometry } from '../format/geometry.js';
import {
  IDENTITY,
  isInUse,
  newestFirst,
  newStamp,
  opened,
  type StoredStamp,
  type Survey,
  stampFor,
} from '../format/stamp.js';
import { FORMAT } from '../format/versions.js';
import { CLUSTER_SECTION } from '../store.js';
import { type Arrangement, arrange, type Configured, configuredShape, fits, shapeOf } from './configured.js';

type Surveys = Map<Database, Survey>;

/** The geometry that the databases record. With `initialize`, it first sets them up if all are new. */
export async function findGeometry(
  configured: Configured,
  initialize: boolean,
  environment: Environment,
): Promise<{ geometry: Geometry; answered: Database[] }> {
  const { databases } = configured;
  let surveys = await surveyReachable(databases, environment);
  if (!newestInUse(surveys)) {
    requireFreshStart(databases, surveys, initialize);
    await setUp(configured, environment);
    surveys = await surveyReachable(databases, environment);
  }

  const geometry = newestInUse(surveys);
  if (!geometry) {
    throw new MintError('STORE_UNAVAILABLE', 'The store was emptied while it was being set up. Try again.');
  }
  requireFit(geometry, configured, surveys);
  return { geometry, answered: [...surveys.keys()] };
}

function newestInUse(surveys: Surveys): Geometry | undefined {
  return [...surveys.values()].flatMap(({ stamps }) => stamps.filter(isInUse)).sort(newestFirst)[0]?.stamp;
}

/** Refuses a configuration that describes a generation which was sealed, or none at all. */
function requireFit(newest: Geometry, configured: Configured, byDatabase: Surveys): void {
  const surveys = [...byDatabase.values()];
  const hasOtherRole = ({ onlyWitnesses }: Database, { identity }: Survey, geometry: Geometry): boolean =>
    identity !== undefined && (onlyWitnesses ? geometry.members.includes(identity) : identity === geometry.witness);
  const isConfigured = (geometry: Geometry): boolean =>
    fits(geometry, configured) && ![...byDatabase].some((entry) => hasOtherRole(...entry, geometry));
  const allHave = (geometry: Geometry): boolean => surveys.every((survey) => stampFor(survey, geometry));
  const isReplaced = (old: Geometry): boolean =>
    allHave(old) && !allHave(newest) && !sameGeometry({ ...old, generation: newest.generation }, newest);

  // One seal is enough, as the other databases may have been read before theirs.
  const isLeftBehind = ({ stamp }: StoredStamp): boolean =>
    stamp.state === 'moved' && isConfigured(stamp) && (!isConfigured(newest) || isReplaced(stamp));
  const [seal] = surveys.flatMap(({ stamps }) => stamps.filter(isLeftBehind)).sort(newestFirst);
  if (seal) throw moved(`${configured.databases[0]?.label}`, seal.stamp);

  if (!fits(newest, configured)) {
    throw mismatch(
      `This cluster has ${shapeOf(newest)}, but the configuration has ${configuredShape(configured)}. ` +
        `Correct the configuration. ${IF_A_COPY} To change a cluster that is no copy, see idmint migrate --help.`,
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

function requireFreshStart(databases: Database[], surveys: Surveys, initialize: boolean): void {
  const down = databases.find((database) => !surveys.has(database));
  if (down) throw down.health.failure ?? new MintError('STORE_UNAVAILABLE', `${down.label} did not answer.`);

  for (const [{ label }, { stamps }] of surveys) {
    if (stamps.some(({ stamp }) => stamp.generation > 1)) {
      throw new MintError(
        'STORE_UNAVAILABLE',
        `A migration to ${label} is unfinished. Run it again as it was given, with the old configuration.`,
      );
    }
  }

  if (!initialize) throw notSetUp(databases);
}

async function setUp(configured: Configured, environment: Environment): Promise<void> {
  const { databases, arrangement } = await identify(configured, environment);

  // Rivals work out the same text from the same databases, whatever the order or spelling of their URLs.
  const geometry = { cluster: `${arrangement.members[0]}`, generation: 1, ...arrangement };
  await stampPending(databases, geometry, FORMAT);
  await openPending(databases, geometry);
}

/** Prepares each database and gives it an identity if it has none. Returns them in the order of their indexes. */
export async function identify(
  configured: Configured,
  { host }: Environment,
): Promise<{ databases: Database[]; arrangement: Arrangement }> {
  const byIdentity = new Map<string, Database>();
  const identifyOne = async (database: Database): Promise<string> => {
    await database.call((store) => store.prepare(configured.tables));
    const body = host.token(12);
    await database.putAlone({ section: CLUSTER_SECTION, name: IDENTITY, body, version: 0 });

    const { identity = body } = await database.survey();
    const twin = byIdentity.get(identity);
    if (twin) throw listedTwice(twin.label, database.label);
    byIdentity.set(identity, database);
    return identity;
  };

  const arrangement = arrange(configured, await Promise.all(configured.databases.map(identifyOne)));
  return { databases: identitiesOf(arrangement).map((identity) => byIdentity.get(identity) as Database), arrangement };
}

/** Stamps the databases in the order of their indexes, so that of two rivals that disagree, only one gets past the first. */
export async function stampPending(databases: Database[], geometry: Geometry, wantedFormat: number): Promise<void> {
  let format = wantedFormat;
  for (const [index, database] of databases.entries()) {
    if (await database.putStamp(newStamp(geometry, index, format), 0)) continue;

    const survey = await database.survey();
    const rival = stampFor(survey, geometry)?.stamp;
    if (rival) {
      // A rival of another version may have chosen another format, and all stamps must agree.
      format = rival.format;
      continue;
    }

    const other = survey.stamps[0]?.stamp;
    throw mismatch(
      `${database.label} was set up as one of ${other && shapeOf(other)}, by a process with another configuration. ` +
        'Give all processes the same store, tables and witness.',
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
    if (stamp.state === 'pending') await database.putStamp(opened(stamp, database.nowMs()), version);
  }
}
