// Finds the databases that a seal names, among the addresses that the process was given. A seal holds identities, and no
// address. A later generation at `next` proves nothing without it, as a rehearsal may have moved a copy of the store there.

import { hasCode, messageOf } from '../../core/errors.js';
import type { StoreConfig } from '../../core/types/api.js';
import { sleep } from '../../runtime/async.js';
import { databasesOf, type Site } from '../cluster/site.js';
import type { Database } from '../database/database.js';
import { shareOf } from '../database/environment.js';
import { Moved, stillMoving } from '../database/refusals.js';
import { type Geometry, identitiesOf, PEERS } from '../format/geometry.js';
import { type Stamp, stampFor } from '../format/stamp.js';
import { type JoinOptions, Membership } from './membership.js';

const LOOK_AGAIN_MS = 100;

/** Where a process is now, and the two places that its options name. */
interface Addresses {
  present: Site;
  next: Site | undefined;
  configured: Site;
}

/** What one address showed. */
interface Sighting {
  address: StoreConfig;
  database: Database;
  /** Its stamp of the generation that is looked for. */
  stamp: Stamp | 'has none' | 'silent';
}

/**
 * Joins the generation that the refusal names, once it is open, or a later one if that has moved on too. It rejects with
 * STORE_MOVED if no site has its databases, and with STORE_UNAVAILABLE if they do not open within `timeoutMs`.
 */
export async function joinDestination(
  refusal: Moved,
  { present, next, configured }: Addresses,
  options: JoinOptions,
): Promise<Membership> {
  const { from, to } = refusal.move;
  const needsNoNewAddress = identitiesOf(to).every((identity) => identitiesOf(from).includes(identity));
  const wayBack = configured === present ? undefined : configured;

  for (const addresses of [needsNoNewAddress ? present : undefined, next, wayBack]) {
    const site = addresses && (await awaitOpening(addresses, to, options));
    if (!site) continue;

    return Membership.join(site, options, to).catch((error: unknown) => {
      if (!(error instanceof Moved)) throw error;
      return joinDestination(error, { present: site, next, configured }, options);
    });
  }
  throw refusal;
}

/** Has the log warn of an address that does not work, while there is still time to mend it. It never rejects. */
export async function tryAddresses(site: Site, { connections, environmentAt }: JoinOptions): Promise<void> {
  const environment = environmentAt(site);
  try {
    const databases = await connections.open(site, environment);
    const surveys = databases.map((database) => database.survey());
    await Promise.all(surveys).finally(() => connections.close(databases));
  } catch (error) {
    if (!hasCode(error, 'CLOSED')) environment.logger.warn({ reason: messageOf(error) }, 'next cannot be reached');
  }
}

/** Undefined if the generation is not at these addresses. */
async function awaitOpening(addresses: Site, geometry: Geometry, options: JoinOptions): Promise<Site | undefined> {
  const { connections } = options;
  const environment = options.environmentAt(addresses);
  const { host, timeoutMs } = environment;
  const untilMs = host.monotonicMs() + timeoutMs;
  const databases = await connections.open(addresses, environment);

  const look = async (address: StoreConfig, i: number): Promise<Sighting> => {
    const database = databases[i] as Database;
    try {
      const survey = await database.survey(shareOf(timeoutMs, databases.length));
      return { address, database, stamp: stampFor(survey, geometry)?.stamp ?? 'has none' };
    } catch (error) {
      if (!hasCode(error, 'STORE_UNAVAILABLE')) throw error;
      return { address, database, stamp: 'silent' };
    }
  };

  try {
    for (;;) {
      const sightings = await Promise.all(databasesOf(addresses).map(look));
      connections.requireOpen();

      // A migration stamps its targets before it seals, so one that has no stamp now will never get one.
      const possible = sightings.filter(({ stamp }) => stamp !== 'has none');
      if (possible.length < identitiesOf(geometry).length) return undefined;

      const isOpen = possible.some(({ stamp }) => typeof stamp === 'object' && stamp.state !== 'pending');
      const site = isOpen && siteOf(possible, geometry);
      if (site) return site;

      if (host.monotonicMs() >= untilMs) {
        const failure = databases.find(({ health }) => health.failure)?.health.failure;
        throw failure ?? stillMoving();
      }
      await sleep(host, LOOK_AGAIN_MS);
    }
  } finally {
    await connections.close(databases);
  }
}

/**
 * Gives each address its role. A database that is silent is taken at the configuration's word, as at any start, and its
 * stamp is checked before it is used. Undefined if that does not add up.
 */
function siteOf(possible: Sighting[], geometry: Geometry): Site | undefined {
  const { members, tables } = geometry;
  const answered = possible.filter(({ stamp }) => stamp !== 'silent');
  const chosen = answered.length === identitiesOf(geometry).length ? answered : possible;

  const onlyWitnesses = ({ database, stamp }: Sighting): boolean =>
    typeof stamp === 'object' ? stamp.index === members.length : database.onlyWitnesses;
  const stores = chosen.filter((sighting) => !onlyWitnesses(sighting)).map(({ address }) => address);
  if (chosen.length !== identitiesOf(geometry).length || stores.length !== members.length) return undefined;

  return { stores, tables, witness: geometry.witness === PEERS ? PEERS : chosen.find(onlyWitnesses)?.address };
}
