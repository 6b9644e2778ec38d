import { closed, MintError } from '../../core/errors.js';
import type { NodeNeed } from '../../minting/minter.js';
import { BORROW_MS } from '../../minting/snowflake.js';
import { sleep } from '../../runtime/async.js';
import { type Cluster, mostTelling } from '../cluster/cluster.js';
import { indexOfNode, parseNode, readNodes, type StoredNode } from '../format/node-record.js';
import { sectionOf } from '../format/stamp.js';
import type { Member } from '../member.js';

export const RENEWAL_MS = 2000;
/** Long enough for a live holder to renew, and short enough to fit the default `timeoutMs`. */
const WATCH_MS = 1.75 * RENEWAL_MS;

/** A number that may be claimed, by replacing `previous`. */
export interface Candidate {
  member: Member;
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

/** The free numbers that fit, lowest first, and then NO_FREE_NODE. */
export async function* freeNumbers(cluster: Cluster, need: NodeNeed, avoid?: Member): AsyncGenerator<Candidate> {
  const answers = await cluster.ask(async (member) => {
    // The horizons are judged by this database's clock, which must be read afresh.
    await member.refresh();
    member.guard();
    if (member === avoid) throw member.refusal;
    return readNodes(cluster, member);
  });
  const seen = [...answers.values()].flat();
  const records = new Map(seen.map((record) => [record.node, record]));
  for (let node = 0; node < need.nodes; node++) {
    const member = cluster.at(indexOfNode(cluster, node));
    const previous = records.get(node);
    if (member && answers.has(member) && isFree(previous, member.database.nowMs()))
      yield { member, node, previous, seen };
  }
  const silent = cluster.members.filter((member) => !answers.has(member));
  throw (
    mostTelling(silent.map(({ refusal }) => refusal)) ??
    new MintError(
      'NO_FREE_NODE',
      `All ${need.nodes} node numbers that fit key "${need.key}" are held. Stop a process, wait for a crashed one's ` +
        'horizon to pass (see idmint nodes), or use a key with room for more nodes.',
    )
  );
}

/** The fixed number, once its record has stopped changing, and then NODE_IN_USE. */
export async function* fixedNumber(cluster: Cluster, node: number, isClosed: () => boolean): AsyncGenerator<Candidate> {
  const { host, geometry } = cluster;
  const member = await cluster.find(indexOfNode(cluster, node));
  const read = async (): Promise<StoredNode | undefined> => {
    const stored = await member.database.call((store) => store.get(sectionOf('nodes', geometry.generation), `${node}`));
    return stored && parseNode(stored);
  };
  await member.refresh();
  member.guard();
  const first = await read();
  const until = host.monotonicMs() + WATCH_MS;
  let previous = first;
  const isHeld = (): boolean => previous?.holder != null && !isFree(previous, member.database.nowMs());
  while (isHeld() && previous?.version === first?.version && host.monotonicMs() < until) {
    await sleep(host, 100);
    if (isClosed()) throw closed();
    previous = await read();
  }
  if (!isHeld() || previous?.version === first?.version) yield { member, node, previous, seen: first ? [first] : [] };
  throw new MintError(
    'NODE_IN_USE',
    `Node ${node} is held by ${previous?.holder ?? 'another process'}, which is running. ` +
      'Give each process its own node, or leave node out to have one assigned.',
  );
}
