import { hasCode, RateLimited } from '../core/errors.js';
import { larger, MAX_VALUE } from '../core/fields.js';
import { withoutPast } from '../core/protocol.js';
import { Stripes } from '../core/stripes.js';
import type { Ask, Source } from '../minting/buffer.js';
import type { CounterSource } from '../minting/buffers.js';
import type { Grant, Range } from '../minting/holdings.js';
import { NotOffered } from './local-first.js';
import type { ClientParts } from './parts.js';
import type { Fields } from './requests.js';
import type { Setback } from './setback.js';
import type { Terms } from './terms.js';

const MAX_COUNT = 1_000_000_000;
/** A range holds IDs already, so each value is its own ID. */
const UNSTRIPED = new Stripes(0n, 1, 1, 0);
const NONE_TO_SPARE = "The token's limit has no IDs to spare for holding ahead.";

/** One counter of a key, as a client asks for its ranges. */
export interface RemoteCounter {
  name: string;
  /** The key, and what picks the counter in it. */
  pick: Pick<Fields, 'key' | 'scope' | 'params' | 'at'>;
  rising: boolean;
  /** The highest value that it was known to have been advanced past when its buffer was made, or -1. */
  past: bigint;
  terms: Terms;
  /** Rejects if a grant's term is that of another key under the same name. */
  requireSameKey(term: string): Promise<void>;
  /** Where to note that its ranges cannot be had. A plain sequence has none, as every server gives those. */
  setback: Setback | undefined;
}

/** A counter's ranges, reserved through the servers. Nothing goes back: what a client does not use is a gap. */
export function rangeSource(parts: ClientParts, counter: RemoteCounter): Source {
  return {
    rising: counter.rising,
    handsBack: false,
    reserve: (ask) => fetchRanges(parts, counter, ask),
    handBack: async () => undefined,
  };
}

/**
 * The same for a buffer, which also reserves ahead. When the token's limit has no room, it waits for the sake of
 * callers who are waiting, and otherwise sends nothing for a while.
 */
export function bufferSource(parts: ClientParts, counter: RemoteCounter, isEmpty: () => boolean): CounterSource {
  const { servers, context } = parts;
  const { host, timeoutMs } = context;
  let refusal: { error: RateLimited; untilMs: number; wasAhead: boolean } | undefined;

  async function reserveForCallers(ask: Ask): Promise<Grant[]> {
    const untilMs = host.monotonicMs() + timeoutMs;
    for (;;) {
      try {
        return await fetchRanges(parts, counter, ask);
      } catch (error) {
        if (!(error instanceof RateLimited)) throw error;
        if (host.monotonicMs() + error.retryAfterSeconds * 1000 >= untilMs) throw error;
        await servers.waitOut(error);
      }
    }
  }

  async function reserveForNobody(ask: Ask): Promise<Grant[]> {
    // A program that calls only `nextSync` never waits, but with an empty buffer it is failing.
    const isAhead = !isEmpty();
    if (refusal && host.monotonicMs() < refusal.untilMs && (isAhead || !refusal.wasAhead)) throw refusal.error;
    try {
      return await fetchRanges(parts, counter, isAhead ? ask : { ...ask, need: 1 });
    } catch (error) {
      if (error instanceof RateLimited) {
        refusal = { error, untilMs: host.monotonicMs() + error.retryAfterSeconds * 1000, wasAhead: isAhead };
      }
      throw error;
    }
  }

  return {
    ...rangeSource(parts, counter),
    reserve: (ask) => (ask.need > 0 ? reserveForCallers(ask) : reserveForNobody(ask)),
    timedOut: () => servers.timedOut(counter.pick.key),
    unwatch: () => undefined,
  };
}

/** A `need` of 0 asks only for what the token's limit can spare. */
async function fetchRanges(
  parts: ClientParts,
  counter: RemoteCounter,
  asked: Ask,
  sentAtMs = parts.context.host.monotonicMs(),
): Promise<Grant[]> {
  const { pick, terms, setback } = counter;
  const { host } = parts.context;
  const ask = { ...asked, after: larger(asked.after, counter.past) };
  const count = Math.min(ask.count, MAX_COUNT);
  const need = ask.need > 1 ? Math.min(ask.need, count) : undefined;
  const after = ask.after < 0n ? undefined : `${ask.after}`;
  const sentIn = terms.current;
  const refuse = (): NotOffered => {
    setback?.note();
    return new NotOffered(host.monotonicMs() - sentAtMs);
  };

  try {
    const reply = await parts.requests.send({
      fields: { route: 'ranges', ...pick, count, need, after, ahead: ask.need === 0 || undefined },
      read: (reply) => ({ ...Object(reply), ranges: readRanges(reply, count, ask, counter.rising) }),
      // A buffer that was evicted has forgotten how far it had got.
      needsNonce: setback !== undefined,
    });
    // The two ends can differ on the day at an instant, if their tables of time zones do.
    if (setback && reply.counter !== counter.name) throw refuse();
    if (reply.ranges.length === 0) throw new RateLimited(NONE_TO_SPARE, 1);

    const text = reply.term && withoutPast(`${reply.term}`);
    if (text) await counter.requireSameKey(text);
    const term = terms.ofGrant(text, sentIn);
    const revoked = (): boolean => term.isOver;
    return reply.ranges.map(({ first, last }: Range) => ({ stripes: UNSTRIPED, from: first - 1n, to: last, revoked }));
  } catch (error) {
    // The need may be that of many callers, and the token's limit may have room for the first of them.
    if (ask.need > 1 && hasCode(error, 'RATE_LIMITED', 'INVALID_ARGUMENT')) {
      return fetchRanges(parts, counter, { ...ask, need: 1 }, sentAtMs);
    }
    // A server before 0.2.0 says this of every such request. If the call is at fault, asking for IDs will show that.
    throw setback && hasCode(error, 'INVALID_ARGUMENT') ? refuse() : error;
  }
}

/** With no nonce, a reply that a proxy has replayed shows only by lying at or below `after`. */
function readRanges(reply: unknown, count: number, { need, after }: Ask, rising: boolean): Range[] {
  const { ranges } = Object(reply);
  if (!Array.isArray(ranges) || (ranges.length === 0 && need > 0)) throw new Error('its reply holds no ranges');

  let [floor, total] = [after, 0n];
  return ranges.map((range) => {
    const [first, last] = [readValue(range?.first), readValue(range?.last)];
    if (first <= floor || last < first) throw new Error(`its range ${first}-${last} does not rise above ${floor}`);
    if (rising) floor = last;
    total += last - first + 1n;
    if (total > count) throw new Error(`its ranges hold more than the ${count} IDs asked for`);
    return { first, last };
  });
}

/** A counter value in a reply. A JSON number is refused, as it may have been rounded. */
export function readValue(text: unknown): bigint {
  if (typeof text === 'string' && /^\d{1,19}$/.test(text) && BigInt(text) <= MAX_VALUE) return BigInt(text);
  throw new Error('its reply holds a counter value that is not a decimal string');
}
