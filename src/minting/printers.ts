import { refuseParams } from '../core/arguments.js';
import { MintError, messageOf, show } from '../core/errors.js';
import { numeral } from '../core/template/numerals.js';
import type { BlockCipher } from '../core/template/scramble.js';
import type { Bound, Template } from '../core/template/template.js';
import type { Strategy } from '../core/types/api.js';
import type { CounterCall } from './buffers.js';
import type { Cursor } from './cursor.js';
import { ScrambledValues } from './scrambled-values.js';

/** For one instant and node number: the counter to draw on, and how to print its values. */
export interface CounterPrinter {
  counter: string;
  call?: CounterCall;
  print(values: bigint[]): string[];
  /** Reads one value from the cursor, and prints it. */
  printNext(cursor: Cursor): string;
}

/** A caller's parameters and scope, ready to print. */
export type Form = (nowMs: number, node: number) => CounterPrinter;

/** How a template or a custom key makes text of its counter's values. */
export interface Printer {
  /** How many node numbers it can print; undefined if it prints none. */
  nodes: number | undefined;
  showsTime: boolean;
  /** How many IDs to print between two looks at the clock. */
  batchSize: number;
  /** Checks a caller's parameters and scope. */
  bind(params: unknown, scope?: unknown): Form;
}

export function templatePrinter(template: Template, cipher: BlockCipher | undefined): Printer {
  const { base, steadyMs } = template;
  const scrambled = template.scrambled && new ScrambledValues(cipher as BlockCipher, template.scrambled);

  function printerAt(bound: Bound, call: CounterCall, node: number): CounterPrinter {
    const around = template.surround(bound, call.atMs);
    const { counter } = around;
    const stencil = template.stencil(around, node);
    return {
      counter,
      call,
      print: (values) => (scrambled?.of(counter, values) ?? values).map((value) => stencil(numeral(value, base))),
      printNext(cursor) {
        if (scrambled) return stencil(numeral(scrambled.next(counter, cursor), base));
        return stencil(base ? numeral(cursor.bigint(), base) : cursor.text());
      },
    };
  }

  return {
    nodes: template.nodes,
    showsTime: steadyMs < Number.POSITIVE_INFINITY,
    batchSize: 256,
    bind(params, scope) {
      const bound = template.bind(params, scope);
      let last: { time: string; node: number; printer: CounterPrinter } | undefined;
      return (nowMs, node) => {
        const time = template.timeText(nowMs);
        if (last?.time !== time || last.node !== node) {
          const call = { params, scope: bound.scope || undefined, atMs: nowMs };
          last = { time, node, printer: printerAt(bound, call, node) };
        }
        return last.printer;
      };
    },
  };
}

export function strategyPrinter(key: string, name: string, strategy: Strategy | undefined): Printer {
  const failed = (problem: string, cause?: unknown): MintError =>
    new MintError('STRATEGY_FAILED', `Strategy ${show(name)} of key "${key}" ${problem}`, { cause });
  return {
    nodes: Number.POSITIVE_INFINITY,
    showsTime: true,
    batchSize: 1,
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
      return (nowMs, node) => ({
        counter: '',
        print: (values) => values.map((value) => print(nowMs, value, node)),
        printNext: (cursor) => print(nowMs, cursor.bigint(), node),
      });
    },
  };
}
