import { MintError } from '../../core/errors.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Forgotten } from '../counters/forgotten.js';
import type { Database } from '../database/database.js';
import { moved } from '../database/refusals.js';
import { roundOf } from '../format/stamp.js';
import { FORMAT } from '../format/versions.js';
import type { CounterAddress } from '../store.js';

/**
 * Changes the database's stamp. From then on no write can commit there that was sent in ignorance of the decisions which
 * the database holds now. It also raises the format, which a restore may have lowered, as older readers know no decision.
 * `geometry` may be an earlier generation's, whose seal stays.
 */
export async function beginRound(
  cluster: Cluster,
  database: Database,
  geometry = cluster.geometry,
  least = 0,
): Promise<void> {
  for (;;) {
    const { stamp, version } = await database.readStamp(geometry);
    if (stamp.movedTo && geometry.generation === cluster.geometry.generation) throw moved(database.label, stamp);

    const forgetting = { round: Math.max(roundOf(stamp) + 1, least), token: cluster.host.token(6) };
    if (await database.putStamp({ ...stamp, format: FORMAT, forgetting }, version)) return database.refresh();
  }
}

/** The round that each database is in. */
export function readRounds(cluster: Cluster, databases: Database[]): Promise<number[]> {
  return Promise.all(databases.map(async (database) => roundOf((await database.readStamp(cluster.geometry)).stamp)));
}

/**
 * Ends a healing pass. A restored database may have its decisions back and still its old stamp, as when an earlier pass
 * was cut short. A process that read no decision under that stamp would never read again. Its lower round shows this.
 */
export async function levelRounds(cluster: Cluster): Promise<void> {
  const databases = await cluster.all();
  const rounds = await readRounds(cluster, databases);
  const highest = Math.max(...rounds);
  for (const [i, database] of databases.entries()) {
    if (rounds[i] !== highest) await beginRound(cluster, database, cluster.geometry, highest);
  }
}

/** Removes a row. The database must have had the decision to forget it before the caller's own `beginRound` there. */
export async function removeRow(database: Database, forgotten: Forgotten, row: CounterAddress): Promise<void> {
  const removed = await database.guarded('administer', async (guard) => {
    // If a restore has taken the decision away since, the counter would start again without its row.
    if (!(await forgotten.includes(row.counter, database, guard))) return false;
    return database.batches.remove(row, guard);
  });
  if (removed) return;
  throw new MintError('STORE_UNAVAILABLE', `${database.label} changed while counters were being forgotten. Try again.`);
}
