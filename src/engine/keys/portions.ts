import { invalid, MintError } from '../../core/errors.js';
import { larger } from '../../core/fields.js';
import { type CountedDefinition, lastValue } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import type { CounterOptions } from '../../core/types/api.js';
import type { Cluster } from '../../ledger/cluster/cluster.js';
import { lanesOf } from '../../ledger/format/key-record.js';
import type { Ledger } from '../../ledger/ledger.js';
import type { KeysInUse } from '../../minting/keys-in-use.js';
import { readLevel } from './key-info.js';
import type { LiveKey } from './live-key.js';

/** One request to the service may spend one part in this many of what is left of a counter, or else one `step`. */
const SHARE_OF_ONE_REQUEST = 100n;

/**
 * Others may have used the counter since this process last saw it. A request for under this share of what was left
 * then is too small to ruin the key, and is not worth a read of the store.
 */
const SHARE_WITH_NO_READ = 10_000n;

/** Runs `work` on a key, within `timeoutMs`. */
type WithKey = <T>(name: string, work: (key: LiveKey) => Promise<T>) => Promise<T>;

/** What a request would cost a key, so that the service can refuse it before anything is reserved. */
export class Portions {
  readonly #ledger: Ledger;
  readonly #inUse: KeysInUse<LiveKey>;
  readonly #withKey: WithKey;

  constructor(ledger: Ledger, inUse: KeysInUse<LiveKey>, withKey: WithKey) {
    this.#ledger = ledger;
    this.#inUse = inUse;
    this.#withKey = withKey;
  }

  /** Whether it is known with no I/O that a call would create no counter. It may throw as the call would. */
  isAtHand(name: string, options: CounterOptions): boolean {
    const key = this.#inUse.get(name);
    if (!key) return false;
    return !key.hasManyCounters || key.held?.existing(key.counterName(options)) !== undefined;
  }

  /** Puts the counter that a call picks at hand. If the store lacks it, `allowNew` is asked first, and may refuse. */
  admitCounter(name: string, options: CounterOptions, allowNew: () => Promise<unknown>): Promise<void> {
    return this.#withKey(name, async (key) => {
      key.requireRunning();
      if (!key.hasManyCounters) return;

      const counter = key.counterName(options);
      const { level } = await readLevel(this.#ledger.cluster, key.record, counter);
      if (!level) await allowNew();
      // This reserves nothing. It keeps the next call from being asked about again before the row is written.
      key.held?.of(counter);
    });
  }

  /** Whether it is known with no I/O that `requireModest` would pass. It may throw as the call would. */
  isKnownModest(name: string, count: number, options: CounterOptions = {}): boolean {
    if (count === 1) return true;
    const key = this.#inUse.get(name);
    return key !== undefined && needsNoRead(key, count, options);
  }

  /** Refuses to give `count` IDs to one request, if they are too large a part of what the counter has left. */
  requireModest(name: string, count: number, options: CounterOptions = {}): Promise<void> {
    return this.#withKey(name, async (key) => {
      key.requireRunning();
      if (needsNoRead(key, count, options)) return;

      const { cluster } = this.#ledger;
      const definition = key.record.definition as CountedDefinition;
      const { level } = await readLevel(cluster, key.record, key.counterName(options));
      const highest = level?.highest ?? BigInt(definition.start) - 1n;
      const most = mostForOneRequest(key, cluster, highest);
      if (count <= most) return;

      const left = lastValue(definition) - highest;
      const rule = `gives one request at most ${most}, so that none can use it up`;
      const advice = 'Ask for fewer at a time, or raise its step.';
      throw count > left
        ? new MintError('EXHAUSTED', `Key "${name}" has too few IDs left for ${count}, and ${rule}. Ask for fewer.`)
        : invalid(`count: ${count} is too many, as key "${name}" has ${left} IDs left and ${rule}. ${advice}`);
    });
  }
}

/** The most IDs that one request may take of a counter that has granted all up to `highest`. */
export function mostForOneRequest({ record, root }: LiveKey, cluster: Cluster, highest: bigint): bigint {
  const definition = record.definition as CountedDefinition;
  // IDs come from one lane. Where they must rise, as many are then skipped in each of the others.
  const lanes = root.rising ? lanesOf(record, cluster.geometry).length : 1;
  const share = (lastValue(definition) - highest) / (SHARE_OF_ONE_REQUEST * BigInt(lanes));
  return larger(BigInt(definition.step), share);
}

/** Whether `count` is modest by what this process already knows of the counter. */
export function isSurelyModest(key: LiveKey, counter: string, count: number): boolean {
  const definition = key.record.definition as CountedDefinition;
  if (count <= definition.step) return true;

  const seen = key.held?.existing(counter)?.source.highestSeen ?? -1n;
  const highest = [seen, pastOf(key, counter), BigInt(definition.start) - 1n].reduce(larger);
  return BigInt(count) * SHARE_WITH_NO_READ <= lastValue(definition) - highest;
}

/** The highest value that a counter is known to have been advanced past, or -1. */
export function pastOf({ record }: LiveKey, counter: string): bigint {
  const marks = record.marks.flatMap(([marked, past]) => (marked === counter ? [BigInt(past)] : []));
  return marks.reduce(larger, BigInt(record.past ?? -1));
}

function needsNoRead(key: LiveKey, count: number, options: CounterOptions): boolean {
  const { definition } = key.record;
  if (!has(definition, 'counter') || count <= definition.step) return true;

  // What a process holds is a small share already, and must be served when the store is down.
  const counter = key.counterName(options);
  return isSurelyModest(key, counter, count) || count <= (key.held?.existing(counter)?.counts().held ?? 0);
}
