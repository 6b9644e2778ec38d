import { hasCode, MintError, messageOf } from '../core/errors.js';
import { larger } from '../core/fields.js';
import type { Id, IdFormat } from '../core/types/api.js';
import { detached, published } from '../runtime/tracing.js';
import type { Context } from './context.js';
import type { Cursor } from './cursor.js';
import type { Grant, Range } from './holdings.js';
import type { Figures } from './minter.js';
import { notHeld, ON_DEMAND_ADVICE } from './not-held.js';
import { Queue, type Waiter } from './queue.js';
import { RefillPause } from './refill-pause.js';
import { type Refill, refillSize, requireLeft, requireRoomToHold, type Sizing, shareUsed } from './sizing.js';
import { Supply } from './supply.js';

export interface Ask {
  count: number;
  /** How much of `count` callers are waiting for. The rest may be cut near the key's end. */
  need: number;
  /** No ID up to this one is of use. -1 if any is. */
  after: bigint;
}

/** Where a buffer's values come from: a counter in the ledger, or a server. */
export interface Source<G extends Grant = Grant> {
  /** Whether each grant must lie above those before it. */
  readonly rising: boolean;
  /** False if all that is reserved and not used is lost. */
  readonly handsBack?: boolean;
  /** The highest ID that it is known to have granted, whether to this buffer or not. */
  readonly highestSeen?: bigint;
  /** The error for a caller who ran out of time, if the source knows the cause better than the buffer does. */
  timedOut?(): MintError | undefined;
  /** Durably reserves up to `count` values, perhaps none, in rising order. Only STORE_UNAVAILABLE is tried again. */
  reserve(ask: Ask): Promise<G[]>;
  /** Gives back what it can of grants that will never be used. It never rejects. */
  handBack(grants: G[]): Promise<void>;
}

interface Caller extends Waiter {
  readonly wants: 'any IDs' | 'one run';
  readonly arrival: number;
  /** For one that has had to wait. It throws if no grant could serve it any more. */
  readonly requirePossible?: () => void;
  /** Takes its values and resolves. */
  serve(): void;
}

/** The error for a caller who cannot be served, or nothing if that caller should go on waiting. */
type Failure = (caller: Caller) => unknown;

/**
 * One counter in one process: who is served from its `Supply`, and when it asks for more.
 *
 * 1. Values come only from grants that `source.reserve` resolved with, and each is read once.
 * 2. One refill is in flight at a time, so grants arrive in order.
 * 3. Callers are served in order of arrival: while one waits, the cursor is empty.
 * 4. A strict caller is served only from reservations that were sent after it arrived.
 * 5. The cursor never takes it below its hold without a refill falling due.
 */
export class CounterBuffer<S extends Source = Source> {
  /** Read it directly while `at < end`; then call `reload`. */
  readonly cursor: Cursor;
  readonly source: S;
  readonly #key: string;
  readonly #context: Context;
  readonly #held: Supply;
  readonly #queue: Queue<Caller>;
  /** Made at the first failure, which most counters never have. */
  #pause: RefillPause | undefined;
  #sizing: Sizing;
  /** How many IDs to keep in memory at all times. */
  #hold = 0;
  #halted: MintError | undefined;
  #refilling: Promise<void> | undefined;
  #arrivals = 0;
  /** The last caller that arrived before the oldest held grant was asked for. */
  #heldFor = 0;
  #waits = 0;

  constructor(key: string, context: Context, source: S, sizing: Sizing) {
    this.#key = key;
    this.#context = context;
    this.source = source;
    this.#sizing = sizing;
    this.#held = new Supply(context.host);
    this.cursor = this.#held.cursor;
    this.#queue = new Queue(context, () => this.#expire());
    this.resize(sizing);
  }

  /** Whether it has callers, a refill or a hold, and so must stay in memory. */
  get inUse(): boolean {
    return this.#queue.size > 0 || this.#refilling !== undefined || this.#hold > 0;
  }

  resize(sizing: Sizing): void {
    this.#sizing = sizing;
    this.#held.rate.settleWithin(sizing.runwaySeconds);
    // The key may have been revived, or given more room.
    if (this.#hold > 0) this.#refillIfDue();
  }

  /** Puts more IDs in the cursor. False if a caller would have to wait. */
  reload(): boolean {
    if (this.#halted) throw this.#halted;
    if (this.#queue.size > 0 || this.#sizing.strict) return false;
    this.#held.settle();
    this.#refillIfDue(this.#held.count === 0 ? 'fill' : 'top-up');
    this.#held.sliceByRate(this.#hold);
    return this.cursor.end > 0;
  }

  /** For when `reload` is false and the caller cannot wait. */
  notHeld(): never {
    const failure = this.#pause?.failure;
    if (failure instanceof MintError && !failure.retryable) throw failure;
    return notHeld(this.#key, this.#advice());
  }

  /** For when the cursor is empty. `read` takes one value from the cursor, and must not call the user's code. */
  next<T>(read: (cursor: Cursor) => T): Promise<T> {
    return this.#request(1, 'any IDs', () => {
      // The slice has a value for each caller who waits, so that a scrambled key can encrypt them all together.
      if (this.#queue.size > 0 || !this.reload()) this.#held.slice(Math.max(1, this.#queue.size));
      return read(this.cursor);
    });
  }

  take(count: number, as: IdFormat): Promise<Id[]> {
    return this.#request(count, 'any IDs', () => this.#held.takeIds(count, as));
  }

  /** The ID that the next caller will get. A strict buffer would reserve it for nobody. */
  peek(): Promise<bigint> {
    return this.#request(1, 'any IDs', () => this.#held.idAfter(1) as bigint);
  }

  /** `count` consecutive IDs. Shorter runs before them are skipped. */
  takeRun(count: number, requirePossible?: () => void): Promise<Range> {
    return this.#request(count, 'one run', () => this.#held.giveRanges(count, 1)[0] as Range, requirePossible);
  }

  /** Up to `count` IDs for another process to mint, if at least `least` are held and the first is above `after`. */
  tryRanges(count: number, least: number, after: bigint, mostRanges: number): Range[] {
    if (this.#halted) throw this.#halted;
    this.#held.settle();
    if (this.#queue.size > 0 || this.#held.count < least || (this.#held.idAfter(1) ?? after) <= after) return [];
    const ranges = this.#held.giveRanges(count, mostRanges);
    this.#refillIfDue();
    return ranges;
  }

  /** Resolves once it holds something, or at once if it may hold nothing. */
  async fill(): Promise<void> {
    if (this.#halted) throw this.#halted;
    if (this.#sizing.strict) return;
    this.#held.settle();
    if (this.#held.count === 0 && this.#due('fill').count > 0) await this.#request(1, 'any IDs', () => undefined);
  }

  /** Resolves once it has `count` IDs, and keeps that many from then on. */
  async hold(count: number): Promise<void> {
    requireRoomToHold(this.#key, this.#sizing, count);
    await this.#request(count, 'any IDs', () => this.setHold(Math.max(this.#hold, count)));
  }

  /** The same with no wait. 0 ends the hold. */
  setHold(count: number): void {
    this.#hold = count;
    if (count > 0) this.#refillIfDue('fill');
  }

  /** Drops the IDs up to `mark`, now and from grants still in flight; and revoked grants. */
  dropUpTo(mark: bigint): void {
    this.#held.ruleOut(mark);
    this.#refillIfDue();
  }

  /** Starts no refill. */
  dropRevoked(): void {
    this.#held.ruleOut(-1n);
  }

  /** Drops all that is held or in flight. */
  dropAll(): void {
    this.#held.dropAll();
    this.#refillIfDue();
  }

  /** Drops all, and the pause after a failure, which was measured by a clock that may have jumped. */
  afterSnapshot(): void {
    this.#pause?.noteSuccess();
    this.dropAll();
  }

  halt(error: MintError | undefined): void {
    this.#held.settle();
    this.#halted = error;
    if (!error) return;
    this.#queue.rejectAll(error);
    this.#pause?.cancelRetry();
  }

  /** After a halt: waits for the refill in flight, and hands back what is held. */
  async release(): Promise<void> {
    await this.#refilling;
    await this.#handBack();
  }

  counts(): Pick<Figures, 'held' | 'minted' | 'waits'> {
    this.#held.settle();
    return { held: this.#held.count, minted: this.#held.rate.total, waits: this.#waits };
  }

  figures(): Figures {
    const { held, minted, waits } = this.counts();
    const rate = this.#held.rate.presentPerSecond(this.#context.host.monotonicMs());
    return {
      held,
      runwaySeconds: held === 0 ? 0 : rate < 0.001 ? null : held / rate,
      rate,
      minted,
      waits,
      waiting: this.#queue.size,
      used: shareUsed(
        this.#sizing.first,
        this.#sizing.last,
        larger(this.#held.highest, this.source.highestSeen ?? -1n),
      ),
    };
  }

  #advice(): string {
    if (this.#sizing.strict) return 'A strict key never has. Use await next().';
    if (this.#pause?.failure) return `Its last refill failed. ${messageOf(this.#pause.failure)}`;
    if (!this.#context.background) return ON_DEMAND_ADVICE;
    if (this.#hold > 0) return `It holds ${this.#hold} for a statement, and is refilling. Try again, or raise hold.`;
    return 'Try again, or use await next(). For statements of N rows, get the generator with { hold: N }.';
  }

  #request<T>(count: number, wants: Caller['wants'], read: () => T, requirePossible?: () => void): Promise<T> {
    const waitsBefore = this.#waits;
    const result = new Promise<T>((resolve, reject) => {
      if (this.#halted) throw this.#halted;
      this.#held.settle();
      this.#requireLeft(count);
      const caller = { count, wants, arrival: ++this.#arrivals, reject, requirePossible, serve: () => resolve(read()) };
      const turn = this.#context.pacer.overdue();
      if (!turn && this.#queue.size === 0 && this.#canServe(caller)) {
        caller.serve();
        // If the cursor was left open, `reload` opened it, and has just seen to the refill.
        if (this.cursor.end === 0) this.#refillIfDue();
        return;
      }
      if (this.#sizing.strict || this.#held.count < this.#queue.demand + count) this.#waits++;
      this.#queue.push(caller);
      if (turn && this.#queue.size === 1) void turn.then(() => this.#serve());
      this.#refillIfDue();
    });
    return this.#waits === waitsBefore ? result : published('wait', this.#key, count, result);
  }

  #requireLeft(count: number): void {
    if (this.source.handsBack !== false) return;
    const { count: held, highest, mark } = this.#held;
    requireLeft(this.#key, this.#sizing, count - held, larger(highest, mark), this.source.rising);
  }

  #canServe({ count, wants, arrival }: Caller): boolean {
    if (this.#sizing.strict && arrival > this.#heldFor) return false;
    return wants === 'one run' ? this.#held.alignRun(count) : this.#held.count >= count;
  }

  /** Serves callers in order. One that cannot be served holds up the rest, unless `failure` gives it an error. */
  #serve(failure?: Failure): void {
    for (let caller = this.#queue.head; caller; caller = this.#queue.head) {
      this.#held.settle();
      try {
        caller.requirePossible?.();
        this.#requireLeft(caller.count);
        if (this.#canServe(caller)) caller.serve();
        else {
          const error = failure?.(caller);
          if (!error) break;
          caller.reject(error);
        }
      } catch (error) {
        caller.reject(error);
      }
      this.#queue.shift();
    }
    if (this.#queue.size === 0) this.#pause?.cancelRetry();
    this.#refillIfDue();
  }

  #expire(): void {
    const { timeoutMs } = this.#context;
    const cause = this.#pause?.failure
      ? messageOf(this.#pause.failure)
      : 'The store is too slow, or maxStep too small for this load.';
    const error =
      this.source.timedOut?.() ??
      new MintError('STORE_UNAVAILABLE', `Key "${this.#key}" got no IDs within ${timeoutMs} ms. ${cause}`);
    this.#serve(() => this.#queue.expired && error);
  }

  #due(refill: Refill = 'top-up'): Ask {
    const { strict, maxStep, first, last } = this.#sizing;
    const { head } = this.#queue;
    const held = strict && this.#stale() ? 0 : this.#held.count;
    // A strict counter's held values may go only to callers who arrived before they were asked for, and the same holds
    // for a grant that joins them. Values reserved now for later callers would only be handed back.
    const demand =
      strict && held > 0 ? this.#queue.demandWhile(({ arrival }) => arrival <= this.#heldFor) : this.#queue.demand;
    // What is held may not join up with the next grant, so a run that does not fit asks for its whole length.
    const run = head?.wants === 'one run' && held < head.count ? head.count : 0;
    // Twice the hold, as a statement may take a whole hold while the refill is on its way.
    const need = Math.max(demand - held, run, held <= this.#hold ? 2 * this.#hold - held : 0);
    const { highest, mark } = this.#held;
    // A strict counter rises by itself, and a floor would skip the values that were handed back.
    const after = this.source.rising && !strict ? larger(highest, mark) : mark;
    if (strict) return { count: Math.min(need, maxStep), need: Math.min(need, maxStep), after };

    const load = {
      need,
      ahead: need > 0 ? 0 : held - demand,
      minted: this.#held.rate.total,
      perSecond: this.#held.rate.perSecond(this.#context.host.monotonicMs()),
      left: last - larger(larger(highest, mark), first - 1n),
    };
    const count = refillSize(this.#sizing, load, refill);
    return { count, need: Math.min(need, count), after };
  }

  /** Whether a strict buffer holds values that no waiting caller may have. */
  #stale(): boolean {
    return this.#held.count > 0 && (this.#queue.head?.arrival ?? Number.POSITIVE_INFINITY) > this.#heldFor;
  }

  #refillIfDue(refill: Refill = 'top-up'): void {
    if (this.#refilling || this.#halted || this.#pause?.hasRetry) return;
    // A process that only administers a key must not reserve from it.
    if (this.#arrivals === 0 && this.#held.highest < 0n && refill === 'top-up') return;
    this.#held.settle();
    const { background } = this.#context;
    if (!background && !this.#someoneLacks()) return;

    const pause = this.#pause;
    if (pause && pause.leftMs > 0 && (this.#queue.size === 0 || hasCode(pause.failure, 'STORE_UNAVAILABLE'))) {
      const holdLacks = this.#held.count < this.#hold && !hasCode(pause.failure, 'EXHAUSTED', 'KEY_RETIRED');
      if (this.#queue.size > 0 || holdLacks) pause.retryAfter(Math.max(0, pause.leftMs), () => this.#refillIfDue());
    } else if (this.#due(refill).count > 0 || (this.#sizing.strict && this.#stale())) {
      // A refill serves many callers and starts the next, so it is no part of one caller's trace.
      this.#refilling = background ? detached(() => this.#refill(refill)) : this.#refill(refill);
    }
  }

  #someoneLacks(): boolean {
    return this.#sizing.strict ? this.#queue.size > 0 : this.#queue.demand > this.#held.count;
  }

  /** One reservation, and then the callers whom it serves. */
  async #refill(refill: Refill): Promise<void> {
    if (this.#sizing.strict) {
      // Callers who have just been served come back within this turn, and share the commit.
      await this.#context.pacer.turn();
      while (this.#stale()) await this.#handBack();
    } else {
      // Callers of the same tick share the commit. A store in memory answers with no turn of the event loop, so a turn
      // that is overdue comes first, or a loop over new counters would never allow one.
      await this.#context.pacer.overdue();
    }

    this.#held.settle();
    const ask = this.#due(refill);
    const askedFor = this.#arrivals;
    let failure: Failure | undefined;
    try {
      if (ask.count > 0 && !this.#halted) {
        const sent = { after: ask.after, clearings: this.#held.clearings };
        const grants = await this.#reserve(ask);
        this.#held.settle();
        if (this.#held.count === 0) this.#heldFor = askedFor;
        this.#held.accept(grants, sent);
        this.#pause?.noteSuccess();
      }
    } catch (error) {
      this.#pause ??= new RefillPause(this.#context.host);
      this.#pause.noteFailure(error);
      // A failure that waiting cannot mend goes to the callers for whom the reservation was sent.
      const isFinal = ask.need > 0 && !hasCode(error, 'STORE_UNAVAILABLE');
      if (isFinal) failure = (caller) => caller.arrival <= askedFor && error;
    }

    this.#refilling = undefined;
    this.#serve(failure);
  }

  #reserve(ask: Ask): Promise<Grant[]> {
    const reserving = this.#context.snapshots.onceCaughtUp(() => this.source.reserve(ask));
    return published('reservation', this.#key, ask.count, reserving);
  }

  async #handBack(): Promise<void> {
    this.#held.settle();
    const grants = this.#held.clear();
    if (grants.length > 0) await this.source.handBack(grants);
  }
}
