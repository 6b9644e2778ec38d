import { MAX_VALUE } from '../core/fields.js';
import { Stripes } from '../core/stripes.js';
import type { Source } from '../minting/buffer.js';
import type { Grant } from '../minting/holdings.js';
import type { Servers } from './servers.js';

const MAX_COUNT = 1_000_000_000;
/** A range holds IDs already, so each value is its own ID. */
const UNSTRIPED = new Stripes(0n, 1, 1, 0);

/** A sequence key's ranges, reserved through the servers. Nothing goes back: what a client does not use is a gap. */
export function rangeSource(servers: Servers, key: string): Source {
  return {
    rising: true,
    slowness: servers.slowness,
    reserve(ask) {
      const count = Math.min(ask.count, MAX_COUNT);
      const need = ask.need > 1 ? `&need=${Math.min(ask.need, count)}` : '';
      const after = ask.after < 0n ? '' : `&after=${ask.after}`;
      return servers.post({
        path: `/v1/ranges/${encodeURIComponent(key)}?count=${count}${need}${after}`,
        read: (reply) => readGrants(reply, count, ask.after),
      });
    },
    handBack: async () => undefined,
  };
}

/** A reply that a proxy has replayed lies at or below `after`, and must not be minted from again. */
function readGrants(reply: unknown, count: number, after: bigint): Grant[] {
  const { ranges } = Object(reply);
  if (!Array.isArray(ranges) || ranges.length === 0) throw new Error('its reply holds no ranges');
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
