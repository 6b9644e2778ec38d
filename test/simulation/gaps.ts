import type { Callers } from './callers.js';
import type { Stage } from './operations.js';
import { rowNameOf } from './places.js';
import type { PlannedKey } from './plan.js';

/** For a run in which nothing fails: once the load is over, a strict key must have given every value up to its last. */
export async function requireNoGaps({ world, plan, judge }: Stage, callers: Callers): Promise<void> {
  const counters = new Map<string, { key: PlannedKey; scope: string; count: bigint; highest: bigint }>();
  judge.rules.add(({ key }, scope, [first, last]) => {
    if (!key.definition.strict) return false;
    const name = `${key.name} (${scope})`;
    const { count = 0n, highest = last } = counters.get(name) ?? {};
    counters.set(name, { key, scope, count: count + last - first + 1n, highest: last > highest ? last : highest });
    return false;
  });

  await world.sleep(plan.loadMs);
  world.idle = true;
  while (callers.waiting.size > 0) await world.sleep(50);
  world.idle = false;

  // A small layout can be too slow for its callers.
  const ample = plan.keys.filter(({ definition }) => typeof definition.layout !== 'object');
  const failure = ample.map(({ name }) => `STORE_UNAVAILABLE ${name}`).find((one) => callers.refusals.has(one));
  if (plan.migration && failure) world.fail('move', `a call got ${failure}, though nothing failed`);

  for (const [name, { key, scope, count, highest }] of counters) {
    // Such a call has reserved values that it cannot return.
    const codes = ['NOT_SAFE_INTEGER', 'EXHAUSTED', 'STORE_UNAVAILABLE'];
    if (codes.some((code) => callers.refusals.has(`${code} ${key.name}`))) continue;
    if (judge.mayBeForgotten(key, rowNameOf(key, scope))) continue;
    world.count('counter with no gap');
    const lost = highest - key.rules.start + 1n - count;
    if (lost > 0n) world.fail('gap', `${name} lost ${lost} values up to ${highest}, though nothing failed`);
  }
}
