import type { NodeInfo } from '../../core/api.js';
import { closed, MintError } from '../../core/errors.js';
import type { NodeNeed } from '../../minting/minter.js';
import { BORROW_MS } from '../../minting/snowflake.js';
import { sleep } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import { mostTelling } from '../cluster/refusals.js';
import { indexOfNode, sectionOf } from '../format/geometry.js';
import { parseNode, type StoredNode } from '../format/node-record.js';

export const RENEWAL_MS = 2000;
/** Long enough for a live holder to renew, and short enough to fit the default `timeoutMs`. */
const WATCH_MS = 1.75 * RENEWAL_MS;
const WATCH_PAUSE_MS = 100;

/** A number that may be claimed, by replacing `previous`. */
export interface Candidate {
  database: Database;
  node: number;
  previous: StoredNode | undefined;
  /** The records that were seen on the way. */
  seen: StoredNode[];
}

/**
 * Safety does not rest on this, as the next holder starts at the horizon whenever it comes. A clean stop may leave a
 * horizon as far ahead as a borrowed tick ends.
 */
function isFree(record: StoredNode | undefined, nowMs: number): boolean {
  return !record || record.horizonMs <= nowMs + (record.holder === null ? 2 * BORROW_MS : 0);
}

async function readNodes({ geometry, shareMs }: Cluster, database: Database): Promise<StoredNode[]> {
  return (await database.list(sectionOf(geometry, 'nodes'), shareMs)).map(parseNode);
}

/** Horizons are judged by the database's clock, which must be read afresh. */
async function requireOpen(database: Database): Promise<void> {
  await database.refresh();
  if (!database.standing.allows('mint')) throw database.refusal;
}

/** The free numbers that fit, lowest first, and then NO_FREE_NODE. */
export async function* freeNumbers(cluster: Cluster, need: NodeNeed, avoid?: Database): AsyncGenerator<Candidate> {
  const answers = await cluster.ask(async (database) => {
    await requireOpen(database);
    if (database === avoid) throw database.refusal;
    return readNodes(cluster, database);
  });

  const seen = [...answers.values()].flat();
  const records = new Map(seen.map((record) => [record.node, record]));
  for (let node = 0; node < need.nodes; node++) {
    const database = cluster.at(indexOfNode(cluster.geometry, node));
    if (!database || !answers.has(database)) continue;
    const previous = records.get(node);
    if (isFree(previous, database.nowMs())) yield { database, node, previous, seen };
  }

  const silent = cluster.databases.filter((database) => !answers.has(database));
  if (silent.length > 0) throw mostTelling(silent.map(({ refusal }) => refusal));
  throw new MintError(
    'NO_FREE_NODE',
    `All ${need.nodes} node numbers that fit key "${need.key}" are held. Stop a process, wait for a crashed one's ` +
      'horizon to pass (see idmint nodes), or use a key with room for more nodes.',
  );
}

/** The fixed number, if it is free or its holder has stopped renewing it, and then NODE_IN_USE. */
export async function* fixedNumber(cluster: Cluster, node: number, isClosed: () => boolean): AsyncGenerator<Candidate> {
  const { host, geometry } = cluster;
  const database = await cluster.find(indexOfNode(geometry, node));
  const read = async (): Promise<StoredNode | undefined> => {
    const stored = await database.call((store) => store.get(sectionOf(geometry, 'nodes'), `${node}`));
    return stored && parseNode(stored);
  };

  await requireOpen(database);
  const first = await read();
  let previous = first;
  const isHeld = (): boolean => previous?.holder != null && !isFree(previous, database.nowMs());
  const wasRenewed = (): boolean => previous?.version !== first?.version;

  const until = host.monotonicMs() + WATCH_MS;
  while (isHeld() && !wasRenewed() && host.monotonicMs() < until) {
    await sleep(host, WATCH_PAUSE_MS);
    if (isClosed()) throw closed();
    previous = await read();
  }

  if (!isHeld() || !wasRenewed()) yield { database, node, previous, seen: first ? [first] : [] };
  throw new MintError(
    'NODE_IN_USE',
    `Node ${node} is held by ${previous?.holder ?? 'another process'}, which is running. ` +
      'Give each process its own node, or leave node out to have one assigned.',
  );
}

export async function listNodes(cluster: Cluster): Promise<NodeInfo[]> {
  const answers = await cluster.ask((database) => readNodes(cluster, database));
  const records = [...answers.values()].flat().sort((a, b) => a.node - b.node);
  return records.map(({ node, holder, horizonMs, renewedAtMs, clockOffsetMs, clockRollbackMs }) => ({
    node,
    holder,
    horizon: new Date(horizonMs),
    renewedAt: new Date(renewedAtMs),
    clockOffsetMs,
    clockRollbackMs,
  }));
}
