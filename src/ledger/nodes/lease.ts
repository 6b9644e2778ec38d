import { closed, MintError } from '../../core/errors.js';
import type { NodeNeed, NodeSource, NodeWindow } from '../../minting/minter.js';
import { Interrupted } from '../../minting/snapshots.js';
import { BORROW_MS, FIRST_WINDOW_MS, LEAST_LEFT_MS, RENEWAL_MS } from '../../minting/windows.js';
import { Timeline } from '../../runtime/timeline.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../database/database.js';
import type { Remembered } from '../format/remembered.js';
import type { Observer } from '../losses/observers.js';
import { Claim, type Holder } from './claim.js';
import { ClockCheck } from './clock-check.js';
import { type Candidate, fixedNumber, freeNumbers, horizonAt, readCandidate } from './search.js';

const FIXED_WINDOW_MS = 10_000;

/** Runs work again in the new generation, if a seal refuses it. */
type Following = (work: () => Promise<void>) => Promise<void>;

/** Keeps this process in a node number: it claims one, renews it, and claims another if it must. */
export class Lease implements NodeSource, Observer {
  window: NodeWindow | undefined;
  #cluster: Cluster;
  readonly #following: Following;
  readonly #holder: Holder;
  /** If false, it renews only in `renewOnce`, and when a caller needs more time. */
  readonly #background: boolean;
  readonly #time: Timeline;
  readonly #lastWindows = new Map<Database, NodeWindow>();
  #clock: ClockCheck;
  #claim: Claim | undefined;
  /** What the last claim was made for. */
  #need: NodeNeed | undefined;
  /** What a key lacks whose callers do not wait. */
  #wanted: NodeNeed | undefined;
  #runwayMs = 0;
  #notBeforeMs = 0;
  /** The end of the last tick that was used in any window which `lastWindows` no longer has. */
  #usedUntilMs = 0;
  #sinceMs: number | undefined;
  #busy: Promise<unknown> = Promise.resolve();
  #cancelRenewal: (() => void) | undefined;
  #closed = false;

  constructor(cluster: Cluster, holder: Holder, background: boolean, following: Following) {
    this.#cluster = cluster;
    this.#following = following;
    this.#holder = holder;
    this.#background = background;
    this.#time = new Timeline(cluster.host);
    this.#clock = new ClockCheck(cluster.host, cluster.logger);
    this.#observe();
  }

  nowMs(): number {
    return this.#time.nowMs();
  }

  async acquire(need: NodeNeed): Promise<void> {
    const { node } = this.#holder;
    if (node !== undefined && node >= need.nodes) {
      const message = `node: ${node} does not fit key "${need.key}". Use 0 to ${need.nodes - 1}, or leave node out.`;
      throw new MintError('INVALID_CONFIG', message);
    }

    this.expect(need.runwaySeconds);
    this.#notBeforeMs = Math.max(this.#notBeforeMs, need.notBeforeMs ?? 0);
    const meetNeed = async (): Promise<void> => {
      const fits = this.window && this.window.node < need.nodes && this.nowMs() >= this.#notBeforeMs;
      if (!fits || this.#leftMs() < LEAST_LEFT_MS) await this.#renewOrClaim(need);
    };
    await this.#following(() => this.#inTurn(meetNeed));
  }

  /** The window opens again if a renewal shows that the number is still ours. */
  noteRevocation(databases: Database[]): void {
    if (this.#claim && databases.includes(this.#claim.database)) this.window = undefined;
  }

  /** The window stays in use. The next renewal carries the claim over, and is made now, as the last ones were refused. */
  moveTo(cluster: Cluster): void {
    this.#cluster = cluster;
    this.#clock = new ClockCheck(cluster.host, cluster.logger);
    this.#observe();
    if (this.#background) void this.#renewQuietly();
  }

  want(need: NodeNeed): void {
    this.#wanted = need;
  }

  /** A key that is in use wants this much runway. */
  expect(runwaySeconds: number): void {
    this.#runwayMs = Math.max(this.#runwayMs, runwaySeconds * 1000);
  }

  /** A renewal shows a loss and catches up with the store's clock. If the number is gone, whoever needs one claims it. */
  renewOnce(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#claim && !(await this.#renew(this.#claim))) this.#giveUp();
    });
  }

  /** Gives the number back. It never rejects. */
  async release(): Promise<void> {
    this.#closed = true;
    this.window = undefined;
    this.#cancelRenewal?.();
    await this.#busy;
    await this.#claim?.release();
  }

  /** Forgets the number without giving it back, as the original process may go on using it. */
  afterSnapshot(): void {
    const { host, logger } = this.#cluster;
    this.window = undefined;
    this.#claim = undefined;
    this.#sinceMs = undefined;
    this.#clock = new ClockCheck(host, logger);

    // Time starts again from the store's clock, but late enough for each key to go on from its last tick.
    const used = Array.from(this.#lastWindows.values(), ({ usedUntilMs }) => usedUntilMs);
    this.#notBeforeMs = Math.max(this.#notBeforeMs, Math.max(this.#usedUntilMs, ...used) - BORROW_MS);
    this.#time.restart(Number.NEGATIVE_INFINITY);
  }

  /** Until a seal stops them, each renewal is a check. */
  async check(database: Database): Promise<void> {
    if (database.state === 'moved' && this.#claim?.database === database) await this.#claim.check();
  }

  remembered(database: Database): Remembered[] {
    const window = this.#lastWindows.get(database);
    return window ? [{ node: window.node, horizonMs: window.horizonMs }] : [];
  }

  #observe(): void {
    const { databases, losses } = this.#cluster;
    for (const database of databases) losses.observersOf(database).addRecords(this);
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#busy.then(() => (this.#closed ? Promise.reject(closed()) : work()));
    this.#busy = done.catch(() => undefined);
    return done;
  }

  #leftMs(): number {
    return this.window ? this.window.horizonMs - this.nowMs() : 0;
  }

  #windowMs(): number {
    const now = this.#cluster.host.monotonicMs();
    const longest = this.#holder.node === undefined ? this.#runwayMs + RENEWAL_MS : FIXED_WINDOW_MS;
    return Math.max(FIRST_WINDOW_MS, Math.min(FIRST_WINDOW_MS + now - (this.#sinceMs ?? now), longest));
  }

  /** Whether the window is running out, and a number from another database could replace it. */
  #shouldMove(): boolean {
    const canMove = this.#holder.node === undefined && this.#cluster.members.length > 1;
    return canMove && this.#leftMs() < Math.max(this.#windowMs() / 2, LEAST_LEFT_MS);
  }

  /** Renews the number if it fits `need` and is still ours, and otherwise claims another. */
  async #renewOrClaim(need: NodeNeed): Promise<void> {
    const claim = this.#claim;
    if (!claim || claim.window.node >= need.nodes) return this.#claimAnother(need);

    const { database } = claim;
    try {
      if (database.health.failure && this.#shouldMove()) throw database.refusal;
      if (await this.#renew(claim)) return;
    } catch (error) {
      if (!this.#shouldMove()) throw error;
      return this.#claimAnother(need, database);
    }

    this.#giveUp();
    return this.#claimAnother(need);
  }

  /** Replaces a claim of an earlier generation by one in the present, with the same window. Undefined if it may not. */
  async #carryOver(old: Claim): Promise<Claim | undefined> {
    const cluster = this.#cluster;
    const { window } = old;
    const candidate = this.window === window && (await readCandidate(cluster, window.node));
    if (this.#claim !== old) throw new Interrupted();

    this.#claim = undefined;
    if (!candidate || this.window !== window) return undefined;
    const { database } = candidate.home.place;
    this.#lastWindows.set(database, window);
    this.#claim = old.continueIn(cluster, this.#clock, candidate);
    if (this.#claim) return this.#claim;

    // The migration copied the horizon, so a lower one was lost before that.
    this.window = undefined;
    if (horizonAt(candidate) < window.horizonMs) await cluster.losses.prove(database, database.guardFor('check'));
    return undefined;
  }

  #giveUp(): void {
    const node = this.#claim?.window.node;
    if (node !== undefined) this.#cluster.logger.warn({ node }, 'node number was taken by another process');
    this.#claim = this.window = undefined;
  }

  async #claimAnother(need: NodeNeed, avoid?: Database): Promise<void> {
    const { node } = this.#holder;
    const cluster = this.#cluster;
    const { snapshots } = cluster;
    const search =
      node === undefined ? freeNumbers(cluster, need, { avoid }) : fixedNumber(cluster, node, () => this.#closed);

    for await (const candidate of search) {
      const old = this.#claim;
      if (this.#closed) throw closed();
      // The search read the database's clock, and a snapshot since then has made that reading useless.
      if (snapshots !== cluster.snapshots) throw new Interrupted();
      if (!(await this.#take(cluster, candidate))) continue;

      this.#need = need;
      await old?.release();
      return;
    }
  }

  async #take(cluster: Cluster, candidate: Candidate): Promise<boolean> {
    const { host, logger } = cluster;
    if (this.#sinceMs === undefined) this.#clock.againstRecords(candidate.seen, this.#holder.host);
    if (!(await this.#extend(new Claim(cluster, this.#holder, this.#clock, candidate)))) return false;

    this.#sinceMs ??= host.monotonicMs();
    if (this.#background) this.#scheduleRenewal();
    logger.info({ node: candidate.home.place.node }, 'node number taken');
    return true;
  }

  /** False if the number is someone else's now. */
  async #renew(held: Claim): Promise<boolean> {
    const claim = this.#cluster.databases.includes(held.database) ? held : await this.#carryOver(held);
    if (!claim) return false;

    if (claim.database.state !== 'open') await claim.database.refresh();
    return this.#extend(claim);
  }

  /** Moves the claim's horizon on, and makes its window the one in use. */
  async #extend(claim: Claim): Promise<boolean> {
    const { database, window } = claim;
    const { clockOffsetMs } = database;
    const { revocations } = database.standing;
    const notBeforeMs = Math.max(window.startMs, this.#notBeforeMs);
    const nowMs = Math.max(this.nowMs(), database.nowMs(), notBeforeMs);
    if (!(await claim.extendTo(Math.max(window.horizonMs, Math.floor(nowMs + this.#windowMs()))))) return false;
    claim.requireUncopied();

    // Time jumps only now, with a horizon that covers the jump.
    this.#time.follow(clockOffsetMs, notBeforeMs);
    this.#claim = claim;
    this.#usedUntilMs = Math.max(this.#usedUntilMs, this.#lastWindows.get(database)?.usedUntilMs ?? 0);
    this.#lastWindows.set(database, window);
    this.window = this.#closed || database.standing.revocations !== revocations ? undefined : window;
    return true;
  }

  /** A failure is logged where it happens, and the window lasts until its horizon. */
  #renewQuietly(): Promise<void> {
    return this.#inTurn(async () => this.#need && this.#renewOrClaim(this.#need)).catch(() => undefined);
  }

  /** It goes on while there is no number, since a caller of `tryNext` would never ask for one. */
  #scheduleRenewal(): void {
    const renew = async (): Promise<void> => {
      await this.#renewQuietly();

      const wanted = this.#wanted;
      this.#wanted = undefined;
      if (wanted) await this.acquire(wanted).catch(() => undefined);
      this.#scheduleRenewal();
    };
    this.#cancelRenewal?.();
    if (!this.#closed) this.#cancelRenewal = this.#cluster.host.after(RENEWAL_MS, () => void renew(), 'background');
  }
}
