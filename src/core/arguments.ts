import type { IdFormat } from './api.js';
import { invalid } from './errors.js';
import { readChoice, readMap, wrong } from './fields.js';

const MAX_TAKE = 1_000_000;
const FORMATS = ['string', 'bigint', 'number'] as const;

export function readCount(count: unknown, most = MAX_TAKE): number {
  if (typeof count === 'number' && Number.isInteger(count) && count >= 1 && count <= most) return count;
  throw wrong('count', count, `a whole number from 1 to ${most}`);
}

export function readIdOptions(options: unknown): { as: IdFormat; params: unknown } {
  if (options === undefined) return { as: 'string', params: undefined };
  const given = readMap(options, ['as', 'params']);
  return { as: readChoice('as', given.get('as') ?? 'string', FORMATS), params: given.get('params') };
}

export function refuseParams(key: string, params: unknown): void {
  if (params === undefined || readMap(params).size === 0) return;
  throw invalid(`params: key "${key}" is not a template, so it takes no parameters. Leave them out.`);
}

export function requireText(key: string, as: IdFormat): void {
  if (as !== 'string') throw invalid(`as: the IDs of key "${key}" are text and cannot come as a ${as}. Leave it out.`);
}
