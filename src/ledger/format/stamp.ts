import { MintError } from '../../core/errors.js';
import type { Guard, StoredRecord } from '../store.js';

const FORMAT = 1;
export const IDENTITY = 'identity';
export const REVISION = 'revision';

/** One arrangement of a cluster's databases. A migration makes a new one. */
export interface Geometry {
  cluster: string;
  generation: number;
  /** The databases' identities, sorted. A database's place here is its index, and the first one decides. */
  members: string[];
  tables: number;
}

/** A database's part in one generation. Every reservation is guarded by its exact text. */
export interface Stamp extends Geometry {
  format: number;
  index: number;
  state: 'pending' | 'open' | 'fenced' | 'moved';
  /** Makes the text differ after each repair, even where a restore has wiped out an earlier one. */
  repair?: string;
  /** By the store's clock. */
  fencedAtMs?: number;
  movedTo?: Geometry;
}

export interface Stamped {
  stamp: Stamp;
  guard: Guard;
  version: number;
}

export const stampName = (generation: number): string => `stamp.${generation}`;

/** Each generation has sections of its own, so that one database can be both ends of a migration. */
export const sectionOf = (kind: 'keys' | 'nodes' | 'remembered', generation: number): string => `${kind}.${generation}`;

export function newStamp({ cluster, generation, members, tables }: Geometry, index: number): Stamp {
  return { format: FORMAT, cluster, generation, members, tables, index, state: 'pending' };
}

export function sameGeometry(a: Geometry, b: Geometry): boolean {
  return (
    a.cluster === b.cluster &&
    a.generation === b.generation &&
    a.tables === b.tables &&
    `${a.members}` === `${b.members}`
  );
}

export function mismatch(message: string): MintError {
  return new MintError('STORE_MISMATCH', message);
}

export function moved(label: string): MintError {
  return new MintError('STORE_MOVED', `${label} was migrated elsewhere. Set store and tables to where it moved.`);
}

/** The stamps among a database's cluster records, newest generation first. */
export function readStamps(label: string, records: StoredRecord[]): Stamped[] {
  return records
    .filter(({ name }) => name.startsWith('stamp.'))
    .map(({ name, body, version }) => {
      const stamp = JSON.parse(body) as Stamp;
      if (stamp.format === FORMAT) return { stamp, guard: { name, body }, version };
      throw mismatch(
        `${label} has store format ${stamp.format}, and this idmint reads format ${FORMAT}. Upgrade idmint.`,
      );
    })
    .sort((a, b) => b.stamp.generation - a.stamp.generation);
}
