import { type CountedDefinition, lastValue } from '../../core/definition.js';
import { MintError } from '../../core/errors.js';
import { larger, smaller } from '../../core/fields.js';
import { foldName } from '../../core/names.js';
import { Template } from '../../core/template.js';
import { sleep } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import { indexOfNode, sectionOf } from '../format/geometry.js';
import { type KeyRecord, rankOf } from '../format/key-record.js';
import { UNHELD } from '../format/node-record.js';
import type { StoredStamp } from '../format/stamp.js';
import { Copies } from '../keys/copies.js';
import { type CounterLevel, Inventory, liftCounters } from './inventory.js';

const DEFAULT_MARGIN = 1_000_000n;
/** Time for running processes to see a new fence and record what they remember. */
const TELLING_MS = 4000;

export interface RepairOptions {
  /** By default a million, or a tenth of what a counter has left if that is less. */
  margin?: bigint;
  dryRun?: boolean;
}

export interface RepairReport {
  fenced: string[];
  /** Later values exceed `to`. `stored` and `remembered` are null where there was nothing. */
  counters: {
    key: string;
    scope: string;
    stored: string | null;
    remembered: string | null;
    margin: string;
    to: string;
  }[];
  /** Keys whose record some database had lost, or lost a change to. */
  keys: string[];
  /** Node numbers whose horizon had fallen back. */
  nodes: number[];
}

function interrupted(): MintError {
  return new MintError('STORE_UNAVAILABLE', 'The store changed while it was being repaired. Run idmint repair again.');
}

/** Lifts every counter past all that is stored or remembered, plus a margin, and opens the fences. */
export async function repair(cluster: Cluster, { margin, dryRun }: RepairOptions): Promise<RepairReport> {
  const { geometry, host } = cluster;
  await Promise.all(cluster.databases.map((database) => database.refresh()));
  const databases = await cluster.all();
  const stamps = databases.map(({ stored }) => stored as StoredStamp);
  const ages = databases.map((database, i) => database.nowMs() - (stamps[i]?.stamp.fencedAtMs ?? 0));
  await sleep(host, Math.max(0, TELLING_MS - Math.max(0, Math.min(...ages))));
  const inventory = await Inventory.take(databases, geometry);
  const { levels, counters } = plan(inventory, margin);
  const nodes = [...inventory.rememberedHorizons].filter(
    ([node, ms]) => ms > (inventory.nodes.get(node)?.horizonMs ?? 0),
  );
  // A horizon that has passed protects nothing, and may have been lowered by a clean stop.
  const fallen = nodes.filter(([node, ms]) => ms > (databases[indexOfNode(geometry, node)]?.nowMs() ?? 0));
  const fenced = databases.filter(({ state }) => state === 'fenced').map((database) => database.label);
  const destinations = databases.map((database, i) => ({ database, guard: (stamps[i] as StoredStamp).guard }));
  if (!dryRun && !(await liftCounters(destinations, geometry, levels))) throw interrupted();
  const keys = await restoreKeys(cluster, databases, inventory, dryRun);
  const report = { fenced, counters, keys, nodes: fallen.map(([node]) => node) };
  if (dryRun) return report;
  for (const [node, horizonMs] of fallen) await park(cluster, databases, inventory, node, horizonMs);
  for (const [i, { stamp, version }] of stamps.entries()) {
    const opened = { ...stamp, state: 'open' as const, repair: host.token(6), fencedAtMs: undefined };
    if (!(await databases[i]?.putStamp(opened, version))) throw interrupted();
  }
  return report;
}

function plan(
  inventory: Inventory,
  margin: bigint | undefined,
): { levels: CounterLevel[]; counters: RepairReport['counters'] } {
  const counters: RepairReport['counters'] = [];
  const levels = inventory.counters().map((level) => {
    const { record, scope, highest } = level;
    const definition = record.definition as CountedDefinition;
    // The root of a template with many counters only mirrors the highest of them.
    if (!scope && definition.kind === 'template' && new Template(definition).scoped) return level;
    const left = larger(lastValue(definition) - highest, 0n);
    const added = smaller(margin ?? smaller(DEFAULT_MARGIN, left / 10n), left);
    const [stored = null, remembered = null] = [inventory.stored, inventory.remembered].map((levels) =>
      levels.of(record.name).get(scope)?.highest.toString(),
    );
    counters.push({ key: record.name, scope, stored, remembered, margin: `${added}`, to: `${highest + added}` });
    return { ...level, highest: highest + added };
  });
  return { levels, counters };
}

async function restoreKeys(
  cluster: Cluster,
  databases: Database[],
  { keys }: Inventory,
  dryRun = false,
): Promise<string[]> {
  const copies = new Copies(cluster);
  const restored = new Set<string>();
  for (const database of databases) {
    const held = new Map((await copies.list(database)).map((record) => [foldName(record.name), record]));
    for (const record of keys.values()) {
      const isWhole = (copy: KeyRecord | undefined): boolean =>
        copy?.id === record.id && rankOf(copy) >= rankOf(record);
      if (isWhole(held.get(foldName(record.name)))) continue;
      restored.add(record.name);
      if (dryRun) continue;
      const copy = await copies.read(database, record.name);
      if (!isWhole(copy.record) && !(await copies.write(database, record, copy.version))) throw interrupted();
    }
    if (!dryRun) await copies.announce(database);
  }
  return [...restored];
}

/** Takes a number from whoever has it, until the horizon that its last holder remembers. */
async function park(
  cluster: Cluster,
  databases: Database[],
  { nodes }: Inventory,
  node: number,
  horizonMs: number,
): Promise<void> {
  const database = databases[indexOfNode(cluster.geometry, node)] as Database;
  const renewedAtMs = Math.floor(database.nowMs());
  const record = { ...UNHELD, horizonMs, renewedAtMs };
  const section = sectionOf(cluster.geometry, 'nodes');
  const write = { section, name: `${node}`, body: JSON.stringify(record), version: nodes.get(node)?.version ?? 0 };
  if (!(await database.call((store) => store.put(write, database.guardFor('administer'))))) throw interrupted();
}
