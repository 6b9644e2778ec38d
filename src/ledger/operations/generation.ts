import type { Database } from '../cluster/database.js';
import { listedTwice, mismatch } from '../cluster/refusals.js';
import type { Geometry } from '../format/geometry.js';
import type { StoredStamp } from '../format/stamp.js';

/** Databases and tables as a configuration names them. */
export interface Configured {
  databases: Database[];
  tables: number;
}

/** One generation of a cluster, as an operation works on it: without joining it, so even if it is fenced or sealed. */
export interface Generation {
  /** In the order of their indexes. */
  databases: Database[];
  geometry: Geometry;
}

/** A database and its stamp at one moment. */
export interface Stamped extends StoredStamp {
  database: Database;
}

/** The newest generation that is made of just these databases. */
export async function findGeneration({ databases, tables }: Configured): Promise<Generation> {
  const surveys = await Promise.all(databases.map((database) => database.survey()));
  const identities = surveys.map(({ identity }) => identity);
  const labels = databases.map(({ label }) => label);
  for (const [i, identity] of identities.entries()) {
    const first = identities.indexOf(identity);
    if (identity && first < i) throw listedTwice(`${labels[first]}`, `${labels[i]}`);
  }

  const [geometry] = surveys
    .flatMap(({ stamps }) => stamps.map(({ stamp }) => stamp))
    .filter((stamp) => stamp.state !== 'pending' && stamp.tables === tables)
    .filter((stamp) => `${stamp.members}` === `${identities.toSorted()}`)
    .sort((a, b) => b.generation - a.generation);
  if (!geometry) {
    throw mismatch(
      `No cluster is made of just ${labels.join(' and ')} with tables: ${tables}. ` +
        'Set store and tables to where it runs now; idmint doctor shows what they hold.',
    );
  }
  return { databases: geometry.members.map((id) => databases[identities.indexOf(id)] as Database), geometry };
}

export function readStamps({ databases, geometry }: Generation): Promise<Stamped[]> {
  return Promise.all(databases.map(async (database) => ({ database, ...(await database.readStamp(geometry)) })));
}

/** The newest format that any of the stamps has. */
export function newestFormat(stamps: StoredStamp[]): number {
  return Math.max(...stamps.map(({ stamp }) => stamp.format));
}
