import { hasManyCounters } from '../../core/keys/counters.js';
import { has } from '../../core/keys/kinds.js';
import { endMs, resolveLayout } from '../../core/layout.js';
import type { KeyInfo } from '../../core/types/api.js';
import { Levels } from '../../ledger/counters/levels.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import { problemWith } from '../../ledger/format/versions.js';
import type { Ledger } from '../../ledger/ledger.js';
import { shareUsed } from '../../minting/sizing.js';
import { deadline } from '../../runtime/async.js';
import { FullestCounters } from './fullest-counters.js';
import { counterInfo } from './key-info.js';

/** After a reading, the store is left alone for this many times as long as that took, but for a minute at most. */
const REST_FACTOR = 20;
const LONGEST_REST_MS = 60_000;
/** The longest that a caller waits for a reading. The other metrics matter most when the store is silent. */
const PATIENCE_MS = 1000;
/** Below this share, it does not matter that a root counter may show more than is so. */
const WORTH_A_WALK = 0.001;

export interface KeyShare {
  name: string;
  /** From 0 to 1. For a key with many counters, that of the fullest that is still in use. */
  used: number;
}

/** How much of each key is gone, by what the store holds. Asking more often costs the store no more. */
export class Usage {
  readonly #ledger: Ledger;
  readonly #fullest: FullestCounters;
  #shares: KeyShare[] = [];
  #reading: Promise<void> | undefined;
  #restUntilMs = Number.NEGATIVE_INFINITY;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.#fullest = new FullestCounters(ledger);
  }

  /** The keys that are not retired, fullest first. If the store fails or is slow, it gives the last reading. */
  async read(): Promise<KeyShare[]> {
    const { host } = this.#ledger.cluster;
    if (!this.#reading && host.monotonicMs() >= this.#restUntilMs) this.#reading = this.#readAndRest();
    if (this.#reading) await deadline(host, PATIENCE_MS, this.#reading).catch(() => undefined);
    return this.#shares;
  }

  /** The keys, with `used` lowered where it tells of a counter whose period has ended, or that was forgotten. */
  async withPresentShares(keys: KeyInfo[]): Promise<KeyInfo[]> {
    const isDoubtful = ({ name, used, retired, problem }: KeyInfo): boolean => {
      const record = this.#ledger.registry.known(name);
      return !!record && !retired && !problem && mayShowTooMuch(record, used);
    };
    const doubtful = new Set(keys.filter(isDoubtful).map(({ name }) => name));
    if (doubtful.size === 0) return keys;

    const walked = (await this.read()).filter(({ name }) => doubtful.has(name) && this.#fullest.hasWalked(name));
    const shares = new Map(walked.map(({ name, used }) => [name, used]));
    return keys.map((key) => ({ ...key, used: Math.min(key.used, shares.get(key.name) ?? 1) }));
  }

  async #readAndRest(): Promise<void> {
    const { host } = this.#ledger.cluster;
    const begunMs = host.monotonicMs();
    this.#shares = await this.#readShares().catch(() => this.#shares);

    const endedMs = host.monotonicMs();
    this.#restUntilMs = endedMs + Math.min(REST_FACTOR * (endedMs - begunMs), LONGEST_REST_MS);
    this.#reading = undefined;
  }

  async #readShares(): Promise<KeyShare[]> {
    const { cluster, registry } = this.#ledger;
    const records = registry.all().filter((record) => !record.retired && !problemWith(record));
    const levels = new Levels(cluster.geometry);
    const answers = await cluster.ask((database) => levels.scanRoots(database, records));
    const shares = new Map(records.map((record) => [record.name, this.#shareOfRoot(record, levels)]));

    const doubtful = records.filter((record) => mayShowTooMuch(record, shares.get(record.name) ?? 0));
    for (const [name, used] of await this.#fullest.read(doubtful)) shares.set(name, used);

    // A database that is silent may hold the highest lane, or the only one.
    if (answers.size < cluster.databases.length) {
      for (const { name, used } of this.#shares) if (used > (shares.get(name) ?? 1)) shares.set(name, used);
    }
    return Array.from(shares, ([name, used]) => ({ name, used })).sort((a, b) => b.used - a.used);
  }

  #shareOfRoot({ name, definition }: KeyRecord, levels: Levels): number {
    if (has(definition, 'counter')) return counterInfo(definition, levels.of(name).get('')).used;
    const layout = resolveLayout(definition.layout);
    return shareUsed(BigInt(layout.epoch), BigInt(endMs(layout)), BigInt(this.#ledger.nowMs()));
  }
}

/** A root counter mirrors the fullest that its key has ever had, which may be last year's, or forgotten. */
function mayShowTooMuch({ definition, forgotten }: KeyRecord, usedOfRoot: number): boolean {
  if (usedOfRoot < WORTH_A_WALK) return false;
  const hasPeriods = has(definition, 'pattern') && definition.reset !== 'never';
  return (hasPeriods || forgotten !== undefined) && hasManyCounters(definition);
}
