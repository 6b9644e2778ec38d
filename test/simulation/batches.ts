import type { Callers } from './callers.js';
import type { Minting } from './fleet.js';
import type { Stage } from './operations.js';

/** Scopes that only bursts use, so that many of their rows are new. */
const RARE_SCOPES = ['r1', 'r2', 'r3', 'r4', 'r5', 'r6'];

/** Calls for many scopes and keys at once, now and then, and once just as a process changes a stamp. */
export async function sendBursts({ world, plan, fleet }: Stage, callers: Callers): Promise<void> {
  const { random } = world;
  const { keys, network } = plan;

  /** The calls come together, or over `ms`, so that some wait behind the batches of others. */
  const burst = (minting: Minting | undefined, count: number, ms: number) => {
    if (!minting || world.idle) return;
    world.note('burst', minting.process.name);
    const call = () => {
      const key = random.pick(keys);
      const scope = key.scopes && random.pick([...key.scopes, ...RARE_SCOPES]);
      if (!world.idle) void callers.next(minting, key, { scope, params: random.pick(key.params) });
    };
    if (ms === 0) minting.process.deliver(0, () => Array.from({ length: count }, call));
    else for (let n = 0; n < count; n++) minting.process.deliver(ms * random.next(), call);
  };

  let hasMetStamp = false;
  fleet.watch(({ database, process, method, args: [write] }) => {
    if (hasMetStamp || method !== 'put' || !write.name.startsWith('stamp.')) return;
    const writer = [...fleet.live].find((one) => one.process === process);
    if (!writer) return;

    hasMetStamp = true;
    // The lock on the stamp holds up the first batches, so that calls under the old guard and the new wait together.
    if (!plan.nothingFails) database.lockedUntilMs = world.nowMs + 60;
    burst(writer, 24, 3 * network.latencyMs);
  });

  for (await world.sleep(random.spread(300, 1500)); !world.calm; await world.sleep(random.spread(2000, 8000))) {
    burst(random.pick([...fleet.live]), random.integer(4, 12), random.pick([0, 0, 3 * network.latencyMs]));
  }
}
