import { z } from 'zod';
import type { CounterOptions } from '../../core/api.js';
import { readMap } from '../../core/fields.js';

export const PARAM = 'param.';
const oneValue = z.string('one value');

export const scope = oneValue.optional().describe('For a scoped key, which needs one.');

/** A query that picks one of a key's counters, and has the fields of `shape` besides. */
export const counterQuery = <T extends z.ZodRawShape>(shape: T) => z.object({ ...shape, scope }).catchall(oneValue);

/** Undefined if the query has neither a scope nor a parameter. Any name but those and `others` is refused. */
export function readCounterQuery(
  query: { scope?: string; [name: string]: string | number | undefined },
  others: string[],
): CounterOptions | undefined {
  const params: [string, string][] = [];
  for (const [name, value] of Object.entries(query)) {
    if (name.startsWith(PARAM)) params.push([name.slice(PARAM.length), value as string]);
    // Some libraries add `_` to get past caches.
    else if (!others.includes(name) && name !== 'scope' && name !== '_') {
      readMap({ [name.slice(0, 100)]: value }, [...others, 'scope', `${PARAM}NAME`]);
    }
  }

  if (params.length > 0) return { scope: query.scope, params: Object.fromEntries(params) };
  return query.scope === undefined ? undefined : { scope: query.scope };
}
