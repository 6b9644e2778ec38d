// Every protocol gives out IDs through this file, which holds a request to its token's limits and counts what it got.

import type { Socket } from 'node:net';
import { invalid } from '../core/errors.js';
import type { CounterOptions, Scope } from '../core/types/api.js';
import type { Granted } from '../engine/ranges.js';
import type { Range } from '../minting/holdings.js';
import type { Caller } from './access.js';
import { oneSecondOf, type Wish } from './limits/buckets.js';
import type { Service } from './service.js';

/** A shorter INCRBY is not logged, as a caller may send thousands a second. */
const LONG_RUN = 1000;

/** Who asks for IDs, and of which counter. */
export interface Spender {
  caller: Caller;
  key: string;
  /** Only a request for ranges names a time. */
  options?: CounterOptions & { atMs?: number };
}

const exactly = (count: number): Wish => ({ least: count, most: count, ifSpare: count });

/** The next ID, if neither the engine nor a limit would have to wait. Otherwise use `takeIds` or `spend`. */
export function tryNext({ engine }: Service, { account }: Caller, key: string, scope?: Scope): string | undefined {
  const { idsPerMinute, newCountersPerMinute } = account.allowances;
  if (idsPerMinute && !idsPerMinute.hasCredit) return undefined;
  // For a scope that is not at hand, the engine would start to reserve, and so create its counter.
  if (newCountersPerMinute && scope !== undefined && !engine.portions.isAtHand(key, { scope })) return undefined;

  const id = engine.tryNext(key, scope);
  if (id === undefined) return undefined;
  idsPerMinute?.spendOne();
  account.figures.ids++;
  return id;
}

/** `count` IDs for an HTTP caller. */
export async function takeIds(service: Service, spender: Spender, count: number, socket: Socket): Promise<string[]> {
  const { caller, key, options } = spender;
  const id = count === 1 && !options?.params ? tryNext(service, caller, key, options?.scope) : undefined;
  if (id !== undefined) return [id];

  if (!isKnownModest(service, spender, count)) await requireModest(service, spender, count);
  const take = (): Promise<string[]> => service.batches.take(key, count, options, socket);
  return spend(service, spender, exactly(count), take, (ids) => ids.length);
}

/** Has `take` get exactly `count` consecutive IDs. */
export async function spendOnRun(
  service: Service,
  spender: Spender,
  count: number,
  take: () => Promise<Range>,
): Promise<Range> {
  if (!isKnownModest(service, spender, count)) await requireModest(service, spender, count);
  const run = await spend(service, spender, exactly(count), take, () => count);
  if (count >= LONG_RUN) logRanges(service, spender, [run]);
  return run;
}

/**
 * Has `take` get up to `count` IDs, of which callers are waiting for `need`. The rest is runway, which must not use up
 * what the token's other callers need now. So it comes from what the limit can spare, and with no need may be nothing.
 */
export async function spendOnRanges<T extends Pick<Granted, 'ranges'>>(
  service: Service,
  spender: Spender,
  need: number,
  count: number,
  take: (count: number) => Promise<T>,
): Promise<T> {
  // A client that is held to its limit then asks about once a second, and not once for each ID. But a second's worth for
  // each of many counters would use the limit up.
  const perMinute = spender.caller.account.allowances.idsPerMinute?.perMinute ?? 0;
  const worthwhile = namesCounter(spender.options) ? need : Math.max(need, oneSecondOf(perMinute));
  const most = need === 0 ? 0 : Math.min(count, worthwhile);

  const wish = { least: need, most, ifSpare: count };
  const granted = await spend(service, spender, wish, take, ({ ranges }) => countIn(ranges));
  logRanges(service, spender, granted.ranges);
  return granted;
}

/** Counts what `take` skips with `after` against the token's limit, as it uses the key up like IDs that are given. */
export async function spendOnSkips<T>(
  { account }: Caller,
  take: (allowSkip?: (count: number) => Promise<void>) => Promise<T>,
): Promise<T> {
  const allowance = account.allowances.idsPerMinute;
  if (!allowance) return take();

  let spent = 0;
  try {
    return await take(async (count) => {
      if (count > allowance.perMinute) {
        const problem = `after: it skips ${count} IDs, which is more than this token may have in a minute.`;
        throw invalid(`${problem} To skip that far, advance the key: see idmint keys advance --help.`);
      }
      spent += await account.take('idsPerMinute', exactly(count));
    });
  } catch (error) {
    allowance.giveBack(spent);
    throw error;
  }
}

/** Calls `take` with as much of the wish as the token may have. Only the IDs that it then gets count as used. */
export async function spend<T>(
  service: Service,
  spender: Spender,
  wish: Wish,
  take: (count: number) => Promise<T>,
  countIds: (taken: T) => number,
): Promise<T> {
  const { account } = spender.caller;
  const allowance = account.allowances.idsPerMinute;
  const allowed = allowance ? await account.take('idsPerMinute', wish) : wish.ifSpare;

  let given = 0;
  try {
    if (account.allowances.newCountersPerMinute) await admitCounter(service, spender);
    const taken = await take(allowed);
    given = countIds(taken);
    return taken;
  } finally {
    account.figures.ids += given;
    allowance?.giveBack(allowed - given);
  }
}

/** If the caller's scope or parameters name a counter that the store lacks, counts it against the token's limit. */
export async function admitCounter({ engine, waiting }: Service, { caller, key, options }: Spender): Promise<void> {
  const { account } = caller;
  if (!account.allowances.newCountersPerMinute || !options) return;
  if (!namesCounter(options) || engine.portions.isAtHand(key, options)) return;

  const admit = (): Promise<void> =>
    engine.portions.admitCounter(key, options, () => account.take('newCountersPerMinute', exactly(1)));
  const name = JSON.stringify([key, options.scope?.toString(), options.params, options.atMs]);
  await waiting.run(key, () => {
    const admission = account.admissions.get(name) ?? admit().finally(() => account.admissions.delete(name));
    account.admissions.set(name, admission);
    return admission;
  });
}

function namesCounter(options: Spender['options']): boolean {
  return (options?.scope ?? options?.params ?? options?.atMs) !== undefined;
}

function isKnownModest({ engine }: Service, { key, options }: Spender, count: number): boolean {
  return engine.portions.isKnownModest(key, count, options);
}

/** Refuses a count that would take too much of the key at once. */
function requireModest({ engine, waiting }: Service, { key, options }: Spender, count: number): Promise<void> {
  return waiting.run(key, () => engine.portions.requireModest(key, count, options));
}

/** The IDs between `first` and `last` that the caller did not get belong to other lanes. */
function logRanges({ logger }: Service, { caller, key, options }: Spender, ranges: Range[]): void {
  const [lowest, highest] = [ranges[0], ranges.at(-1)];
  if (!lowest || !highest) return;

  const span = { first: `${lowest.first}`, last: `${highest.last}`, count: countIn(ranges) };
  logger.info({ key, scope: options?.scope, ...span, token: caller.account.figures.name }, 'range given');
}

function countIn(ranges: Range[]): number {
  return ranges.reduce((sum, { first, last }) => sum + Number(last - first + 1n), 0);
}
