import { sleep } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import { ABSENT, type Side } from './side.js';

const PATIENCE_MS = 1000;
/** A restored witness is behind in every row, and a call may need many rows. */
const SHORT_PATIENCE_MS = 100;

/** When each witness last used up the whole patience. Only that renews the short one, which so cannot keep itself going. */
const stalledAt = new WeakMap<Database, number>();

/**
 * Waits until the witness has reached `value`. Reservations that came before ours at the lane are then safe from ours,
 * which would take their values. The one rule does not rest on this, so it ends when the witness stands still, as after
 * another's crash.
 */
export async function awaitWitness(
  { host, timeoutMs, recovery }: Cluster,
  witness: Side,
  value: bigint,
): Promise<void> {
  const database = witness.database as Database;
  const hasStalled = host.monotonicMs() < (stalledAt.get(database) ?? Number.NEGATIVE_INFINITY) + timeoutMs;
  const patienceMs = Math.min(hasStalled ? SHORT_PATIENCE_MS : PATIENCE_MS, timeoutMs / 5);
  let highest = ABSENT;
  let movedAt = host.monotonicMs();

  for (;;) {
    const readAt = host.monotonicMs();
    const reached = await witness.read();
    if (reached >= value) return;
    if (reached > highest) [highest, movedAt] = [reached, host.monotonicMs()];

    const stillMs = readAt - movedAt;
    if (stillMs >= patienceMs) break;
    await sleep(host, Math.max(1, Math.min(stillMs / 4, patienceMs - stillMs)));
  }

  if (hasStalled) return;
  stalledAt.set(database, host.monotonicMs());
  recovery.suspect();
}
