import { hasCode, invalid } from '../../core/errors.js';
import type { Arrangement, Configured } from '../cluster/configured.js';
import type { Database } from '../database/database.js';
import { sameGeometry, witnessIndexOf } from '../format/geometry.js';
import { type StoredStamp, stampFor } from '../format/stamp.js';
import { findGeneration, type Generation, readStamps } from './generation.js';

/**
 * A generation without the databases that are gone for good. One of each pair must be left. It knows all that the pair
 * granted, and once it is sealed the pair grants no more, even if the other comes back.
 */
export async function findSurvivors(configured: Configured, lost: Database[], dryRun = false): Promise<Generation> {
  if (lost.length === configured.databases.length) throw noSurvivor();
  const survivors = await findGeneration(configured, lost);
  const { databases, geometry } = survivors;

  const isLeft = (index: number | undefined): boolean => databases.some((database) => database.index === index);
  if (!geometry.members.every((_, index) => isLeft(index) || isLeft(witnessIndexOf(geometry, index))))
    throw noSurvivor();

  // A later generation is this very move, if a seal names it. Otherwise the survivors are the ones that fell behind.
  const seals = (await readStamps(survivors)).flatMap(({ stamp }) => stamp.movedTo ?? []);
  const holdsItsPart = ({ stamp }: StoredStamp): boolean =>
    stamp.cluster === geometry.cluster &&
    (stamp.generation === geometry.generation ||
      (stamp.generation > geometry.generation && stamp.state !== 'pending')) &&
    !seals.some((next) => sameGeometry(next, stamp));

  for (const database of lost) {
    const survey = await database.survey().catch((error: unknown) => {
      if (!hasCode(error, 'STORE_UNAVAILABLE')) throw error;
    });
    if (!survey) continue;
    if (survey.stamps.some(holdsItsPart)) {
      throw invalid(`--lost: ${database.label} answers, and holds its part of the cluster. It is not the lost one.`);
    }
    if (!dryRun) await database.sealEarlier(survey, geometry);
  }
  return survivors;
}

/**
 * Whether an earlier run has put the targets in place of the lost ones. The survivors alone cannot tell: their new
 * generation fits the old configuration too, and to go on from it would pass over a replacement that is sound.
 */
export async function hasReplacedLost(
  { databases, geometry }: Generation,
  targets: Database[],
  arrangement: Arrangement,
): Promise<boolean> {
  for (const target of targets) {
    const stamp = stampFor(await target.survey(), geometry)?.stamp;
    if (!stamp || databases.some(({ index }) => index === stamp.index)) continue;
    if (sameGeometry(geometry, { ...geometry, ...arrangement })) return true;
    throw invalid(
      `--lost: ${target.label} has already taken the lost one's place. Set store and witness to where the cluster runs now.`,
    );
  }
  return false;
}

function noSurvivor(): Error {
  return invalid(
    '--lost: that leaves a lane with neither its database nor a witness, so nobody knows how far it had got. ' +
      'Restore one of them from a backup, and repair it with a margin: see idmint repair --help.',
  );
}
