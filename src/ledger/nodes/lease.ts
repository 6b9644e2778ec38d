import { closed, MintError } from '../../core/errors.js';
import type { NodeNeed, NodeSource, NodeWindow } from '../../minting/minter.js';
import { BORROW_MS } from '../../minting/snowflake.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Remembered, Rollbacks, Witness } from '../cluster/losses.js';
import { type NodeRecord, parseNode } from '../format/node-record.js';
import { sectionOf } from '../format/stamp.js';
import type { Member } from '../member.js';
import type { Guard } from '../store.js';
import { ClockCheck } from './clock-check.js';
import { type Candidate, fixedNumber, freeNumbers, RENEWAL_MS } from './search.js';
import { Timeline } from './timeline.js';

const FIRST_WINDOW_MS = 5000;
const FIXED_WINDOW_MS = 10_000;
/** Room for a borrowed tick of the longest unit. */
const LEAST_LEFT_MS = 2 * BORROW_MS + 100;

export interface Holder {
  host: string;
  pid: number;
  /** A fixed node number. */
  node: number | undefined;
}

interface Held {
  readonly member: Member;
  readonly claim: string;
  readonly window: NodeWindow & { horizonMs: number };
  /** The record's version, and the stamp, at our last acknowledged write. */
  version: number;
  guard: Guard | undefined;
}

/**
 * This process's node number.
 *
 * 1. A window starts at or after the horizon that its claim replaced, by compare-and-swap.
 * 2. Its horizon moves only once the store has acknowledged the move.
 * 3. The stored horizon falls only after the window is closed for good, and never below its start or a used tick.
 */
export class Lease implements NodeSource, Witness {
  window: NodeWindow | undefined;
  readonly #cluster: Cluster;
  readonly #rollbacks: Rollbacks;
  readonly #holder: Holder;
  readonly #time: Timeline;
  readonly #clock: ClockCheck;
  readonly #lastWindows = new Map<Member, NodeWindow>();
  #held: Held | undefined;
  #need: NodeNeed | undefined;
  #runwayMs = 0;
  #notBeforeMs = 0;
  #sinceMs: number | undefined;
  #busy: Promise<unknown> = Promise.resolve();
  #cancelRenewal: (() => void) | undefined;
  #closed = false;

  constructor(cluster: Cluster, rollbacks: Rollbacks, holder: Holder) {
    this.#cluster = cluster;
    this.#rollbacks = rollbacks;
    this.#holder = holder;
    this.#time = new Timeline(cluster.host);
    this.#clock = new ClockCheck(cluster.host, cluster.logger);
    rollbacks.watch(this);
    // The window opens again if a renewal shows that the number is still ours.
    cluster.distrustListeners.push((member) => {
      if (this.#held?.member === member) this.window = undefined;
    });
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
    await this.#inTurn(async () => {
      const fits = this.window && this.window.node < need.nodes && this.nowMs() >= this.#notBeforeMs;
      if (!fits || this.#leftMs() < LEAST_LEFT_MS) await this.#extend(need);
    });
  }

  /** A key that is in use wants this much runway. */
  expect(runwaySeconds: number): void {
    this.#runwayMs = Math.max(this.#runwayMs, runwaySeconds * 1000);
  }

  /** Gives the number back. It never rejects. */
  async release(): Promise<void> {
    this.#closed = true;
    this.window = undefined;
    this.#cancelRenewal?.();
    await this.#busy;
    if (this.#held) await this.#giveUp(this.#held);
  }

  /** Each renewal is a check. */
  async check(): Promise<void> {}

  remembered(member: Member): Remembered[] {
    const window = this.#lastWindows.get(member);
    return window ? [{ node: window.node, horizonMs: window.horizonMs }] : [];
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#busy.then(() => (this.#closed ? Promise.reject(closed()) : work()));
    this.#busy = done.catch(() => undefined);
    return done;
  }

  #leftMs(): number {
    return this.window ? this.window.horizonMs - this.nowMs() : 0;
  }

  /** It grows with uptime, so that a crash loop parks each number only briefly. */
  #windowMs(): number {
    const now = this.#cluster.host.monotonicMs();
    const longest = this.#holder.node === undefined ? this.#runwayMs + RENEWAL_MS : FIXED_WINDOW_MS;
    return Math.max(FIRST_WINDOW_MS, Math.min(FIRST_WINDOW_MS + now - (this.#sinceMs ?? now), longest));
  }

  /** Renews the number if it fits `need` and is still ours, and otherwise claims another. */
  async #extend(need: NodeNeed): Promise<void> {
    const held = this.#held;
    if (!held || held.window.node >= need.nodes) return this.#claim(need);
    const movable = this.#holder.node === undefined && this.#cluster.members.length > 1;
    const isUrgent = (): boolean => movable && this.#leftMs() < Math.max(this.#windowMs() / 2, LEAST_LEFT_MS);
    try {
      if (held.member.database.failure && isUrgent()) throw held.member.refusal;
      if (await this.#renew(held)) return;
    } catch (error) {
      if (!isUrgent()) throw error;
      return this.#claim(need, held.member);
    }
    this.#cluster.logger.warn({ node: held.window.node }, 'node number was taken by another process');
    this.#held = this.window = undefined;
    return this.#claim(need);
  }

  async #claim(need: NodeNeed, avoid?: Member): Promise<void> {
    const { node } = this.#holder;
    const cluster = this.#cluster;
    const search =
      node === undefined ? freeNumbers(cluster, need, avoid) : fixedNumber(cluster, node, () => this.#closed);
    for await (const candidate of search) {
      const old = this.#held;
      if (this.#closed) throw closed();
      if (!(await this.#take(candidate))) continue;
      this.#need = need;
      if (old) await this.#giveUp(old);
      return;
    }
  }

  async #take({ member, node, previous, seen }: Candidate): Promise<boolean> {
    const { host, logger } = this.#cluster;
    if (this.#sinceMs === undefined) this.#clock.againstRecords(seen, this.#holder.host);
    // Starting a little back lets the tick that is under way be used.
    const startMs = Math.max(previous?.horizonMs ?? 0, Math.floor(member.database.nowMs()) - BORROW_MS);
    const window = { node, startMs, horizonMs: startMs, usedUntilMs: startMs };
    const held = { member, claim: host.token(8), window, version: previous?.version ?? 0, guard: undefined };
    if (!(await this.#pushHorizon(held))) return false;
    this.#sinceMs ??= host.monotonicMs();
    this.#scheduleRenewal();
    logger.info({ node }, 'node number taken');
    return true;
  }

  /** False if the number is someone else's now. */
  async #renew(held: Held): Promise<boolean> {
    if (held.member.state !== 'open') await held.member.refresh();
    while (!(await this.#pushHorizon(held))) if (!(await this.#isStillOurs(held))) return false;
    return true;
  }

  async #pushHorizon(held: Held): Promise<boolean> {
    const { member, window } = held;
    const { era, database } = member;
    const { clockOffsetMs } = database;
    const notBeforeMs = Math.max(window.startMs, this.#notBeforeMs);
    const nowMs = Math.max(this.nowMs(), database.nowMs(), notBeforeMs);
    const horizonMs = Math.max(window.horizonMs, Math.floor(nowMs + this.#windowMs()));
    if (!(await this.#write(held, horizonMs, `${this.#holder.host}:${this.#holder.pid}`))) return false;
    window.horizonMs = horizonMs;
    // Time jumps only now, with a horizon that covers the jump.
    this.#time.follow(clockOffsetMs, notBeforeMs);
    this.#held = held;
    this.#lastWindows.set(member, window);
    this.window = this.#closed || member.era !== era ? undefined : window;
    return true;
  }

  async #giveUp(held: Held): Promise<void> {
    if (held.member.database.failure) return;
    try {
      while (!(await this.#write(held, held.window.usedUntilMs, null)) && (await this.#isStillOurs(held)));
    } catch {
      // The number comes back when its horizon passes.
    }
  }

  async #write(held: Held, horizonMs: number, holder: string | null): Promise<boolean> {
    const { member, claim, window, version } = held;
    const guard = member.guard();
    const nowMs = member.database.nowMs();
    const times = { horizonMs, renewedAtMs: Math.floor(nowMs), ...this.#clock.read(nowMs) };
    const body = JSON.stringify({ holder, claim, host: this.#holder.host, ...times } satisfies NodeRecord);
    const write = { section: this.#section, name: `${window.node}`, body, version };
    if (!(await member.call((store) => store.put(write, guard)))) {
      await member.refresh();
      return member.guard().body !== guard.body && this.#write(held, horizonMs, holder);
    }
    held.version++;
    held.guard = guard;
    return true;
  }

  /** After a write was turned down: an earlier one of ours may have applied without our hearing of it. */
  async #isStillOurs(held: Held): Promise<boolean> {
    const { member, window, guard } = held;
    const stored = await member.call((store) => store.get(this.#section, `${window.node}`));
    if ((stored?.version ?? 0) < held.version && guard?.body === member.guard().body) {
      await this.#rollbacks.fence(member, guard);
      throw member.refusal;
    }
    if (!stored || parseNode(stored).claim !== held.claim) return false;
    held.version = stored.version;
    return true;
  }

  get #section(): string {
    return sectionOf('nodes', this.#cluster.geometry.generation);
  }

  #scheduleRenewal(): void {
    const renew = (): void => {
      const need = this.#need;
      const renewed = this.#inTurn(async () => need && this.#held && this.#extend(need));
      // A failure is logged where it happens, and the window lasts until its horizon.
      void renewed.catch(() => undefined).then(() => this.#scheduleRenewal());
    };
    this.#cancelRenewal?.();
    if (!this.#closed && this.#held) this.#cancelRenewal = this.#cluster.host.after(RENEWAL_MS, renew, false);
  }
}
