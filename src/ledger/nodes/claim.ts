import type { NodeWindow } from '../../minting/minter.js';
import { Interrupted } from '../../minting/snapshots.js';
import { BORROW_MS } from '../../minting/windows.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../database/database.js';
import { horizonOf, type NodeRecord, type StoredNode } from '../format/node-record.js';
import type { ClockCheck } from './clock-check.js';
import { type MayReplace, NodeCopy, readNode } from './copy.js';
import { type Candidate, horizonAt } from './search.js';

type Clock = Pick<ClockCheck, 'read'>;

export interface Holder {
  host: string;
  pid: number;
  /** A fixed node number. */
  node: number | undefined;
}

/**
 * This process's hold on one node number. It writes the number's record at its home and, if that has one, at the
 * witness. In each of them by itself:
 *
 * 1. The window starts at or after the horizon that the first write replaces, unless that horizon is its own.
 * 2. The window's horizon moves only once the database has acknowledged the move, and never over another's time.
 * 3. The stored horizon falls only after the window is closed for good, and never below its start or a used tick.
 * 4. After a snapshot it writes no more. Every copy of the process has its id, and would take another's record for its own.
 */
export class Claim {
  readonly id: string;
  readonly database: Database;
  readonly window: NodeWindow & { horizonMs: number };
  readonly #cluster: Cluster;
  readonly #holder: Holder;
  readonly #clock: Clock;
  /** The count of snapshots when it was made. */
  readonly #snapshots: number;
  readonly #home: NodeCopy;
  readonly #witness: NodeCopy | undefined;
  /** The highest horizon that we have sent, whether or not we heard back. */
  #sentMs = 0;
  /** No database can rightly hold a horizon below this. */
  #leastMs = 0;

  /** Only `continueIn` gives `earlier`. */
  constructor(cluster: Cluster, holder: Holder, clock: Clock, { home, witness }: Candidate, earlier?: Claim) {
    const { database, node } = home.place;
    // Starting a little back lets the tick that is under way be used.
    const nowMs = Math.floor(database.nowMs()) - BORROW_MS;
    const startMs = Math.max(horizonOf(home.previous), horizonOf(witness?.previous), nowMs);
    this.database = database;
    this.window = earlier?.window ?? { node, startMs, horizonMs: startMs, usedUntilMs: startMs };
    this.#cluster = cluster;
    this.#holder = holder;
    this.#clock = clock;
    this.id = cluster.host.token(8);
    this.#snapshots = cluster.snapshots;
    this.#home = new NodeCopy(home.place, home.previous);
    this.#witness = witness && new NodeCopy(witness.place, witness.previous);
  }

  /**
   * The claim that goes on with this window in the generation that a migration made. Undefined if the horizon there is
   * not ours, as another process may then have been given the time that follows. The record's id would not tell,
   * since a migration joins the record at the home with the horizon at the witness.
   */
  continueIn(cluster: Cluster, clock: Clock, candidate: Candidate): Claim | undefined {
    if (horizonAt(candidate) !== this.window.horizonMs) return undefined;

    const claim = new Claim(cluster, this.#holder, clock, candidate, this);
    claim.#leastMs = this.window.horizonMs;
    return claim;
  }

  /** False if the number is someone else's. */
  async extendTo(horizonMs: number): Promise<boolean> {
    if (this.#witness) await this.#cluster.ready(Number(this.#witness.place.database.index), 'mint');
    this.#sentMs = Math.max(this.#sentMs, horizonMs);
    const record = this.#record(this.#sentMs, `${this.#holder.host}:${this.#holder.pid}`);

    for (const copy of this.#copies()) {
      if (!(await this.#write(copy, record, (stored) => this.#mayWriteOver(stored)))) return false;
    }
    this.window.horizonMs = this.#leastMs = horizonMs;
    return true;
  }

  /** Call it once the window is closed for good. It never rejects. */
  async release(): Promise<void> {
    if (this.#copies().some(({ place }) => place.database.health.failure)) return;
    const record = this.#record(this.window.usedUntilMs, null);
    this.#leastMs = Math.min(this.#leastMs, record.horizonMs);

    try {
      for (const copy of this.#copies().reverse()) {
        if (!(await this.#write(copy, record, (stored) => stored?.claim === this.id))) return;
      }
    } catch {
      // The number comes back when its horizon passes.
    }
  }

  /** For when a seal has stopped the renewals, each of which is a check. */
  async check(): Promise<void> {
    await this.#readAndCheck(this.#home);
  }

  /** Throws if there has been a snapshot since it was made. */
  requireUncopied(): void {
    if (this.#snapshots !== this.#cluster.snapshots) throw new Interrupted();
  }

  /** The witness rises after the home, and falls before it. */
  #copies(): NodeCopy[] {
    return this.#witness ? [this.#home, this.#witness] : [this.#home];
  }

  #record(horizonMs: number, holder: string | null): NodeRecord {
    const nowMs = this.database.nowMs();
    const times = { horizonMs, renewedAtMs: Math.floor(nowMs), ...this.#clock.read(nowMs) };
    return { holder, claim: this.id, host: this.#holder.host, ...times };
  }

  /** False if the database holds a record that must not be replaced. */
  async #write(copy: NodeCopy, record: NodeRecord, mayReplace: MayReplace): Promise<boolean> {
    for (;;) {
      this.requireUncopied();
      if (await copy.write(record, mayReplace)) return true;

      const stored = await this.#readAndCheck(copy);
      if (!mayReplace(stored)) return false;
      copy.version = stored?.version ?? 0;
    }
  }

  /**
   * An earlier write of ours may have applied without our hearing of it. And one of a pair may have lost ours, which does
   * no harm if what it holds instead grants no time past our window.
   */
  #mayWriteOver(stored: StoredNode | undefined): boolean {
    if (stored?.claim === this.id) return true;
    return this.#witness !== undefined && horizonOf(stored) <= this.window.horizonMs;
  }

  /** For when a database has turned a write down, or is sealed. A record from before our last write then shows a loss. */
  async #readAndCheck(copy: NodeCopy): Promise<StoredNode | undefined> {
    const { losses, recovery } = this.#cluster;
    const [{ guard }, { version }, leastMs] = [this.#home, copy, this.#leastMs];
    const stored = await readNode(copy.place);
    this.requireUncopied();

    // Healing brings a horizon back, and not a version.
    const wentBack = this.#witness ? horizonOf(stored) < leastMs : (stored?.version ?? 0) < version;
    if (!wentBack || !guard || this.database.standing.wasRepairedSince(guard)) return stored;

    const other = this.#copies().find((each) => each !== copy);
    if (other && horizonOf(await readNode(other.place)) >= leastMs) {
      recovery.noteLoss(copy.place.database);
      return stored;
    }

    await losses.prove(this.database, guard);
    throw this.database.refusal;
  }
}
