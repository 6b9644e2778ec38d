import { z } from 'zod';
import { invalid } from '../../../core/errors.js';
import { readMap } from '../../../core/fields.js';
import type { CounterOptions } from '../../../core/types/api.js';

const PARAM = 'param.';
const oneValue = z.string('one value');

const scopeField = oneValue.optional().describe('For a scoped key, which needs one.');

/** A query that picks one of a key's counters, and has the fields of `shape` besides. */
export const counterQuery = <T extends z.ZodRawShape>(shape: T) =>
  z.object({ ...shape, scope: scopeField }).catchall(oneValue);

interface Request {
  url: string;
  query: { scope?: string; [name: string]: unknown };
}

/**
 * Fastify leaves a value that it cannot decode as it is. The scope `caf%E9` would then get a counter of its own beside
 * that of `café`, though both mean one tenant.
 */
function scopeOf({ url, query }: Request): string | undefined {
  try {
    if (query.scope?.includes('%')) decodeURIComponent(url);
    return query.scope;
  } catch {
    throw invalid('scope: it is not percent-encoded UTF-8. Encode it so, and a % itself as %25.');
  }
}

/** Undefined if the query has neither a scope nor a parameter. Any other name is refused, unless in `others`. */
export function readCounterQuery(request: Request, others: string[]): CounterOptions | undefined {
  const params: [string, string][] = [];
  for (const [name, value] of Object.entries(request.query)) {
    if (name.startsWith(PARAM)) params.push([name.slice(PARAM.length), value as string]);
    // Some libraries add `_` to get past caches.
    else if (!others.includes(name) && name !== 'scope' && name !== '_') {
      readMap({ [name.slice(0, 100)]: value }, [...others, 'scope', `${PARAM}NAME`]);
    }
  }

  const scope = scopeOf(request);
  if (params.length > 0) return { scope, params: Object.fromEntries(params) };
  return scope === undefined ? undefined : { scope };
}
