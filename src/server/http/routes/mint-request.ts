import type { z } from 'zod';
import { show } from '../../../core/errors.js';
import { FieldError, readMap } from '../../../core/fields.js';
import type { CounterOptions } from '../../../core/types/api.js';
import type { Mint } from '../schemas.js';
import { readCounterQuery } from './counter-query.js';

const QUERY_FIELDS = ['count'];
const BODY_FIELDS = ['count', 'params', 'scope'];

interface Request {
  url: string;
  query: { count?: number; scope?: string; [name: string]: unknown };
  /** Checked against `Mint` on POST, and not read on GET. */
  body: unknown;
}

/** What a request for IDs asks for, in its query and its body together. */
export function readMintRequest(request: Request): { count: number; options: CounterOptions | undefined } {
  const { query } = request;
  const body = request.body as z.output<typeof Mint> | undefined;
  const fromQuery = readCounterQuery(request, QUERY_FIELDS);
  if (body === undefined || Object.keys(body).length === 0) return { count: query.count ?? 1, options: fromQuery };

  readMap(body, BODY_FIELDS);
  refuseDifferent(['count'], query.count, body.count);
  refuseDifferent(['scope'], fromQuery?.scope, body.scope);
  for (const [name, value] of Object.entries(fromQuery?.params ?? {})) {
    if (body.params && Object.hasOwn(body.params, name)) refuseDifferent(['params', name], value, body.params[name]);
  }

  const params = body.params ? { ...fromQuery?.params, ...body.params } : fromQuery?.params;
  return {
    count: body.count ?? query.count ?? 1,
    options: { scope: body.scope ?? fromQuery?.scope, params },
  };
}

/** A query holds only text, so `7` there equals the number 7. */
function refuseDifferent(path: string[], inQuery: unknown, inBody: unknown): void {
  if (inQuery === undefined || inBody === undefined || String(inQuery) === String(inBody)) return;
  throw new FieldError(path, `it is ${show(inQuery)} in the query and ${show(inBody)} in the body. Give it once.`);
}
