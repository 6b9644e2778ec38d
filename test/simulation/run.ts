/**
 * One seed's run. Besides the checker's rules, each snowflake must lie in time that its process had reserved, every row
 * that a migration copies is checked, and a loss must be noticed if a running process could see it.
 *
 * - In every second seed, a process may be restored from a snapshot of its memory.
 * - Every third has a witness. Some of those let the other database lose commits once the first has caught up, and some
 *   add, change or remove the witness, or replace a database with `migrate --lost`.
 * - Every fourth holds IDs for callers who cannot wait, and every seventh has a process with `background: false`.
 * - Every fifth has scoped keys, and bursts of calls that share writes, in which one row may fail alone. Each database
 *   scans in small pages, in an order of its own, and no listing or migration may miss a counter that was there
 *   throughout. Counters are forgotten too. After that no database may hold their rows unless it was restored, calls for
 *   them and no others must get KEY_RETIRED within 5 s, and nobody may take the missing rows for a loss.
 * - Every eleventh ends by restoring the store to before a key, which is then created again. No process may give one of
 *   its own IDs again, and no ID after the repair may have been given before.
 *
 * Beyond what docs/guarantees.md says, it leaves these out:
 *
 * - Whether a list of counters is whole if a database loses commits meanwhile.
 * - Whether changes to keys survive a restore with no witness. quick/ledger/lost-changes.test.ts checks that.
 * - In a migration with no witness, a restore of the new store to a time before the move had finished.
 * - A hand-back across a range that another process has reserved. quick/ledger/registry.test.ts checks that.
 */
import { resolveLayout } from '../../src/core/layout.js';
import { sendBursts } from './batches.js';
import { Callers } from './callers.js';
import { Changes } from './changes.js';
import { watchLevels } from './copies.js';
import { brief } from './database.js';
import { injectFaults } from './faults.js';
import { Fleet, type Minting } from './fleet.js';
import { Forgets } from './forgets.js';
import { requireNoGaps } from './gaps.js';
import { watchGrants, watchHandBacks } from './grants.js';
import { Judge, REACH_MS } from './judge.js';
import { Losses } from './losses.js';
import { loseKeyAndMakeItAgain } from './made-again.js';
import { migrateUnderLoad, type Stage, upgradeUnderLoad } from './operations.js';
import { databasesOf, plan as makePlan, type Plan, type PlannedKey, withNext } from './plan.js';
import { Records } from './records.js';
import { restoreUnderLoad } from './restores.js';
import { withScopes } from './scope-plan.js';
import { listUnderLoad, watchCopies } from './walks.js';
import { watchClaims, watchWindows } from './windows.js';
import { withWitness } from './witness-plan.js';
import { World } from './world.js';

/** Time for a crashed holder's window to pass, and for a queue to drain. */
const RECOVERY_MS = 45_000;
const LONGEST_RUN_MS = 300_000;

/** A store's clock that is behind the horizons keeps their node numbers from being offered. */
const clocksAreWrong = ({ skewed, faults }: Plan) => skewed || faults.includes('store clock jump');

/** Whether a clock that is wrong leaves every number that fits some key with a horizon which is still ahead. */
function allNumbersAreParked({ plan, fleet }: Stage): boolean {
  const counts = plan.keys.map(({ definition: { layout, pattern } }) =>
    layout ? 2 ** resolveLayout(layout as never).nodeBits : pattern?.includes('{node:1}') ? 10 : 2 ** 30,
  );
  const generation = fleet.shape === plan.shape ? 1 : 2;
  const databases = fleet.shape.databases.map((index) => fleet.databases[index]);

  for (let node = 0; node < Math.min(...counts); node++) {
    const home = databases.find((one) => one.stamp(generation).index === node % databases.length);
    const witnessed = databasesOf(fleet.shape).map((index) =>
      fleet.databases[index].record(`horizons.${generation}`, `${node}`),
    );
    const copies = [home.record(`nodes.${generation}`, `${node}`), ...witnessed];
    if (!copies.some((copy) => copy?.horizonMs > home.nowMs())) return false;
  }
  return clocksAreWrong(plan);
}

export const hasWitness = (seed: number): boolean => seed % 3 === 0;
export const hasScopes = (seed: number): boolean => seed % 5 === 0;
export const hasLoans = (seed: number): boolean => seed % 13 === 0;

export const hasMigration = (seed: number): boolean => planOf(seed, new World(seed)).migration !== undefined;

function planOf(seed: number, { random }: World): Plan {
  const plain = makePlan(random);
  const unscoped = withNext(hasWitness(seed) ? withWitness(plain, random) : plain, random);
  const uses = { onDemand: seed % 7 === 0, holds: seed % 4 === 0, snapshots: seed % 2 === 0, loans: hasLoans(seed) };
  return { ...(hasScopes(seed) ? withScopes(unscoped, random) : unscoped), ...uses };
}

/** Runs one seed: load and faults, then calm, in which every process must mint every key again. */
export async function runSeed(seed: number, trace?: (line: string) => void): Promise<World> {
  const world = new World(seed, trace);
  const plan = planOf(seed, world);
  trace?.(brief(plan));
  world.calmAtMs = plan.loadMs;
  const fleet = new Fleet(world, plan);
  const stage = { world, plan, fleet, judge: new Judge(world, plan, fleet) };
  const unhandled = (error) => world.fail('unhandled', error?.stack ?? String(error));
  process.on('unhandledRejection', unhandled);
  world.after(LONGEST_RUN_MS, () => world.fail('progress', 'a start, a close or a command never succeeds'));
  await world.run(async () => {
    await script(stage);
    if (seed % 11 === 0) await loseKeyAndMakeItAgain(stage);
  });
  process.off('unhandledRejection', unhandled);
  return world;
}

async function script(stage: Stage): Promise<void> {
  const { world, plan, fleet, judge } = stage;
  const callers = new Callers(world, plan, judge);
  const records = new Records(stage);
  const changes = new Changes(stage, callers, records);
  watchWindows(stage);
  watchCopies(stage);
  // A loss leaves rows that rightly differ.
  if (!plan.restore && !plan.losses?.kinds.length && plan.losses?.gone === undefined) watchLevels(stage);
  if (plan.losses || plan.manyCounters || plan.migration) watchGrants(stage);
  if (plan.losses) watchHandBacks(stage);
  if (plan.losses) watchClaims(stage);
  const forgets = plan.manyCounters ? new Forgets(stage, callers) : undefined;
  let refusal: string | undefined;
  const refusedStart = (error) => {
    refusal = judge.codeOf(error, 'a start', ['NO_FREE_NODE', 'NODE_IN_USE']);
  };
  for (const slot of plan.nodes.keys()) void fleet.supervise(slot, (one) => void callers.drive(one), refusedStart);
  const migrated = plan.migration && migrateUnderLoad(stage);
  await Promise.all([
    world.sleep(plan.loadMs + 1.3 * plan.timeoutMs),
    injectFaults(world, plan, fleet),
    changes.run(),
    migrated,
    plan.restore && restoreUnderLoad(stage, migrated),
    plan.upgrade && upgradeUnderLoad(stage),
    plan.losses && new Losses(stage).run(),
    plan.losses && callers.crowd(fleet),
    plan.nothingFails && requireNoGaps(stage, callers),
    plan.manyCounters && sendBursts(stage, callers),
    plan.manyCounters && listUnderLoad(stage),
    forgets?.run(migrated),
  ]);
  await forgets?.settle();
  if (changes.lastAtMs > 0) {
    const requireChanges = records.expectation();
    await world.sleep(REACH_MS);
    // The others hear of them at their next call.
    for (const one of fleet.current()) if (one.background) requireChanges(one);
    await Promise.all(fleet.current().flatMap((one) => plan.keys.map((key) => callers.next(one, key))));
  }

  const calmSinceMs = world.nowMs;
  const noneCanStart = () =>
    refusal === 'NO_FREE_NODE' && world.nowMs > calmSinceMs + RECOVERY_MS && allNumbersAreParked(stage);
  await changes.reviveAll(noneCanStart);

  const sinceMs = world.stamp();
  while (fleet.current().length === 0 && !noneCanStart()) await world.sleep(200);
  const probes = fleet.current().flatMap((one) => plan.keys.map((key) => probe(stage, callers, one, key)));
  const progress = (await Promise.all(probes)).flat().map((pair) => ({ sinceMs, ...pair }));

  fleet.stopped = true;
  await Promise.all([...fleet.live].map((minting) => fleet.close(minting)));
  for (const outcome of callers.waiting) judge.recordUnanswered(outcome);
  for (const database of plan.restore ? [] : fleet.databases) {
    if (database.wasFenced) world.fail('fence', `${database.url} was fenced, though no commit was lost for good`);
  }
  if (plan.losses) requireTrueReports(stage);
  judge.finish(progress);
}

/** A witness that loses a hand-back or a release is ahead of the lane, and nothing tells that from the lane's loss. */
function requireTrueReports({ world, fleet }: Stage): void {
  const hasLost = (label?: string) => fleet.databases.some(({ url, hasLost }) => url === label && hasLost);
  for (const { ledger, process } of fleet.opened) {
    const { cluster } = ledger;
    for (const database of cluster.databases.filter((one) => cluster.recovery.lossesOf(one) > 0)) {
      world.count('reported loss');
      if (hasLost(database.label) || hasLost(cluster.witnessOf(database)?.label)) continue;
      world.fail('report', `${process.name} says that ${database.label} lost commits, and it lost none`);
    }
  }
}

/** Asks until it gets an ID. Returns the pair for the progress check, unless the key has a right to refuse. */
async function probe({ world, plan, fleet, judge }: Stage, callers: Callers, minting: Minting, key: PlannedKey) {
  const { process, node } = minting;
  const isRival = (other: Minting) => other !== minting && other.engine.status().node === node;
  const rightful = [key.small && 'EXHAUSTED', clocksAreWrong(plan) && 'NO_FREE_NODE', 'CLOSED'];
  for (const untilMs = world.nowMs + RECOVERY_MS; world.nowMs < untilMs; await world.sleep(1000)) {
    const picks = key.params.flatMap((params) => (key.scopes ?? [undefined]).map((scope) => ({ params, scope })));
    const pick = world.random.pick(picks.filter((one) => !judge.mayPickForgotten(key, one)));
    if (!pick) return [];
    const error = await Promise.race([callers.next(minting, key, pick), process.death]);
    if (!process.alive || (error && rightful.includes(error.code))) return [];
    if (!error) break;
    if ([...fleet.live].some(isRival)) return [];
  }
  return [{ processes: [process.name], keys: [key.name] }];
}
