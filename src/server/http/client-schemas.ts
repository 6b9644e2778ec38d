// What passes between the server and a caller that mints in its own process.

import { z } from 'zod';
import { MAX_BATCHED, MAX_WATCHED } from '../../core/protocol.js';
import { MAX_RANGE_COUNT } from '../../engine/ranges.js';
import { body, count, Definition, decimal, ErrorCode, MAX_COUNT, Params, scope, text } from './schemas.js';

const NONCE = '1 to 64 letters, digits, - or _';
const TIME = 'an ISO time like 2027-01-31T12:00:00Z';

export const nonce = z
  .string(NONCE)
  .regex(/^[\w-]{1,64}$/, NONCE)
  .describe('A random text, new for each request. Use no reply that does not echo it.');

const term = z.string().describe('When a later reply gives another for the key, drop all that you hold of it.');

export const rangeFields = {
  count: count(MAX_RANGE_COUNT).default(1000),
  need: count(MAX_RANGE_COUNT)
    .default(1)
    .describe("How much of `count` you need now. The rest may be cut by a limit, or near the key's end."),
  after: text.optional().describe('Every range lies above this ID.'),
  at: z.iso
    .datetime({ offset: true, error: TIME })
    .optional()
    .describe("The time that a template's IDs will show, if not the present."),
};

const Range = z.object({ first: decimal, last: decimal }).meta({ id: 'IdRange' });

export const Ranges = z
  .object({
    ranges: z.array(Range),
    term,
    counter: z.string().describe('The name of the counter that they are of. Empty for a plain sequence.'),
    nonce: z.string().optional(),
  })
  .meta({ id: 'Ranges', description: 'Ranges with both ends included. They may hold fewer IDs than were asked for.' });

const Watched = z.union([
  z
    .object({
      name: z.string(),
      term,
      definition: Definition,
      retired: z.boolean(),
      past: decimal.nullable().describe('The highest ID that the key was advanced past. The term covers it.'),
      epoch: z.string().describe('Changes when all of the key must be dropped. The term covers it.'),
    })
    .meta({ id: 'WatchedKey' }),
  z.object({ name: z.string(), error: z.object({ code: ErrorCode, detail: z.string() }) }).meta({ id: 'UnwatchedKey' }),
]);

const keyNames = `a list of at most ${MAX_WATCHED} key names`;

export const Watch = body({ keys: z.array(text, keyNames).max(MAX_WATCHED, keyNames) }).meta({ id: 'Watch' });

export const News = z
  .object({
    keys: z.array(Watched),
    stores: z
      .array(z.string().nullable())
      .describe(
        'By database: null if not seen yet, "fenced", or a text that changes with each repair. Terms cover it.',
      ),
    nowMs: z.number().describe("The store's clock, in Unix ms."),
  })
  .meta({ id: 'News', description: 'The keys in the order asked, and the databases.' });

const ofEveryRequest = { key: text, scope: scope.optional(), params: Params.optional() };

export const Batched = z.discriminatedUnion(
  'route',
  [
    z.strictObject({ route: z.literal('ids'), ...ofEveryRequest, count: count(MAX_COUNT) }, 'a request for IDs'),
    z.strictObject(
      { route: z.literal('ranges'), ...ofEveryRequest, ...rangeFields, ahead: z.boolean('true or false').optional() },
      'a request for ranges',
    ),
  ],
  'a request for ids or ranges',
);

const requests = `a list of at most ${MAX_BATCHED} requests`;

export const Batch = body({ nonce, requests: z.array(Batched, requests).max(MAX_BATCHED, requests) });

export const LeaseAsk = body({
  nonce,
  windowMs: z.number('a number'),
  held: z.object({ node: z.int('a whole number'), claim: text, horizonMs: z.number('a number') }, 'a claim').optional(),
});
