import { MintError } from '../../core/errors.js';
import { arrange, type Configured } from '../cluster/configured.js';
import { identify, openPending, stampPending } from '../cluster/setup.js';
import type { Database } from '../database/database.js';
import type { Environment } from '../database/environment.js';
import { listedTwice } from '../database/refusals.js';
import { EARLY, isFenced, isInUse, isPastSeals, repairAfter, type Stamp } from '../format/stamp.js';
import { ROWS_AT_ONCE } from '../store.js';
import { type Copied, FinalCopy } from './copy.js';
import { CounterCopy } from './counter-copy.js';
import { formatToWrite, type Generation, readStamps, type Stamped } from './generation.js';
import { Inventory } from './inventory.js';
import { planGeometry, refuseFenced, requireMovable } from './migration-plan.js';
import { readSeals, sealAll, sourceChanged } from './seals.js';
import { findSurvivors, hasReplacedLost } from './survivors.js';

const MOST_EARLY_PASSES = 5;

export type MigrationStep = 'check' | 'copy' | 'seal' | 'compare' | 'open';

/** The databases that a migration seals and fills, by their labels. */
interface MigrationPlan {
  seals: string[];
  fills: string[];
}

export interface MigrationOptions {
  /** It checks and counts, and writes nothing. */
  dryRun?: boolean;
  /** The operator's word that targets which are filled, while no source has a seal, are this move's and no rehearsal's. */
  sealWasLost?: boolean;
  /** Called once the move is known to be possible, before anything is sealed. */
  onPlan?(plan: MigrationPlan): void;
  /** In a pass over the counters, it tells how many it has got through. How many there are is not known until the end. */
  onProgress?(step: MigrationStep, counters?: number): void;
}

/** What this run copied, or would: nothing, if an earlier run had got that far. */
export interface MigrationReport extends MigrationPlan, Copied {
  generation: number;
  /** From this run's first seal to the opening of the targets. Null in a dry run. */
  pausedMs: number | null;
}

const NOTHING: Copied = { keys: 0, counters: 0, nodes: 0 };

/**
 * Moves a cluster to other databases, tables or witnesses. Any step can be cut short and run again.
 *
 * 1. The targets are stamped pending, and so grant nothing.
 * 2. Counters are copied while the sources are in use, which only shortens step 5. Keys and horizons are written with no
 *    version, so an early write of one could land on top of the final one.
 * 3. The first source decides where the cluster goes, by naming the targets in its seal. That is final. A source that is
 *    fenced is neither sealed nor copied, as only a repair knows how far its counters had got.
 * 4. The run puts a token of its own in the pending stamps. No write of step 2, or of another run, can land after that.
 * 5. With every source sealed, witnesses included, it compares every row and copies the rest.
 * 6. It takes its token out of the other stamps, and opens the first target if that still has it. So a target that is
 *    found unfinished beside an open one has lost commits, and its stale rows are not taken for good.
 */
export async function migrate(
  from: Configured & { lost: Database[] },
  to: Configured,
  environment: Environment,
  options: MigrationOptions,
): Promise<MigrationReport> {
  const { host } = environment;
  options.onProgress?.('check');
  const sources = await findSurvivors(from, from.lost, options.dryRun);
  await requireMovable(sources);
  const plan = { seals: sources.databases.map(({ label }) => label), fills: to.databases.map(({ label }) => label) };

  const { databases, arrangement } = await (options.dryRun ? identifyAsTheyAre(to) : identify(to, environment));
  if (await hasReplacedLost(sources, databases, arrangement)) {
    if (!options.dryRun) await openPending(databases, sources.geometry);
    return { generation: sources.geometry.generation, ...plan, seals: [], ...NOTHING, pausedMs: null };
  }

  const targets = { databases, geometry: await planGeometry(sources, databases, arrangement, options.sealWasLost) };
  const { generation } = targets.geometry;
  options.onPlan?.(plan);
  if (options.dryRun) return { generation, ...plan, ...(await count(sources, options)), pausedMs: null };

  for (const [index, database] of databases.entries()) database.index = index;
  await stampPending(databases, targets.geometry, formatToWrite(await readStamps(sources)));
  await copyEarly(sources, targets, options);

  options.onProgress?.('seal');
  const sealedAtMs = host.monotonicMs();
  await sealAll(sources, targets, host, options.sealWasLost);
  const copied = await finish(sources, targets, environment, options);
  await openPending(databases, targets.geometry);
  await refuseFencedTarget(targets);
  // A move that had finished copies nothing, but what a fenced source has granted since may be missing from it.
  refuseFenced(await readStamps(sources));
  return { generation, ...plan, ...copied, pausedMs: Math.round(host.monotonicMs() - sealedAtMs) };
}

/** `identify` with no write. A database that is new goes by its label. */
async function identifyAsTheyAre(configured: Configured): ReturnType<typeof identify> {
  const { databases } = configured;
  const identities = await Promise.all(databases.map(async (it) => (await it.survey()).identity ?? it.fullLabel));
  for (const [i, database] of databases.entries()) {
    const first = databases[identities.indexOf(`${identities[i]}`)] as Database;
    if (first !== database) throw listedTwice(first.label, database.label);
  }
  return { databases, arrangement: arrange(configured, identities) };
}

async function count(sources: Generation, { onProgress }: MigrationOptions): Promise<Copied> {
  const inventory = await Inventory.take(sources);
  const nowhere = { geometry: sources.geometry, stamps: [] };
  const { counters } = await new CounterCopy(inventory, nowhere).run((done) => onProgress?.('check', done));
  return { keys: inventory.keys.size, counters, nodes: inventory.nodes.size };
}

/** Each pass copies what changed during the one before. It stops when few have, or when another would not be shorter. */
async function copyEarly(sources: Generation, targets: Generation, { onProgress }: MigrationOptions): Promise<void> {
  let changedBefore = Number.POSITIVE_INFINITY;
  for (let passes = 0; passes < MOST_EARLY_PASSES; passes++) {
    // The targets are read first. If no source is sealed after that, nobody had taken them over.
    const found = await readStamps(targets);
    const isSealed = (await readStamps(sources)).some(({ stamp }) => stamp.movedTo);
    if (isSealed || found.some(({ stamp }) => isPastSeals(stamp))) return;
    const stamps = await mark(targets, found, { filling: EARLY });
    if (!stamps) return;

    const copy = new CounterCopy(await Inventory.take(sources), { geometry: targets.geometry, stamps });
    const { changed } = await copy.run((done) => onProgress?.('copy', done));
    if (changed <= ROWS_AT_ONCE || changed > 0.8 * changedBefore) return;
    changedBefore = changed;
  }
}

/** Steps 4 to 6. */
async function finish(
  sources: Generation,
  targets: Generation,
  environment: Environment,
  { onProgress }: MigrationOptions,
): Promise<Copied> {
  const found = await readStamps(targets);
  if (found.some(isInUse)) return NOTHING;
  const seals = await readSeals(sources, targets.geometry);
  const stamps = await mark(targets, found, {
    filling: environment.host.token(6),
    filled: undefined,
    // An upgrade or a repair may have come between the plan and the seals.
    format: formatToWrite([...seals, ...found]),
    repair: repairAfter(
      seals.map(({ stamp }) => stamp),
      environment.digest,
    ),
  });
  if (!stamps) return afterRefusal(targets);

  // If a source has lost commits since an earlier run read it, what that run wrote may be all that is left of them.
  const mayLower = found.every(({ stamp }) => stamp.filling === EARLY);
  const copy = new FinalCopy(sources, { geometry: targets.geometry, stamps }, environment);
  const copied = await copy.run(mayLower, (done) => onProgress?.('compare', done));

  const sealsNow = await readSeals(sources, targets.geometry);
  if (sealsNow.some(({ guard }, i) => guard.body !== seals[i]?.guard.body)) throw sourceChanged();
  if (!copied) return afterRefusal(targets);

  onProgress?.('open');
  for (const { database, stamp, version } of stamps.toReversed()) {
    const state = stamp.index === 0 ? 'open' : 'pending';
    if (!(await database.putStamp({ ...stamp, state, filling: undefined, filled: true }, version)))
      return afterRefusal(targets);
  }
  return copied;
}

/**
 * Changes the pending stamps that were `found`, in order, and then reads them all. So of two rivals, at most one has its
 * mark in all of them at any time. Undefined if this one does not.
 */
async function mark(targets: Generation, found: Stamped[], changes: Partial<Stamp>): Promise<Stamped[] | undefined> {
  for (const { database, stamp, version } of found) {
    if (stamp.filling !== changes.filling && !(await database.putStamp({ ...stamp, ...changes }, version))) break;
  }

  const stamps = await readStamps(targets);
  const isOurs = ({ stamp }: Stamped): boolean => stamp.state === 'pending' && stamp.filling === changes.filling;
  return stamps.every(isOurs) ? stamps : undefined;
}

async function refuseFencedTarget(targets: Generation): Promise<void> {
  const fenced = (await readStamps(targets)).find(({ stamp }) => isFenced(stamp));
  if (!fenced) return;
  throw new MintError(
    'STORE_ROLLED_BACK',
    `The cluster has moved, but ${fenced.database.label} lost commits and is fenced. ` +
      'Repair it with the new store, tables and witness: see idmint repair --help.',
  );
}

async function afterRefusal(targets: Generation): Promise<Copied> {
  if ((await readStamps(targets)).some(isInUse)) return NOTHING;
  throw new MintError(
    'STORE_UNAVAILABLE',
    'A target changed while it was being filled, as when another run of this migration takes over. ' +
      'If no other is running, run this one again.',
  );
}
