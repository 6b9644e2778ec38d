import type { CounterAddress } from '../store.js';

/** One arrangement of a cluster's databases. A migration makes a new one. */
export interface Geometry {
  cluster: string;
  generation: number;
  /** The databases' identities, sorted. A database's place here is its index, and the first one decides. */
  members: string[];
  tables: number;
  /** The identity of a database that holds no lane and witnesses all the members, or `PEERS`. */
  witness?: string;
}

/** Each member is witnessed by the next. */
export const PEERS = 'peers';

export function sameGeometry(a: Geometry, b: Geometry): boolean {
  return (
    a.cluster === b.cluster &&
    a.generation === b.generation &&
    a.tables === b.tables &&
    a.witness === b.witness &&
    `${a.members}` === `${b.members}`
  );
}

/** The identities of all its databases, by index. A witness that holds no lane comes after the members. */
export function identitiesOf({ members, witness }: Pick<Geometry, 'members' | 'witness'>): string[] {
  return witness === undefined || witness === PEERS ? members : [...members, witness];
}

/** The index of the database that witnesses the member at `index`. */
export function witnessIndexOf({ members, witness }: Geometry, index: number): number | undefined {
  if (witness === undefined) return undefined;
  return witness === PEERS ? (index + 1) % members.length : members.length;
}

export function laneCount({ members, tables }: Geometry): number {
  return members.length * tables;
}

/** A lane's database and counter table. Neighbouring lanes lie in different databases. */
export function placeOf({ members }: Geometry, lane: number): { index: number; table: number } {
  return { index: lane % members.length, table: Math.floor(lane / members.length) };
}

function laneAt({ members }: Geometry, index: number, table: number): number {
  return table * members.length + index;
}

function counterAddress(geometry: Geometry, lane: number, key: string, counter: string): CounterAddress {
  return { table: placeOf(geometry, lane).table, generation: geometry.generation, key, counter };
}

/** Where a counter's row lies. */
export interface RowPlace {
  index: number;
  address: CounterAddress;
}

/**
 * A counter's row in one lane's own database and then, if there is one, at its witness. There it is filed under a text
 * that is no key's name, as the witness may have lanes itself and may witness several databases.
 */
export function rowPlaces(geometry: Geometry, lane: number, key: string, counter: string): [RowPlace, ...RowPlace[]] {
  const { index } = placeOf(geometry, lane);
  const own = { index, address: counterAddress(geometry, lane, key, counter) };
  const witness = witnessIndexOf(geometry, index);
  return witness === undefined
    ? [own]
    : [own, { index: witness, address: { ...own.address, key: atWitness(index, key) } }];
}

/** Every text that a key's rows may be filed under. */
export function filedNames({ members, witness }: Geometry, key: string): string[] {
  return witness === undefined ? [key] : [key, ...members.map((_, index) => atWitness(index, key))];
}

const atWitness = (index: number, key: string): string => `@${index}/${key}`;

/** The reverse of `rowPlaces`: the key and lane of a row that is filed under `text` in a table of the database at `index`. */
export function ownerOfRow(
  geometry: Geometry,
  index: number,
  table: number,
  text: string,
): { key: string; lane: number; atWitness: boolean } {
  const [, member, key = text] = /^@(\d+)\/(.*)$/.exec(text) ?? [];
  return { key, lane: laneAt(geometry, Number(member ?? index), table), atWitness: member !== undefined };
}

/** Node numbers are dealt to the databases in turn, so that any one of them can grant some. */
export function indexOfNode({ members }: Geometry, node: number): number {
  return node % members.length;
}

/** `horizons` is a witness's copy of `nodes`. */
export type Section = 'keys' | 'nodes' | 'horizons' | 'baselines' | 'remembered' | 'forgotten' | 'secrets' | 'history';

/** Each generation has sections of its own, so that one database can be both ends of a migration. */
export function sectionOf({ generation }: Geometry, kind: Section): string {
  return `${kind}.${generation}`;
}
