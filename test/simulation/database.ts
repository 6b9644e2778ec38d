import { inspect } from 'node:util';
import type { Stamp } from '../../src/ledger/format/stamp.js';
import type { RecordWrite, Store, StoreOptions } from '../../src/ledger/store.js';
import { MemoryData, MemoryStore } from '../../src/stores/memory.js';
import type { SimulatedProcess } from './process.js';
import type { World } from './world.js';

export const CALL_FAULTS = [
  'lost request',
  'lost reply',
  'late reply',
  'write applied after its time-out',
  'commit that reports failure',
  'repeated request',
  'slow request',
] as const;

export interface Network {
  latencyMs: number;
  /** The share of calls that meet one of `faults`. */
  faultRate: number;
  faults: (typeof CALL_FAULTS)[number][];
}

/** Calls fail until then: all, or those to one table, or those of one process. */
export interface Outage {
  untilMs: number;
  hangs: boolean;
  table?: number;
  process?: SimulatedProcess;
}

const METHODS = ['prepare', 'get', 'list', 'put', 'reserve', 'handBack', 'counter', 'scan', 'diagnose'] as const;

/** A memory store with a clock of its own, at the far end of a faulty network. */
export class SimulatedDatabase {
  readonly url: string;
  readonly outages: Outage[] = [];
  clockOffsetMs: number;
  clockSpeed = 1;
  /** Whether anyone has tried to fence it. */
  wasFenced = false;
  /** Sees each record before it is written, and may change it. */
  onPut = (_write: RecordWrite): void => {};
  onNodeWritten = (_process: SimulatedProcess, _node: number, _record, _previous): void => {};
  readonly #world: World;
  readonly #network: Network;
  readonly #data = new MemoryData();
  readonly #store: MemoryStore;
  readonly #onLost = new Set<() => void>();

  constructor(world: World, url: string, network: Network, clockOffsetMs: number) {
    this.#world = world;
    this.url = url;
    this.#network = network;
    this.clockOffsetMs = clockOffsetMs;
    this.#store = new MemoryStore({ timeoutMs: 1 }, this.#data, () => this.nowMs());
  }

  nowMs(): number {
    return Math.floor(this.#world.nowMs * this.clockSpeed + this.clockOffsetMs);
  }

  stamp(generation: number): Stamp | undefined {
    return this.record('cluster', `stamp.${generation}`);
  }

  isFenced(generation: number): boolean {
    return this.stamp(generation).fencedAtMs !== undefined;
  }

  record(section: string, name: string) {
    const stored = this.#data.sections.get(section)?.get(name);
    return stored && JSON.parse(stored.body);
  }

  counter({ table, generation, key, scope }): bigint | undefined {
    return this.#data.counters.get(JSON.stringify([table, generation, key, scope]))?.value;
  }

  /** Takes a backup, and returns the function that restores it. */
  backUp(): () => void {
    const { sections, counters } = this.#data;
    const backup = { sections: structuredClone(sections), counters: new Map(counters) };
    return () => void Object.assign(this.#data, backup);
  }

  dropConnections(): void {
    for (const onLost of this.#onLost) onLost();
  }

  connect(process: SimulatedProcess, { timeoutMs, onLost = () => {} }: StoreOptions): Store {
    const waiting = new Set<(error: Error) => void>();
    const lose = () => void process.deliver(0, onLost);
    this.#onLost.add(lose);
    const call = (method: (typeof METHODS)[number], args) =>
      new Promise((resolve, reject) => {
        if (!this.#onLost.has(lose)) return reject(new Error('The store is closed.'));
        waiting.add(reject);
        this.#send(process, method, args, timeoutMs, (ms, error, result) =>
          process.deliver(ms, () => {
            waiting.delete(reject);
            if (!error) return resolve(result);
            onLost();
            reject(new Error(error));
          }),
        );
      });
    const close = async () => {
      this.#onLost.delete(lose);
      for (const reject of waiting) reject(new Error('The store is closed.'));
    };
    const store = { label: this.url, close };
    for (const method of METHODS) store[method] = (...args) => call(method, args);
    return store as Store;
  }

  #send(
    process: SimulatedProcess,
    method: (typeof METHODS)[number],
    args,
    timeoutMs: number,
    answer: (ms: number, error?: string, result?: unknown) => void,
  ): void {
    const world = this.#world;
    const { random } = world;
    const { latencyMs, faultRate, faults } = this.#network;
    if (!process.alive) return;
    this.wasFenced ||= method === 'put' && args[0].body.includes('"fencedAtMs"');
    if (method === 'put') this.onPut(args[0]);
    if (--process.callsToLive === 0 && !world.calm) {
      world.note('crash', `${process.name}, with a ${method} on its way`);
      process.kill();
    }
    const travelMs = () => latencyMs * (0.2 + random.next());
    const outage = this.outages.find(
      ({ untilMs, table, process: only = process }) =>
        world.nowMs < untilMs && only === process && (table === undefined || table === args[0]?.table),
    );
    if (outage) return void (outage.hangs ? answer(timeoutMs, 'timed out') : answer(travelMs(), 'refused'));
    const fault = !world.calm && faults.length > 0 && random.chance(faultRate) ? random.pick(faults) : undefined;
    if (fault) world.note(fault, `${process.name} ${method} at ${this.url}`);
    const apply = async () => {
      const isNode = method === 'put' && args[0].section.startsWith('nodes.');
      const previous = isNode && this.record(args[0].section, args[0].name);
      const result = await (this.#store[method] as (...args) => Promise<unknown>)(...args);
      if (isNode && result) this.onNodeWritten(process, Number(args[0].name), JSON.parse(args[0].body), previous);
      world.trace?.(`${process.name} ${this.url} ${method} ${brief(args.slice(0, 2))} -> ${brief(result)}`);
      return result;
    };
    if (fault === 'lost request' || fault === 'lost reply' || fault === 'write applied after its time-out')
      answer(random.chance(0.5) ? timeoutMs : travelMs(), 'connection lost');
    if (fault === 'lost request') return;
    if (fault === 'write applied after its time-out') return void world.after(timeoutMs * random.spread(1, 3), apply);
    world.after(fault === 'slow request' ? timeoutMs * random.next() : travelMs(), async () => {
      const replies = await Promise.all(fault === 'repeated request' ? [apply(), apply()] : [apply()]);
      if (fault === 'commit that reports failure') answer(travelMs(), 'commit failed');
      else if (fault === 'late reply') answer(timeoutMs * 1.3 * random.next(), undefined, replies[0]);
      else if (fault !== 'lost reply') answer(travelMs(), undefined, random.pick(replies));
    });
  }
}

export const brief = (value: unknown): string =>
  inspect(value, { depth: 5, breakLength: Number.POSITIVE_INFINITY, compact: true, maxArrayLength: 12 });
