import { idsPerSecond, resolveLayout } from '../../src/core/layout.js';
import type { SyncIdGenerator } from '../../src/core/types/api.js';
import type { Run } from '../checker/history.js';
import type { Fleet, Minting } from './fleet.js';
import type { Judge, Outcome, Values } from './judge.js';
import { counterOf } from './places.js';
import type { CounterPick, Plan, PlannedKey } from './plan.js';
import type { World } from './world.js';

type Given = Pick<Outcome, 'texts' | 'values'>;

/** The application: it asks for IDs in every way that the engine offers. */
export class Callers {
  /** Calls that have not ended. */
  readonly waiting = new Set<Outcome>();
  /** The errors that calls have met, as `CODE key`. */
  readonly refusals = new Set<string>();
  readonly #world: World;
  readonly #plan: Plan;
  readonly #judge: Judge;
  /** Clients that mint from ranges, and move between processes: the last ID that each was given of each key. */
  readonly #clients = new Map<string, { after: bigint | undefined; busy: Minting | undefined }>();

  constructor(world: World, plan: Plan, judge: Judge) {
    this.#world = world;
    this.#plan = plan;
    this.#judge = judge;
  }

  /** Makes calls for as long as the process lives: alone, in bursts and in tight loops. */
  async drive(minting: Minting): Promise<void> {
    const world = this.#world;
    const { random } = world;
    const generators = new Map<PlannedKey, SyncIdGenerator<never>>();
    const paceMs = random.spread(1000, 5000);
    for (;;) {
      await minting.process.sleep(world.calm ? random.integer(1000, 6000) : random.spread(10, paceMs));
      if (world.idle) continue;
      const key = random.pick(this.#plan.keys);
      const loop = async (calls: number) => {
        for (let n = 0; n < calls; n++) if (await this.#any(minting, key, generators)) return;
      };
      const [callers, calls] = world.calm ? [1, 1] : [random.pick([1, 1, 1, 1, 3]), random.pick([1, 1, 1, 1, 3])];
      for (let n = 0; n < callers; n++) void loop(calls);
    }
  }

  /** Now and then all processes ask for one key at once, so that their writes cross between a lane and its witness. */
  async crowd(fleet: Fleet): Promise<void> {
    const world = this.#world;
    const { random } = world;
    const { keys, network } = this.#plan;
    for (await world.sleep(random.spread(50, 1000)); !world.calm; await world.sleep(random.spread(200, 4000))) {
      const key = random.pick(keys);
      for (const minting of fleet.live)
        minting.process.deliver(network.latencyMs * random.next(), () => void this.#any(minting, key, new Map()));
    }
  }

  /** Resolves to the error, if there is one. */
  next(minting: Minting, key: PlannedKey, pick = this.#pickFor(key)): Promise<unknown> {
    return this.#call({ minting, key, pick }, async () =>
      given(key, pick.scope, [await minting.engine.next(key.name, pick)]),
    );
  }

  take(minting: Minting, key: PlannedKey, count: number): Promise<unknown> {
    const scope = this.scopeFor(key);
    return this.#call({ minting, key, pick: { scope } }, async () =>
      given(key, scope, await minting.engine.take(key.name, count, { scope })),
    );
  }

  scopeFor({ scopes }: PlannedKey): string | undefined {
    return scopes && this.#world.random.pick(scopes);
  }

  #pickFor(key: PlannedKey): CounterPick {
    return { params: this.#world.random.pick(key.params), scope: this.scopeFor(key) };
  }

  #any(minting: Minting, key: PlannedKey, generators): Promise<unknown> {
    const { random } = this.#world;
    const { engine } = minting;
    const { kind, strict, layout, step, maxStep, pattern } = key.definition;
    const as =
      kind === 'template' || kind === 'custom' ? 'string' : random.pick(['string', 'bigint', 'number'] as const);
    const pick = this.#pickFor(key);
    const { params, scope } = pick;
    const allowed = as === 'number' ? ['NOT_SAFE_INTEGER'] : [];
    const most = layout ? Math.max(1, idsPerSecond(resolveLayout(layout as never))) : pattern ? 12 : 3 * step + 5;
    const count = Math.floor(random.spread(1, Math.min(most, pattern?.includes('scrambled') ? 2 : 25) + 1));
    const call = (work: () => Promise<Given>) => this.#call({ minting, key, pick, allowed }, work);
    // A run can reserve more than it uses, and a rival can bar the hand-back, with a witness or without.
    const leavesNoGap = strict && this.#plan.nothingFails;
    switch (random.integer(0, kind === 'sequence' && !leavesNoGap && minting.background ? 5 : 3)) {
      case 0:
        return this.next(minting, key);
      case 1:
        return call(async () => given(key, scope, await engine.take(key.name, count, { as, params, scope })));
      case 2:
        return call(async () => given(key, scope, [await engine.next(key.name, { as, params, scope })]));
      case 3: {
        const name = `${key.name} ${scope}`;
        const generator = generators.get(name);
        if (!generator) {
          const format = as === 'number' ? 'bigint' : as;
          const canHold = minting.background && !strict && kind !== 'snowflake';
          const hold =
            this.#plan.holds && canHold ? Math.min(count, maxStep ?? count, key.small ? 2 : count) : undefined;
          const options = { as: format, params, scope, hold };
          if (hold) this.#world.count('hold');
          // An update may have lowered maxStep.
          if (hold && this.#plan.changes.includes('update')) allowed.push('INVALID_ARGUMENT');
          return call(async () => void generators.set(name, await engine.generator(key.name, options)));
        }
        return call(async () => {
          const ids = [];
          for (
            let id = generator.tryNext();
            id !== undefined;
            id = ids.length < count ? generator.tryNext() : undefined
          )
            ids.push(id);
          return given(key, scope, ids);
        });
      }
      case 4:
        return call(async () => {
          const wanted = Math.min(count, step, maxStep ?? count);
          const { first, last } = await engine.run(key.name, wanted, scope);
          if (last - first + 1n !== BigInt(wanted))
            this.#world.fail('bounds', `${first}..${last} is not ${wanted} IDs`);
          return { values: [{ scope: counterOf('', scope), runs: [[first, last]] }] };
        });
      default:
        return strict ? this.next(minting, key) : this.#ranges(minting, key, Math.ceil(count * random.spread(1, 20)));
    }
  }

  async #ranges(minting: Minting, key: PlannedKey, count: number): Promise<void> {
    const scope = this.scopeFor(key);
    const name = `client ${this.#world.random.integer(1, 2)} of ${counterOf(key.name, scope)}`;
    const client = this.#clients.get(name) ?? { after: undefined, busy: undefined };
    this.#clients.set(name, client);
    if (client.busy?.process.alive) return;
    client.busy = minting;
    // A client may come from the other side of a migration or a restore, with an `after` that this side never gave.
    const allowed = this.#plan.migration || this.#plan.restore ? ['INVALID_ARGUMENT'] : [];
    await this.#call({ minting, key, pick: { scope }, client: name, allowed }, async () => {
      const { ranges } = await minting.engine.ranges(key.name, count, client.after, 1, { scope });
      if (minting.process.alive) client.after = ranges.at(-1).last;
      return { values: [{ scope: counterOf('', scope), runs: ranges.map(({ first, last }): Run => [first, last]) }] };
    });
    client.busy = undefined;
  }

  async #call({ minting, key, pick, client, allowed }: Partial<Outcome>, work: () => Promise<Given>): Promise<unknown> {
    const outcome: Outcome = { minting, key, pick, client, allowed, calledAtMs: this.#world.stamp() };
    if (!minting.process.alive) return undefined;
    this.waiting.add(outcome);
    try {
      Object.assign(outcome, await work());
    } catch (error) {
      outcome.error = error;
      this.refusals.add(`${error.code} ${key.name}`);
    }
    this.waiting.delete(outcome);
    if (minting.process.alive) this.#judge.record(outcome);
    return outcome.error;
  }
}

/** Reads the counter's name and value out of each ID, by the form that the plan gave it. */
function given(
  { definition: { kind, pattern } }: PlannedKey,
  scope: string | undefined,
  ids: (string | number | bigint)[],
): Given {
  if (kind === 'sequence' || kind === 'snowflake')
    return { values: [{ scope: counterOf('', scope), runs: ids.map((id): Run => [BigInt(id), BigInt(id)]) }] };
  const texts = ids.map((id) => counterOf(`${id}`, scope));
  if (pattern?.includes('scrambled')) return { texts };
  const values: Values[] = [];
  for (const id of ids) {
    const [printed, , value] = `${id}`.toLowerCase().split('|');
    const counter = counterOf(printed, scope);
    if (values.at(-1)?.scope !== counter) values.push({ scope: counter, runs: [] });
    values.at(-1).runs.push([BigInt(value), BigInt(value)]);
  }
  return { texts, values };
}
