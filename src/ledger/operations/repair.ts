import { MintError } from '../../core/errors.js';
import { isScrambled } from '../../core/keys/counters.js';
import type { Definition } from '../../core/keys/definition.js';
import { foldName } from '../../core/keys/names.js';
import { inParallel, sleep } from '../../runtime/async.js';
import type { Host } from '../../runtime/host.js';
import type { Configured } from '../cluster/configured.js';
import type { Environment } from '../database/environment.js';
import { moved } from '../database/refusals.js';
import { allDecisions } from '../forgetting/decisions.js';
import { type Baseline, higherBaseline, parseBaseline } from '../format/baseline.js';
import { type Geometry, indexOfNode, sectionOf } from '../format/geometry.js';
import { type KeyRecord, newKeyRecord, parseKey, rankOf } from '../format/key-record.js';
import { UNHELD } from '../format/node-record.js';
import { ANNOUNCEMENT, isFenced } from '../format/stamp.js';
import { OLDEST_FORMAT_IN_USE } from '../format/versions.js';
import { spreadInOrder } from '../keys/spread.js';
import { CLUSTER_SECTION, type RecordWrite, ROWS_AT_ONCE } from '../store.js';
import { findGeneration, formatToWrite, type Generation, readStamps, type Stamped } from './generation.js';
import { Inventory, type TalliedCounter } from './inventory.js';
import { Lifter } from './lift.js';
import { type Margins, type PlannedLifts, RepairPlan } from './repair-plan.js';
import { setFormat } from './upgrade.js';

/** Time for running processes to notice a loss, and again for them to see a new fence and record what they remember. */
const NOTICE_MS = 4000;
/** A repair that follows another this closely, with no new fence, is likely to be for the same loss. */
const REPEAT_MS = 3_600_000;

export interface RepairOptions extends Margins {
  dryRun?: boolean;
  /** Called before anything is lifted, if the store seems to be repaired already. It may throw to stop the repair. */
  onRepeat?(repairedAgoMs: number): Promise<void>;
  /** The configuration's keys. One that the store lacks may have been made, and used, in the lost commits. */
  declared?: Map<string, () => Definition>;
}

export interface RepairReport extends PlannedLifts {
  /** False where a witness made it needless. */
  lifted: boolean;
  fenced: string[];
  /** Keys whose record some database had lost, or lost a change to. */
  keys: string[];
  /** Declared keys that nobody remembered. Those with a scrambled `{seq}` are made retired, as their secret is lost. */
  created: { key: string; retired: boolean }[];
  /** Keys that were lost and made again, to print other IDs. The older is kept, but retired. */
  madeTwice: string[];
  /** Node numbers whose horizon had fallen back. */
  nodes: number[];
  /** Whether a migration away from these databases has begun. */
  migrating: boolean;
}

/**
 * Lifts every counter past all that is stored or remembered, plus a margin, and opens the fences. With a witness that is
 * needed only if both of a pair lost commits, which a fence shows, or else the operator by giving a margin.
 */
export async function repair(
  configured: Configured,
  options: RepairOptions,
  environment: Environment,
): Promise<RepairReport> {
  const generation = await findGeneration(configured);
  // A repair writes keys, which no reader of format 1 may see.
  if (!options.dryRun) await raiseOldFormats(generation);
  const stamps = await waitForProcesses(generation, environment.host);
  const hasMargin = options.margin !== undefined || Boolean(options.keyMargins?.size);
  if (generation.geometry.witness && !hasMargin && !stamps.some(({ stamp }) => isFenced(stamp))) {
    const nothing = {
      fenced: [],
      counters: [],
      unlisted: 0,
      baselines: [],
      needMargin: [],
      keys: [],
      created: [],
      madeTwice: [],
      nodes: [],
    };
    return { lifted: false, ...nothing, migrating: isMigrating(stamps) };
  }

  const agoMs = Math.max(...stamps.map(repairedAgoMs));
  if (agoMs < REPEAT_MS) await options.onRepeat?.(agoMs);

  const inventory = await Inventory.take(generation);
  return new Repair(stamps, generation.geometry, inventory, environment).run(options);
}

/** Infinite if the database is fenced, or was restored to before any repair. */
function repairedAgoMs({ database, stamp }: Stamped): number {
  if (isFenced(stamp) || stamp.repairedAtMs === undefined) return Number.POSITIVE_INFINITY;
  return Math.max(0, database.nowMs() - stamp.repairedAtMs);
}

/** A process that noticed the loss only after the repair would fence the store again. Returns the stamps. */
async function waitForProcesses(generation: Generation, host: Host): Promise<Stamped[]> {
  let stamps = await readUnsealed(generation);
  if (stamps.some(({ stamp }) => !isFenced(stamp))) {
    await sleep(host, NOTICE_MS);
    stamps = await readUnsealed(generation);
  }

  const fenceAges = stamps.map(({ database, stamp }) => Math.max(0, database.nowMs() - (stamp.fencedAtMs ?? 0)));
  await sleep(host, Math.max(0, NOTICE_MS - Math.min(...fenceAges)));
  return stamps;
}

async function raiseOldFormats(generation: Generation): Promise<void> {
  for (const { database, stamp } of await readStamps(generation)) {
    if (!stamp.movedTo) await setFormat(database, generation.geometry, OLDEST_FORMAT_IN_USE);
  }
}

/** Once every seal stands there is nothing left to repair here. */
async function readUnsealed(generation: Generation): Promise<Stamped[]> {
  const stamps = await readStamps(generation);
  const { database, stamp: first } = stamps[0] as Stamped;
  if (stamps.every(({ stamp }) => stamp.state === 'moved' && !isFenced(stamp))) throw moved(database.label, first);
  return stamps;
}

const isMigrating = (stamps: Stamped[]): boolean => stamps.some(({ stamp }) => stamp.movedTo);

function interrupted(): MintError {
  return new MintError('STORE_UNAVAILABLE', 'The store changed while it was being repaired. Run this repair again.');
}

/** Every write is guarded by the stamps as they were before the inventory, and they change last. */
class Repair {
  readonly #stamps: Stamped[];
  readonly #geometry: Geometry;
  readonly #inventory: Inventory;
  readonly #environment: Environment;

  constructor(stamps: Stamped[], geometry: Geometry, inventory: Inventory, environment: Environment) {
    this.#stamps = stamps;
    this.#geometry = geometry;
    this.#inventory = inventory;
    this.#environment = environment;
  }

  async run(options: RepairOptions): Promise<RepairReport> {
    const nowMs = Math.floor(Math.max(...this.#stamps.map(({ database }) => database.nowMs())));
    const madeTwice = this.#retireMadeTwice();
    const lost = this.#inventory.lostKeys();
    const created = this.#addDeclared(options.declared ?? new Map(), nowMs);
    const plan = new RepairPlan(this.#inventory, options, nowMs, this.#environment.storeFlags);
    if (!options.dryRun) plan.requireMargins();
    let allAnchored = true;
    for await (const page of this.#counters('all')) {
      for (const counter of page) plan.add(counter);
      allAnchored &&= page.every(({ isAnchored }) => isAnchored);
    }
    const fallen = this.#fallenHorizons();

    if (!options.dryRun) {
      await this.#spreadDecisions();
      await this.#liftCounters(plan, allAnchored);
      await this.#writeBaselines(plan.baselines);
      await this.#spreadKeys([...lost, ...created]);
      for (const [node, horizonMs] of fallen) await this.#park(node, horizonMs);
      await this.#openFences();
    }

    return {
      lifted: true,
      fenced: this.#stamps.filter(({ stamp }) => isFenced(stamp)).map(({ database }) => database.label),
      ...plan.report,
      counters: plan.report.counters.toSorted((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key))),
      keys: lost.map(({ name }) => name),
      created: created.map(({ name, retired }) => ({ key: name, retired })),
      madeTwice,
      nodes: fallen.map(([node]) => node),
      migrating: isMigrating(this.#stamps),
    };
  }

  #counters(which: 'all' | 'anchored'): AsyncGenerator<TalliedCounter[]> {
    return this.#inventory.others(this.#stamps, this.#environment, which);
  }

  /** A lift gives a counter new rows, and no counter may get its margin twice. So each is lifted where its anchor is met. */
  async #liftCounters(plan: RepairPlan, allAnchored: boolean): Promise<void> {
    const lifter = new Lifter(this.#stamps, this.#geometry);
    await lifter.lift(plan.roots);

    for await (const page of allAnchored ? [] : this.#counters('all')) {
      await lifter.anchor(page.filter(({ isAnchored }) => !isAnchored));
      if (lifter.wasRefused) throw interrupted();
    }
    for await (const page of this.#counters('anchored')) {
      await lifter.lift(page.map((counter) => plan.withMargin(counter)));
      if (lifter.wasRefused) throw interrupted();
    }
    if (lifter.wasRefused) throw interrupted();
  }

  /** A restored database may have lost a decision to forget. Processes read it again when the repair changes the stamps. */
  async #spreadDecisions(): Promise<void> {
    const databases = this.#stamps.map(({ database }) => database);
    for await (const page of allDecisions(databases, this.#geometry)) {
      const writes = page.flatMap(({ lacking }) => lacking);
      await Promise.all(
        writes.map(({ database, write }) => this.#put(this.#stamps[Number(database.index)] as Stamped, write)),
      );
    }
  }

  /**
   * With another format or secret, the second key's IDs may lie anywhere among those that the first has yet to give, so
   * no margin helps. Nor can we know that it gave none, as its users may have stopped. Returns the keys' names.
   */
  #retireMadeTwice(): string[] {
    const madeTwice = this.#inventory.madeTwice();
    for (const record of madeTwice.filter(({ retired }) => !retired)) {
      this.#inventory.keys.set(foldName(record.name), { ...record, retired: true, revision: record.revision + 1 });
    }
    return madeTwice.map(({ name }) => name);
  }

  /** Left to the next start, such a key would be made with no margin. */
  #addDeclared(declared: Map<string, () => Definition>, nowMs: number): KeyRecord[] {
    const { keys } = this.#inventory;
    const created: KeyRecord[] = [];
    for (const [name, define] of declared) {
      if (keys.has(foldName(name))) continue;
      const definition = define();
      const record = {
        ...newKeyRecord(name, definition, this.#environment.host, nowMs),
        revision: 1,
        retired: isScrambled(definition),
      };
      keys.set(foldName(name), record);
      created.push(record);
    }
    return created;
  }

  /** A horizon that has passed protects nothing, and may have been lowered by a clean stop. */
  #fallenHorizons(): [node: number, horizonMs: number][] {
    const { nodes, rememberedHorizons } = this.#inventory;
    return [...rememberedHorizons].filter(([node, horizonMs]) => {
      const { database } = this.#homeOf(node);
      return horizonMs > Math.max(nodes.get(node)?.horizonMs ?? 0, database.nowMs());
    });
  }

  /** A rival repair may have written a higher one. */
  async #writeBaselines(baselines: Map<string, Baseline>): Promise<void> {
    const section = sectionOf(this.#geometry, 'baselines');
    for (const stamped of this.#stamps) {
      await inParallel(baselines, ROWS_AT_ONCE, async ([name, baseline]) => {
        const stored = await stamped.database.batches.get(section, name);
        const body = JSON.stringify(higherBaseline(baseline, stored && parseBaseline(stored)));
        await this.#put(stamped, { section, name, body, version: stored?.version ?? 0 });
      });
    }
  }

  #spreadKeys(records: KeyRecord[]): Promise<void> {
    return spreadInOrder(this.#stamps, {
      write: (stamped, complete) =>
        inParallel(records, ROWS_AT_ONCE, (record) => this.#writeKey(stamped, { ...record, complete })),
      announce: (stamped) => {
        const body = this.#environment.host.token(8);
        return this.#put(stamped, { section: CLUSTER_SECTION, name: ANNOUNCEMENT, body, version: 'any' });
      },
    });
  }

  async #writeKey(stamped: Stamped, record: KeyRecord): Promise<void> {
    const [section, name] = [sectionOf(this.#geometry, 'keys'), foldName(record.name)];
    const stored = await stamped.database.batches.get(section, name);
    const copy = stored && parseKey(stored);

    if (copy?.id === record.id && rankOf(copy) >= rankOf(record)) return;
    await this.#put(stamped, { section, name, body: JSON.stringify(record), version: stored?.version ?? 0 });
  }

  /** Takes a number from whoever has it, until the horizon that its last holder remembers. */
  async #park(node: number, horizonMs: number): Promise<void> {
    const home = this.#homeOf(node);
    const body = JSON.stringify({ ...UNHELD, horizonMs, renewedAtMs: Math.floor(home.database.nowMs()) });
    const version = this.#inventory.nodes.get(node)?.version ?? 0;
    await this.#put(home, { section: sectionOf(this.#geometry, 'nodes'), name: `${node}`, body, version });
  }

  /** A seal or an upgrade that any database has goes on all, as the others may have lost it. */
  async #openFences(): Promise<void> {
    const format = formatToWrite(this.#stamps);
    const movedTo = this.#stamps.find(({ stamp }) => stamp.movedTo)?.stamp.movedTo;
    const state = movedTo ? 'moved' : 'open';
    // One for all, so that a server can tell clients of this repair without having reached every database.
    const repair = this.#environment.host.token(6);

    for (const { database, stamp, version } of this.#stamps) {
      const changes = {
        format,
        state,
        movedTo,
        repair,
        repairedAtMs: Math.floor(database.nowMs()),
        fencedAtMs: undefined,
      } as const;
      if (!(await database.putStamp({ ...stamp, ...changes }, version))) throw interrupted();
    }
  }

  #homeOf(node: number): Stamped {
    return this.#stamps[indexOfNode(this.#geometry, node)] as Stamped;
  }

  async #put({ database, guard }: Stamped, write: RecordWrite): Promise<void> {
    if (!(await database.batches.put(write, guard))) throw interrupted();
  }
}
