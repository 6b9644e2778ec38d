import { command } from '../../core/commands.js';
import { closed, MintError } from '../../core/errors.js';
import type { NodeInfo } from '../../core/types/api.js';
import type { NodeNeed } from '../../minting/minter.js';
import { BORROW_MS, RENEWAL_MS } from '../../minting/windows.js';
import { sleep } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../database/database.js';
import { mostTelling } from '../database/refusals.js';
import { indexOfNode, type Section, sectionOf, witnessIndexOf } from '../format/geometry.js';
import { furthest, horizonOf, parseNode, type StoredNode } from '../format/node-record.js';
import { type NodePlace, readNode } from './copy.js';

/** Long enough for a live holder to renew, and short enough to fit the default `timeoutMs`. */
const WATCH_MS = 1.75 * RENEWAL_MS;
const WATCH_PAUSE_MS = 100;

/** A record that a claim would replace. */
interface Replaced {
  place: NodePlace;
  previous: StoredNode | undefined;
}

/** A number that may be claimed. */
export interface Candidate {
  home: Replaced;
  witness: Replaced | undefined;
  /** The records that were seen on the way. */
  seen: StoredNode[];
}

/** The later of its horizons. */
export function horizonAt({ home, witness }: Candidate): number {
  return Math.max(horizonOf(home.previous), horizonOf(witness?.previous));
}

/** The records of some numbers in one database. */
interface Reading {
  database: Database;
  section: string;
  records: Map<number, StoredNode>;
}

/**
 * Safety does not rest on this, as the next holder starts at the horizon whenever it comes. A clean stop may leave a
 * horizon as far ahead as a borrowed tick ends.
 */
function isFree(record: StoredNode | undefined, nowMs: number): boolean {
  return !record || record.horizonMs <= nowMs + (record.holder === null ? 2 * BORROW_MS : 0);
}

async function readAll({ geometry, shareMs }: Cluster, database: Database, kind: Section): Promise<Reading> {
  const section = sectionOf(geometry, kind);
  const records = (await database.list(section, shareMs)).map(parseNode);
  return { database, section, records: new Map(records.map((record) => [record.node, record])) };
}

function replacedIn({ database, section, records }: Reading, node: number): Replaced {
  return { place: { database, section, node }, previous: records.get(node) };
}

/** Horizons are judged by the database's clock, which must be read afresh. Returns its witness. */
async function requireOpen(cluster: Cluster, database: Database): Promise<Database | undefined> {
  await database.refresh();
  if (!database.standing.allows('mint')) throw database.refusal;

  const index = witnessIndexOf(cluster.geometry, Number(database.index));
  return index === undefined ? undefined : cluster.ready(index, 'mint');
}

/** The free numbers that fit, from `first` up, and then NO_FREE_NODE. */
export async function* freeNumbers(
  cluster: Cluster,
  need: NodeNeed,
  { avoid, first = 0 }: { avoid?: Database; first?: number },
): AsyncGenerator<Candidate> {
  const answers = await cluster.ask(async (database) => {
    const witness = await requireOpen(cluster, database);
    if (database === avoid) throw database.refusal;
    const witnessed = witness && (await readAll(cluster, witness, 'horizons'));
    return { witnessed, own: await readAll(cluster, database, 'nodes') };
  }, cluster.members);

  const seen = [...answers.values()].flatMap(({ own }) => [...own.records.values()]);
  for (let node = first; node < need.nodes; node++) {
    const database = cluster.at(indexOfNode(cluster.geometry, node));
    const answer = database && answers.get(database);
    if (!answer) continue;

    const home = replacedIn(answer.own, node);
    const witness = answer.witnessed && replacedIn(answer.witnessed, node);
    if (horizonOf(witness?.previous) > horizonOf(home.previous)) cluster.recovery.suspect();
    if (isFree(furthest(home.previous, witness?.previous), database.nowMs())) yield { home, witness, seen };
  }

  const silent = cluster.members.filter((database) => !answers.has(database));
  if (silent.length > 0) throw mostTelling(silent.map((database) => cluster.obstacleTo(database).refusal));
  throw new MintError(
    'NO_FREE_NODE',
    `All ${need.nodes} node numbers that fit key "${need.key}" are held. Stop a process, or wait for a crashed one's ` +
      `horizon to pass. To see who holds them, run: ${command('nodes', cluster.storeFlags)}`,
  );
}

/** Returns a function that reads one number's records as they are then. */
async function readerOf(cluster: Cluster, node: number): Promise<() => Promise<Candidate>> {
  const { geometry } = cluster;
  const database = await cluster.find(indexOfNode(geometry, node));
  const witness = await requireOpen(cluster, database);
  const readIn = async (place: NodePlace): Promise<Replaced> => ({ place, previous: await readNode(place) });
  return async () => ({
    witness: witness && (await readIn({ database: witness, section: sectionOf(geometry, 'horizons'), node })),
    home: await readIn({ database, section: sectionOf(geometry, 'nodes'), node }),
    seen: [],
  });
}

export async function readCandidate(cluster: Cluster, node: number): Promise<Candidate> {
  const read = await readerOf(cluster, node);
  return read();
}

/** The fixed number, if it is free or its holder has stopped renewing it, and then NODE_IN_USE. */
export async function* fixedNumber(cluster: Cluster, node: number, isClosed: () => boolean): AsyncGenerator<Candidate> {
  const { host } = cluster;
  const read = await readerOf(cluster, node);
  const first = await read();
  const { database } = first.home.place;
  let latest = first;
  const record = (): StoredNode | undefined => furthest(latest.home.previous, latest.witness?.previous);
  const isHeld = (): boolean => record()?.holder != null && !isFree(record(), database.nowMs());
  const isRenewal = (now: StoredNode | undefined, then: StoredNode | undefined): boolean =>
    now?.holder != null && now.version !== then?.version;
  const wasRenewed = (): boolean =>
    isRenewal(latest.home.previous, first.home.previous) ||
    isRenewal(latest.witness?.previous, first.witness?.previous);

  const until = host.monotonicMs() + WATCH_MS;
  while (isHeld() && !wasRenewed() && host.monotonicMs() < until) {
    await sleep(host, WATCH_PAUSE_MS);
    if (isClosed()) throw closed();
    latest = await read();
  }

  if (!isHeld() || !wasRenewed()) yield { ...latest, seen: first.home.previous ? [first.home.previous] : [] };
  throw new MintError(
    'NODE_IN_USE',
    `Node ${node} is held by ${record()?.holder ?? 'another process'}, which is running. ` +
      'Give each process its own node, or leave node out to have one assigned.',
  );
}

export async function listNodes(cluster: Cluster): Promise<NodeInfo[]> {
  const kinds: Section[] = cluster.geometry.witness ? ['nodes', 'horizons'] : ['nodes'];
  const answers = await cluster.ask((database) => Promise.all(kinds.map((kind) => readAll(cluster, database, kind))));

  const byNode = new Map<number, StoredNode>();
  for (const reading of [...answers.values()].flat()) {
    for (const [node, record] of reading.records) byNode.set(node, furthest(byNode.get(node), record) ?? record);
  }

  const records = [...byNode.values()].sort((a, b) => a.node - b.node);
  return records.map(({ node, holder, horizonMs, renewedAtMs, clockOffsetMs, clockRollbackMs }) => ({
    node,
    holder,
    horizon: new Date(horizonMs),
    renewedAt: new Date(renewedAtMs),
    clockOffsetMs,
    clockRollbackMs,
  }));
}
