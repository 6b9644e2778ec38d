import { command, SERVER_FLAGS, shellWord } from '../../core/commands.js';
import { hasCode, invalid, type MintError, show } from '../../core/errors.js';
import { has } from '../../core/keys/kinds.js';
import type { Caller } from '../access.js';
import { explain } from '../explain.js';
import type { Service } from '../service.js';
import { admitCounter, type Spender, spend, spendOnRun, tryNext } from '../spending.js';
import { copyOf, failure, fromBytes, type Reply } from './replies.js';
import { findTarget, keyNamedBy, knownTarget, mayNameScope, type Target } from './targets.js';

const MAX_KNOWN_TARGETS = 256;
/** The memory of a target besides its name, which is held as bytes and as text. */
const TARGET_BYTES = 200;
/** Redis's own words for these codes, which clients know. */
const REDIS_KINDS: Record<string, string> = { FORBIDDEN: 'NOPERM', UNAUTHORIZED: 'NOAUTH' };
const NO_EXPIRY =
  'A counter never expires. EXPIRE and its kin are accepted only for a scope of a scoped key, such as order:20261226.';

/** The commands of one batch that wait for one name. */
interface Line {
  /** Resolves once the last command in the line may run. */
  target: Promise<Target>;
  /** The replies to the line's commands that take IDs. */
  minting: Promise<unknown>[];
  /** The INCRs at the end of the line, which are served by one call to the engine. */
  draw?: { count: number; replies: Promise<string[]> };
}

/**
 * The commands on counters, for one caller on one connection.
 *
 * 1. A batch of commands is run in one tick, and the next only once all of it is answered.
 * 2. Once a command waits for a name, the rest of the batch lines up behind it, so that its IDs keep their order.
 */
export class Increments {
  readonly #service: Service;
  readonly #caller: Caller;
  /** The targets that exist and that the caller may use, by the bytes of their names. */
  readonly #known = new Map<string, Target>();
  readonly #lines = new Map<string, Line>();
  #knownBytes = 0;

  constructor(service: Service, caller: Caller) {
    this.#service = service;
    this.#caller = caller;
  }

  /** The memory of the names that it remembers. */
  get bytes(): number {
    return this.#knownBytes;
  }

  one(word: string): Reply {
    try {
      const target = this.#known.get(word) ?? this.#findAtOnce(word);
      if (target && (this.#lines.size === 0 || !this.#lines.has(word))) {
        const id = tryNext(this.#service, this.#caller, target.name, target.scope);
        if (id !== undefined) return target.encode(id);
      }
    } catch (error) {
      return this.#failure(word, error);
    }
    const line = this.#line(word);
    line.draw ??= this.#draw(word, line);
    const index = line.draw.count++;
    return line.draw.replies.then((replies) => replies[index] as string);
  }

  /** The last of `count` consecutive IDs. */
  run(word: string, count: number): Reply {
    const { engine, waiting } = this.#service;
    const line = this.#line(word);
    const reply = this.#inTurn(line, async (target, passTurn) => {
      const { name, scope, encode } = target;
      const { last } = await spendOnRun(this.#service, this.#spender(target), count, () => {
        passTurn();
        return waiting.run(name, () => engine.run(name, count, scope));
      });
      return encode(`${last}`);
    }).catch((error: unknown) => this.#failure(word, error));

    line.draw = undefined;
    line.minting.push(reply);
    return reply;
  }

  /**
   * For SETNX, which sets nothing: it answers `notSet` if the next ID will exceed `seed`, and fails otherwise. That is
   * checked after the commands before it in its line have run, and before those behind it.
   */
  seed(word: string, seed: bigint, notSet: string): Reply {
    const { engine, waiting } = this.#service;
    const line = this.#line(word);
    const judged = Promise.all([line.target, ...line.minting.splice(0)]).then(async ([target]) => {
      const { name, scope } = target;
      // To look at a scope's next ID can create its counter.
      await admitCounter(this.#service, this.#spender(target));
      return { target, isPassed: await waiting.run(name, () => engine.nextExceeds(name, seed, scope)) };
    });

    line.draw = undefined;
    line.target = judged.then(({ target }) => target);
    // If no command follows the seed, nothing else handles a rejection of this promise.
    line.target.catch(() => undefined);
    return judged.then(
      ({ target, isPassed }) => (isPassed ? notSet : this.#failure(word, seedTooHigh(word, target, seed))),
      (error: unknown) => this.#failure(word, error),
    );
  }

  /** The refusal that `expire` would give, if it can be known with no I/O. */
  refusalToExpire(word: string): string | undefined {
    return mayNameScope(this.#service, fromBytes(word)) ? undefined : failure('ERR', NO_EXPIRY);
  }

  /** Does nothing. A caller lets a scope expire to save memory, but a whole key to have it start again. */
  expire(word: string): Reply {
    const answer = ({ scope }: Target): string => (scope === undefined ? failure('ERR', NO_EXPIRY) : ':1\r\n');
    const known = this.#known.get(word);
    return known ? answer(known) : this.#line(word).target.then(answer, (error: unknown) => this.#failure(word, error));
  }

  #line(word: string): Line {
    if (this.#lines.size === 0) void Promise.resolve().then(() => this.#lines.clear());
    const line = this.#lines.get(word) ?? { target: this.#find(word), minting: [] };
    this.#lines.set(word, line);
    return line;
  }

  /**
   * A command may have to wait for its token's limit, or for a look at the store, before it asks the engine for IDs.
   * The next in the line starts only once it has called `passTurn`, or has failed.
   */
  #inTurn<T>(line: Line, work: (target: Target, passTurn: () => void) => Promise<T>): Promise<T> {
    const { target } = line;
    let passTurn = (): void => undefined;
    line.target = new Promise((resolve) => {
      passTurn = () => resolve(target);
    });
    // If no command follows, nothing else handles a rejection of this promise.
    line.target.catch(() => undefined);

    const done = target.then((found) => work(found, passTurn));
    done.catch(passTurn);
    return done;
  }

  #spender({ name, scope }: Target): Spender {
    return { caller: this.#caller, key: name, options: scope === undefined ? undefined : { scope } };
  }

  async #find(word: string): Promise<Target> {
    const known = this.#known.get(word);
    if (known) return known;
    const target = await findTarget(this.#service, this.#caller, word);
    if (this.#known.size >= MAX_KNOWN_TARGETS) {
      this.#known.clear();
      this.#knownBytes = 0;
    }
    this.#remember(word, target);
    return target;
  }

  /** It makes no room, since a caller who goes round more names than fit would only pay for keeping them. */
  #findAtOnce(word: string): Target | undefined {
    const target = knownTarget(this.#service, this.#caller, word);
    if (target && this.#known.size < MAX_KNOWN_TARGETS) this.#remember(word, target);
    return target;
  }

  #remember(word: string, target: Target): void {
    this.#knownBytes += TARGET_BYTES + 3 * word.length;
    this.#known.set(copyOf(word), target);
  }

  /** The draw takes its IDs after this tick, when every INCR of the batch has been added to its count. */
  #draw(word: string, line: Line): NonNullable<Line['draw']> {
    const replies = this.#inTurn(line, (target, passTurn) => this.#serve(word, target, draw.count, passTurn));
    const draw: NonNullable<Line['draw']> = {
      count: 0,
      replies: replies.catch((error: unknown) => Array.from({ length: draw.count }, () => this.#failure(word, error))),
    };
    line.minting.push(draw.replies);
    return draw;
  }

  /** The replies to `count` INCRs. Each is a request of its own, so those that fit the token's limit are served. */
  async #serve(word: string, target: Target, count: number, passTurn: () => void): Promise<string[]> {
    const wish = { least: 1, most: count, ifSpare: count };
    const take = (allowed: number): Promise<string[]> => {
      passTurn();
      return this.#service.waiting.run(target.name, () => this.#take(word, target, allowed), allowed);
    };
    const countIds = (replies: string[]): number => replies.filter((reply) => reply[0] !== '-').length;
    const replies = await spend(this.#service, this.#spender(target), wish, take, countIds);

    while (replies.length < count) replies.push(this.#failure(word, this.#caller.account.refuseOneId()));
    return replies;
  }

  async #take(word: string, { name, scope, encode }: Target, count: number): Promise<string[]> {
    const { engine } = this.#service;
    const options = scope === undefined ? undefined : { scope };
    try {
      return (await engine.take(name, count, options)).map(encode);
    } catch (error) {
      if (count === 1 || !hasCode(error, 'EXHAUSTED', 'INVALID_ARGUMENT')) throw error;
      // The key cannot give them all at once, but may have some.
      const next = (): Promise<string> =>
        engine.next(name, options).then(encode, (error: unknown) => this.#failure(word, error));
      return Promise.all(Array.from({ length: count }, next));
    }
  }

  #failure(word: string, error: unknown): string {
    const { code, message } = explain(this.#service, error, this.#caller, keyNamedBy(this.#service, word));
    return failure(REDIS_KINDS[code] ?? code, message);
  }
}

function seedTooHigh(word: string, { name, scope, kind }: Target, seed: bigint): MintError {
  const problem = `The next ID of ${show(fromBytes(word))} might not exceed ${seed}`;
  if (!has({ kind }, 'counter')) {
    return invalid(
      `${problem}, as a snowflake follows the clock. Retire this key, so that it cannot catch up with its successor, ` +
        `wait 5 s, and create a new one with --above ${seed}, or with this key's highest ID if that is larger.`,
    );
  }
  const flags = scope === undefined ? `--past ${seed}` : `--past ${seed} --scope ${shellWord(scope)}`;
  const advance = command(`keys advance ${name} ${flags}`, SERVER_FLAGS);
  return invalid(`${problem}, and a Redis command cannot move a counter. Run: ${advance}`);
}
