import { MAX_VALUE } from '../../core/fields.js';
import { foldName } from '../../core/names.js';
import { inParallel } from '../../runtime/async.js';
import { placeOf } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import type { Remembered } from '../cluster/losses.js';
import { Ceilings } from '../counters/levels.js';
import { type KeyRecord, lanesOf, parseKey, rankOf } from '../format/key-record.js';
import { parseNode, type StoredNode } from '../format/node-record.js';
import { type Geometry, sectionOf } from '../format/stamp.js';
import type { Guard, StoredRecord } from '../store.js';

/** All that one generation holds, over its databases. */
export interface Inventory {
  /** The true record of each key, by name. */
  keys: Map<string, KeyRecord>;
  /** What the counters say, and what processes remembered when a fence went up. */
  stored: Ceilings;
  remembered: Ceilings;
  nodes: Map<number, StoredNode>;
  rememberedHorizons: Map<number, number>;
}

/** Of two keys that a restore left under one name, the older has issued more, and its secret must go on. */
function truer(a: KeyRecord, b: KeyRecord | undefined): KeyRecord {
  if (!b) return a;
  return (a.id === b.id ? rankOf(a) > rankOf(b) : a.createdAt < b.createdAt) ? a : b;
}

function raisePastAdvances(ceilings: Ceilings, { name, past, marks }: KeyRecord): void {
  if (past !== null) ceilings.raise(name, '', { highest: BigInt(past), updatedAtMs: 0 });
  for (const [scope, mark] of marks) ceilings.raise(name, scope, { highest: BigInt(mark), updatedAtMs: 0 });
}

/** `databases` are in the order of their indexes. */
export async function takeInventory(databases: Database[], geometry: Geometry): Promise<Inventory> {
  const byFoldedName = new Map<string, KeyRecord>();
  const note = (record: KeyRecord): void =>
    void byFoldedName.set(foldName(record.name), truer(record, byFoldedName.get(foldName(record.name))));
  const [stored, remembered] = [new Ceilings(), new Ceilings()];
  const nodes = new Map<number, StoredNode>();
  const rememberedHorizons = new Map<number, number>();
  const ownKeys: KeyRecord[][] = [];
  for (const database of databases) {
    const list = async (kind: 'keys' | 'nodes' | 'remembered'): Promise<StoredRecord[]> =>
      (await database.call((store) => store.list(sectionOf(kind, geometry.generation)))).records;
    const records = (await list('keys')).map(parseKey);
    ownKeys.push(records);
    records.forEach(note);
    for (const node of (await list('nodes')).map(parseNode)) nodes.set(node.node, node);
    for (const entry of (await list('remembered')).flatMap(({ body }) => JSON.parse(body) as Remembered[])) {
      if ('record' in entry) {
        note(entry.record);
        // They hold even where a change made since the restore has taken the record's place.
        raisePastAdvances(remembered, entry.record);
      } else if ('key' in entry)
        remembered.raise(entry.key, entry.scope, { highest: BigInt(entry.highest), updatedAtMs: 0 });
      else rememberedHorizons.set(entry.node, Math.max(entry.horizonMs, rememberedHorizons.get(entry.node) ?? 0));
    }
  }
  const keys = [...byFoldedName.values()];
  // A counter is read with the record that it was written under, which comes last and so wins.
  await Promise.all(
    databases.map((database, i) => stored.scan(database, i, geometry, [...keys, ...(ownKeys[i] ?? [])], false)),
  );
  return { keys: new Map(keys.map((record) => [record.name, record])), stored, remembered, nodes, rememberedHorizons };
}

export interface CounterLevel {
  record: KeyRecord;
  scope: string;
  /** The highest ID that may have been granted. */
  highest: bigint;
}

/** Every counter, the roots of unused keys included. */
export function levelsOf({ keys, stored, remembered }: Inventory): CounterLevel[] {
  return [...keys.values()].flatMap((record) => {
    if (record.definition.kind === 'snowflake') return [];
    const all = new Ceilings();
    all.raise(record.name, '', { highest: BigInt(record.definition.start) - 1n, updatedAtMs: 0 });
    raisePastAdvances(all, record);
    for (const [scope, ceiling] of [stored, remembered].flatMap(({ byKey }) => [...(byKey.get(record.name) ?? [])])) {
      all.raise(record.name, scope, ceiling);
    }
    return Array.from(all.byKey.get(record.name) ?? [], ([scope, { highest }]) => ({ record, scope, highest }));
  });
}

export interface Destination {
  database: Database;
  guard: Guard;
}

/** Raises each counter in every lane of `geometry` to its level, creating it if need be. False if a guard refused. */
export async function raiseCounters(
  destinations: Destination[],
  geometry: Geometry,
  levels: CounterLevel[],
  onRaised: () => void = () => undefined,
): Promise<boolean> {
  let refused = false;
  await inParallel(levels, 32, async ({ record, scope, highest }) => {
    for (const { lane, stripes } of refused ? [] : lanesOf(record, geometry)) {
      const { index, table } = placeOf(geometry, lane);
      const { database, guard } = destinations[index] as Destination;
      const at = { table, generation: geometry.generation, key: record.name, scope };
      const request = { count: 0n, floor: stripes.valueUpTo(highest), limit: MAX_VALUE, create: true };
      if ((await database.call((store) => store.reserve(at, request, guard))) === 'refused') refused = true;
    }
    onRaised();
  });
  return !refused;
}
