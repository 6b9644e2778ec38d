import { hasCode } from '../core/errors.js';
import type { HeldClaim, Loan } from '../core/protocol.js';
import type { Context } from '../minting/context.js';
import type { NodeNeed, NodeSource, NodeWindow } from '../minting/minter.js';
import { BORROW_MS, FIRST_WINDOW_MS, LEAST_LEFT_MS, RENEWAL_MS } from '../minting/windows.js';
import { deadline, shared } from '../runtime/async.js';
import { Timeline } from '../runtime/timeline.js';
import { detached } from '../runtime/tracing.js';
import { NotOffered } from './local-first.js';
import { newNonce, requireEcho, type Servers } from './servers.js';
import type { Term, Terms } from './terms.js';

/** How long a caller waits for a number before it asks for IDs, which a server can give while its store is down. */
const LONGEST_WAIT_MS = 1000;
/** After a server has said that it has no number for this client. */
const REFUSED_MS = 10_000;

/**
 * A node number that servers lend to this client, for all its keys that have room for the same numbers.
 *
 * 1. A window is only the time that replies have named. It grows if a loan starts where it ends, and is else replaced.
 * 2. A reply counts only if it echoes its request's nonce, so none counts twice.
 * 3. A window is dropped when its term ends, which is at a fence or a repair, and after a snapshot.
 */
export class RemoteLease implements NodeSource {
  window: (NodeWindow & { horizonMs: number }) | undefined;
  /** False while callers should ask for IDs instead. Renewals go on, and end that. */
  isOffered = true;
  readonly #servers: Servers;
  readonly #context: Context;
  readonly #terms: Terms;
  readonly #time: Timeline;
  /** The keys under whose names it may be asked for, with the runway of each. */
  readonly #keys = new Map<string, number>();
  readonly #renew = shared(() => this.#renewOnce());
  #held: HeldClaim | undefined;
  #term: Term | undefined;
  #notBeforeMs = 0;
  #usedUntilMs = 0;
  #sinceMs: number | undefined;
  #hasFailed = false;
  #cancelRenewal: (() => void) | undefined;

  constructor(servers: Servers, context: Context, terms: Terms) {
    this.#servers = servers;
    this.#context = context;
    this.#terms = terms;
    this.#time = new Timeline(context.host);
  }

  nowMs(): number {
    return this.#time.nowMs();
  }

  async acquire({ notBeforeMs = 0 }: NodeNeed): Promise<void> {
    const { host, timeoutMs } = this.#context;
    this.#notBeforeMs = Math.max(this.#notBeforeMs, notBeforeMs);
    if (this.#hasTime()) return;

    const begunMs = host.monotonicMs();
    await deadline(host, Math.min(LONGEST_WAIT_MS, timeoutMs / 4), this.#renew()).catch(() => undefined);
    if (this.#hasTime()) return;

    this.isOffered = false;
    throw new NotOffered(host.monotonicMs() - begunMs);
  }

  want(): void {
    if (!this.#cancelRenewal) this.#schedule(0);
  }

  /** The key is in use, and may be minted. */
  addKey(key: string, runwaySeconds: number): void {
    this.#keys.set(key, runwaySeconds);
  }

  removeKey(key: string): void {
    this.#keys.delete(key);
  }

  dropIfEnded(): void {
    if (!this.#term?.isOver) return;
    this.#drop();
    this.#schedule(0);
  }

  /** Other copies of this process have the same window. Time starts again, late enough for each key to go on. */
  afterSnapshot(): void {
    this.#drop();
    this.#notBeforeMs = Math.max(this.#notBeforeMs, this.#usedUntilMs - BORROW_MS);
    this.#time.restart(Number.NEGATIVE_INFINITY);
    this.#sinceMs = undefined;
    this.isOffered = true;
  }

  close(): void {
    this.#keys.clear();
    this.#cancelRenewal?.();
  }

  #drop(): void {
    this.#usedUntilMs = Math.max(this.#usedUntilMs, this.window?.usedUntilMs ?? 0);
    this.window = this.#held = this.#term = undefined;
  }

  #leftMs(): number {
    return this.window ? this.window.horizonMs - this.nowMs() : 0;
  }

  #hasTime(): boolean {
    return this.#leftMs() >= LEAST_LEFT_MS && this.nowMs() >= this.#notBeforeMs;
  }

  #schedule(ms: number): void {
    this.#cancelRenewal?.();
    this.#cancelRenewal = this.#context.host.after(ms, () => void this.#renew(), 'background');
  }

  /** It never rejects. After a failure, the window lasts until its horizon. */
  async #renewOnce(): Promise<void> {
    // The server grants the runway of the key that is named.
    const [longest] = [...this.#keys].sort(([, a], [, b]) => b - a);
    if (!longest) {
      this.#cancelRenewal = undefined;
      this.isOffered = true;
      return;
    }

    let pauseMs = RENEWAL_MS;
    try {
      if (!(await detached(() => this.#borrow(...longest)))) pauseMs = REFUSED_MS;
      this.#hasFailed = false;
    } catch (error) {
      if (hasCode(error, 'CLOSED')) return;
      // A server before 0.2.0 has no such route.
      if (hasCode(error, 'INVALID_ARGUMENT') && !this.#hasTime()) pauseMs = REFUSED_MS;
      this.#hasFailed = true;
    }

    if (this.#hasTime()) this.isOffered = true;
    this.#schedule(pauseMs);
  }

  /** False if the server has no number for this client. */
  async #borrow(key: string, runwaySeconds: number): Promise<boolean> {
    const { host, snapshots } = this.#context;
    const upMs = host.monotonicMs() - (this.#sinceMs ?? host.monotonicMs());
    const windowMs = Math.floor(Math.min(FIRST_WINDOW_MS + upMs, runwaySeconds * 1000 + RENEWAL_MS));
    // The number's database may be the only one that is down, and another can then lend a new number.
    const shouldMove = this.#hasFailed && this.#leftMs() < windowMs / 2;

    const nonce = newNonce();
    const [sentIn, snapshotsBefore] = [this.#terms.current, snapshots.count];
    const { loan, term } = await this.#servers.post({
      path: `/v1/leases/${encodeURIComponent(key)}`,
      body: { nonce, windowMs, held: shouldMove ? undefined : this.#held },
      read: (reply) => readLease(requireEcho(reply, nonce)),
      poll: true,
    });
    if (!loan) return false;

    const grantedIn = this.#terms.ofGrant(term, sentIn);
    if (!grantedIn.isOver && snapshots.count === snapshotsBefore) this.#accept(loan, grantedIn);
    return true;
  }

  #accept({ node, claim, startMs, horizonMs, nowMs }: Loan, term: Term): void {
    const monotonicMs = this.#context.host.monotonicMs();
    if (this.window?.node === node && this.window.horizonMs === startMs) this.window.horizonMs = horizonMs;
    else {
      // It renews a window that has been dropped meanwhile. The next request is for a new number.
      if (startMs > nowMs + 2 * BORROW_MS) return;
      this.#drop();
      this.window = { node, startMs, horizonMs, usedUntilMs: startMs };
    }

    this.#held = { node, claim, horizonMs };
    this.#term = term;
    this.#sinceMs ??= monotonicMs;
    this.#time.follow(nowMs - monotonicMs, Math.max(this.window.startMs, this.#notBeforeMs));
  }
}

function readLease(reply: unknown): { loan: Loan | undefined; term: unknown } {
  const { loan, term } = Object(reply);
  if (loan === undefined) return { loan, term };

  const { node, claim, startMs, horizonMs, nowMs } = Object(loan);
  const isWhole = [node, startMs, horizonMs, nowMs].every((value) => Number.isSafeInteger(value) && value >= 0);
  if (isWhole && typeof claim === 'string' && startMs <= horizonMs) return { loan, term };
  throw new Error('its reply does not hold a node number and its time');
}
