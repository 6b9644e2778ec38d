import type { Socket } from 'node:net';
import { invalid, MintError } from '../core/errors.js';
import type { Definition } from '../core/keys/definition.js';
import { has } from '../core/keys/kinds.js';
import type { CounterOptions } from '../core/types/api.js';
import type { Engine } from '../engine/engine.js';
import { abandoned, type PrintedGenerator } from '../minting/printed.js';
import { systemHost } from '../runtime/host.js';
import { Throttle } from '../runtime/throttle.js';
import type { Budget } from './budget/budget.js';
import type { Turns } from './budget/turns.js';
import { ID_BYTES, type Waiting } from './waiting.js';

/** A batch of up to this many IDs is made at once, as a timer and a check on its caller would cost as much as it. */
const FEW_IDS = 100;
/** The memory of one key's batches that may be in the making. They are all served at one moment, while others wait. */
const MAX_BYTES_FOR_A_KEY = 20 * 2 ** 20;
/** The share of the budget that batches in the making may take. Small ones get more, so that large ones leave room. */
const SHARE = 0.4;
const SHARE_WITH_SMALL = 0.5;
/** A batch of more than this is large. It waits while its caller holds much already. */
const LARGE_BYTES = 2 ** 18;
/** A batch times out this long after the engine does, as the engine's error names the cause. */
const GRACE_MS = 50;

interface Parts {
  engine: Engine;
  waiting: Waiting;
  budget: Budget;
  turns: Turns;
}

interface Batch {
  key: string;
  count: number;
  options: CounterOptions | undefined;
  socket: Socket;
  wanted(): boolean;
}

/** Takes IDs for HTTP callers. A batch waits for memory, and work stops when its caller has left. */
export class Batches {
  readonly #parts: Parts;
  readonly #inTheMaking = new Throttle(systemHost, MAX_BYTES_FOR_A_KEY);
  #bytes = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  take(key: string, count: number, options: CounterOptions | undefined, socket: Socket): Promise<string[]> {
    const { engine, waiting } = this.#parts;
    const { timeoutMs } = engine;
    if (count <= FEW_IDS) return waiting.run(key, () => engine.take(key, count, options), count);

    let late = false;
    const batch: Batch = { key, count, options, socket, wanted: () => !late && socket.writable };
    const make = (): Promise<string[]> =>
      new Promise((resolve, reject) => {
        const giveUp = (): void => {
          late = true;
          const problem = `Key "${key}" could not give ${count} IDs within ${timeoutMs} ms.`;
          reject(new MintError('STORE_UNAVAILABLE', `${problem} Try again shortly, or ask for fewer.`));
        };
        const timer = setTimeout(giveUp, timeoutMs + GRACE_MS);
        this.#makeInBudget(batch)
          .then(resolve, reject)
          .finally(() => clearTimeout(timer));
      });
    return waiting.run(key, make);
  }

  async #makeInBudget(batch: Batch): Promise<string[]> {
    const { engine, budget, turns } = this.#parts;
    const { key, count, options, socket } = batch;
    const { definition } = await engine.record(key);
    const idBytes = bytesOfAnId(definition, options);
    const bytes = count * idBytes;
    const room = budget.bytes * SHARE;
    if (bytes > room) {
      throw invalid(`This server has memory for ${Math.floor(room / idBytes)} IDs of this length. Ask for fewer.`);
    }

    const holder = budget.holderOf(socket);
    const isLarge = bytes > LARGE_BYTES;
    const isHeldUp = (): boolean =>
      this.#bytes + bytes > (isLarge ? room : budget.bytes * SHARE_WITH_SMALL) ||
      (isLarge && budget.isHeavy(holder.party));
    const requireWanted = (): void => {
      if (!batch.wanted()) throw abandoned();
    };
    // Small batches have a line of their own, so that they do not wait for the key's large ones.
    const line = isLarge ? key : `${key} small`;
    return this.#inTheMaking.run({ key: line, size: bytes, isHeldUp, requireWanted }, async () => {
      this.#count(bytes);
      try {
        await (isLarge ? turns.wait(holder) : turns.giveWay());
        return await this.#make(batch, definition);
      } finally {
        this.#count(-bytes);
      }
    });
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    this.#parts.budget.count(bytes);
  }

  async #make({ key, count, options, wanted }: Batch, definition: Definition): Promise<string[]> {
    const { engine } = this.#parts;
    // Only a strategy can take long over a batch that HTTP allows.
    if (!has(definition, 'strategy')) return engine.take(key, count, options);
    const generator = (await engine.generator(key, options)) as PrintedGenerator;
    return generator.takeWhile(count, wanted);
  }
}

/** An ID with a pattern is about as long as that and its parameters, and is held both alone and in the reply's text. */
function bytesOfAnId(definition: Definition, options: CounterOptions | undefined): number {
  if (!('pattern' in definition)) return ID_BYTES;
  return ID_BYTES + 2 * (definition.pattern + Object.values(options?.params ?? {}).join('')).length;
}
