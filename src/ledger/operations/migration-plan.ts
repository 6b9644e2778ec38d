// Where a migration goes, and whether it may. Nothing here writes.

import { command } from '../../core/commands.js';
import { invalid, MintError } from '../../core/errors.js';
import { type Arrangement, shapeOf } from '../cluster/configured.js';
import type { Database } from '../database/database.js';
import { mismatch } from '../database/refusals.js';
import { type Geometry, identitiesOf, sameGeometry, sectionOf } from '../format/geometry.js';
import { parseKey } from '../format/key-record.js';
import { isFenced, isPastSeals, type Stamp, type Survey } from '../format/stamp.js';
import { requireReadable } from '../format/versions.js';
import { type Generation, readStamps, type Stamped } from './generation.js';

export async function requireMovable({ databases, geometry }: Generation): Promise<void> {
  for (const database of databases) {
    await database.call(async (store) => store.checkSeal?.());
    for (const stored of await database.list(sectionOf(geometry, 'keys'))) requireReadable(parseKey(stored));
  }
}

export function repairFirst({ storeFlags }: Database): string {
  return `Repair the store, and then run this migration again. To repair it, run: ${command('repair', storeFlags)}`;
}

export function refuseFenced(stamps: Stamped[]): void {
  const fenced = stamps.find(({ stamp }) => isFenced(stamp));
  if (!fenced) return;
  const message = `${fenced.database.label} is fenced. ${repairFirst(fenced.database)}`;
  throw new MintError('STORE_ROLLED_BACK', message);
}

/**
 * Targets that are filled while no source has a seal were filled from a copy of the sources, or else the sources have
 * been restored since. Nothing stored tells the two apart. Read the targets first, so that a rival's progress does not
 * look like either.
 */
export function refuseRehearsal(targets: Pick<Stamped, 'database' | 'stamp'>[], sources: Stamped[]): void {
  const filled = targets.filter(({ stamp }) => isPastSeals(stamp));
  if (filled.length === 0 || sources.some(({ stamp }) => stamp.movedTo)) return;

  const identityOf = (stamp: Stamp): string | undefined => identitiesOf(stamp)[stamp.index];
  const isSource = (target: Stamp): boolean => sources.some(({ stamp }) => identityOf(stamp) === identityOf(target));
  if (filled.some(({ stamp }) => isSource(stamp))) return;

  const labels = filled.map(({ database }) => database.label).join(' and ');
  throw mismatch(
    `A migration has filled ${labels}, but the sources have no seal. If that was a rehearsal with a copy of the store, ` +
      `empty ${labels}, and no other database. If it was the real move, the sources have been restored since, and ` +
      'can repeat IDs: run this migration again with --seal-was-lost.',
  );
}

export async function planGeometry(
  sources: Generation,
  targets: Database[],
  arrangement: Arrangement,
  sealWasLost = false,
): Promise<Geometry> {
  const { geometry } = sources;
  const wanted = (generation: number): Geometry => ({ cluster: geometry.cluster, generation, ...arrangement });
  const isWanted = (other: Geometry): boolean => sameGeometry(other, wanted(other.generation));

  const surveys = new Map<Database, Survey>();
  for (const database of targets) surveys.set(database, await database.survey());
  // Read after the targets, so that one which a rival has opened is known to be this move's.
  const stamps = await readStamps(sources);

  const found = [...surveys].flatMap(([database, survey]) => survey.stamps.map(({ stamp }) => ({ database, stamp })));
  const wantedOnes = found.filter(({ stamp }) => stamp.generation > geometry.generation && isWanted(stamp));
  if (!sealWasLost) refuseRehearsal(wantedOnes, stamps);

  // Any seal will do, or a target that was opened, as a restore may have lost the others.
  const opened = wantedOnes.find(({ stamp }) => stamp.state !== 'pending');
  const decided = stamps.find(({ stamp }) => stamp.movedTo)?.stamp.movedTo ?? opened?.stamp;
  if (decided && !isWanted(decided)) throw goneElsewhere(decided);
  if (decided) return wanted(decided.generation);

  const isWhole = sources.databases.length === identitiesOf(geometry).length;
  if (isWanted(geometry) && isWhole) {
    throw invalid('The cluster is on these databases and tables already, with this witness. There is nothing to move.');
  }
  refuseFenced(stamps);
  for (const [database, survey] of surveys) requireFree(database, survey, geometry);

  // An attempt that was given up before its seal keeps its number, unless this is the same move.
  const taken = found
    .filter(({ stamp }) => stamp.state !== 'pending' || !isWanted(stamp))
    .map(({ stamp }) => stamp.generation);
  let generation = geometry.generation + 1;
  while (taken.includes(generation)) generation++;
  return wanted(generation);
}

function requireFree({ label }: Database, { stamps }: Survey, source: Geometry): void {
  for (const { stamp } of stamps) {
    const inUse = stamp.state !== 'pending' && !stamp.movedTo;
    if (stamp.cluster !== source.cluster || (inUse && !sameGeometry(stamp, source))) {
      throw mismatch(`${label} holds another cluster, or a later state of this one. Migrate to an empty database.`);
    }
  }
}

export function goneElsewhere(geometry: Geometry): MintError {
  return new MintError(
    'STORE_MOVED',
    `The cluster was sealed for another move, to ${shapeOf(geometry)}, and that is final. ` +
      'Run the migration again with those targets.',
  );
}
