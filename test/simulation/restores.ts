import { repair } from '../../src/engine/operations.js';
import type { SimulatedDatabase } from './database.js';
import type { Minting } from './fleet.js';
import { REACH_MS, type Rule } from './judge.js';
import { insist, type Stage, untilSetUp } from './operations.js';
import { placeOf, rowNameOf } from './places.js';

/** Time for a process to come round to each of its rows. */
const ROTATION_MS = 20_000;

/** Restores one database from a backup under load, perhaps during a migration, and repairs it once all is calm. */
export async function restoreUnderLoad(stage: Stage, migrated: Promise<void> | undefined): Promise<void> {
  const { world, plan, fleet, judge } = stage;
  const given = noteGiven(stage);
  const loss = await restore(stage, migrated);
  judge.startAfresh(Number.POSITIVE_INFINITY);
  judge.excuses.add('STORE_ROLLED_BACK');
  const fence = heedFence(stage, loss);
  judge.rules.add(fence);

  await world.sleep(Math.max(0, world.calmAtMs - world.nowMs) + 1.3 * plan.timeoutMs + REACH_MS);
  await requireNoticed(stage, loss, given);
  world.idle = false;

  const { database, generation } = loss;
  const isFenced = () => database.isFenced(generation);
  const shape = generation === 1 ? plan.shape : plan.migration;
  const mend = async () => {
    if (isFenced()) {
      world.note(database.stamp(generation).movedTo ? 'fence behind a seal' : 'fence', database.url);
      await world.sleep(REACH_MS + 2000);
      // One with no background tells what it remembers only when it is called, and would else fence the store again.
      const unaware = fleet.current().filter((one) => !one.background && !hasSeenFence(one));
      for (const { ledger, process } of unaware) await Promise.race([ledger.pollOnce().catch(() => {}), process.death]);
    }
    const survivors = given.filter(({ minting }) => minting.process.alive);
    // Once the targets are open, nothing that the sources remember reaches them.
    const isTooLate = generation === 1 && fleet.databases.some((one) => one.stamp(2)?.state === 'open');
    const wasFenced = isFenced();
    judge.rules.delete(fence);
    // With no margin, only what was remembered can keep later IDs clear.
    const command = (platform) => repair(fleet.options(shape), { margin: 0n }, platform);
    await insist(stage, 'repair', command, { final: plan.migration && 'STORE_MOVED' });
    await world.sleep(REACH_MS);
    return isTooLate || (plan.migration && generation === 1 && !wasFenced) ? [] : survivors;
  };

  const noticed = isFenced();
  let survivors = await mend();
  // Others' reservations can hide a loss until they are handed back.
  if (!noticed && isFenced()) survivors = await mend();
  if (migrated) await finishMigration(stage, migrated, loss, mend);
  if (migrated && generation === 1) await mendTargets(stage);

  const settledAtMs = world.stamp();
  judge.startAfresh(settledAtMs);
  judge.rules.add(
    (outcome, scope, run) =>
      outcome.calledAtMs > settledAtMs &&
      // A process lets go of a counter once it is forgotten, and the restore may have undone that.
      !judge.mayBeForgotten(outcome.key, rowNameOf(outcome.key, scope)) &&
      staysClear(survivors, outcome, scope, run),
  );
}

const hasSeenFence = ({ ledger }: Minting): boolean =>
  ledger.cluster.databases.some(({ standing }) => standing.hasLostCommits);

interface Loss {
  database: SimulatedDatabase;
  generation: number;
}

/** A target's backup is from after the migration, as an earlier one would not belong to the cluster. */
async function restore(stage: Stage, migrated: Promise<void> | undefined): Promise<Loss> {
  const { world, plan, fleet } = stage;
  const { random } = world;
  await untilSetUp(stage);
  const generation = migrated && random.chance(0.25) ? 2 : 1;
  if (generation === 2) await migrated;

  const database = fleet.databases[random.pick((generation === 1 ? plan.shape : plan.migration).databases)];
  await world.sleep(0.4 * plan.loadMs * random.next());
  const putBack = database.backUp();
  const wasTarget = database.stamp(2) !== undefined;
  await world.sleep(0.5 * plan.loadMs * random.next());
  // Any failed call has a process check all that it remembers, so some restores wait until none fails.
  if (random.chance(0.3)) await world.sleep(world.calmAtMs + 1.3 * plan.timeoutMs + REACH_MS - world.nowMs);

  if (generation === 1 && (wasTarget || database.stamp(2))) {
    await migrated;
    return restoreTarget(stage, database);
  }
  restoreNow(stage, database, putBack);
  return { database, generation };
}

async function restoreTarget(stage: Stage, database: SimulatedDatabase): Promise<Loss> {
  const putBack = database.backUp();
  await stage.world.sleep(stage.world.random.spread(100, 5000));
  restoreNow(stage, database, putBack);
  return { database, generation: 2 };
}

/** Loading a dump in place breaks no connection, so with no callers only the polls can notice it. */
function restoreNow({ world, plan }: Stage, database: SimulatedDatabase, putBack: () => void): void {
  const inPlace = world.random.chance(0.5);
  world.note(inPlace ? 'restore in place' : 'restore', database.url);
  if (plan.migration) world.count('restore with a migration');
  putBack();
  if (inPlace) world.idle = world.random.chance(0.6);
  else database.dropConnections();
}

/** The operator repairs whenever the migration is refused for a fence, and then restarts the processes. */
async function finishMigration(stage: Stage, migrated: Promise<void>, { database, generation }: Loss, mend) {
  const { world, fleet } = stage;
  let done = false;
  void migrated.then(() => {
    done = true;
  });
  while (!done || [...fleet.live].some(({ shape }) => shape !== fleet.shape)) {
    if (!done && database.isFenced(generation)) await mend();
    if (!done && generation === 1 && isTargetFenced(stage)) await mendTargets(stage);
    await world.sleep(1000);
  }
}

const isTargetFenced = ({ plan, fleet }: Stage): boolean =>
  plan.migration.databases.some((index) => fleet.databases[index].stamp(2) && fleet.databases[index].isFenced(2));

/** A process that follows the migration finds out there what a source had lost before it was copied. */
async function mendTargets(stage: Stage): Promise<void> {
  const { world, plan, fleet } = stage;
  const pollAll = async () => {
    for (const { ledger, process } of fleet.current())
      await Promise.race([ledger.pollOnce().catch(() => {}), process.death]);
  };

  await pollAll();
  if (!isTargetFenced(stage)) return;
  world.note('loss found after a migration', '');
  await pollAll();
  await insist(stage, 'repair', (platform) => repair(fleet.options(plan.migration), { margin: 0n }, platform));
  await world.sleep(REACH_MS);
  await mendTargets(stage);
}

/** Notes what each process is given. */
function noteGiven({ judge }: Stage) {
  const given = [];
  judge.rules.add(({ minting, key }, scope, run) => {
    const { snapshots } = minting.ledger.cluster;
    given.push({ minting, key, scope, run, snapshots, ...placeOf({ minting, key }, scope, run[1]) });
  });
  return given;
}

/** A process can see a loss for as long as a row of the database lies below an ID that it was given from that row. */
async function requireNoticed({ world, plan, judge }: Stage, { database, generation }: Loss, given): Promise<void> {
  const isVisible = ({ minting, key, index, row, snapshots }) => {
    if (!minting.process.alive || minting.closing || minting.ledger.cluster.geometry.generation !== generation)
      return false;
    // With no background it looks only when it is called, which it need not be.
    if (!minting.background) return false;
    // What it saw before a snapshot proves nothing, as the original may have handed that back.
    if (minting.ledger.cluster.snapshots !== snapshots) return false;
    if (row?.generation !== generation || index !== database.stamp(generation).index) return false;
    return !judge.mayBeForgotten(key, row.counter) && (database.counter(row) ?? -1n) < row.value;
  };

  let visible = given.filter(isVisible);
  if (visible.length > 0) world.count('visible loss');
  for (const untilMs = world.nowMs + ROTATION_MS + plan.timeoutMs; world.nowMs < untilMs; await world.sleep(500)) {
    visible = visible.filter(isVisible);
    if (database.wasFenced || visible.length === 0) return;
  }
  const [{ minting, key, run }] = visible;
  world.fail('fence', `${database.url} lost ${run[1]} of ${key.name}, and ${minting.process.name} never noticed`);
}

/** No ID may come from a fenced database once the process has seen the fence, which it must within 5 s of calm. */
function heedFence({ world, fleet, judge }: Stage, { database, generation }: Loss): Rule {
  const seenAtMs = new Map();
  let fencedAtMs = Number.POSITIVE_INFINITY;
  const isOfGeneration = ({ ledger }: Minting) => ledger.cluster.geometry.generation === generation;
  const look = () => {
    if (database.isFenced(generation)) fencedAtMs = Math.min(fencedAtMs, world.stamp());
    for (const minting of fleet.live) {
      if (hasSeenFence(minting) && !seenAtMs.has(minting)) seenAtMs.set(minting, world.stamp());
    }
    if (judge.rules.has(rule)) world.after(200, look);
  };

  const rule: Rule = (outcome, scope, [first]) =>
    isOfGeneration(outcome.minting) &&
    (outcome.calledAtMs > seenAtMs.get(outcome.minting) || judge.hasReached(outcome, fencedAtMs)) &&
    placeOf(outcome, scope, first).index === database.stamp(generation).index &&
    `from ${database.url}, which is fenced`;
  world.after(0, look);
  return rule;
}

/** An ID that follows a repair must lie above all that the processes which were running then had been given. */
function staysClear(survivors, { key }, scope, [first]) {
  const clashes = ([, last]) => (key.definition.kind === 'snowflake' ? first === last : first <= last);
  const old = survivors.find((one) => one.key === key && one.scope === scope && clashes(one.run));
  return old && `after a repair, though ${old.minting.process.name} remembered ${old.run[1]}`;
}
