import { isDeepStrictEqual } from 'node:util';
import { FieldError, readBoolean, readChoice, readInteger, readMap, readText, under, wrong } from '../core/fields.js';
import { readKeyPatterns } from './key-set.js';
import { LIMIT_NAMES, type Limits } from './limits/account.js';
import { readSecretMap } from './secret-map.js';

const ROLES = ['mint', 'read', 'admin'] as const;
export type Role = (typeof ROLES)[number];

interface TokenSettings {
  name: string;
  token: string;
  role: Role;
  /** Names and prefixes. Undefined for every key. */
  keys: string[] | undefined;
  limits?: Limits;
}

/** Who may come in. */
export interface AccessSettings {
  /** The keys that need no token: all, none, or a list of names and prefixes that is not empty. */
  allowAnonymous: boolean | string[];
  tokens: TokenSettings[];
}

/** Every request is compared with every token. */
const MAX_TOKENS = 256;
const MAX_TOKEN_LENGTH = 512;
const MAX_LIMIT = 1_000_000_000_000;

/** From the `server` map. */
export function readAccessSettings(given: Map<string, unknown>): AccessSettings {
  return {
    allowAnonymous: readAnonymous(given.get('allowAnonymous') ?? false),
    tokens: under(['tokens'], () => readTokens(given.get('tokens') ?? [])),
  };
}

function readAnonymous(value: unknown): AccessSettings['allowAnonymous'] {
  if (Array.isArray(value)) return value.length > 0 && readKeyPatterns('allowAnonymous', value);
  try {
    return readBoolean('allowAnonymous', value);
  } catch {
    throw wrong('allowAnonymous', value, 'true, false or a list of keys, like [orders]');
  }
}

function readTokens(value: unknown): TokenSettings[] {
  if (!Array.isArray(value) || value.length > MAX_TOKENS) {
    throw new FieldError([], `it must be a list of at most ${MAX_TOKENS} entries like { name, token, role }.`);
  }
  const tokens = value.map((entry, i) => under([`${i}`], () => readToken(entry, i)));
  for (const [i, { name, token, limits }] of tokens.entries()) {
    const first = tokens.findIndex((other) => other.token === token);
    if (first < i) throw new FieldError([`${i}`, 'token'], `entry ${first} has the same token. Give each its own.`);

    const rival = tokens.findIndex((other) => other.name === name && !isDeepStrictEqual(other.limits, limits));
    if (rival >= 0 && rival < i) {
      const problem = `entry ${rival} has the same name, and tokens of one name share their limits.`;
      throw new FieldError([`${i}`, 'limits'], `${problem} Give both the same limits, or each its own name.`);
    }
  }
  return tokens;
}

function readToken(value: unknown, index: number): TokenSettings {
  const given = readSecretMap(value, ['name', 'token', 'tokenFile', 'role', 'keys', 'limits']);
  const text = given.get('token');
  const token = typeof text === 'string' ? text.trim() : '';
  if (!/^[!-~]+$/.test(token) || token.length > MAX_TOKEN_LENGTH) {
    throw new FieldError(['token'], `it must be 1 to ${MAX_TOKEN_LENGTH} ASCII characters with no spaces, in quotes.`);
  }

  const limits = under(['limits'], () => readLimits(given.get('limits') ?? {}));
  // Its place in the list would not do, as a reload can change that.
  if (Object.keys(limits).length > 0 && given.get('name') == null) {
    throw new FieldError(['name'], 'a token with limits needs a name, under which its use is counted. Add one.');
  }
  const keys = given.get('keys');
  return {
    name: readText('name', given.get('name') ?? `${index}`, 128),
    token,
    role: readChoice('role', given.get('role') ?? 'mint', ROLES),
    keys: keys === undefined ? undefined : readKeyPatterns('keys', keys),
    limits,
  };
}

function readLimits(value: unknown): Limits {
  const given = [...readMap(value, LIMIT_NAMES)];
  // A token may be kept to the counters that exist, but one that may have no IDs is better given the role read.
  const least = (limit: string): number => (limit === 'idsPerMinute' ? 1 : 0);
  return Object.fromEntries(given.map(([limit, most]) => [limit, readInteger(limit, most, least(limit), MAX_LIMIT)]));
}
