import { readScope } from '../core/arguments.js';
import { hasCode, invalid, MintError } from '../core/errors.js';
import { larger, smaller } from '../core/fields.js';
import { type CountedDefinition, isStrict, lastValue } from '../core/keys/definition.js';
import { givesRanges } from '../core/keys/holding.js';
import { has } from '../core/keys/kinds.js';
import { adviceOnReplacing } from '../core/keys/replacing.js';
import { termOf } from '../core/protocol.js';
import type { Cluster } from '../ledger/cluster/cluster.js';
import type { Counter } from '../ledger/counters/counter.js';
import { laneCount } from '../ledger/format/geometry.js';
import { lacksMarksSince, lanesOf, stateOf } from '../ledger/format/key-record.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Ask } from '../minting/buffer.js';
import type { CounterBuffers } from '../minting/buffers.js';
import { Holdings, type Range } from '../minting/holdings.js';
import { SHARE_OF_WHAT_IS_LEFT } from '../minting/sizing.js';
import type { KeyOperations } from './keys/key-operations.js';
import type { LiveKey } from './keys/live-key.js';
import { isSurelyModest, mostForOneRequest, pastOf } from './keys/portions.js';

export const MAX_RANGE_COUNT = 1_000_000_000;
const MAX_RANGES = 1000;
/** How far `after` may lie above all that was seen granted: with every database answering, and with one silent. */
const SLACK = 1_000_000n;
const BLIND_SLACK = 1_000_000_000_000n;

/** Values for another process to mint from, for as long as the key's term stays the same. */
export interface Granted {
  ranges: Range[];
  counter: string;
  term: string;
}

interface Sequence {
  definition: CountedDefinition;
  /** The counter's name. */
  counter: string;
  buffers: CounterBuffers<Counter>;
}

/** What picks the counter of a request for ranges, not yet checked. */
export interface RangePick {
  params?: unknown;
  scope?: unknown;
  atMs?: number;
}

export interface RangeAsk extends Ask {
  /** Is told how many IDs that nobody was granted lie below `after`, and may refuse to have them skipped. */
  allowSkip?(count: number): Promise<void>;
}

/** A scoped key is refused with no scope. Clients that ignore `scoped` would otherwise mint from its root counter. */
function sequenceOf(key: LiveKey, scope: string | undefined): Sequence {
  const { name, definition } = key.record;
  if (!has(definition, 'ranges') || !key.held) {
    throw invalid(`Key "${name}" is a ${definition.kind} key. Only a sequence key gives consecutive IDs.`);
  }
  const counter = readScope(definition, scope);
  return { definition, counter, buffers: key.held };
}

function pickedForRanges(key: LiveKey, pick: RangePick): Sequence {
  const { name, definition } = key.record;
  if (isStrict(definition)) throw invalid(`Key "${name}" is strict, so nobody may hold a range of it. Ask for IDs.`);
  if (!has(definition, 'counter') || !givesRanges(definition) || !key.held) {
    const kind = has(definition, 'scopes') ? 'scrambled' : definition.kind;
    throw invalid(`Key "${name}" is a ${kind} key, which gives no ranges. Ask for IDs.`);
  }
  return { definition, counter: key.counterName(pick), buffers: key.held };
}

/** The longest run of consecutive IDs that one lane has. */
function longestRun({ record }: LiveKey, cluster: Cluster): number {
  const isStriped = laneCount(cluster.geometry) > 1 && !isStrict(record.definition);
  return isStriped ? record.width : Number.POSITIVE_INFINITY;
}

/** `count` consecutive IDs. */
export function takeRun(key: LiveKey, cluster: () => Cluster, count: number, scope?: string): Promise<Range> {
  const { buffers, definition, counter } = sequenceOf(key, scope);
  // A migration can add lanes while the call waits, and no grant would then hold so long a run.
  const requirePossible = (): void => requireRunFits(key, definition, cluster(), count);
  requirePossible();
  return buffers.of(counter).takeRun(count, requirePossible);
}

function requireRunFits(key: LiveKey, definition: CountedDefinition, cluster: Cluster, count: number): void {
  const stripe = longestRun(key, cluster);
  const longest = Math.min(stripe, definition.maxStep ?? Number.POSITIVE_INFINITY);
  if (count <= longest) return;

  const advice =
    count > stripe
      ? 'With several lanes, the step that it was created with is a limit for good. ' +
        `Ask for fewer at a time, or use a new key created with --strict or --step ${count}. ` +
        adviceOnReplacing(definition)
      : 'Ask for fewer at a time, or raise its maxStep.';
  throw invalid(`count: key "${key.record.name}" gives at most ${longest} consecutive IDs, not ${count}. ${advice}`);
}

/**
 * Ranges above `after` for another process to mint from. What the buffer cannot give is reserved apart from it:
 * skipping the buffer to each client's `after` would throw away this process's runway again and again.
 */
export async function takeRanges(
  key: LiveKey,
  ledger: Ledger,
  keys: KeyOperations,
  ask: RangeAsk,
  pick: RangePick,
): Promise<Granted> {
  const { count: wanted, need, after } = ask;
  const { cluster } = ledger;
  const sequence = pickedForRanges(key, pick);
  const { buffers, definition, counter } = sequence;
  const { source } = buffers.of(counter);
  // The term is read in the tick in which the ranges were last found good.
  const grant = (ranges: Range[]): Granted => ({ ranges, counter, term: termOf(stateOf(key.record), ledger.trust()) });
  if (wanted === 0) return grant([]);

  const most = Math.min(wanted, definition.maxStep ?? wanted);
  const storeIsUp = cluster.lanes.anyUp;
  const held = buffers.of(counter).tryRanges(most, storeIsUp ? most : 1, after, MAX_RANGES);
  if (held.length > 0) return grant(held);
  try {
    const fitting = Math.min(most, (MAX_RANGES - 1) * longestRun(key, cluster));
    const needsNoLook = after <= source.highestSeen && isSurelyModest(key, counter, fitting);
    const count = needsNoLook ? fitting : Math.min(fitting, await roomAbove(ask, key, sequence, cluster, keys));
    const reserved = new Holdings();
    const before = key.record;
    const wish = { count, need: Math.min(need, count), after: larger(after, pastOf(key, counter)) };
    for (const each of await source.reserve(wish)) reserved.add(each);
    // Meanwhile a repair may have put another key in this one's place, whose rows stand for other IDs.
    key.requireRunning();
    // The key may also have been advanced, the counter forgotten, and the store fenced.
    reserved.dropUpTo(pastOf(key, counter));
    const mayBeForgotten = key.record.forgotten?.count !== before.forgotten?.count;
    const isUsable = reserved.count > 0 && !lacksMarksSince(key.record, before) && !mayBeForgotten;
    return isUsable ? grant(reserved.takeRanges(count, MAX_RANGES)) : takeRanges(key, ledger, keys, ask, pick);
  } catch (error) {
    const rest = hasCode(error, 'STORE_UNAVAILABLE', 'STORE_MOVED', 'EXHAUSTED')
      ? buffers.of(counter).tryRanges(most, 1, after, MAX_RANGES)
      : [];
    if (rest.length > 0) return grant(rest);
    throw error;
  } finally {
    // Its buffer may have been evicted during the wait, and the write has then had its rows watched again.
    if (buffers.existing(counter)?.source !== source) source.unwatch();
  }
}

/** How many IDs one request may take above `after`. What it skips to get there counts too, and may be too much. */
async function roomAbove(
  { after, allowSkip }: RangeAsk,
  key: LiveKey,
  sequence: Sequence,
  cluster: Cluster,
  keys: KeyOperations,
): Promise<number> {
  const { record } = key;
  const { definition, counter } = sequence;
  const { level, whole } = await keys.level(record, counter);
  const highest = level?.highest ?? BigInt(definition.start) - 1n;
  const portion = mostForOneRequest(key, cluster, highest);
  const most = smaller(portion, BigInt(definition.maxStep ?? portion));

  // A client's last range may be from a database that is silent now, and one request in each of its lanes ahead.
  const blindSlack = smaller(portion * BigInt(lanesOf(record, cluster.geometry).length), BLIND_SLACK);
  const share = (lastValue(definition) - highest) / BigInt(SHARE_OF_WHAT_IS_LEFT);
  const slack = whole ? [share, SLACK, most - 1n].reduce(smaller) : blindSlack;
  const skipped = larger(after - highest, 0n);
  if (skipped <= larger(slack, 0n)) {
    // A database that is silent may have granted them.
    if (whole && skipped > 0n) await allowSkip?.(Number(skipped));
    return Number(larger(most - skipped, 1n));
  }

  // A forgotten counter has no row. Reserving gives the caller the true reason.
  if (whole && !level) await sequence.buffers.of(counter).peek();
  throw new MintError(
    whole ? 'INVALID_ARGUMENT' : 'STORE_UNAVAILABLE',
    `after: ${after} is far above ${highest}, the highest ID that ${whole ? 'the store has' : 'the databases that answer have'} ` +
      `granted for key "${record.name}". To skip that far, advance the key: ` +
      'see idmint keys advance --help.',
  );
}
