import { STATUS_CODES } from 'node:http';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { utcDate } from '../../../core/calendar.js';
import { MintError, RateLimited } from '../../../core/errors.js';
import { has } from '../../../core/keys/kinds.js';
import { decodeSnowflake, type Layout, resolveLayout } from '../../../core/layout.js';
import type { Caller } from '../../access.js';
import { explain } from '../../explain.js';
import type { Service } from '../../service.js';
import type { Spender } from '../../spending.js';
import type { App } from '../app.js';
import { bearerToken } from '../guard.js';
import { addForeignRoutes, type Handler, JSON_TEXT, mintNumbers, parametersOf, TEXT } from './foreign.js';

/** Leaf's own words, which a caller may compare. */
const BAD_NUMBER = { errorMsg: 'snowflake Id反解析发生异常!' };

/** Leaf's routes. A failure is never a 200, whose body a caller would take for an ID. */
export async function leafRoutes(app: App, service: Service): Promise<void> {
  const { engine, access, waiting, settings, logger } = service;
  if (!settings.compat.leaf) return;
  const { snowflakeKey } = settings.compat.leaf;
  if (!access.find(undefined)) logger.warn({}, "Leaf's callers send no token, and need server.allowAnonymous");

  /** `keyOf` names the key that the caller must be allowed. */
  const route =
    (
      keyOf: (request: FastifyRequest) => string,
      answer: (spender: Spender, reply: FastifyReply) => Promise<void>,
    ): Handler =>
    async (request, reply) => {
      let caller: Caller | undefined;
      let key: string | undefined;
      try {
        caller = access.identify(bearerToken(request.headers.authorization));
        key = keyOf(request);
        access.requireMint(caller, key);
        await answer({ caller, key }, reply);
        return reply;
      } catch (error) {
        const { message } = explain(service, error, caller, key);
        if (!(error instanceof RateLimited)) return sendError(reply, 500, message);
        return sendError(reply.header('retry-after', error.retryAfterSeconds), 429, message);
      }
    };

  function sharedKey(): string {
    if (snowflakeKey !== undefined) return snowflakeKey;
    throw new MintError('INVALID_CONFIG', 'This route is off. Set server.compat.leaf.snowflakeKey to a snowflake key.');
  }

  async function mint(spender: Spender, reply: FastifyReply): Promise<void> {
    const [id] = await mintNumbers(service, spender, 1, reply.request.socket);
    reply.type(TEXT).send(id);
  }

  async function decode({ key }: Spender, reply: FastifyReply): Promise<void> {
    const id = parametersOf(reply.request).get('snowflakeId');
    if (id === null) return void sendError(reply, 400, 'Give the parameter snowflakeId.');
    const { definition } = await waiting.lookUp(key, () => engine.record(key));
    if (!has(definition, 'layout'))
      throw new MintError('INVALID_CONFIG', `Key "${key}" is a ${definition.kind} key, and has nothing to decode.`);
    reply.type(JSON_TEXT).send(JSON.stringify(fieldsOf(resolveLayout(definition.layout), id)));
  }

  await addForeignRoutes(app, {
    '/api/segment/get/:key': route(({ params }) => (params as { key: string }).key, mint),
    // Leaf ignores the name, so its callers may count on IDs being unique across names.
    '/api/snowflake/get/:key': route(sharedKey, mint),
    '/decodeSnowflakeId': route(sharedKey, decode),
  });
}

function fieldsOf(layout: Layout, id: string): Record<string, string> {
  try {
    const { time, node, sequence } = decodeSnowflake(layout, id);
    const { yyyy, MM, dd, HH, mm, ss, SSS } = utcDate(time.getTime() - time.getTimezoneOffset() * 60_000);
    const timestamp = `${time.getTime()}(${yyyy}-${MM}-${dd} ${HH}:${mm}:${ss}.${SSS})`;
    return { workerId: `${node}`, sequenceId: `${sequence}`, timestamp };
  } catch {
    return BAD_NUMBER;
  }
}

/** In the form of Spring's errors. */
function sendError(reply: FastifyReply, status: number, message: string): FastifyReply {
  const path = reply.request.url.replace(/\?.*/s, '');
  const body = { timestamp: Date.now(), status, error: STATUS_CODES[status], message, path };
  return reply.code(status).type(JSON_TEXT).send(JSON.stringify(body));
}
