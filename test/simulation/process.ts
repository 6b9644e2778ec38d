import type { Host } from '../../src/runtime/host.js';
import type { World } from './world.js';

/** More turns of the event loop than this within 100 ms are a busy wait. */
const MOST_TURNS = 500;

/** One life of one process: its clocks and its event loop, which can stall or stop for good. */
export class SimulatedProcess implements Host {
  readonly name: string;
  readonly startedAtMs: number;
  readonly pauses: [number, number][] = [];
  alive = true;
  endedAtMs = 0;
  wallOffsetMs: number;
  /** It is killed just after sending this many more store calls. */
  callsToLive = Number.POSITIVE_INFINITY;
  /** Resolves when it is killed. */
  readonly death: Promise<void>;
  readonly #world: World;
  readonly #speed: number;
  #die = () => {};
  #monotonicOffsetMs: number;
  #pausedUntilMs = 0;
  #turns = { sinceMs: 0, count: 0 };

  constructor(world: World, name: string, wallOffsetMs: number, speed = 1) {
    this.#world = world;
    this.name = name;
    this.startedAtMs = world.stamp();
    this.wallOffsetMs = wallOffsetMs;
    this.#speed = speed;
    this.#monotonicOffsetMs = world.random.next() * 1000 - world.nowMs * speed;
    this.death = new Promise((resolve) => {
      this.#die = resolve;
    });
  }

  kill(): void {
    if (this.alive) this.endedAtMs = this.#world.nowMs;
    this.alive = false;
    this.#die();
  }

  /** A suspended machine's monotonic clock stands still, and a stopped process's does not. */
  pause(ms: number, suspended: boolean): void {
    const { nowMs } = this.#world;
    if (nowMs < this.#pausedUntilMs) return;
    this.#pausedUntilMs = nowMs + ms;
    this.pauses.push([nowMs, nowMs + ms]);
    if (suspended) this.#monotonicOffsetMs -= ms * this.#speed;
  }

  /** Runs `action` on this process's event loop, once `ms` of true time have passed and it is awake. */
  deliver(ms: number, action: () => void): () => void {
    const world = this.#world;
    const attempt = () => {
      if (!this.alive) return;
      // What came due during a pause runs in any order.
      if (world.nowMs < this.#pausedUntilMs)
        cancel = world.after(this.#pausedUntilMs - world.nowMs + world.random.next(), attempt);
      else action();
    };
    let cancel = world.after(ms, attempt);
    return () => cancel();
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.deliver(ms, resolve));
  }

  monotonicMs(): number {
    // Code takes time, and now and then enough to make the pacer step in.
    this.#world.nowMs += this.#world.random.chance(0.002) ? 5 : 0.001;
    return this.#monotonicMs();
  }

  wallMs(): number {
    return Math.floor(this.#world.nowMs * this.#speed + this.wallOffsetMs);
  }

  after(ms: number, action: () => void): () => void {
    const dueMs = this.#monotonicMs() + ms;
    const attempt = () => {
      const earlyMs = dueMs - this.#monotonicMs();
      if (earlyMs > 0.001) cancel = this.deliver(earlyMs / this.#speed, attempt);
      else action();
    };
    let cancel = this.deliver(Math.max(1, ms) / this.#speed, attempt);
    return () => cancel();
  }

  turn(): Promise<void> {
    const { nowMs } = this.#world;
    if (nowMs > this.#turns.sinceMs + 100) this.#turns = { sinceMs: nowMs, count: 0 };
    if (++this.#turns.count === MOST_TURNS) this.#world.fail('spin', `${this.name} waits by spinning its event loop`);
    return this.sleep(0.02);
  }

  random(): number {
    return this.#world.random.next();
  }

  token(bytes: number): string {
    let text = '';
    while (text.length < 2 * bytes) text += (2 ** 28 + Math.floor(this.random() * 2 ** 28)).toString(16).slice(1);
    return text.slice(0, 2 * bytes);
  }

  #monotonicMs(): number {
    return this.#world.nowMs * this.#speed + this.#monotonicOffsetMs;
  }
}
