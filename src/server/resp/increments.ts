import { hasCode } from '../../core/errors.js';
import { readName } from '../../core/names.js';
import { type Caller, requireMint } from '../access.js';
import { explain } from '../explain.js';
import type { Service } from '../service.js';
import { copyOf, failure, fromBytes, numericId, type Reply, textId } from './replies.js';

const MAX_KNOWN_KEYS = 256;

interface Key {
  name: string;
  encode(id: string): string;
}

/** The commands of one batch that wait for one key. */
interface Line {
  key: Promise<Key>;
  /** The INCRs at its end, which are served by one call. */
  draw?: { count: number; replies: Promise<string[]> };
}

/**
 * INCR and INCRBY for one caller on one connection.
 *
 * 1. A batch of commands is run in one tick, and the next only once all of it is answered.
 * 2. Once a command waits for a key, the rest of the batch lines up behind it, so that key's IDs keep their order.
 */
export class Increments {
  readonly #service: Service;
  readonly #caller: Caller;
  /** Keys that exist and that the caller may use, by their bytes. */
  readonly #known = new Map<string, Key>();
  readonly #lines = new Map<string, Line>();

  constructor(service: Service, caller: Caller) {
    this.#service = service;
    this.#caller = caller;
  }

  one(word: string): Reply {
    try {
      const key = this.#known.get(word);
      if (key && (this.#lines.size === 0 || !this.#lines.has(word))) {
        const id = this.#service.engine.tryNext(key.name);
        if (id !== undefined) return key.encode(id);
      }
    } catch (error) {
      return this.#failure(error);
    }
    const line = this.#line(word);
    line.draw ??= this.#draw(line);
    const index = line.draw.count++;
    return line.draw.replies.then((replies) => replies[index] as string);
  }

  /** The last of `count` consecutive IDs. */
  run(word: string, count: number): Reply {
    const { engine, waiting } = this.#service;
    const line = this.#line(word);
    line.draw = undefined;
    return line.key
      .then(({ name }) => waiting.run(name, () => engine.run(name, count)))
      .then(({ last }) => numericId(`${last}`), this.#failure);
  }

  #line(word: string): Line {
    if (this.#lines.size === 0) void Promise.resolve().then(() => this.#lines.clear());
    const line = this.#lines.get(word) ?? { key: this.#find(word) };
    this.#lines.set(word, line);
    return line;
  }

  async #find(word: string): Promise<Key> {
    const known = this.#known.get(word);
    if (known) return known;
    const { engine, waiting } = this.#service;
    const name = readName(fromBytes(word));
    requireMint(this.#caller, name);
    const { kind } = (await waiting.lookUp(name, () => engine.record(name))).definition;
    const key = { name, encode: kind === 'sequence' || kind === 'snowflake' ? numericId : textId };
    if (this.#known.size >= MAX_KNOWN_KEYS) this.#known.clear();
    this.#known.set(copyOf(word), key);
    return key;
  }

  /** It starts after this tick, when its count is final. */
  #draw(line: Line): NonNullable<Line['draw']> {
    const { engine, waiting } = this.#service;
    const take = async ({ name, encode }: Key): Promise<string[]> => {
      try {
        return (await engine.take(name, draw.count)).map(encode);
      } catch (error) {
        if (draw.count === 1 || !hasCode(error, 'EXHAUSTED', 'INVALID_ARGUMENT')) throw error;
        // The key cannot give them all at once, but may have some.
        return Promise.all(Array.from({ length: draw.count }, () => engine.next(name).then(encode, this.#failure)));
      }
    };
    const draw: NonNullable<Line['draw']> = {
      count: 0,
      replies: line.key
        .then((key) => waiting.run(key.name, () => take(key), draw.count))
        .catch((error: unknown) => Array.from({ length: draw.count }, () => this.#failure(error))),
    };
    return draw;
  }

  readonly #failure = (error: unknown): string => {
    const { code, message } = explain(this.#service, error, this.#caller);
    return failure(code === 'FORBIDDEN' ? 'NOPERM' : code, message);
  };
}
