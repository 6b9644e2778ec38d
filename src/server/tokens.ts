import { FieldError, readBoolean, readChoice, readText, under, wrong } from '../core/fields.js';
import { readName } from '../core/keys/names.js';
import { readSecretMap } from './secret-map.js';

interface TokenSettings {
  name: string;
  token: string;
  role: 'mint' | 'admin';
  /** Undefined for every key. */
  keys: string[] | undefined;
}

/** Who may come in. */
export interface AccessSettings {
  allowAnonymous: boolean;
  tokens: TokenSettings[];
}

/** Every request is compared with every token. */
const MAX_TOKENS = 256;
const MAX_TOKEN_LENGTH = 512;

/** From the `server` map. */
export function readAccessSettings(given: Map<string, unknown>): AccessSettings {
  return {
    allowAnonymous: readBoolean('allowAnonymous', given.get('allowAnonymous') ?? false),
    tokens: under(['tokens'], () => readTokens(given.get('tokens') ?? [])),
  };
}

function readTokens(value: unknown): TokenSettings[] {
  if (!Array.isArray(value) || value.length > MAX_TOKENS) {
    throw new FieldError([], `it must be a list of at most ${MAX_TOKENS} entries like { name, token, role }.`);
  }
  const tokens = value.map((entry, i) => under([`${i}`], () => readToken(entry, i)));
  for (const [i, { token }] of tokens.entries()) {
    const first = tokens.findIndex((other) => other.token === token);
    if (first < i) throw new FieldError([`${i}`, 'token'], `entry ${first} has the same token. Give each its own.`);
  }
  return tokens;
}

function readToken(value: unknown, index: number): TokenSettings {
  const given = readSecretMap(value, ['name', 'token', 'tokenFile', 'role', 'keys']);
  const text = given.get('token');
  const token = typeof text === 'string' ? text.trim() : '';
  if (!/^[!-~]+$/.test(token) || token.length > MAX_TOKEN_LENGTH) {
    throw new FieldError(['token'], `it must be 1 to ${MAX_TOKEN_LENGTH} ASCII characters with no spaces, in quotes.`);
  }
  const role = readChoice('role', given.get('role') ?? 'mint', ['mint', 'admin']);
  const keys = given.get('keys');
  if (keys !== undefined && role === 'admin') {
    throw new FieldError(['keys'], 'an admin token has every key. Remove this, or use the role mint.');
  }
  if (keys !== undefined && !Array.isArray(keys)) throw wrong('keys', keys, 'a list of key names, like [orders]');
  return {
    name: readText('name', given.get('name') ?? `${index}`, 128),
    token,
    role,
    keys: under(['keys'], () => keys?.map(readName)),
  };
}
