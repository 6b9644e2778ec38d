import { resolveLayout } from '../../src/core/layout.js';
import type { Platform } from '../../src/engine/open.js';
import { migrate, repair } from '../../src/engine/operations.js';
import type { Fleet } from './fleet.js';
import { type Judge, REACH_MS, type Rule } from './judge.js';
import type { Plan, PlannedKey } from './plan.js';
import type { World } from './world.js';

export interface Stage {
  world: World;
  plan: Plan;
  fleet: Fleet;
  judge: Judge;
}

/** Runs a command in a process of its own, which may be killed, again and again until it succeeds. */
async function insist({ world, fleet, judge }: Stage, name: string, command: (platform: Platform) => Promise<unknown>) {
  const { random } = world;
  for (;;) {
    const process = fleet.spawn(name);
    if (random.chance(0.5)) process.callsToLive = random.integer(1, 60);
    world.note(name, process.name);
    const done = command(fleet.platform(process)).then(
      () => true,
      (error) => void judge.codeOf(error, process.name),
    );
    const succeeded = await Promise.race([done, process.death]);
    process.kill();
    if (succeeded) return;
    await world.sleep(random.spread(10, 1000));
  }
}

async function untilSetUp({ world, fleet }: Stage): Promise<void> {
  while (fleet.live.size === 0) await world.sleep(100);
}

export async function migrateUnderLoad(stage: Stage): Promise<void> {
  const { world, plan, fleet, judge } = stage;
  const { random } = world;
  await world.sleep(0.7 * plan.loadMs * random.next());
  await untilSetUp(stage);
  judge.excuses.add('STORE_MOVED');
  // Some deployments change their configuration too early.
  if (random.chance(0.3)) {
    judge.excuses.add('STORE_MISMATCH');
    fleet.shape = plan.migration;
  }
  const move = (platform) => migrate(fleet.options(plan.shape), fleet.options(plan.migration), undefined, platform);
  await Promise.all(Array.from({ length: random.pick([1, 1, 2]) }, () => insist(stage, 'migrate', move)));
  fleet.shape = plan.migration;
  // Again and again, as a start on the old configuration may still be under way.
  const restartOld = () => {
    for (const minting of fleet.live)
      if (minting.shape !== fleet.shape) world.after(random.spread(10, 6000), () => void fleet.close(minting));
    world.after(20_000, restartOld);
  };
  restartOld();
}

/** Restores one database from a backup under load, and repairs it once all is calm. */
export async function restoreUnderLoad(stage: Stage): Promise<void> {
  const { world, plan, fleet, judge } = stage;
  const { random } = world;
  const database = fleet.databases[random.pick(plan.shape.databases)];
  const survivors = watchSurvivors(stage);
  await untilSetUp(stage);
  await world.sleep(0.4 * plan.loadMs * random.next());
  const restore = database.backUp();
  await world.sleep(0.5 * plan.loadMs * random.next());
  world.note('restore', database.url);
  restore();
  judge.startAfresh(Number.POSITIVE_INFINITY);
  judge.excuses.add('STORE_ROLLED_BACK');
  const fence = heedFence(stage, database);
  judge.rules.add(fence);
  await world.sleep(Math.max(0, world.calmAtMs - world.nowMs) + 1.3 * plan.timeoutMs + REACH_MS);
  const isFenced = () => database.stamp(1).state === 'fenced';
  const mend = async () => {
    if (isFenced()) {
      world.note('fence', database.url);
      await world.sleep(REACH_MS + 2000);
    }
    const rule = survivors();
    judge.rules.delete(fence);
    // With no margin, only what was remembered can keep later IDs clear.
    await insist(stage, 'repair', (platform) => repair(fleet.options(plan.shape), { margin: 0n }, platform));
    await world.sleep(REACH_MS);
    return rule;
  };
  const noticed = isFenced();
  let remembered = await mend();
  // Others' reservations can hide a loss until they are handed back.
  if (!noticed && isFenced()) remembered = await mend();
  const settledAtMs = world.stamp();
  judge.startAfresh(settledAtMs);
  judge.rules.add((outcome, ...values) => outcome.calledAtMs > settledAtMs && remembered(outcome, ...values));
}

/** No ID may come from a fenced database once the process has seen the fence, which it must within 5 s of calm. */
function heedFence({ world, plan, fleet, judge }: Stage, database): Rule {
  const count = plan.shape.databases.length;
  const seenAtMs = new Map();
  let fencedAtMs = Number.POSITIVE_INFINITY;
  const look = () => {
    if (database.stamp(1).state === 'fenced') fencedAtMs = Math.min(fencedAtMs, world.stamp());
    for (const minting of fleet.live) {
      const sees = () => minting.ledger.cluster.databases.some(({ state }) => state === 'fenced');
      if (!seenAtMs.has(minting) && sees()) seenAtMs.set(minting, world.stamp());
    }
    if (judge.rules.has(rule)) world.after(200, look);
  };
  const indexOf = ({ name, definition }: PlannedKey, id: bigint): number => {
    if (definition.kind === 'snowflake') {
      const { nodeBits, sequenceBits, nodeLast } = resolveLayout(definition.layout as never);
      return Number(BigInt.asUintN(nodeBits, nodeLast ? id : id >> BigInt(sequenceBits))) % count;
    }
    const { home } = fleet.databases.map((one) => one.record('keys.1', name)).find(Boolean) ?? { home: 0 };
    if (definition.strict) return home % count;
    return Number(((id - (definition.start as bigint)) / BigInt(definition.step)) % BigInt(count));
  };
  const rule: Rule = (outcome, _, [first]) =>
    (outcome.calledAtMs > seenAtMs.get(outcome.minting) || judge.hasReached(outcome, fencedAtMs)) &&
    indexOf(outcome.key, first) === database.stamp(1).index &&
    `from ${database.url}, which is fenced`;
  world.after(0, look);
  return rule;
}

/** Notes what each process is given. The result makes a rule of what those that are still alive were given. */
function watchSurvivors({ judge }: Stage): () => Rule {
  const given = [];
  const note: Rule = ({ minting, key }, scope, run) => void given.push({ minting, key, scope, run });
  judge.rules.add(note);
  return () => {
    judge.rules.delete(note);
    const remembered = given.filter(({ minting }) => minting.process.alive);
    return ({ key }, scope, [first]) => {
      const clashes = ([, last]) => (key.definition.kind === 'snowflake' ? first === last : first <= last);
      const old = remembered.find((one) => one.key === key && one.scope === scope && clashes(one.run));
      return old && `after a repair, though ${old.minting.process.name} remembered ${old.run[1]}`;
    };
  };
}
