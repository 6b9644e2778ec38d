import { hasManyCounters } from '../../core/keys/counters.js';
import { inParallel } from '../../runtime/async.js';
import { Forgotten } from '../counters/forgotten.js';
import type { Environment } from '../database/environment.js';
import { allDecisions } from '../forgetting/decisions.js';
import { indexOfNode, type Section, sectionOf, witnessIndexOf } from '../format/geometry.js';
import { latestOf, parseHistory } from '../format/history.js';
import { type NodeRecord, UNHELD } from '../format/node-record.js';
import { ANNOUNCEMENT } from '../format/stamp.js';
import { CLUSTER_SECTION, ROWS_AT_ONCE } from '../store.js';
import { type Corrections, CounterCopy, type Targets } from './counter-copy.js';
import type { Generation, Stamped } from './generation.js';
import { Inventory } from './inventory.js';

export interface Copied {
  keys: number;
  counters: number;
  nodes: number;
}

/** Makes the targets of a migration hold just what its sealed sources do. Every write is guarded by a pending stamp. */
export class FinalCopy {
  readonly #sources: Generation;
  readonly #targets: Targets;
  readonly #environment: Environment;
  #wasRefused = false;

  constructor(sources: Generation, targets: Targets, environment: Environment) {
    this.#sources = sources;
    this.#targets = targets;
    this.#environment = environment;
  }

  /** Undefined if a guard refused, which leaves the copy unfinished. */
  async run(mayLower: boolean, onPage: (counters: number) => void): Promise<Copied | undefined> {
    const { geometry, stamps } = this.#targets;
    const databases = stamps.map(({ database }) => database);
    const inventory = await Inventory.take(this.#sources, mayLower ? undefined : { databases, geometry });

    // These go first, so that a counter is left out only for a decision that has arrived, whatever a source loses.
    const forgotten = await this.#copyDecisions(inventory);
    const pass = await new CounterCopy(inventory, this.#targets, { mayLower, forgotten }).run(onPage);
    if (pass.wasRefused) return undefined;

    await inParallel(inventory.keys, ROWS_AT_ONCE, ([name, record]) =>
      this.#putEverywhere('keys', name, JSON.stringify({ ...record, complete: true })),
    );
    await inParallel(inventory.baselines, ROWS_AT_ONCE, ([name, baseline]) =>
      this.#putEverywhere('baselines', name, JSON.stringify(baseline)),
    );
    await this.#copyHistories(inventory);
    const nodes = await this.#copyNodes(inventory);

    for (const target of stamps)
      await this.#put(target, CLUSTER_SECTION, ANNOUNCEMENT, `generation ${geometry.generation}`);
    return this.#wasRefused ? undefined : { keys: inventory.keys.size, counters: pass.counters, nodes };
  }

  async #copyDecisions({ keys }: Inventory): Promise<Corrections['forgotten']> {
    const { databases, geometry } = this.#sources;
    // A record's name is a hash, and its first digits are enough to rule out nearly every counter with no read.
    const prefixOf = (name: string): number => Number.parseInt(name.slice(0, 7), 16);
    const prefixes = new Set<number>();
    for await (const page of allDecisions(databases, geometry)) {
      for (const { name } of page) prefixes.add(prefixOf(name));
      await inParallel(page, ROWS_AT_ONCE, ({ name, body }) => this.#putEverywhere('forgotten', name, body));
    }

    const mayExist = (name: string): boolean => prefixes.has(prefixOf(name));
    const tests: Corrections['forgotten'] = new Map();
    const scoped = [...keys.values()].filter(({ definition }) => hasManyCounters(definition));
    await inParallel(scoped, ROWS_AT_ONCE, async (record) => {
      const forgotten = new Forgotten(record, this.#targets.geometry, this.#environment);
      if (!(await this.#holdsInAny(({ database, guard }) => forgotten.includesAny(database, guard)))) return;
      tests.set(record, (counter) =>
        this.#holdsInAny(({ database, guard }) => forgotten.includes(counter, database, guard, mayExist)),
      );
    });
    return tests;
  }

  /** One of a new pair may have lost a decision already. */
  async #holdsInAny(test: (target: Stamped) => Promise<boolean>): Promise<boolean> {
    for (const target of this.#targets.stamps) if (await test(target)) return true;
    return false;
  }

  #copyHistories({ keys }: Inventory): Promise<void> {
    const { databases, geometry } = this.#sources;
    return inParallel(keys.keys(), ROWS_AT_ONCE, async (name) => {
      const reads = databases.map(({ batches }) => batches.get(sectionOf(geometry, 'history'), name));
      const entries = latestOf((await Promise.all(reads)).map(parseHistory));
      if (entries.length > 0) await this.#putEverywhere('history', name, JSON.stringify(entries));
    });
  }

  /** Returns how many there are. */
  async #copyNodes(inventory: Inventory): Promise<number> {
    const { geometry, stamps } = this.#targets;
    const numbers = new Set([...inventory.nodes.keys(), ...inventory.rememberedHorizons.keys()]);
    await inParallel(numbers, ROWS_AT_ONCE, async (node) => {
      const body = JSON.stringify(nodeRecord(inventory, node));
      const index = indexOfNode(geometry, node);
      const witness = stamps[witnessIndexOf(geometry, index) ?? -1];
      await this.#put(stamps[index] as Stamped, sectionOf(geometry, 'nodes'), `${node}`, body);
      if (witness) await this.#put(witness, sectionOf(geometry, 'horizons'), `${node}`, body);
    });
    return numbers.size;
  }

  async #putEverywhere(kind: Section, name: string, body: string): Promise<void> {
    const { geometry, stamps } = this.#targets;
    await Promise.all(stamps.map((target) => this.#put(target, sectionOf(geometry, kind), name, body)));
  }

  async #put({ database, guard }: Stamped, section: string, name: string, body: string): Promise<void> {
    if (!(await database.batches.put({ section, name, body, version: 'any' }, guard))) this.#wasRefused = true;
  }
}

function nodeRecord({ nodes, rememberedHorizons }: Inventory, node: number): NodeRecord {
  const { node: _, version: __, ...stored } = nodes.get(node) ?? { node, version: 0, ...UNHELD };
  return { ...stored, horizonMs: Math.max(stored.horizonMs, rememberedHorizons.get(node) ?? 0) };
}
