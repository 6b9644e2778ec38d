import type { IncomingMessage, ServerResponse } from 'node:http';
import { z } from 'zod';
import { invalid, show } from '../../../core/errors.js';
import { readMap } from '../../../core/fields.js';
import { AHEAD_HEADER } from '../../../core/protocol.js';
import { MAX_RANGE_COUNT } from '../../../engine/ranges.js';
import { mayMint } from '../../access.js';
import type { Service } from '../../service.js';
import { spendOnRanges, takeIds, tryNext } from '../../spending.js';
import type { App } from '../app.js';
import { bearerToken } from '../guard.js';
import { Bounds, count, Decoded, Ids, idCount, KeyParam, Mint, Ranges, text } from '../schemas.js';
import { counterQuery, scopeField, scopeOf } from './counter-query.js';
import { readMintRequest } from './mint-request.js';

const IDS_PATH = '/v1/ids/';
const JSON_TYPE = 'application/json; charset=utf-8';
const TEXT_TYPE = 'text/plain; charset=utf-8';
const DESCRIPTIONS = {
  GET: "A template's parameters go in the query, as `param.region=110105`. A generated client should use POST.",
  POST: 'The count, parameters and scope go in the body or in the query. A value that is in both must be equal.',
};
const config = { right: 'mint' } as const;

/** The routes that hand out and decode IDs. */
export function idRoutes(app: App, service: Service): void {
  const { engine, waiting } = service;

  for (const method of ['GET', 'POST'] as const) {
    app.route({
      method,
      url: `${IDS_PATH}:key`,
      config,
      // A HEAD request would use up IDs that nobody gets.
      exposeHeadRoute: false,
      schema: {
        operationId: method === 'GET' ? 'getIds' : 'mintIds',
        summary: 'Mint IDs',
        description: DESCRIPTIONS[method],
        params: KeyParam,
        querystring: counterQuery({ count: idCount }),
        ...(method === 'POST' && { body: Mint }),
        response: {
          200: {
            description: 'The IDs. With `Accept: text/plain`, one a line.',
            content: { 'application/json': { schema: Ids }, 'text/plain': { schema: z.string() } },
          },
        },
      },
      handler: async (request, reply) => {
        const { key } = request.params;
        const { count, options } = readMintRequest(request);
        const ids = await takeIds(service, { caller: request.caller, key, options }, count, request.socket);
        if (wantsText(request.headers.accept)) return reply.type(TEXT_TYPE).send(`${ids.join('\n')}\n`);
        return reply.type(JSON_TYPE).send(JSON.stringify({ ids }));
      },
    });
  }

  app.route({
    method: 'POST',
    url: '/v1/ranges/:key',
    config,
    schema: {
      operationId: 'takeRanges',
      summary: 'Take ranges of a sequence key, to mint from yourself',
      params: KeyParam,
      querystring: z.looseObject({
        count: count(MAX_RANGE_COUNT).default(1000),
        need: count(MAX_RANGE_COUNT)
          .default(1)
          .describe("How much of `count` you need now. The rest may be cut by a limit, or near the key's end."),
        after: text.optional().describe('Every range lies above this ID.'),
        scope: scopeField,
      }),
      response: { 200: Ranges },
    },
    handler: async ({ params: { key }, url, query, body, headers, caller }) => {
      refuseBody(body);
      readMap({ ...query }, ['count', 'need', 'after', 'scope']);
      const scope = scopeOf({ url, query });
      const need = headers[AHEAD_HEADER] ? 0 : Math.min(query.need, query.count);
      const ranges = await spendOnRanges(service, { caller, key, options: { scope } }, need, query.count, (count) =>
        waiting.run(key, () => engine.ranges(key, count, query.after, query.need, scope)),
      );
      return { ranges: ranges.map(({ first, last }) => ({ first: `${first}`, last: `${last}` })) };
    },
  });

  app.route({
    method: 'GET',
    url: '/v1/decode/:key/:id',
    config,
    schema: {
      operationId: 'decodeId',
      summary: 'Decode a snowflake or template ID',
      params: KeyParam.extend({ id: text.describe('The ID.') }),
      response: { 200: Decoded },
    },
    handler: ({ params: { key, id } }) => waiting.lookUp(key, () => engine.decode(key, id)),
  });

  const time = z.string('an ISO time or Unix ms').describe('An ISO time, in UTC unless it has an offset, or Unix ms.');
  app.route({
    method: 'GET',
    url: '/v1/bounds/:key',
    config,
    schema: {
      operationId: 'getBounds',
      summary: 'Get the lowest and highest ID that a snowflake key can have in a range of time',
      params: KeyParam,
      querystring: z.object({ from: time, to: time }),
      response: { 200: Bounds },
    },
    handler: ({ params: { key }, query }) => waiting.lookUp(key, () => engine.bounds(key, query)),
  });
}

/**
 * Answers the commonest request, for one ID that is in memory, before Fastify sees it. For any other it does nothing
 * and returns false, so every refusal comes from the route.
 */
export function mintAtOnce(service: Service, request: IncomingMessage, response: ServerResponse): boolean {
  const { url = '', method } = request;
  if (!url.startsWith(IDS_PATH) || (method !== 'GET' && method !== 'POST')) return false;
  const { authorization, accept } = request.headers;
  // If the URL has a query or an escape, `key` is no key's name, so `tryNext` gives no ID and the route takes over.
  const key = url.slice(IDS_PATH.length);
  const caller = service.access.find(bearerToken(authorization));
  if (hasBody(request) || !caller || !mayMint(caller, key)) return false;
  let id: string | undefined;
  try {
    id = tryNext(service, caller, key);
  } catch {
    return false;
  }
  if (id === undefined) return false;
  // Replies are sent together after the requests are read, which wakes their readers less often.
  setImmediate(sendId, response, id, wantsText(accept));
  return true;
}

function hasBody({ headers }: IncomingMessage): boolean {
  const { 'content-length': length = '0', 'transfer-encoding': chunked } = headers;
  return length !== '0' || chunked !== undefined;
}

function sendId(response: ServerResponse, id: string, plain: boolean): void {
  const body = plain ? `${id}\n` : `{"ids":[${JSON.stringify(id)}]}`;
  const type = plain ? TEXT_TYPE : JSON_TYPE;
  const bytes = `${Buffer.byteLength(body)}`;
  response.writeHead(200, ['content-type', type, 'cache-control', 'no-store', 'content-length', bytes]).end(body);
}

/** Some HTTP clients list both types by default, and their users expect JSON. */
function wantsText(accept: string | undefined): boolean {
  if (accept === undefined || !/text\/plain/i.test(accept)) return false;
  const weight = (type: string): number => {
    const entry = accept.split(',').find((part) => part.toLowerCase().includes(type));
    return entry === undefined ? 0 : Number(/;\s*q=([\d.]+)/i.exec(entry)?.[1] ?? 1);
  };
  return weight('text/plain') > weight('application/json');
}

/** A count sent in the body would otherwise be ignored without a word. */
function refuseBody(body: unknown): void {
  if (body === undefined || body === null || show(body) === '{}') return;
  throw invalid('This route takes no body. Put its options in the query, as in ?count=10.');
}
