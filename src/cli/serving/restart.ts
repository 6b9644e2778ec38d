// What a running server cannot take over from a changed config. No message shows a value: a URL may hold a password.
import { FieldError } from '../../core/fields.js';
import type { Settings } from '../../engine/options/options.js';
import type { Site } from '../../ledger/cluster/site.js';
import type { ServerSettings } from '../../server/settings.js';
import type { Plan } from './plan.js';

/** A setting under `server` that is not listed needs a restart. */
const RELOADED: string[] = ['tokens', 'allowAnonymous', 'logLevel'] satisfies (keyof ServerSettings)[];

const NEEDS_RESTART = 'changing it needs a restart. Put it back, or restart the server.';
const NO_TOKENS =
  'there would be none left, as if the file were half-written. To serve with no tokens, restart the server.';
const NO_LIST =
  'with no tokens and no list, every key would be open. Put the list back, or to open them all, set it to true.';
const LEFT_BEHIND =
  'the cluster has moved, and this is where it was. Set store, witness and tables as they are now, or put next back.';

/** Values are compared as JSON, which is how a worker gets them. */
export const isSame = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

export const hasSameDatabases = (a: Site, b: Site | undefined): boolean =>
  isSame([a.stores, a.witness], [b?.stores, b?.witness]);

/** Refuses all but a change of the site, which only a process with an engine can judge. */
export function checkSettings(before: Plan, after: Plan): void {
  const [old, wanted] = [before.settings, after.settings];
  if (old.tokens.length > 0 && wanted.tokens.length === 0) throw refusal('server.tokens', NO_TOKENS);
  const losesList = Array.isArray(old.allowAnonymous) && !wanted.allowAnonymous;
  if (losesList && wanted.tokens.length === 0) throw refusal('server.allowAnonymous', NO_LIST);
  if (!old.tls !== !wanted.tls) throw refusal('server.tls', 'turning it on or off needs a restart.');

  const fixed = fixedSettings(before);
  for (const [option, value] of fixedSettings(after)) {
    if (!isSame(value, fixed.get(option))) throw refusal(option, NEEDS_RESTART);
  }
}

/**
 * A config must lead a new worker to `actual`, which is where this process is now. So it names that site, or it names
 * the same site as before and, if the cluster has left that, `actual` as the next.
 */
export function checkSite(before: Settings, after: Settings, actual: Site): void {
  const hasStayed = hasSameDatabases(after, before);
  const isThere = hasSameDatabases(after, actual);
  if (!hasStayed && !isThere) {
    const isStoreKnown = [before, actual].some(({ stores }) => isSame(stores, after.stores));
    throw refusal(isStoreKnown ? 'witness' : 'store', `${NEEDS_RESTART} To move with none, use next.`);
  }
  if (!isThere && !hasSameDatabases(actual, after.next)) throw refusal('store', LEFT_BEHIND);

  const isTablesKnown = (hasStayed && after.tables === before.tables) || (isThere && after.tables === actual.tables);
  if (!isTablesKnown) throw refusal('tables', `the cluster has ${actual.tables}. See idmint migrate --help.`);
}

function fixedSettings({ options, strategies, settings: { tls: _, ...server } }: Plan): Map<string, unknown> {
  const fixed = Object.entries(server).filter(([name]) => !RELOADED.includes(name));
  return new Map<string, unknown>([
    ...fixed.map(([name, value]): [string, unknown] => [`server.${name}`, value]),
    ['node', options.node],
    ['timeoutMs', options.timeoutMs],
    ['strategies', strategies],
  ]);
}

function refusal(option: string, problem: string): FieldError {
  return new FieldError(option.split('.'), problem, 'INVALID_CONFIG');
}
