import type { NodeWindow } from '../../minting/minter.js';
import { BORROW_MS } from '../../minting/snowflake.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import { sectionOf } from '../format/geometry.js';
import { type NodeRecord, parseNode } from '../format/node-record.js';
import type { Guard, StoredRecord } from '../store.js';
import type { ClockCheck } from './clock-check.js';
import type { Candidate } from './search.js';

export interface Holder {
  host: string;
  pid: number;
  /** A fixed node number. */
  node: number | undefined;
}

/**
 * This process's hold on one node number, and its writes to that number's record. Each is a compare-and-swap.
 *
 * 1. The window starts at or after the horizon that the first write replaces.
 * 2. The window's horizon moves only once the database has acknowledged the move.
 * 3. The stored horizon falls only after the window is closed for good, and never below its start or a used tick.
 */
export class Claim {
  readonly database: Database;
  readonly window: NodeWindow & { horizonMs: number };
  readonly #cluster: Cluster;
  readonly #holder: Holder;
  readonly #clock: ClockCheck;
  readonly #id: string;
  /** The record's version, and the guard, at our last acknowledged write. */
  #version: number;
  #guard: Guard | undefined;

  constructor(cluster: Cluster, holder: Holder, clock: ClockCheck, { database, node, previous }: Candidate) {
    // Starting a little back lets the tick that is under way be used.
    const startMs = Math.max(previous?.horizonMs ?? 0, Math.floor(database.nowMs()) - BORROW_MS);
    this.database = database;
    this.window = { node, startMs, horizonMs: startMs, usedUntilMs: startMs };
    this.#cluster = cluster;
    this.#holder = holder;
    this.#clock = clock;
    this.#id = cluster.host.token(8);
    this.#version = previous?.version ?? 0;
  }

  /** False if the record has changed since we last saw it. */
  async extendTo(horizonMs: number): Promise<boolean> {
    if (!(await this.#write(horizonMs, `${this.#holder.host}:${this.#holder.pid}`))) return false;
    this.window.horizonMs = horizonMs;
    return true;
  }

  /** Call it once the window is closed for good. It never rejects. */
  async release(): Promise<void> {
    if (this.database.health.failure) return;
    try {
      do {
        if (await this.#write(this.window.usedUntilMs, null)) return;
      } while (await this.isStillOurs());
    } catch {
      // The number comes back when its horizon passes.
    }
  }

  /** After a write was turned down: an earlier one of ours may have applied without our hearing of it. */
  async isStillOurs(): Promise<boolean> {
    const stored = await this.readAndCheck();
    if (!stored || parseNode(stored).claim !== this.#id) return false;
    this.#version = stored.version;
    return true;
  }

  /** For when the database has turned a write down, or is sealed. A version below our last one then shows a loss. */
  async readAndCheck(): Promise<StoredRecord | undefined> {
    const { database } = this;
    const [guard, version] = [this.#guard, this.#version];
    const stored = await database.callBriefly((store) => store.get(this.#section, `${this.window.node}`));

    const wentBack = (stored?.version ?? 0) < version;
    if (!wentBack || !guard || database.standing.wasRepairedSince(guard)) return stored;
    await this.#cluster.losses.prove(database, guard);
    throw database.refusal;
  }

  get #section(): string {
    return sectionOf(this.#cluster.geometry, 'nodes');
  }

  #write(horizonMs: number, holder: string | null): Promise<boolean> {
    const { database } = this;
    return database.guarded('mint', async (guard) => {
      const nowMs = database.nowMs();
      const times = { horizonMs, renewedAtMs: Math.floor(nowMs), ...this.#clock.read(nowMs) };
      const body = JSON.stringify({ holder, claim: this.#id, host: this.#holder.host, ...times } satisfies NodeRecord);
      const write = { section: this.#section, name: `${this.window.node}`, body, version: this.#version };
      if (!(await database.callBriefly((store) => store.put(write, guard)))) return false;

      this.#version++;
      this.#guard = guard;
      return true;
    });
  }
}
