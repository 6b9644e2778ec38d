import type { Id, IdFormat, IdGenerator, Strategy } from '../core/api.js';
import { readCount, refuseParams, requireText } from '../core/arguments.js';
import { MintError, messageOf, show } from '../core/errors.js';
import type { Template } from '../core/template.js';
import { deadline } from '../runtime/async.js';
import type { Buffers } from './buffers.js';
import type { Context, Figures, Minter, NodeNeed, NodeSource } from './minter.js';

/** For one instant: the counter to draw on, and how to print its values. */
type Form = (nowMs: number) => { scope: string; print(value: bigint, node: number): string };

/** How a template or a custom key makes text of its counter's values. */
export interface Printer {
  /** How many node numbers it can print; undefined if it prints none. */
  nodes: number | undefined;
  /** Checks a caller's parameters. */
  bind(params: unknown): Form;
}

export function templatePrinter(template: Template, secret: string): Printer {
  return {
    nodes: template.nodes,
    bind(params) {
      const bound = template.bind(params);
      return (nowMs) => {
        const around = template.surround(bound, nowMs);
        return { scope: around.scope, print: (value, node) => template.print(around, value, node, secret) };
      };
    },
  };
}

export function strategyPrinter(key: string, name: string, strategy: Strategy | undefined): Printer {
  const failed = (problem: string, cause?: unknown): MintError =>
    new MintError('STRATEGY_FAILED', `Strategy ${show(name)} of key "${key}" ${problem}`, { cause });
  return {
    nodes: Number.POSITIVE_INFINITY,
    bind(params) {
      refuseParams(key, params);
      if (!strategy) throw failed('is missing from this process. Add it to strategies.');
      const print = (timestamp: number, index: bigint, node: number): string => {
        let id: unknown;
        try {
          id = strategy({ timestamp, node, index });
        } catch (error) {
          throw failed(`threw: ${messageOf(error)}`, error);
        }
        if (typeof id === 'string' && /^\P{Cc}+$/u.test(id)) return id;
        // An async strategy that rejects must not bring the process down.
        if (id instanceof Promise) id.catch(() => undefined);
        throw failed(`returned ${id instanceof Promise ? 'a promise' : show(id)}. It must return one line of text.`);
      };
      return (nowMs) => ({ scope: '', print: (value, node) => print(nowMs, value, node) });
    },
  };
}

export interface PrintedParts {
  key: string;
  printer: Printer;
  buffers: Buffers;
  context: Context;
  nodes: NodeSource;
  runwaySeconds(): number;
  nowMs(): number;
}

/** A template or custom key. Only the counter makes its IDs unique, so a node number serves even past its horizon. */
export class PrintedMinter implements Minter {
  readonly #parts: PrintedParts;
  #halted: MintError | undefined;
  #acquiring: Promise<void> | undefined;

  constructor(parts: PrintedParts) {
    this.#parts = parts;
  }

  generator(as: IdFormat, params: unknown): IdGenerator<Id> {
    requireText(this.#parts.key, as);
    const form = this.#parts.printer.bind(params);
    return {
      tryNext: () => this.#tryNext(form),
      next: async () => (await this.#take(form, 1))[0] as string,
      take: async (count) => this.#take(form, readCount(count)),
    };
  }

  async fill(params: unknown): Promise<void> {
    const { printer, buffers, nowMs } = this.#parts;
    const form = printer.bind(params);
    await this.#acquire();
    await buffers.of(form(nowMs()).scope).fill();
  }

  halt(error: MintError | undefined): void {
    this.#halted = error;
    this.#parts.buffers.halt(error);
  }

  release(): Promise<void> {
    return this.#parts.buffers.release();
  }

  figures(): Figures {
    return this.#parts.buffers.figures();
  }

  #node(): number | undefined {
    if (this.#halted) throw this.#halted;
    const { printer, nodes } = this.#parts;
    if (printer.nodes === undefined) return 0;
    return nodes.window && nodes.window.node < printer.nodes ? nodes.window.node : undefined;
  }

  async #acquire(): Promise<number> {
    const { key, printer, nodes, runwaySeconds } = this.#parts;
    for (let node = this.#node(); ; node = this.#node()) {
      if (node !== undefined) return node;
      const need: NodeNeed = { key, nodes: printer.nodes ?? 1, runwaySeconds: runwaySeconds() };
      this.#acquiring ??= nodes.acquire(need).finally(() => {
        this.#acquiring = undefined;
      });
      await this.#acquiring;
    }
  }

  #tryNext(form: Form): string | undefined {
    const node = this.#node();
    if (node === undefined) return undefined;
    const { scope, print } = form(this.#parts.nowMs());
    const buffer = this.#parts.buffers.of(scope);
    const { cursor } = buffer;
    return cursor.at < cursor.end || buffer.reload() ? print(cursor.bigint(), node) : undefined;
  }

  async #take(form: Form, count: number): Promise<string[]> {
    const { buffers, context, nowMs } = this.#parts;
    const draw = async (node: number): Promise<(() => string)[]> => {
      const { scope, print } = form(nowMs());
      const values = await buffers.of(scope).take(count, 'bigint');
      return values.map((value) => () => print(value as bigint, node));
    };
    const node = this.#node();
    const pending = await (node === undefined
      ? deadline(context.host, context.timeoutMs, this.#acquire().then(draw))
      : draw(node));
    const ids: string[] = [];
    for (const print of pending) {
      // Scrambling a large batch takes seconds.
      if (ids.push(print()) % 64 === 0) await context.pacer.overdue();
    }
    return ids;
  }
}
