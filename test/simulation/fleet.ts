import type { Engine } from '../../src/engine/engine.js';
import { openWithLedger, type Platform } from '../../src/engine/open.js';
import type { Geometry } from '../../src/ledger/format/geometry.js';
import type { Ledger } from '../../src/ledger/ledger.js';
import { type Applied, SimulatedDatabase } from './database.js';
import { databasesOf, type Plan, type Shape, START_MS, strategies } from './plan.js';
import { SimulatedProcess } from './process.js';
import type { World } from './world.js';

/** A process that has the library open. */
export interface Minting {
  process: SimulatedProcess;
  engine: Engine;
  ledger: Ledger;
  /** Where it takes the cluster to be, which changes if it follows a migration. */
  readonly shape: Shape;
  /** The geometry that the cluster was set up with. */
  first: Geometry;
  node: number | undefined;
  background: boolean;
  closing: boolean;
}

/** The databases and the processes of one run. A process that ends is replaced. */
export class Fleet {
  readonly databases: SimulatedDatabase[];
  /** Every process that was ever started. */
  readonly processes: SimulatedProcess[] = [];
  /** Every one of them that got the library open. */
  readonly opened: Minting[] = [];
  readonly live = new Set<Minting>();
  /** What a process that starts now is configured with. */
  shape: Shape;
  stopped = false;
  readonly #world: World;
  #first: Geometry;
  readonly #plan: Plan;
  readonly #watchers: ((applied: Applied) => void)[] = [];

  constructor(world: World, plan: Plan) {
    this.#world = world;
    this.#plan = plan;
    this.shape = plan.shape;
    this.databases = ['a', 'b', 'c', 'd'].map((name) => {
      const database = new SimulatedDatabase(world, `db:${name}`, plan.network, START_MS + this.#skew(8000));
      database.clockSpeed += this.#skew(0.05);
      database.onPut = (write) => this.#onPut(write);
      database.onApplied = (applied) => {
        for (const watcher of this.#watchers) watcher(applied);
      };
      return database;
    });
  }

  /** `watcher` sees every call that any database applies. */
  watch(watcher: (applied: Applied) => void): void {
    this.#watchers.push(watcher);
  }

  /** Runs `check` when a migration opens its first target, by when all must have been copied. */
  onTargetOpened(check: () => void): void {
    let wasOpened = false;
    this.watch(({ method, args: [write], result }) => {
      if (wasOpened || method !== 'put' || write.name !== 'stamp.2' || !result) return;
      wasOpened = JSON.parse(write.body).state === 'open';
      if (wasOpened) check();
    });
  }

  /** Those that it is configured with. */
  databasesOf({ ledger }: Minting): SimulatedDatabase[] {
    return this.databases.filter(({ url }) => ledger.cluster.databases.some(({ label }) => label === url));
  }

  spawn(name: string): SimulatedProcess {
    const numbered = `${name}#${this.processes.length}`;
    const process = new SimulatedProcess(this.#world, numbered, START_MS + this.#skew(1e7), 1 + this.#skew(0.05));
    this.processes.push(process);
    return process;
  }

  platform(process: SimulatedProcess): Platform {
    const openStore = async (url, options) => this.databases.find((one) => one.url === url).connect(process, options);
    return { host: process, hostName: process.name.split('#')[0], pid: this.processes.indexOf(process), openStore };
  }

  /** Each process lists the databases in an order of its own. */
  options({ databases, tables, witness }: Shape) {
    const store = this.#world.random.shuffled(databases).map((index) => this.databases[index].url);
    const witnessUrl = typeof witness === 'number' ? this.databases[witness].url : witness;
    return { store, tables, witness: witnessUrl, timeoutMs: this.#plan.timeoutMs };
  }

  /** The option that names the migration's targets. */
  next() {
    const { store, tables, witness = 'none' } = this.options(this.#plan.migration);
    return { store, tables, witness };
  }

  /** `configured` is the shape that it was started with. */
  minting(process: SimulatedProcess, { engine, ledger }, configured: Shape, { node, background }): Minting {
    const { shape, migration } = this.#plan;
    const targets =
      migration &&
      `${databasesOf(migration)
        .map((index) => this.databases[index].url)
        .sort()}`;
    return {
      ...{ process, engine, ledger, node, background, closing: false, first: this.#first },
      get shape() {
        // With the new databases out of reach, a configuration that came too early may join the old cluster.
        if (ledger.cluster.geometry.generation === 1) return shape;
        const isOnTargets = `${ledger.cluster.databases.map(({ label }) => label).sort()}` === targets;
        return isOnTargets && ledger.site.tables === migration.tables ? migration : configured;
      },
    };
  }

  /** Keeps one process running in `slot`. */
  async supervise(slot: number, onOpen: (minting: Minting) => void, onError: (error: unknown) => void): Promise<void> {
    const world = this.#world;
    const { random, trace } = world;
    const node = this.#plan.nodes[slot];
    const background = slot > 0 || !this.#plan.onDemand;
    const keys = Object.fromEntries(this.#plan.keys.map(({ name, definition }) => [name, definition]));
    for (await world.sleep(random.spread(0.1, 300)); !this.stopped; await world.sleep(random.spread(5, 1500))) {
      const { shape } = this;
      const process = this.spawn(`p${slot}`);
      const log = (fields, message) => trace?.(`${process.name} logs: ${message} ${JSON.stringify(fields)}`);
      const options = {
        ...this.options(shape),
        next: shape === this.#plan.shape && random.chance(this.#plan.foretold ?? 0) ? this.next() : undefined,
        node,
        background,
        strategies,
        // Some learn of the keys only when they are asked for one.
        keys: this.live.size > 0 && random.chance(0.3) && !this.#plan.restore ? undefined : keys,
        initialize: shape === this.#plan.shape,
        logger: { debug: log, info: log, warn: log, error: log },
      };
      if (this.#plan.faults.includes('crash') && random.chance(0.3)) process.callsToLive = random.integer(1, 60);
      const opened = await Promise.race([
        openWithLedger(options, this.platform(process)).catch(onError),
        process.death,
      ]);
      if (opened && process.alive) {
        const minting = this.minting(process, opened, shape, { node, background });
        this.opened.push(minting);
        this.live.add(minting);
        onOpen(minting);
        await process.death;
        this.live.delete(minting);
      }
      process.kill();
    }
  }

  /** Closes it at its next chance, whatever it is doing, and resolves once it has exited. */
  close(minting: Minting): Promise<void> {
    const { process, engine } = minting;
    process.deliver(0, async () => {
      minting.closing = true;
      await engine.close();
      // Anything that it still does after a close has time to show.
      await process.sleep(this.#world.random.spread(1, 500));
      process.kill();
    });
    return process.death;
  }

  /** The processes that take calls and know where the cluster is. */
  current(): Minting[] {
    return [...this.live].filter(({ process, closing, shape }) => process.alive && !closing && shape === this.shape);
  }

  #onPut(write): void {
    const isFirstStamp = write.name === 'stamp.1' && write.version === 0;
    if (isFirstStamp) this.#first = JSON.parse(write.body);
    if (isFirstStamp) write.body = write.body.replace('"format":3', `"format":${this.#plan.format}`);
  }

  #skew(most: number): number {
    return this.#plan.skewed ? most * (2 * this.#world.random.next() - 1) : 0;
  }
}
