import { httpStatus, MintError } from '../core/errors.js';
import type { Definition } from '../core/keys/definition.js';
import { problemWithDefinition } from '../core/keys/newer-keys.js';
import { type StoreStates, termOf, withoutPast } from '../core/protocol.js';
import { readValue } from './ranges.js';
import { problemOf, type Servers } from './servers.js';

export interface KeyNews {
  definition: Definition;
  retired: boolean;
  /** The highest value that it was advanced past, or -1. */
  past: bigint;
  /** Changes when all that is held of the key must be dropped. */
  term: string;
}

export interface News {
  keys: Map<string, KeyNews | MintError>;
  stores: StoreStates;
  /** The store's clock. A server before 0.2.0 does not tell it. */
  nowMs: number | undefined;
}

/** A caller waits for a lookup, and nobody for a poll. */
export type Occasion = 'lookup' | 'poll';

/** What a server knows of some keys. */
export function fetchNews(servers: Servers, names: string[], occasion: Occasion): Promise<News> {
  const read = (reply: unknown): News => {
    const { keys, stores, nowMs } = Object(reply);
    if (!Array.isArray(keys) || !Array.isArray(stores)) throw new Error('its reply is not one of idmint');
    const entries = new Map<unknown, unknown>(keys.map((entry) => [entry?.name, entry]));
    const news = new Map(names.map((name) => [name, readKey(name, entries.get(name), stores)]));
    const all = [...news.values()];
    // A server that can tell of no key has failed, and another may do better.
    if (all.every((entry) => entry instanceof MintError && httpStatus(entry.code) >= 500)) throw all[0];
    return { keys: news, stores, nowMs: Number.isSafeInteger(nowMs) ? nowMs : undefined };
  };
  return servers.post({ path: '/v1/watch', body: { keys: names }, read, poll: occasion === 'poll' });
}

function readKey(name: string, entry: unknown, stores: StoreStates): KeyNews | MintError {
  const { error, definition, retired, past, epoch, term } = Object(entry);
  const problem = problemOf(error);
  if (problem) return problem;
  if (typeof definition?.kind !== 'string') throw new Error(`its reply does not describe key "${name}"`);
  const unreadable = problemWithDefinition(name, definition);
  if (unreadable) return unreadable;

  return {
    definition,
    retired: retired === true,
    past: past === null ? -1n : readValue(past),
    // A server before 0.2.0 gives only the parts.
    term: withoutPast(typeof term === 'string' ? term : termOf({ epoch, past, retired }, stores)),
  };
}
