import { openWithLedger } from '../../src/engine/open.js';
import type { Callers } from './callers.js';
import type { SimulatedDatabase } from './database.js';
import type { Minting } from './fleet.js';
import { REACH_MS } from './judge.js';
import type { Stage } from './operations.js';
import { fieldsOf, hasManyCounters, keyOfRow, rowNameOf } from './places.js';
import { type CounterPick, type PlannedKey, strategies } from './plan.js';

const NEW_YEAR = '2027-01-01';
const MOST_FORGETS = 3;
const MOST_TRIES = 6;
const RECOVERY_MS = 45_000;

/** One decision to forget, from the moment when it is first asked for. */
interface Forget {
  key: PlannedKey;
  scope?: string;
  shop?: string;
  before?: string;
  /** A call that picks one of its counters. */
  pick: CounterPick;
  acknowledged?: { atMs: number; by: Minting; generation: number; databases: SimulatedDatabase[] };
}

/** What a call or a row's name tells of its counter. */
interface Fields {
  scope?: string;
  shop?: string;
  isOfOldYear: boolean;
}

/**
 * An operator who forgets counters under load, and runs the command again if it fails or is killed. Once it is
 * acknowledged, a database that has lost no commits may never hold a row of those counters.
 */
export class Forgets {
  readonly #stage: Stage;
  readonly #callers: Callers;
  readonly #all: Forget[] = [];
  readonly #running: Promise<void>[] = [];
  #isSettled = false;

  constructor(stage: Stage, callers: Callers) {
    const { fleet, judge } = stage;
    this.#stage = stage;
    this.#callers = callers;

    judge.mayPickForgotten = (key, { scope, params }) => {
      // A call with no date goes by a clock, which may still be in the old year.
      const fields = { scope, shop: params?.shop?.toLowerCase(), isOfOldYear: params?.date !== NEW_YEAR };
      return this.#all.some((forget) => forget.key === key && covers(forget, fields));
    };
    judge.mayBeForgotten = (key, counter) => this.#covering(key.name, counter).length > 0;
    judge.rules.add((outcome, counter) => {
      const { key, minting, calledAtMs } = outcome;
      const binds = ({ acknowledged: done }: Forget) =>
        done &&
        calledAtMs > done.atMs &&
        generationOf(minting) >= done.generation &&
        (minting === done.by || key.definition.strict || judge.hasReached(outcome, done.atMs));
      return (
        !this.#mayBeUndone() && this.#covering(key.name, rowNameOf(key, counter)).some(binds) && 'though forgotten'
      );
    });

    fleet.watch(({ database, process, method, args: [row, , guard], result }) => {
      if (method === 'remove') this.#raceRemoval(row);
      if (method !== 'reserve' || typeof result !== 'object') return;
      // A migration's early copy knows of no decision. It must have removed such rows by the time that it opens a target.
      if (process.name.startsWith('migrate') && JSON.parse(guard.body).filling === 'early') return;
      for (const forget of this.#covering(keyOfRow(row), row.counter)) this.#refuseRow(forget, database, row);
      if (process.name.startsWith('repair') && stage.world.random.chance(0.05)) this.#begin();
    });

    fleet.onTargetOpened(() => {
      for (const database of fleet.databases) {
        for (const row of database.rows().filter(({ generation }) => generation === 2))
          for (const forget of this.#covering(keyOfRow(row), row.counter)) this.#refuseRow(forget, database, row);
      }
    });
  }

  async run(migrated: Promise<void> | undefined): Promise<void> {
    const { world, plan } = this.#stage;
    for (let left = world.random.integer(0, MOST_FORGETS); left > 0; left--) {
      await world.sleep(0.5 * plan.loadMs * world.random.next());
      this.#begin();
    }

    if (!migrated) return;
    await migrated;
    this.#begin();
  }

  /** For when all is calm and any migration is over. Every process must then refuse each forgotten counter. */
  async settle(): Promise<void> {
    const { world, fleet } = this.#stage;
    this.#isSettled = true;
    await Promise.all(this.#running);

    const done = this.#all.filter(({ acknowledged }) => acknowledged);
    if (done.length === 0 || this.#mayBeUndone()) return;
    await world.sleep(REACH_MS);
    await Promise.all(
      fleet.current().flatMap((minting) => done.map((forget) => this.#requireRefusal(minting, forget))),
    );
  }

  #begin(): void {
    const { world, plan, fleet } = this.#stage;
    if (this.#isSettled || this.#running.length > MOST_FORGETS || fleet.opened.length === 0) return;
    const { random } = world;
    const key = random.pick(plan.keys.filter(hasManyCounters));
    const params = random.pick(key.params);
    const scope = this.#callers.scopeFor(key);

    const hasYear = key.definition.pattern?.includes('{date:yy');
    const possible = Object.entries({ scope, shop: params?.shop?.toLowerCase(), before: hasYear && NEW_YEAR });
    const chosen = random.shuffled(possible.filter(([, value]) => value)).slice(0, random.pick([1, 1, 2, 3]));
    const pick = { scope, params: hasYear ? { ...params, date: '2026-12-31' } : params };
    const forget = { key, pick, ...Object.fromEntries(chosen) };
    this.#running.push(this.#insist(forget));
  }

  async #insist(forget: Forget): Promise<void> {
    const { world, fleet } = this.#stage;
    // So that there are rows to remove, and processes that hold IDs of them.
    await Promise.all([...fleet.live].map((one) => Promise.race([this.#call(one, forget), one.process.death])));
    this.#all.push(forget);

    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const minting = world.random.pick(fleet.current()) ?? (await this.#openOwn());
      const isDone = minting && (await Promise.race([this.#try(minting, forget), minting.process.death]));
      if (minting && !fleet.opened.includes(minting)) minting.process.kill();
      if (isDone) {
        if (tries > 0) world.count('forget run again');
        return this.#acknowledge(minting, forget);
      }
      await world.sleep(world.random.spread(100, 3000));
    }
  }

  /** As the command line does, for when no process is running on today's databases. */
  async #openOwn(): Promise<Minting | undefined> {
    const { plan, fleet, judge } = this.#stage;
    const { shape } = fleet;
    const process = fleet.spawn('forget');
    const opening = openWithLedger(
      { ...fleet.options(shape), next: plan.migration && fleet.next(), strategies },
      fleet.platform(process),
    );
    const opened = await Promise.race([
      opening.catch((error) => void judge.codeOf(error, process.name, ['STORE_MOVED'])),
      process.death,
    ]);
    if (!opened) return void process.kill();
    return fleet.minting(process, opened, shape, { node: undefined, background: true });
  }

  async #try(minting: Minting, forget: Forget): Promise<boolean> {
    const { world, plan, judge } = this.#stage;
    const { random } = world;
    const { process, engine } = minting;
    const { key, scope, shop, before } = forget;
    const which = { ...(scope && { scope }), ...(shop && { params: { shop } }), ...(before && { before }) };

    await process.sleep(0);
    world.note('forget', `${key.name} ${JSON.stringify(which)}, by ${process.name}`);
    if (plan.faults.includes('crash') && random.chance(0.4)) process.callsToLive = random.integer(1, 50);
    if (plan.faults.includes('pause')) this.#pauseInMidCall(minting, forget);
    try {
      await engine.keys.forget(key.name, which);
      return process.alive;
    } catch (error) {
      const isTooEarly = /needs store format/.test(error.message)
        ? plan.format < 3
        : /still to come/.test(error.message);
      judge.codeOf(error, process.name, [...judge.allowedFor(minting), isTooEarly && 'INVALID_ARGUMENT']);
      return false;
    }
  }

  /** Another process stops somewhere in a call for the counter, and may wake when the rows are gone. */
  #pauseInMidCall(forgetter: Minting, forget: Forget): void {
    const { world, plan, fleet } = this.#stage;
    const { random } = world;
    const other = random.pick([...fleet.live].filter((one) => one !== forgetter));
    if (!other) return;

    void this.#call(other, forget);
    world.after(4 * plan.network.latencyMs * random.next(), () => {
      if (world.calm) return;
      world.note('pause beside a forget', other.process.name);
      other.process.pause(Math.min(random.spread(200, 4000), world.calmAtMs - world.nowMs), false);
    });
  }

  /** The moment after a removal is when a write in ignorance would do harm. */
  #raceRemoval(row): void {
    const { world, fleet } = this.#stage;
    const [forget] = this.#covering(keyOfRow(row), row.counter);
    if (!forget) world.fail('forgotten', `the row ${row.counter} of ${row.key} was removed, unasked`);
    else for (const minting of fleet.live) if (world.random.chance(0.3)) void this.#call(minting, forget);
  }

  #acknowledge(by: Minting, forget: Forget): void {
    const { world, fleet } = this.#stage;
    const databases = fleet.databasesOf(by);
    forget.acknowledged = { atMs: world.stamp(), by, generation: generationOf(by), databases };
    world.trace?.('** forget is acknowledged');
    for (const field of ['scope', 'shop', 'before']) if (forget[field]) world.count(`forgotten by ${field}`);

    for (const database of databases) {
      for (const row of database.rows().filter(({ generation }) => generation <= generationOf(by)))
        if (this.#covering(keyOfRow(row), row.counter).includes(forget)) this.#refuseRow(forget, database, row);
    }
    for (const minting of fleet.live) void this.#call(minting, forget);
  }

  #refuseRow({ acknowledged: done }: Forget, database: SimulatedDatabase, { key, counter, generation }): void {
    if (!done || database.hasLost) return;
    const isBound = generation > done.generation ? !this.#mayBeUndone() : done.databases.includes(database);
    if (!isBound) return;
    this.#stage.world.fail('forgotten', `${database.url} has a row ${counter} of ${key} in generation ${generation}`);
  }

  async #requireRefusal(minting: Minting, forget: Forget): Promise<void> {
    const { world, fleet } = this.#stage;
    const { node } = minting;
    let hadRival = false;
    for (const untilMs = world.nowMs + RECOVERY_MS; world.nowMs < untilMs; await world.sleep(1000)) {
      const error = await Promise.race([this.#call(minting, forget), minting.process.death]);
      if (error?.code === 'KEY_RETIRED') world.count('call for a forgotten counter');
      // The judge has seen to an ID, and to any other error.
      if (error?.code !== 'STORE_UNAVAILABLE') return;
      hadRival ||= [...fleet.live].some(
        (other) => other !== minting && (other.ledger.lease.window?.node ?? -1) === node,
      );
    }

    // A call that prints a fixed node number waits for that first, which another process may keep.
    if (hadRival) return;
    world.fail('progress', `${minting.process.name} never says that a counter of ${forget.key.name} is forgotten`);
  }

  async #call(minting: Minting, { key, pick }: Forget) {
    await minting.process.sleep(0);
    return this.#stage.world.idle ? undefined : this.#callers.next(minting, key, pick);
  }

  #covering(name: string, counter: string): Forget[] {
    return this.#all.filter(
      (forget) => forget.key.name === name && counter !== '' && covers(forget, fieldsOf(forget.key, counter)),
    );
  }

  /** Only a restore with no witness may. */
  #mayBeUndone(): boolean {
    const { plan, fleet } = this.#stage;
    return plan.restore && fleet.databases.some(({ hasLost }) => hasLost);
  }
}

const generationOf = ({ ledger }: Minting): number => ledger.cluster.geometry.generation;

function covers({ scope, shop, before }: Forget, fields: Fields): boolean {
  return (!scope || scope === fields.scope) && (!shop || shop === fields.shop) && (!before || fields.isOfOldYear);
}
