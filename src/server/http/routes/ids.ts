import type { IncomingMessage, ServerResponse } from 'node:http';
import { z } from 'zod';
import { mayMint } from '../../access.js';
import type { Service } from '../../service.js';
import { takeIds, tryNext } from '../../spending.js';
import type { App } from '../app.js';
import { bearerToken } from '../guard.js';
import { TEXT_TYPE, wantsText } from '../plain-text.js';
import { Bounds, Decoded, Ids, idCount, KeyParam, Mint, text } from '../schemas.js';
import { counterQuery } from './counter-query.js';
import { readMintRequest } from './mint-request.js';

const IDS_PATH = '/v1/ids/';
const JSON_TYPE = 'application/json; charset=utf-8';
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
