import type { CounterAddress } from '../store.js';

/** One arrangement of a cluster's databases. A migration makes a new one. */
export interface Geometry {
  cluster: string;
  generation: number;
  /** The databases' identities, sorted. A database's place here is its index, and the first one decides. */
  members: string[];
  tables: number;
}

export function sameGeometry(a: Geometry, b: Geometry): boolean {
  return (
    a.cluster === b.cluster &&
    a.generation === b.generation &&
    a.tables === b.tables &&
    `${a.members}` === `${b.members}`
  );
}

export function laneCount({ members, tables }: Geometry): number {
  return members.length * tables;
}

/** A lane's database and counter table. Neighbouring lanes lie in different databases. */
export function placeOf({ members }: Geometry, lane: number): { index: number; table: number } {
  return { index: lane % members.length, table: Math.floor(lane / members.length) };
}

export function laneAt({ members }: Geometry, index: number, table: number): number {
  return table * members.length + index;
}

/** Where a counter's row of one lane lies in that lane's database. */
export function counterAddress(geometry: Geometry, lane: number, key: string, scope: string): CounterAddress {
  return { table: placeOf(geometry, lane).table, generation: geometry.generation, key, scope };
}

/** Node numbers are dealt to the databases in turn, so that any one of them can grant some. */
export function indexOfNode({ members }: Geometry, node: number): number {
  return node % members.length;
}

/** Each generation has sections of its own, so that one database can be both ends of a migration. */
export function sectionOf({ generation }: Geometry, kind: 'keys' | 'nodes' | 'baselines' | 'remembered'): string {
  return `${kind}.${generation}`;
}
