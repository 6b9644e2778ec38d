import { invalid, MintError } from '../../core/errors.js';
import { foldName } from '../../core/names.js';
import { inParallel } from '../../runtime/async.js';
import type { Database } from '../cluster/database.js';
import type { Environment } from '../cluster/environment.js';
import { listedTwice, mismatch } from '../cluster/refusals.js';
import { identify, openPending, stampPending } from '../cluster/setup.js';
import { type Geometry, indexOfNode, sameGeometry, sectionOf } from '../format/geometry.js';
import { type NodeRecord, UNHELD } from '../format/node-record.js';
import { ANNOUNCEMENT, type Survey } from '../format/stamp.js';
import { CLUSTER_SECTION } from '../store.js';
import { type Destination, Inventory, liftCounters } from './inventory.js';

export interface Side {
  databases: Database[];
  tables: number;
}

export type MigrationProgress = (
  step: 'check' | 'seal' | 'read' | 'copy' | 'open',
  done: number,
  total: number,
) => void;

export interface MigrationReport {
  generation: number;
  /** What this run copied: nothing, if an earlier run had got that far. */
  keys: number;
  counters: number;
  nodes: number;
}

/**
 * Moves a cluster to other databases or another number of tables. Any step can be cut short and run again.
 *
 * 1. The targets are stamped pending, and so grant nothing.
 * 2. The first source decides where the cluster goes, by naming the targets in its seal. That is final.
 * 3. Counters are read only once every source is sealed, so no grant can follow the reading.
 * 4. Copies are guarded by the pending stamps, so a slow rival cannot write over an open target.
 */
export async function migrate(
  from: Side,
  to: Side,
  around: Environment,
  progress: MigrationProgress,
): Promise<MigrationReport> {
  progress('check', 0, 1);
  const sources = await findSources(from);
  const targets = await identify(to.databases, to.tables, around);
  const next = await planGeometry(sources, targets, to.tables);
  await stampPending([...targets.values()], next);
  progress('seal', 0, 1);
  for (const database of sources.databases) await seal(database, sources, next);
  const pending = await Promise.all(
    [...targets.values()].map(async (database) => ({ database, ...(await database.readStamp(next)) })),
  );
  const copied = pending.every(({ stamp }) => stamp.state === 'pending')
    ? await copy(sources, pending, next, progress)
    : { keys: 0, counters: 0, nodes: 0 };
  progress('open', 0, 1);
  await openPending([...targets.values()], next);
  return { generation: next.generation, ...copied };
}

interface Sources {
  /** In the order of their indexes. */
  databases: Database[];
  geometry: Geometry;
}

/** The newest generation that is made of just these databases, even if it has been sealed. */
async function findSources({ databases, tables }: Side): Promise<Sources> {
  const surveys = await Promise.all(databases.map((database) => database.survey()));
  const identities = surveys.map(({ identity }) => identity);
  for (const [i, identity] of identities.entries()) {
    const first = identities.indexOf(identity);
    if (identity && first < i) throw listedTwice(`${databases[first]?.label}`, `${databases[i]?.label}`);
  }
  const geometry = surveys
    .flatMap(({ stamps }) => stamps.map(({ stamp }) => stamp))
    .filter(
      (stamp) =>
        stamp.state !== 'pending' && stamp.tables === tables && `${stamp.members}` === `${identities.toSorted()}`,
    )
    .sort((a, b) => b.generation - a.generation)[0];
  if (!geometry) {
    throw mismatch(
      `No cluster is made of just ${databases.map(({ label }) => label).join(' and ')} with tables: ${tables}. ` +
        'Set store and tables to where it runs now; idmint doctor shows what they hold.',
    );
  }
  const ordered = geometry.members.map((identity) => databases[identities.indexOf(identity)] as Database);
  return { databases: ordered, geometry };
}

async function refuseFenced({ databases, geometry }: Sources): Promise<void> {
  for (const database of databases) {
    if ((await database.readStamp(geometry)).stamp.state === 'fenced')
      throw new MintError('STORE_ROLLED_BACK', `${database.label} is fenced. Run idmint repair before you migrate.`);
  }
}

async function planGeometry(sources: Sources, targets: Map<string, Database>, tables: number): Promise<Geometry> {
  const { geometry, databases } = sources;
  const wanted = { cluster: geometry.cluster, members: [...targets.keys()], tables };
  const isWanted = (other: Geometry): boolean => sameGeometry(other, { ...wanted, generation: other.generation });
  const surveys = new Map<Database, Survey>();
  for (const database of targets.values()) surveys.set(database, await database.survey());
  // Read after the targets, so that one which a rival has opened is known to be this move's.
  const decided = (await (databases[0] as Database).readStamp(geometry)).stamp.movedTo;
  if (decided && !isWanted(decided)) throw goneElsewhere(decided);
  if (decided) return decided;
  if (isWanted(geometry))
    throw invalid('The cluster is on these databases and tables already. There is nothing to move.');
  await refuseFenced(sources);
  let generation = geometry.generation + 1;
  const taken = new Set<number>();
  for (const [database, survey] of surveys) {
    for (const { stamp } of survey.stamps) {
      const inUse = stamp.state === 'open' || stamp.state === 'fenced';
      if (stamp.cluster !== geometry.cluster || (inUse && !sameGeometry(stamp, geometry))) {
        throw mismatch(
          `${database.label} holds another cluster, or a later state of this one. Migrate to an empty database.`,
        );
      }
      // An attempt that was given up before its seal keeps its number, unless this is the same move.
      if (stamp.state !== 'pending' || !isWanted(stamp)) taken.add(stamp.generation);
    }
  }
  while (taken.has(generation)) generation++;
  return { cluster: wanted.cluster, generation, members: wanted.members, tables };
}

function goneElsewhere({ members, tables }: Geometry): MintError {
  return new MintError(
    'STORE_MOVED',
    `The cluster was sealed for a move to ${members.length} other database(s) with tables: ${tables}, and that is final. ` +
      'Run idmint migrate again with those targets.',
  );
}

async function seal(database: Database, sources: Sources, next: Geometry): Promise<void> {
  for (;;) {
    const { stamp, version } = await database.readStamp(sources.geometry);
    // The last chance to turn back: a seal would hide a fence that has gone up since the plan.
    if (stamp.index === 0 && !stamp.movedTo) await refuseFenced(sources);
    if (stamp.movedTo && !sameGeometry(stamp.movedTo, next)) throw goneElsewhere(stamp.movedTo);
    if (stamp.movedTo || (await database.putStamp({ ...stamp, state: 'moved', movedTo: next }, version))) return;
  }
}

/** A guard refuses only once a rival has finished the same copy and opened the target. */
async function copy(
  sources: Sources,
  targets: Destination[],
  next: Geometry,
  progress: MigrationProgress,
): Promise<Omit<MigrationReport, 'generation'>> {
  progress('read', 0, 1);
  const inventory = await Inventory.take(sources.databases, sources.geometry);
  const { keys, nodes, rememberedHorizons } = inventory;
  const levels = inventory.counters();
  const numbers = new Set([...nodes.keys(), ...rememberedHorizons.keys()]);
  const total = levels.length + keys.size + numbers.size;
  let done = 0;
  const tick = (): void => progress('copy', ++done, total);
  const put = ({ database, guard }: Destination, section: string, name: string, body: string): Promise<boolean> =>
    database.call((store) => store.put({ section, name, body, version: 'any' }, guard));

  await liftCounters(targets, next, levels, tick);
  await inParallel(keys.values(), 32, async (record) => {
    const body = JSON.stringify({ ...record, complete: true });
    for (const target of targets) await put(target, sectionOf(next, 'keys'), foldName(record.name), body);
    tick();
  });
  await inParallel(numbers, 32, async (node) => {
    const { node: _, version: __, ...stored } = nodes.get(node) ?? { node, version: 0, ...UNHELD };
    const record: NodeRecord = { ...stored, horizonMs: Math.max(stored.horizonMs, rememberedHorizons.get(node) ?? 0) };
    await put(
      targets[indexOfNode(next, node)] as Destination,
      sectionOf(next, 'nodes'),
      `${node}`,
      JSON.stringify(record),
    );
    tick();
  });
  for (const target of targets) await put(target, CLUSTER_SECTION, ANNOUNCEMENT, `generation ${next.generation}`);
  return { keys: keys.size, counters: levels.length, nodes: numbers.size };
}
