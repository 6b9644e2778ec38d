import { readCount, requireText } from '../core/arguments.js';
import { MintError } from '../core/errors.js';
import type { Id, IdFormat, SyncIdGenerator } from '../core/types/api.js';
import { deadline } from '../runtime/async.js';
import { Throttle } from '../runtime/throttle.js';
import type { CounterBuffer } from './buffer.js';
import type { CounterBuffers } from './buffers.js';
import type { Context } from './context.js';
import type { Figures, Minter, NodeNeed, NodeSource } from './minter.js';
import { notHeld } from './not-held.js';
import { PeriodHolds } from './period-holds.js';
import type { CounterPrinter, Form, Printer } from './printers.js';
import { Interrupted } from './snapshots.js';

export interface PrintedParts {
  key: string;
  printer: Printer;
  buffers: CounterBuffers;
  context: Context;
  nodes: NodeSource;
  runwaySeconds(): number;
  nowMs(): number;
}

export interface PrintedGenerator extends SyncIdGenerator<Id> {
  /** `take`, which gives up once `wanted` is false. It is private to the package. */
  takeWhile(count: number, wanted: () => boolean): Promise<string[]>;
}

interface Take {
  count: number;
  wanted(): boolean;
  endMs: number;
  /** The count of snapshots when it began. */
  snapshots: number;
}

interface Drawn {
  values: bigint[];
  print(some: bigint[]): string[];
}

/** Takes above this size wait while others of their key hold too many values. */
const SMALL_TAKE = 2500;
const MAX_IN_LARGE_TAKES = 1_000_000;

const always = (): boolean => true;

export const abandoned = (): MintError => new MintError('CLOSED', 'The caller stopped waiting for these IDs.');

/** A template or custom key. Only the counter makes its IDs unique, so a node number serves even past its horizon. */
export class PrintedMinter implements Minter {
  readonly #parts: PrintedParts;
  readonly #holds: PeriodHolds;
  #halted: MintError | undefined;
  #largeTakes: Throttle | undefined;
  #acquiring: Promise<void> | undefined;

  constructor(parts: PrintedParts) {
    this.#parts = parts;
    this.#holds = new PeriodHolds(parts.buffers, parts.context.host, parts.nowMs);
  }

  generator(as: IdFormat, params: unknown, scope?: string): PrintedGenerator {
    requireText(this.#parts.key, as);
    const form = this.#parts.printer.bind(params, scope);
    return {
      tryNext: () => this.#tryNext(form),
      nextSync: () => this.#tryNext(form) ?? this.#notHeld(form),
      next: () => this.#next(form),
      take: async (count) => this.#take(form, readCount(count), always),
      takeWhile: async (count, wanted) => this.#take(form, readCount(count), wanted),
    };
  }

  async fill(params: unknown, scope?: unknown): Promise<void> {
    const { printer, nowMs } = this.#parts;
    const form = printer.bind(params, scope);
    const node = await this.#acquire();
    await this.#bufferOf(form(nowMs(), node)).fill();
  }

  async hold(count: number, params: unknown, scope?: unknown): Promise<void> {
    const form = this.#parts.printer.bind(params, scope);
    const counterAt = (ms: number): CounterPrinter => form(ms, 0);
    const name = JSON.stringify([params, scope]);
    await this.#acquire();
    await this.#holds.add(name, { count, counterAt });
  }

  halt(error: MintError | undefined): void {
    this.#halted = error;
    if (error) this.#holds.stop();
    else this.#holds.start();
    this.#parts.buffers.halt(error);
  }

  release(): Promise<void> {
    return this.#parts.buffers.release();
  }

  figures(): Figures {
    return this.#parts.buffers.figures();
  }

  /** Undefined if the key must wait before it prints: for a node number or, after a snapshot, to learn the date. */
  #node(): number | undefined {
    if (this.#halted) throw this.#halted;
    const { printer, nodes, context } = this.#parts;
    if (context.snapshots.isBehind) return undefined;
    if (printer.nodes === undefined) return 0;
    return nodes.window && nodes.window.node < printer.nodes ? nodes.window.node : undefined;
  }

  #need(): NodeNeed {
    const { key, printer, runwaySeconds } = this.#parts;
    return { key, nodes: printer.nodes ?? 1, runwaySeconds: runwaySeconds() };
  }

  async #acquire(): Promise<number> {
    for (let node = this.#node(); ; node = this.#node()) {
      if (node !== undefined) return node;
      this.#acquiring ??= this.#parts.context.snapshots
        .onceCaughtUp(() => this.#acquireIfPrinted())
        .finally(() => {
          this.#acquiring = undefined;
        });
      await this.#acquiring;
    }
  }

  async #acquireIfPrinted(): Promise<void> {
    try {
      if (this.#parts.printer.nodes !== undefined) await this.#parts.nodes.acquire(this.#need());
    } catch (error) {
      // A snapshot has cut this attempt short. Callers who came after the snapshot wait for it too, and will try again.
      if (!(error instanceof Interrupted)) throw error;
    }
  }

  #tryNext(form: Form): string | undefined {
    const node = this.#node();
    if (node === undefined) {
      if (this.#parts.printer.nodes !== undefined) this.#parts.nodes.want(this.#need());
      return undefined;
    }

    const printer = this.#counterPrinter(form, node);
    const buffer = this.#bufferOf(printer);
    const { cursor } = buffer;
    return cursor.at < cursor.end || buffer.reload() ? printer.printNext(cursor) : undefined;
  }

  #next(form: Form): Promise<string> {
    try {
      const node = this.#node();
      // A strategy may be slow, and `#take` watches the time.
      const isSlow = this.#parts.printer.batchSize === 1;
      if (node === undefined || isSlow) return this.#take(form, 1, always).then(([id]) => id as string);

      const printer = this.#counterPrinter(form, node);
      const buffer = this.#bufferOf(printer);
      const { cursor } = buffer;
      return cursor.at < cursor.end ? Promise.resolve(printer.printNext(cursor)) : buffer.next(printer.printNext);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #counterPrinter(form: Form, node: number): CounterPrinter {
    const { printer, nowMs } = this.#parts;
    return form(printer.showsTime ? nowMs() : 0, node);
  }

  #bufferOf({ counter, call }: CounterPrinter): CounterBuffer {
    return this.#parts.buffers.of(counter, call);
  }

  #notHeld(form: Form): never {
    const { key, context } = this.#parts;
    const node = this.#node();
    const awaited = context.snapshots.isBehind ? 'the store' : 'a node number';
    if (node === undefined) return notHeld(key, `It is waiting for ${awaited}. Try again, or use await next().`);
    return this.#bufferOf(this.#counterPrinter(form, node)).notHeld();
  }

  async #take(form: Form, count: number, wanted: () => boolean): Promise<string[]> {
    const { host, timeoutMs, snapshots } = this.#parts.context;
    const take: Take = { count, wanted, endMs: host.monotonicMs() + timeoutMs, snapshots: snapshots.count };
    if (count > SMALL_TAKE) return this.#takeLarge(form, take);
    return this.#print(await this.#draw(form, count), take);
  }

  #takeLarge(form: Form, take: Take): Promise<string[]> {
    const { key, context } = this.#parts;
    const job = { key, size: take.count, requireWanted: () => this.#requireWanted(take) };
    this.#largeTakes ??= new Throttle(context.host, MAX_IN_LARGE_TAKES);

    return this.#largeTakes.run(job, async (hasWaited) => {
      const drawing = this.#draw(form, take.count);
      const leftMs = take.endMs - context.host.monotonicMs();
      return this.#print(await (hasWaited ? deadline(context.host, leftMs, drawing) : drawing), take);
    });
  }

  /** Takes counter values, within `timeoutMs`. */
  #draw(form: Form, count: number): Promise<Drawn> {
    const { context } = this.#parts;
    const drawAs = async (node: number): Promise<Drawn> => {
      const printer = this.#counterPrinter(form, node);
      const values = (await this.#bufferOf(printer).take(count, 'bigint')) as bigint[];
      return { values, print: printer.print };
    };
    const node = this.#node();
    return node === undefined ? deadline(context.host, context.timeoutMs, this.#acquire().then(drawAs)) : drawAs(node);
  }

  async #print({ values, print }: Drawn, take: Take): Promise<string[]> {
    const { printer, context } = this.#parts;
    // One ID of a template takes microseconds, so even a late one is better than a gap.
    if (values.length === 1 && printer.batchSize > 1) return print(values);

    const ids: string[] = [];
    while (ids.length < values.length) {
      const turn = ids.length > 0 && context.pacer.overdue();
      if (turn) await turn;
      this.#requireWanted(take);
      ids.push(...print(values.slice(ids.length, ids.length + printer.batchSize)));
    }
    return ids;
  }

  #requireWanted({ count, wanted, endMs, snapshots }: Take): void {
    const { key, context } = this.#parts;
    if (!wanted()) throw abandoned();
    if (snapshots !== context.snapshots.count) throw new Interrupted();
    if (context.host.monotonicMs() <= endMs) return;
    const problem = `Key "${key}" could not print ${count} ID(s) within ${context.timeoutMs} ms.`;
    throw new MintError('STORE_UNAVAILABLE', `${problem} Take fewer at a time, or raise timeoutMs.`);
  }
}
