import { MintError } from '../core/errors.js';
import { type CountedDefinition, isStrict, lastValue } from '../core/keys/definition.js';
import { cannotHold } from './not-held.js';

export interface Sizing {
  step: number;
  /** Infinity when unbounded. */
  maxStep: number;
  runwaySeconds: number;
  strict: boolean;
  /** The key's first and last values. */
  first: bigint;
  last: bigint;
}

export interface Load {
  /** What waiting callers lack, and what is held beyond their wants. One of the two is 0. */
  need: number;
  ahead: number;
  minted: number;
  perSecond: number;
  /** Values above the highest that this process was granted. */
  left: bigint;
}

/** A top-up happens only below a threshold. A fill also gets something for an empty buffer whose threshold is 0. */
export type Refill = 'top-up' | 'fill';

/** A process holds ahead no more than one part in this many of what is left of a key. */
export const SHARE_OF_WHAT_IS_LEFT = 1000;

/**
 * How many values to reserve now for a key that is not strict; 0 if no refill is due. It aims at one to two runways,
 * within these caps on waste: twice `step` or four times what was minted, twice `maxStep`, and a share of what is left.
 */
export function refillSize({ step, maxStep, runwaySeconds }: Sizing, load: Load, refill: Refill): number {
  const { need, ahead, minted, perSecond, left } = load;
  const room = Math.max(0, Math.floor((Number(left) - need) / (SHARE_OF_WHAT_IS_LEFT + 1)));
  // One ID says nothing about a rate.
  const runway = Math.min(perSecond * runwaySeconds, 2 * (minted - 1));
  const threshold = Math.floor(Math.min(Math.max(step / 2, runway), maxStep, room / 2));
  if (need === 0 && ahead >= Math.max(threshold, refill === 'fill' ? 1 : 0)) return 0;
  // Whole steps keep reservations in line with the stripes.
  const steps = Math.max(1, Math.ceil(need / step), Math.floor((need + 2 * threshold - ahead) / step));
  return Math.max(0, Math.min(steps * step, maxStep, need + room - ahead, 2 ** 50));
}

export function requireRoomToHold(key: string, { strict, maxStep, first, last }: Sizing, count: number): void {
  if (strict) throw cannotHold(key, 'is strict, so it holds nothing. Use await next() or take().');
  if (count > maxStep)
    throw cannotHold(key, `reserves at most ${maxStep} at a time. Hold fewer, or raise its maxStep.`);

  const size = last - first + 1n;
  if (2 * count > size) throw cannotHold(key, `has only ${size} IDs, and a hold takes twice its count. Hold fewer.`);
}

/**
 * A client hands nothing back, so to gather the rest of a counter for a call that must fail would lose it. Where grants
 * need not rise, another lane may be far behind `highest`, so a call for up to a hundredth of the counter is tried.
 */
export function requireLeft(key: string, sizing: Sizing, lacking: number, highest: bigint, rising: boolean): void {
  const { step, first, last } = sizing;
  if (lacking <= step || highest + BigInt(lacking) <= last) return;
  if (!rising && 100n * BigInt(lacking) <= last - first + 1n) return;
  throw new MintError('EXHAUSTED', `Key "${key}" has too few IDs left for this call. Ask for fewer.`);
}

export function shareUsed(first: bigint, last: bigint, highest: bigint): number {
  return Math.min(1, Math.max(0, Number(highest - first + 1n)) / Number(last - first + 1n));
}

export function sizingOf(definition: CountedDefinition): Sizing {
  const { step, maxStep, runwaySeconds, start } = definition;
  const bounds = { first: BigInt(start), last: lastValue(definition) };
  return { step, maxStep: maxStep ?? Number.POSITIVE_INFINITY, runwaySeconds, strict: isStrict(definition), ...bounds };
}
