import { readCount, refuseParams, requireText } from '../core/arguments.js';
import { hasCode, invalid, MintError, messageOf } from '../core/errors.js';
import { type SnowflakeDefinition, snowflakePatternOf } from '../core/keys/definition.js';
import { adviceOnReplacing } from '../core/keys/replacing.js';
import { encodeSnowflake, endMs, idsPerSecond, type Layout, resolveLayout } from '../core/layout.js';
import type { SnowflakePattern } from '../core/template/snowflake-pattern.js';
import type { Id, IdFormat, SyncIdGenerator } from '../core/types/api.js';
import { shared, sleep } from '../runtime/async.js';
import { published } from '../runtime/tracing.js';
import type { Context } from './context.js';
import { Cursor } from './cursor.js';
import type { Figures, Minter, NodeNeed, NodeSource, NodeWindow } from './minter.js';
import { cannotHold, notHeld, ON_DEMAND_ADVICE } from './not-held.js';
import { Queue, type Waiter } from './queue.js';
import { Rate } from './rate.js';
import { BORROW_MS } from './windows.js';

const RETRY_MS = 100;

interface Caller extends Waiter {
  /** Mints what it can, and returns true once it has all that it asked for. */
  serve(): boolean;
}

/**
 * A snowflake key.
 *
 * 1. A tick is used only if all of it lies inside the node's window, and only while that window is the current one.
 * 2. Each tick is later than the one before, whatever the node and the clock do.
 */
export class SnowflakeMinter implements Minter {
  readonly #definition: SnowflakeDefinition;
  readonly #layout: Layout;
  readonly #pattern: SnowflakePattern | undefined;
  readonly #context: Context;
  readonly #nodes: NodeSource;
  readonly #need: () => NodeNeed;
  /** Shared, so that callers who have given up leave no queue behind. */
  readonly #acquire = shared(() => this.#acquireWindow());
  readonly #cursor = new Cursor();
  readonly #rate = new Rate();
  readonly #queue: Queue<Caller>;
  #tick = -1;
  #tickEndMs = 0;
  #window: NodeWindow | undefined;
  /** After a tick could not be opened: how long until the clock allows it, or 0 if the window is the obstacle. */
  #earlyMs = 0;
  #halted: MintError | undefined;
  #failure: unknown;
  #driving = false;
  #waits = 0;

  constructor(
    key: string,
    definition: SnowflakeDefinition,
    runwaySeconds: () => number,
    context: Context,
    nodes: NodeSource,
  ) {
    const layout = resolveLayout(definition.layout);
    this.#definition = definition;
    this.#layout = layout;
    this.#pattern = snowflakePatternOf(definition);
    this.#context = context;
    this.#nodes = nodes;
    this.#need = () => ({
      key,
      nodes: 2 ** layout.nodeBits,
      runwaySeconds: runwaySeconds(),
      notBeforeMs: layout.epoch,
    });
    this.#queue = new Queue(context, () => this.#expire());
  }

  generator(as: IdFormat, params: unknown): SyncIdGenerator<Id> {
    refuseParams(this.#need().key, params);
    if (this.#pattern) requireText(this.#need().key, as);
    const tryNext = (): Id | undefined => (this.#queue.size === 0 && this.#ready() ? this.#read(as) : this.#miss());
    return {
      tryNext,
      nextSync: () => tryNext() ?? this.#notHeld(),
      next: () => this.#next(as),
      take: (count) => this.#take(count, as),
    };
  }

  async fill(): Promise<void> {
    if (this.#halted) throw this.#halted;
    await this.#acquire();
  }

  async hold(): Promise<void> {
    const rate = `nextSync() gives ${idsPerSecond(this.#layout)} a second with no hold`;
    throw cannotHold(this.#need().key, `is a snowflake, which makes IDs from the clock: ${rate}. Leave it out.`);
  }

  halt(error: MintError | undefined): void {
    this.#halted = error;
    this.#closeTick();
    if (error) this.#queue.rejectAll(error);
  }

  async release(): Promise<void> {}

  figures(): Figures {
    const { window } = this.#nodes;
    const { epoch } = this.#layout;
    const nowMs = this.#nodes.nowMs();
    return {
      held: 0,
      runwaySeconds: window && !this.#halted ? Math.max(0, window.horizonMs - nowMs) / 1000 : 0,
      rate: this.#rate.perSecond(this.#context.host.monotonicMs()),
      minted: this.#rate.total + this.#cursor.at,
      waits: this.#waits,
      waiting: this.#queue.size,
      used: Math.min(1, Math.max(0, nowMs - epoch) / (endMs(this.#layout) - epoch)),
    };
  }

  #acquireWindow(): Promise<void> {
    return this.#context.snapshots.onceCaughtUp(() => this.#nodes.acquire(this.#need()));
  }

  /** The process may have lost its node number, and have been given one that does not fit this key. */
  #miss(): undefined {
    if (this.#earlyMs === 0) this.#nodes.want(this.#need());
  }

  #notHeld(): never {
    const advice = this.#context.background ? `${this.#obstacle()} Try again, or use await next().` : ON_DEMAND_ADVICE;
    return notHeld(this.#need().key, advice);
  }

  #next(as: IdFormat): Promise<Id> {
    if (this.#queue.size === 0 && as !== 'number' && this.#inTick()) return Promise.resolve(this.#read(as));
    return this.#request(1, (resolve) => {
      if (!this.#ready()) return false;
      resolve(this.#read(as));
      return true;
    });
  }

  #take(count: number, as: IdFormat): Promise<Id[]> {
    const ids: Id[] = [];
    const most = Math.ceil((idsPerSecond(this.#layout) * (this.#context.timeoutMs + BORROW_MS)) / 1000);
    try {
      if (readCount(count) > most) {
        throw invalid(
          `count: this layout gives only ${most} IDs within timeoutMs, not ${count}. Ask for fewer at a time.`,
        );
      }
    } catch (error) {
      return Promise.reject(error);
    }
    return this.#request(count, (resolve) => {
      const cursor = this.#cursor;
      while (ids.length < count) {
        if (!this.#ready()) return false;
        while (cursor.at < cursor.end && ids.length < count) ids.push(this.#read(as));
      }
      resolve(ids);
      return true;
    });
  }

  #read(as: IdFormat): Id {
    return this.#pattern === undefined ? this.#cursor.read(as) : this.#pattern.print(this.#cursor.bigint());
  }

  #inTick(): boolean {
    const nodes = this.#nodes;
    return this.#cursor.at < this.#cursor.end && nodes.window === this.#window && nodes.nowMs() < this.#tickEndMs;
  }

  #ready(): boolean {
    return this.#inTick() || this.#openTick();
  }

  #openTick(): boolean {
    if (this.#halted) throw this.#halted;
    const layout = this.#layout;
    const { epoch, unitMs, nodeBits, sequenceBits } = layout;
    const { window } = this.#nodes;
    this.#earlyMs = 0;
    if (!window || window.node >= 2 ** nodeBits || this.#context.snapshots.isBehind) return false;
    const nowMs = this.#nodes.nowMs();
    const tick = Math.max(
      Math.floor((nowMs - epoch) / unitMs),
      Math.ceil((window.startMs - epoch) / unitMs),
      this.#tick + 1,
    );
    const startMs = epoch + tick * unitMs;
    if (startMs >= endMs(layout)) {
      const ended = new Date(endMs(layout)).toISOString();
      const advice = adviceOnReplacing(this.#definition);
      throw new MintError('EXHAUSTED', `The time bits of key "${this.#need().key}" end at ${ended}. ${advice}`);
    }
    // The clock comes first: the lease sees no need to renew for a tick that is too far ahead to borrow.
    this.#earlyMs = Math.max(0, startMs - BORROW_MS - nowMs);
    if (this.#earlyMs > 0) return false;
    if (startMs + unitMs > window.horizonMs) return false;
    // Starting every tick at 0 would crowd a quiet key's IDs into one bucket of `id mod n`.
    const overflowed = tick === this.#tick + 1 && this.#cursor.end > 0 && this.#cursor.at === this.#cursor.end;
    const sequence = overflowed ? 0 : Math.floor(this.#context.host.random() * 2 ** sequenceBits);
    this.#closeTick();
    this.#tick = tick;
    this.#tickEndMs = startMs + unitMs;
    this.#window = window;
    window.usedUntilMs = Math.max(window.usedUntilMs, this.#tickEndMs);
    const stride = layout.nodeLast ? 1n << BigInt(nodeBits) : 1n;
    this.#cursor.open(encodeSnowflake(layout, tick, window.node, sequence), (2 ** sequenceBits - sequence) | 0, stride);
    return true;
  }

  #closeTick(): void {
    this.#rate.add(this.#cursor.at, this.#context.host.monotonicMs());
    this.#cursor.close();
  }

  #request<T>(count: number, serve: (resolve: (result: T) => void) => boolean): Promise<T> {
    let waits = false;
    const result = new Promise<T>((resolve, reject) => {
      if (this.#halted) throw this.#halted;
      const turn = this.#context.pacer.overdue();
      if (!turn && this.#queue.size === 0 && serve(resolve)) return;
      waits = !turn;
      this.#queue.push({ count, reject, serve: () => serve(resolve) });
      if (!this.#driving) void this.#drive(turn);
    });
    return waits ? published('wait', this.#need().key, count, result) : result;
  }

  /** Serves callers in order, until one has to wait. */
  #serve(): void {
    for (let caller = this.#queue.head; caller; caller = this.#queue.head) {
      try {
        if (!caller.serve()) return;
      } catch (error) {
        caller.reject(error);
      }
      this.#queue.shift();
    }
  }

  async #drive(turn: Promise<void> | undefined): Promise<void> {
    const { host } = this.#context;
    this.#driving = true;
    await turn;
    for (this.#serve(); this.#queue.size > 0; this.#serve()) {
      if (this.#earlyMs > 0) {
        await sleep(host, Math.min(this.#earlyMs, RETRY_MS));
        continue;
      }
      this.#waits += this.#queue.size;
      try {
        await this.#acquireWindow();
        this.#failure = undefined;
        await host.turn();
      } catch (error) {
        this.#failure = error;
        if (hasCode(error, 'STORE_UNAVAILABLE')) await sleep(host, RETRY_MS);
        else this.#queue.rejectAll(error);
      }
    }
    this.#driving = false;
  }

  #obstacle(): string {
    if (this.#earlyMs === 0) return messageOf(this.#failure ?? 'The store did not grant a node number in time.');
    return `Its layout gives a node ${idsPerSecond(this.#layout)} IDs a second. Spread the load over more processes.`;
  }

  #expire(): void {
    this.#serve();
    const message = `Key "${this.#need().key}" got no IDs within ${this.#context.timeoutMs} ms. ${this.#obstacle()}`;
    while (this.#queue.expired) this.#queue.shift()?.reject(new MintError('STORE_UNAVAILABLE', message));
  }
}
