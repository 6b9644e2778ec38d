import { hasCode } from '../../core/errors.js';
import type { HeldClaim, Loan } from '../../core/protocol.js';
import type { NodeNeed } from '../../minting/minter.js';
import { FIRST_WINDOW_MS, RENEWAL_MS } from '../../minting/windows.js';
import { shared } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import { furthest, type StoredNode } from '../format/node-record.js';
import type { Remembered } from '../format/remembered.js';
import type { Observer } from '../losses/observers.js';
import { Claim, type Holder } from './claim.js';
import type { Lease } from './lease.js';
import { type Candidate, freeNumbers, horizonAt, readCandidate } from './search.js';

/** Every search lists all the records, so clients must not be able to make many. */
const MOST_LENT = 2048;
/** A number is picked at random from this many, so that clients who start together seldom ask for the same. */
const CHOICES = 64;
const CLIENT = 'client@';
/** A client's clock plays no part in its IDs, and the server reports its own under its own number. */
const NO_CLOCK = { read: () => ({ clockOffsetMs: 0, clockRollbackMs: 0 }) };

export interface LoanAsk {
  /** How far ahead the client would like its horizon. */
  windowMs: number;
  held: HeldClaim | undefined;
}

/**
 * Lends node numbers to clients, which may come back through any server.
 *
 * 1. Each loan is a new `Claim` with one write, and covers only the time that this write moved the horizon over. So two
 *    loans never overlap, whoever is taken for whom. A client joins them if they touch.
 * 2. A number is renewed only for the secret id of its last claim. Any other request gets one that the lender picks,
 *    and only briefly at first, as a request that went to two servers leaves one loan with nobody to use it.
 * 3. Nothing is given back, and nothing that a client remembers counts as proof of a loss.
 */
export class Lender implements Observer {
  readonly #holder: Holder;
  /** This process's own renewal is a write that shows a loss, after which other clients' numbers would look free. */
  readonly #checkForLoss: () => Promise<void>;
  /** By node number. */
  readonly #horizons = new Map<number, number>();
  readonly #observed = new WeakSet<Cluster>();

  constructor({ host, pid }: Holder, lease: Lease) {
    this.#holder = { host: CLIENT + host, pid, node: undefined };
    this.#checkForLoss = shared(() => lease.renewOnce().catch(() => undefined));
  }

  /** Undefined if no number is free. */
  async lend(cluster: Cluster, need: NodeNeed, { windowMs, held }: LoanAsk): Promise<Loan | undefined> {
    this.#observe(cluster);
    const first = Math.ceil(need.nodes / 2);
    const end = Math.min(need.nodes, first + MOST_LENT);
    const lengthMs = Math.max(FIRST_WINDOW_MS, Math.min(windowMs, need.runwaySeconds * 1000 + RENEWAL_MS));

    const last = held && held.node >= first && held.node < end ? await readCandidate(cluster, held.node) : undefined;
    const isStillHeld = last && recordOf(last)?.claim === held?.claim && horizonAt(last) === held?.horizonMs;
    const renewed = isStillHeld && (await this.#claim(cluster, last, lengthMs));
    if (renewed) return renewed;

    await this.#checkForLoss();
    for (const candidate of await choices(cluster, { ...need, nodes: end }, first)) {
      const loan = await this.#claim(cluster, candidate, FIRST_WINDOW_MS);
      if (loan) return loan;
    }
    return undefined;
  }

  async check(): Promise<void> {}

  remembered(): Remembered[] {
    return Array.from(this.#horizons, ([node, horizonMs]) => ({ node, horizonMs }));
  }

  #observe(cluster: Cluster): void {
    if (this.#observed.has(cluster)) return;
    this.#observed.add(cluster);
    for (const database of cluster.databases) cluster.losses.observersOf(database).addRecords(this);
  }

  /** Undefined if another came first. */
  async #claim(cluster: Cluster, candidate: Candidate, lengthMs: number): Promise<Loan | undefined> {
    const claim = new Claim(cluster, this.#holder, NO_CLOCK, candidate);
    const { database, window } = claim;
    const { node, startMs } = window;
    // The store may have lost a loan of ours.
    if (startMs < (this.#horizons.get(node) ?? 0)) return undefined;

    const horizonMs = Math.max(startMs, Math.floor(database.nowMs() + lengthMs));
    if (!(await claim.extendTo(horizonMs))) return undefined;
    this.#horizons.set(node, Math.max(horizonMs, this.#horizons.get(node) ?? 0));
    return { node, claim: claim.id, startMs, horizonMs, nowMs: Math.floor(database.nowMs()) };
  }
}

function recordOf({ home, witness }: Candidate): StoredNode | undefined {
  return furthest(home.previous, witness?.previous);
}

/** Free numbers in the order to try them. One that a process has had comes last, as it may be that one's fixed number. */
async function choices(cluster: Cluster, need: NodeNeed, first: number): Promise<Candidate[]> {
  const ranked: { candidate: Candidate; rank: number }[] = [];
  try {
    for await (const candidate of freeNumbers(cluster, need, { first })) {
      const wasOfProcess = recordOf(candidate)?.host.startsWith(CLIENT) === false;
      if (ranked.push({ candidate, rank: Number(wasOfProcess) + cluster.host.random() }) === CHOICES) break;
    }
  } catch (error) {
    if (ranked.length === 0 && !hasCode(error, 'NO_FREE_NODE')) throw error;
  }
  return ranked.sort((a, b) => a.rank - b.rank).map(({ candidate }) => candidate);
}
