import type { FastifyReply, FastifyRequest } from 'fastify';
import { invalid } from '../../core/errors.js';
import { MAX_WATCHED } from '../../core/protocol.js';
import type { Holder } from '../budget/holder.js';
import type { Turns } from '../budget/turns.js';
import { wantsText } from './plain-text.js';
import { Refusal } from './problem.js';

/** Room for the longest definition of a key, or the longest parameters, with every character escaped. */
const MAX_BODY_BYTES = 2 ** 14;
/** Room for the most and longest names in `/v1/watch`, escaped too, and for a full batch. */
const MAX_LIST_BYTES = 2 ** 20;
/** A longer body may not hold more values than a short one can, as it is values that take the time to parse. */
const MAX_VALUES = MAX_BODY_BYTES / 2;
/** A body of up to this size is parsed at once. */
const SMALL_BYTES = 512;
/** What the pieces of a body take before Fastify joins them, if the caller sends one byte at a time. */
const PIECES_BYTES = 2 ** 16;

export function bodyLimitOf(route: string): number {
  return route === '/v1/watch' || route === '/v1/batch' ? MAX_LIST_BYTES : MAX_BODY_BYTES;
}

export function bodyTooLong(limit: number): Refusal {
  return new Refusal(413, `The body is longer than ${limit} bytes. Send less.`);
}

/** Counts a body in advance and until its reply, as its bytes and as what is parsed from them. */
export function countBody(holder: Holder, request: FastifyRequest, reply: FastifyReply): void {
  const { 'content-length': declared = '0', 'transfer-encoding': chunked } = request.headers;
  if (declared === '0' && !chunked) return;
  const { bodyLimit } = request.routeOptions;
  const length = chunked ? bodyLimit : Number(declared);
  if (length > bodyLimit) return;

  const bytes = 2 * length + Math.min(length * 256, PIECES_BYTES);
  holder.count(bytes);
  reply.raw.once('prefinish', () => holder.count(-bytes));
}

export async function readBody(turns: Turns, holder: Holder, request: FastifyRequest, body: Buffer): Promise<unknown> {
  if (body.length > SMALL_BYTES) await turns.wait(holder);
  if (holder.socket.destroyed) throw invalid('The connection has closed.');
  if (body.length > MAX_BODY_BYTES && hasTooManyValues(body)) {
    throw new Refusal(413, `The body has more than ${MAX_VALUES} values. Send less.`);
  }

  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(body).trim();
    if (text === '') return undefined;
    return isListOfNames(request, text) ? { keys: namesIn(text) } : JSON.parse(text);
  } catch {
    throw invalid('The body is not JSON in UTF-8. Check its quotes and commas.');
  }
}

function isListOfNames({ routeOptions, headers }: FastifyRequest, text: string): boolean {
  return routeOptions.url === '/v1/watch' && wantsText(headers.accept) && !text.startsWith('{');
}

/** One name too many is enough to have the list refused. */
function namesIn(text: string): string[] {
  return text.split(/\s+/, MAX_WATCHED + 1);
}

/** Every value but the outermost follows one of these marks, and no key's name has any. */
function hasTooManyValues(body: Buffer): boolean {
  let values = 0;
  for (const mark of ',[{') {
    for (let at = body.indexOf(mark); at >= 0; at = body.indexOf(mark, at + 1)) {
      if (++values > MAX_VALUES) return true;
    }
  }
  return false;
}
