import type { HeldClaim } from '../../src/core/protocol.js';
import type { Stage } from './operations.js';

/** The time of one node number that a client was told it may use. */
export interface Lent {
  node: number;
  startMs: number;
  horizonMs: number;
}

const CLIENTS = 3;
const REFUSALS = ['KEY_RETIRED', 'UNKNOWN_KEY', 'KEY_CONFLICT'];

/**
 * Clients that borrow node numbers through any process. They go silent past their horizons, lose replies, and send a
 * claim that is old or another's, as a copy of a snapshot would. `requireUnused` holds each loan against the processes.
 */
export async function borrowUnderLoad(stage: Stage, loans: Lent[], requireUnused: (loan: Lent) => void): Promise<void> {
  const { world, plan, fleet, judge } = stage;
  const { random } = world;
  const keys = plan.keys.filter(({ definition }) => definition.kind === 'snowflake');
  const claims: HeldClaim[] = [];
  if (keys.length === 0) return;

  async function borrow(): Promise<void> {
    const key = random.pick(keys);
    let held: HeldClaim | undefined;
    while (!world.calm) {
      await world.sleep(random.pick([20, 100, 300, 1000, 2000, 7000]));
      const minting = random.pick([...fleet.live]);
      if (!minting?.background) continue;

      const ask = { windowMs: random.integer(0, 10_000), held: random.next() < 0.15 ? random.pick(claims) : held };
      const reply = minting.engine.lendNode(key.name, ask).catch((error) => {
        if (minting.process.alive) judge.codeOf(error, 'a client', [...REFUSALS, ...judge.allowedFor(minting)]);
      });
      const loan = (await Promise.race([reply, minting.process.death]))?.loan;
      if (!loan || !minting.process.alive) continue;

      world.count(loan.node === ask.held?.node && loan.startMs === ask.held.horizonMs ? 'loan renewed' : 'loan');
      world.trace?.(`${minting.process.name} lends ${JSON.stringify(loan)}`);
      check(loan);
      claims.push(loan);
      if (random.next() < 0.9) held = loan;
    }
  }

  function check(loan: Lent): void {
    // With no witness, a restore can give the same time twice until it is noticed.
    if (plan.restore || loan.startMs === loan.horizonMs) return;
    const { node, startMs, horizonMs } = loan;
    if (loans.some((one) => one.node === node && one.startMs < horizonMs && startMs < one.horizonMs))
      world.fail('loan', `node ${node} was lent twice from ${startMs} to ${horizonMs}`);
    requireUnused(loan);
    loans.push(loan);
  }

  await Promise.all(Array.from({ length: CLIENTS }, borrow));
}
