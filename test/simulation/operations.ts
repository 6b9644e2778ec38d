import type { Platform } from '../../src/engine/open.js';
import { migrate, upgrade } from '../../src/engine/operations.js';
import type { SimulatedDatabase } from './database.js';
import type { Fleet } from './fleet.js';
import type { Judge } from './judge.js';
import type { Plan } from './plan.js';
import type { World } from './world.js';

export interface Stage {
  world: World;
  plan: Plan;
  fleet: Fleet;
  judge: Judge;
}

/** Runs a command in a process of its own, which may be killed, again and again until it succeeds or fails with `final`. */
export async function insist(
  { world, plan, fleet, judge }: Stage,
  name: string,
  command: (platform: Platform) => Promise<unknown>,
  { final, allowed = [] }: { final?: string; allowed?: string[] } = {},
) {
  const { random } = world;
  for (;;) {
    const process = fleet.spawn(name);
    if (!plan.nothingFails && random.chance(0.5)) process.callsToLive = random.integer(1, 100);
    world.note(name, process.name);
    const done = command(fleet.platform(process)).then(
      () => true,
      (error) => judge.codeOf(error, process.name, [...allowed, final]) === final,
    );
    const succeeded = await Promise.race([done, process.death]);
    process.kill();
    if (succeeded) return;
    await world.sleep(random.spread(10, 1000));
  }
}

export async function untilSetUp({ world, fleet }: Stage): Promise<void> {
  while (fleet.live.size === 0) await world.sleep(100);
}

export async function migrateUnderLoad(stage: Stage): Promise<void> {
  const { world, plan, fleet, judge } = stage;
  const { random } = world;
  await world.sleep(0.7 * plan.loadMs * random.next());
  await untilSetUp(stage);
  if (plan.foretold < 1) judge.excuses.add('STORE_MOVED');
  // Some deployments change their configuration too early.
  if (!plan.nothingFails && random.chance(0.3)) {
    judge.excuses.add('STORE_MOVED');
    judge.excuses.add('STORE_MISMATCH');
    fleet.shape = plan.migration;
  }
  const gone = fleet.databases[plan.losses?.gone];
  if (gone) await loseForGood(stage, gone);
  if (plan.losses) world.count(describeMove(plan));

  const move = async (platform) => {
    const options = { ...fleet.options(plan.shape), next: fleet.next() };
    const { generation } = await migrate(
      options,
      { lost: gone && [gone.url] },
      { sealWasLost: plan.restore },
      platform,
    );
    if (generation !== 2) world.fail('rule', `one move, run again, made generation ${generation}`);
  };
  // A source that loses its seal during the move has the command say that it must be run again.
  const allowed = plan.losses?.kinds.length > 0 ? ['STORE_ROLLED_BACK'] : [];
  const runs = plan.nothingFails ? 1 : random.pick([1, 1, 2]);
  await Promise.all(Array.from({ length: runs }, () => insist(stage, 'migrate', move, { allowed })));
  if (plan.nothingFails) world.count('migration with no fault');
  fleet.shape = plan.migration;
  // A process that is left behind still watches its rows, which a forget in the new generation may remove.
  const lingerMs = plan.manyCounters ? 5000 : 0;
  // Again and again, as a start on the old configuration may still be under way.
  const restartOld = () => {
    for (const minting of fleet.live) {
      if (minting.shape === fleet.shape) continue;
      world.after(lingerMs + random.spread(10, 6000), () => {
        if (minting.shape === fleet.shape) world.count('process that follows a migration');
        else if (!plan.nothingFails) void fleet.close(minting);
      });
    }
    world.after(20_000, restartOld);
  };
  restartOld();
}

async function loseForGood({ world }: Stage, database: SimulatedDatabase): Promise<void> {
  const { random } = world;
  world.note('database gone for good', database.url);
  database.outages.unshift({ untilMs: Number.POSITIVE_INFINITY, hangs: random.chance(0.3) });
  await world.sleep(random.spread(1, 2000));
}

function describeMove({ shape, migration }: Plan): string {
  if (shape.witness === undefined) return 'migration that adds a witness';
  return migration.witness === undefined ? 'migration that removes the witness' : 'migration between witnesses';
}

/** The store was set up in an older format, and nobody may notice that it is upgraded. */
export async function upgradeUnderLoad(stage: Stage): Promise<void> {
  const { world, plan, fleet } = stage;
  await untilSetUp(stage);
  await world.sleep(0.7 * plan.loadMs * world.random.next());
  await insist(stage, 'upgrade', (platform) => upgrade(fleet.options(plan.shape), {}, platform));

  const formats = plan.shape.databases.map((index) => fleet.databases[index].stamp(1).format);
  if (!plan.restore && formats.some((format) => format < 3))
    world.fail('rule', `the upgrade left the formats ${formats}`);
}
