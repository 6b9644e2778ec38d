import { closest, distance } from 'fastest-levenshtein';
import { MintError, type MintErrorCode, show } from './errors.js';

export const MAX_VALUE = 2n ** 63n - 1n;

export const smaller = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const larger = (a: bigint, b: bigint): bigint => (a > b ? a : b);

/** A fault in one field of some input. `path` lets a config reader find its line. */
export class FieldError extends MintError {
  readonly path: string[];
  readonly problem: string;

  constructor(path: string[], problem: string, code: MintErrorCode = 'INVALID_ARGUMENT') {
    super(code, path.length ? `${path.join('.')}: ${problem}` : problem);
    this.path = path;
    this.problem = problem;
  }
}

/** Runs `read`, and reports a fault in a field as lying under `path`. */
export function under<T>(path: string[], read: () => T, code?: MintErrorCode): T {
  try {
    return read();
  } catch (error) {
    if (error instanceof FieldError) throw new FieldError([...path, ...error.path], error.problem, code ?? error.code);
    throw error;
  }
}

export function wrong(field: string, value: unknown, wanted: string): FieldError {
  return new FieldError([field], `${show(value)} is not ${wanted}.`);
}

/** " Did you mean ...?" if one of `known` is near `name`, else nothing. */
export function suggest(name: string, known: readonly string[]): string {
  const lower = known.map((candidate) => candidate.toLowerCase());
  const near = lower.length ? closest(name.toLowerCase(), lower) : undefined;
  if (near === undefined || distance(name.toLowerCase(), near) > Math.min(2, Math.ceil(name.length / 3))) return '';
  return ` Did you mean "${known[lower.indexOf(near)]}"?`;
}

/** A quick test for the maps that most callers give. `readMap` takes more. */
export function isLiteralMap(value: unknown): value is Record<string, unknown> {
  const map = value as Record<symbol, unknown> | undefined;
  return map?.constructor === Object && map[Symbol.toStringTag] === undefined;
}

/** Inside `for...in`, V8 makes this form free, and not `Object.hasOwn`. */
export function isOwn(map: object, name: string): boolean {
  // biome-ignore lint/suspicious/noPrototypeBuiltins: see above
  return Object.prototype.hasOwnProperty.call(map, name);
}

/** The entries of a map, without those that are undefined. With `known`, any other name is refused. */
export function readMap(value: unknown, known?: readonly string[]): Map<string, unknown> {
  if (Object.prototype.toString.call(value) !== '[object Object]') {
    throw new FieldError([], `${show(value)} is not a map of names to values.`);
  }
  const entries = new Map(Object.entries(value as object).filter(([, entry]) => entry !== undefined));
  for (const name of entries.keys()) {
    if (known && !known.includes(name)) {
      throw new FieldError([name], `no such option.${suggest(name, known) || ` Use one of: ${known.join(', ')}.`}`);
    }
  }
  return entries;
}

/** A whole number given as a number, a bigint or decimal text. */
export function readBigInt(field: string, value: unknown, least = 0n, most = MAX_VALUE): bigint {
  if (typeof value === 'number' && Number.isInteger(value) && !Number.isSafeInteger(value) && most > 2n ** 53n) {
    throw new FieldError([field], `${value} is past 2^53 - 1 and may have been rounded. Give it as a string.`);
  }
  const whole =
    typeof value === 'bigint' ||
    Number.isSafeInteger(value) ||
    (typeof value === 'string' && /^\s*[+-]?\d{1,30}\s*$/.test(value));
  const number = whole ? BigInt(value as bigint | number | string) : undefined;
  if (number === undefined || number < least || number > most) {
    throw wrong(field, value, `a whole number from ${least} to ${most}`);
  }
  return number;
}

export function readInteger(field: string, value: unknown, least: number, most: number): number {
  return Number(readBigInt(field, value, BigInt(least), BigInt(most)));
}

export function readBoolean(field: string, value: unknown): boolean {
  if (value === true || value === 'true') return true;
  if (value === false || value === 'false') return false;
  throw wrong(field, value, 'true or false');
}

export function readText(field: string, value: unknown, longest: number): string {
  if (typeof value === 'string' && value.length <= longest) return value;
  throw wrong(field, value, `text of at most ${longest} characters`);
}

export function readChoice<T extends string>(field: string, value: unknown, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  const hint = typeof value === 'string' ? suggest(value.slice(0, 100), choices) : '';
  throw new FieldError([field], `${show(value)} is not one of ${choices.join(', ')}.${hint}`);
}
