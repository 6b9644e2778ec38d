import { invalid } from './errors.js';
import { FieldError, isLiteralMap, isOwn, readChoice, readInteger, readMap, wrong } from './fields.js';
import { type Definition, isScoped } from './keys/definition.js';
import type { IdFormat } from './types/api.js';

const MAX_TAKE = 1_000_000;
const FORMATS = ['string', 'bigint', 'number'] as const;
/** At four bytes each, 128 characters fit a counter's name. Half a surrogate pair would not survive being stored. */
const SCOPE = /^[^\p{Cc}\p{Cs}]{1,128}$/u;

export function readCount(count: unknown, most = MAX_TAKE): number {
  if (typeof count === 'number' && Number.isInteger(count) && count >= 1 && count <= most) return count;
  throw wrong('count', count, `a whole number from 1 to ${most}`);
}

interface IdArguments {
  as: IdFormat;
  params: unknown;
  scope: unknown;
}

/** It runs for each ID, so options as they are usually written are read with nothing copied. */
export function readIdOptions(options: unknown = {}): IdArguments {
  if (!isLiteralMap(options)) return readAnyIdOptions(options);

  let as: unknown;
  let params: unknown;
  let scope: unknown;
  for (const name in options) {
    if (!isOwn(options, name)) continue;
    if (name === 'as') as = options.as;
    else if (name === 'params') params = options.params;
    else if (name === 'scope') scope = options.scope;
    else return readAnyIdOptions(options);
  }
  return { as: readFormat(as), params, scope: scopeText(scope) };
}

function readAnyIdOptions(options: unknown): IdArguments {
  const given = readMap(options, ['as', 'params', 'scope']);
  return { as: readFormat(given.get('as')), params: given.get('params'), scope: scopeText(given.get('scope')) };
}

function readFormat(as: unknown = 'string'): IdFormat {
  return as === 'string' || as === 'number' ? as : readChoice('as', as ?? 'string', FORMATS);
}

export function readGeneratorOptions(
  options: unknown,
  background: boolean,
): IdArguments & { hold: number | undefined } {
  const { hold, ...rest } = Object.fromEntries(readMap(options ?? {}, ['as', 'params', 'scope', 'hold']));
  if (hold !== undefined && !background) {
    throw new FieldError(['hold'], 'with background: false, nothing can refill it. Use await take() for many IDs.');
  }
  return { ...readIdOptions(rest), hold: hold === undefined ? undefined : readInteger('hold', hold, 1, MAX_TAKE) };
}

export function readCounterOptions(options: unknown = {}): { params: unknown; scope: unknown } {
  const given = readMap(options, ['params', 'scope']);
  return { params: given.get('params'), scope: given.get('scope') };
}

/** A whole number stands for its decimal text. Any other value is returned as it is, for `readScope` to judge. */
function scopeText(scope: unknown): unknown {
  const isWhole = typeof scope === 'number' ? Number.isSafeInteger(scope) : typeof scope === 'bigint';
  return isWhole ? String(scope) : scope;
}

/** A call's scope, exactly as it was given. It is empty for a key that is not scoped. */
export function readScope(definition: Definition, scope: unknown): string {
  if (!isScoped(definition)) {
    if (scope === undefined) return '';
    throw new FieldError(['scope'], 'this key is not scoped, and cannot become so. Leave it out.');
  }
  if (scope === undefined) throw new FieldError(['scope'], 'this key is scoped, so every call needs one.');

  const text = scopeText(scope);
  if (typeof text === 'string' && SCOPE.test(text)) return text;
  // A number past 2^53 - 1 may have been rounded to another tenant's.
  if (typeof scope === 'number') throw wrong('scope', scope, 'a whole number up to 2^53 - 1. Give it as text');
  // An ObjectId or a UUID shows as the very text that would do.
  if (typeof scope === 'object' && scope !== null)
    throw wrong('scope', scope, 'text, but an object. Give its text, as with String(id)');
  throw wrong('scope', scope, 'text of 1 to 128 characters with no control character');
}

export function refuseParams(key: string, params: unknown): void {
  if (params === undefined || readMap(params).size === 0) return;
  throw invalid(`params: key "${key}" is not a template, so it takes no parameters. Leave them out.`);
}

export function requireText(key: string, as: IdFormat): void {
  if (as !== 'string') throw invalid(`as: the IDs of key "${key}" are text and cannot come as a ${as}. Leave it out.`);
}
