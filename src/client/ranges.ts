import { hasCode, RateLimited } from '../core/errors.js';
import { MAX_VALUE } from '../core/fields.js';
import { AHEAD_HEADER } from '../core/protocol.js';
import { Stripes } from '../core/stripes.js';
import type { Ask, Source } from '../minting/buffer.js';
import type { Context } from '../minting/context.js';
import type { Grant } from '../minting/holdings.js';
import type { Servers } from './servers.js';

const MAX_COUNT = 1_000_000_000;
/** A range holds IDs already, so each value is its own ID. */
const UNSTRIPED = new Stripes(0n, 1, 1, 0);
const NONE_TO_SPARE = "The token's limit has no IDs to spare for holding ahead.";

/** A sequence key's ranges, reserved through the servers. Nothing goes back: what a client does not use is a gap. */
export function rangeSource(servers: Servers, key: string): Source {
  return {
    rising: true,
    reserve: (ask) => fetchRanges(servers, key, ask),
    handBack: async () => undefined,
  };
}

/**
 * The same for a buffer, which also reserves ahead. When the token's limit has no room, it waits for the sake of
 * callers who are waiting, and otherwise sends nothing for a while.
 */
export function bufferSource(servers: Servers, key: string, context: Context, isEmpty: () => boolean): Source {
  const { host, timeoutMs } = context;
  let refusal: { error: RateLimited; untilMs: number; wasAhead: boolean } | undefined;

  async function reserveForCallers(ask: Ask): Promise<Grant[]> {
    const untilMs = host.monotonicMs() + timeoutMs;
    for (;;) {
      try {
        return await fetchRanges(servers, key, ask);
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
      return await fetchRanges(servers, key, isAhead ? ask : { ...ask, need: 1 });
    } catch (error) {
      if (error instanceof RateLimited) {
        refusal = { error, untilMs: host.monotonicMs() + error.retryAfterSeconds * 1000, wasAhead: isAhead };
      }
      throw error;
    }
  }

  return {
    ...rangeSource(servers, key),
    reserve: (ask) => (ask.need > 0 ? reserveForCallers(ask) : reserveForNobody(ask)),
    timedOut: () => servers.timedOut(key),
  };
}

/** A `need` of 0 asks only for what the token's limit can spare. */
async function fetchRanges(servers: Servers, key: string, ask: Ask): Promise<Grant[]> {
  const count = Math.min(ask.count, MAX_COUNT);
  const need = ask.need > 1 ? `&need=${Math.min(ask.need, count)}` : '';
  const after = ask.after < 0n ? '' : `&after=${ask.after}`;
  try {
    const grants = await servers.post({
      path: `/v1/ranges/${encodeURIComponent(key)}?count=${count}${need}${after}`,
      headers: ask.need === 0 ? { [AHEAD_HEADER]: '1' } : undefined,
      read: (reply) => readGrants(reply, count, ask),
    });
    if (grants.length === 0) throw new RateLimited(NONE_TO_SPARE, 1);
    return grants;
  } catch (error) {
    // The need may be that of many callers, and the token's limit may have room for the first of them.
    if (ask.need > 1 && hasCode(error, 'RATE_LIMITED', 'INVALID_ARGUMENT')) {
      return fetchRanges(servers, key, { ...ask, need: 1 });
    }
    throw error;
  }
}

/** A reply that a proxy has replayed lies at or below `after`, and must not be minted from again. */
function readGrants(reply: unknown, count: number, { need, after }: Ask): Grant[] {
  const { ranges } = Object(reply);
  if (!Array.isArray(ranges) || (ranges.length === 0 && need > 0)) throw new Error('its reply holds no ranges');
  let [highest, total] = [after, 0n];
  return ranges.map((range) => {
    const [first, last] = [readValue(range?.first), readValue(range?.last)];
    if (first <= highest || last < first) throw new Error(`its range ${first}-${last} does not rise above ${highest}`);
    highest = last;
    total += last - first + 1n;
    if (total > count) throw new Error(`its ranges hold more than the ${count} IDs asked for`);
    return { stripes: UNSTRIPED, from: first - 1n, to: last };
  });
}

/** A counter value in a reply. A JSON number is refused, as it may have been rounded. */
export function readValue(text: unknown): bigint {
  if (typeof text === 'string' && /^\d{1,19}$/.test(text) && BigInt(text) <= MAX_VALUE) return BigInt(text);
  throw new Error('its reply holds a counter value that is not a decimal string');
}
