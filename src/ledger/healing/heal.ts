import { hasCode } from '../../core/errors.js';
import { inParallel } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import { Pair } from '../counters/pair.js';
import { Side } from '../counters/side.js';
import { higherBaseline, parseBaseline } from '../format/baseline.js';
import { indexOfNode, type RowPlace, rowPlaces, sectionOf } from '../format/geometry.js';
import { lanesOf } from '../format/key-record.js';
import { horizonOf, UNHELD } from '../format/node-record.js';
import { problemWith } from '../format/versions.js';
import type { Registry } from '../keys/registry.js';
import { NodeCopy, readNode } from '../nodes/copy.js';
import { type Difference, type Item, tally } from './differences.js';

/** Copies the higher of each difference to the databases that lack it, so that either of a pair may lose commits next. */
export async function heal(cluster: Cluster, registry: Registry, differences: Difference[]): Promise<void> {
  if (differences.length === 0) return;
  cluster.logger.info(tally(differences), 'levelling the databases of each pair');

  // Keys come first, as a counter is read by its key's record.
  await inParallel(differences, 8, async ({ item }) => {
    if (item.kind === 'key') await registry.finish(item.name).catch(leaveToNewerVersion);
  });
  await registry.catchUp();

  await inParallel(differences, 8, async ({ item, highest }) => {
    if (item.kind === 'counter') await healCounter(cluster, registry, item, highest);
    if (item.kind === 'horizon') await healHorizon(cluster, item.node, Number(highest));
    if (item.kind === 'baseline') await healBaseline(cluster, item.name);
  });
}

function leaveToNewerVersion(error: unknown): void {
  if (!hasCode(error, 'KEY_CONFLICT')) throw error;
}

async function healCounter(
  cluster: Cluster,
  registry: Registry,
  { key, scope, lane }: Item & { kind: 'counter' },
  value: bigint,
): Promise<void> {
  const record = registry.known(key);
  if (!record || problemWith(record)) return;
  const stripes = lanesOf(record, cluster.geometry).find((each) => each.lane === lane)?.stripes;
  if (!stripes) return;

  const [own, witness] = rowPlaces(cluster.geometry, lane, key, scope);
  const sideAt = (place: RowPlace): Side => new Side(cluster, place, stripes);
  await new Pair(cluster, sideAt(own), sideAt(witness as RowPlace)).heal(value);
}

/** It names no claim, so that no holder takes the time for its own. */
async function healHorizon(cluster: Cluster, node: number, horizonMs: number): Promise<void> {
  const { geometry, recovery } = cluster;
  const database = await cluster.find(indexOfNode(geometry, node));
  const home = { database, section: sectionOf(geometry, 'nodes'), node };
  const witness = { database: cluster.witnessOf(database) as Database, section: sectionOf(geometry, 'horizons'), node };

  for (const place of [home, witness]) {
    for (;;) {
      const stored = await readNode(place);
      if (horizonOf(stored) >= horizonMs) break;

      // The witness falls first. So if it is still ahead, the home has not fallen by a release.
      if (place === home && horizonOf(await readNode(witness)) < horizonMs) return;
      const record = { ...UNHELD, horizonMs, renewedAtMs: Math.floor(database.nowMs()) };
      const written = await new NodeCopy(place, stored).write(record, (now) => horizonOf(now) < horizonMs);
      if (written && place === home) recovery.noteLoss(database);
    }
  }
}

async function healBaseline(cluster: Cluster, name: string): Promise<void> {
  const section = sectionOf(cluster.geometry, 'baselines');
  const databases = await cluster.all();
  const copies = await Promise.all(databases.map((database) => database.call((store) => store.get(section, name))));
  const baselines = copies.flatMap((copy) => (copy ? parseBaseline(copy) : []));
  const body = JSON.stringify(baselines.reduce(higherBaseline));

  for (const [i, database] of databases.entries()) {
    await database.put('administer', { section, name, body, version: copies[i]?.version ?? 0 });
  }
}
