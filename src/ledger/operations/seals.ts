import { MintError } from '../../core/errors.js';
import { sleep } from '../../runtime/async.js';
import type { Host } from '../../runtime/host.js';
import type { Database } from '../database/database.js';
import { type Geometry, sameGeometry, witnessIndexOf } from '../format/geometry.js';
import { isPastSeals, type Stamp, withFence } from '../format/stamp.js';
import { type Generation, readStamps, type Stamped } from './generation.js';
import { goneElsewhere, refuseFenced, refuseRehearsal, repairFirst } from './migration-plan.js';

/** A reservation that is between its lane and the witness when that is sealed leaves a gap. This is its time to arrive. */
const TO_WITNESS_MS = 100;

export async function sealAll(
  sources: Generation,
  targets: Generation,
  host: Host,
  sealWasLost = false,
): Promise<void> {
  const found = await readStamps(targets);
  const wereSealed = found.some(({ stamp }) => isPastSeals(stamp));
  if (wereSealed && !sealWasLost) refuseRehearsal(found, await readStamps(sources));
  await fenceLostSeals(sources, targets.geometry, wereSealed);

  let hasSealedALane = false;
  for (const database of sources.databases) {
    if (database.onlyWitnesses && hasSealedALane) await sleep(host, TO_WITNESS_MS);
    hasSealedALane = await seal(database, sources, targets.geometry);
  }
}

/**
 * Sources are sealed in order, and targets are taken over and opened after that. So a source that has no seal when a
 * later step has been taken must have lost it. Each is read after what follows it, so that a rival's progress does not
 * look like that.
 */
async function fenceLostSeals(sources: Generation, next: Geometry, wereSealed: boolean): Promise<void> {
  let mustBeSealed = wereSealed;
  const unsealed: Stamped[] = [];

  for (const database of sources.databases.toReversed()) {
    const stored = await database.readStamp(sources.geometry);
    const { movedTo } = stored.stamp;
    if (movedTo && !sameGeometry(movedTo, next)) throw goneElsewhere(movedTo);
    if (movedTo) mustBeSealed = true;
    else if (mustBeSealed) unsealed.push({ database, ...stored });
  }

  const lost = unsealed.filter(({ stamp }) => couldGrantAgain(stamp, unsealed));
  for (const { database, stamp, version } of lost) {
    if (!(await database.putStamp(withFence(stamp, database.nowMs(), next), version))) throw sourceChanged();
  }

  const [first] = lost;
  if (!first) return;
  const labels = lost.map(({ database }) => database.label).join(' and ');
  throw new MintError(
    'STORE_ROLLED_BACK',
    `${labels} lost commits, the seal among them, and ${lost.length > 1 ? 'are' : 'is'} sealed again and fenced. ` +
      'If the move had finished, IDs may have been granted here that the new store knows nothing of, so that will ' +
      `need a repair too. ${repairFirst(first.database)}`,
  );
}

/** While the other of its pair has a seal, or is gone, a source has granted nothing, and need only be sealed again. */
function couldGrantAgain(stamp: Stamp, unsealed: Stamped[]): boolean {
  if (!stamp.witness) return true;
  const witnesses = (one: Stamp, member: Stamp): boolean =>
    member.index < member.members.length && witnessIndexOf(member, member.index) === one.index;
  return unsealed.some(({ stamp: other }) => witnesses(stamp, other) || witnesses(other, stamp));
}

/** False if it was sealed already. */
async function seal(database: Database, sources: Generation, next: Geometry): Promise<boolean> {
  for (;;) {
    const stored = await database.readStamp(sources.geometry);
    const { stamp, version } = stored;
    if (stamp.movedTo && !sameGeometry(stamp.movedTo, next)) throw goneElsewhere(stamp.movedTo);
    if (stamp.movedTo) return false;

    // The first seal is the last chance to turn back, so it looks at every source.
    if (database === sources.databases[0]) refuseFenced(await readStamps(sources));
    refuseFenced([{ database, ...stored }]);
    if (await database.putStamp({ ...stamp, state: 'moved', movedTo: next }, version)) return true;
  }
}

/** After `sealAll`. A source that has lost its seal has lost commits, and may be granting again. */
export async function readSeals(sources: Generation, next: Geometry): Promise<Stamped[]> {
  const stamps = await readStamps(sources);
  const hasLostASeal = stamps.some(({ stamp }) => stamp.state !== 'moved');
  if (hasLostASeal) await fenceLostSeals(sources, next, true);

  refuseFenced(stamps);
  if (hasLostASeal) throw sourceChanged();
  return stamps;
}

export function sourceChanged(): MintError {
  const message = 'A source lost its seal, or was repaired, during the move. Run this migration again.';
  return new MintError('STORE_ROLLED_BACK', message);
}
