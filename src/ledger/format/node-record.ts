import type { NodeInfo } from '../../core/api.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Member } from '../member.js';
import type { StoredRecord } from '../store.js';
import { sectionOf } from './stamp.js';

/** A node number as it is stored, under its number. Times are Unix ms. */
export interface NodeRecord {
  /** `host:pid`; null after a clean stop. */
  holder: string | null;
  /** New for each claim, so a holder that finds its own has had the number throughout. */
  claim: string;
  /** No ID has been made with this number at or after this time. */
  horizonMs: number;
  /** By the store's clock. */
  renewedAtMs: number;
  host: string;
  clockOffsetMs: number;
  clockRollbackMs: number;
}

/** The record of a number that no process holds. */
export const UNHELD: NodeRecord = {
  holder: null,
  claim: '',
  horizonMs: 0,
  renewedAtMs: 0,
  host: '',
  clockOffsetMs: 0,
  clockRollbackMs: 0,
};

export interface StoredNode extends NodeRecord {
  node: number;
  version: number;
}

export function parseNode({ name, body, version }: StoredRecord): StoredNode {
  return { ...(JSON.parse(body) as NodeRecord), node: Number(name), version };
}

/** Numbers are dealt to the databases in turn, so that any one of them can grant some. */
export function indexOfNode({ members }: { members: unknown[] }, node: number): number {
  return node % members.length;
}

export async function readNodes(cluster: Cluster, member: Member): Promise<StoredNode[]> {
  const { records } = await member.call((store) => store.list(sectionOf('nodes', cluster.geometry.generation)));
  return records.map(parseNode);
}

export async function listNodes(cluster: Cluster): Promise<NodeInfo[]> {
  const answers = await cluster.ask((member) => readNodes(cluster, member));
  return [...answers.values()]
    .flat()
    .sort((a, b) => a.node - b.node)
    .map(({ node, holder, horizonMs, renewedAtMs, clockOffsetMs, clockRollbackMs }) => ({
      node,
      holder,
      horizon: new Date(horizonMs),
      renewedAt: new Date(renewedAtMs),
      clockOffsetMs,
      clockRollbackMs,
    }));
}
