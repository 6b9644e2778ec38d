import type { Socket } from 'node:net';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { invalid } from '../../../core/errors.js';
import { has } from '../../../core/keys/kinds.js';
import type { Service } from '../../service.js';
import { type Spender, takeIds } from '../../spending.js';
import type { App } from '../app.js';

export const TEXT = 'text/plain;charset=UTF-8';
export const JSON_TEXT = 'application/json;charset=UTF-8';

export type Handler = (request: FastifyRequest, reply: FastifyReply) => Promise<FastifyReply>;

/** Adds routes as Spring serves them: for any method, with or without a last slash, and with a form for a body. */
export async function addForeignRoutes(app: App, routes: Record<string, Handler>): Promise<void> {
  await app.register(async (scope) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', { parseAs: 'string' }, async (_: FastifyRequest, body: string) => body);
    for (const [path, handle] of Object.entries(routes)) {
      for (const url of [path, `${path}/`]) {
        scope.all(url, { schema: { hide: true } }, (request, reply) =>
          handle(request, reply.header('cache-control', 'no-store')),
        );
      }
    }
  });
}

/** The parameters in the query, followed by those in the body. */
export function parametersOf({ url, body }: FastifyRequest): URLSearchParams {
  return new URLSearchParams(`${url.replace(/^[^?]*\??/, '')}&${body ?? ''}`);
}

/** IDs for a caller that reads each as a number. */
export async function mintNumbers(
  service: Service,
  spender: Spender,
  count: number,
  socket: Socket,
): Promise<string[]> {
  const { engine, waiting } = service;
  const { key } = spender;
  const { definition } = await waiting.lookUp(key, () => engine.record(key));
  if (!has(definition, 'numbers'))
    throw invalid(`Key "${key}" is a ${definition.kind} key, whose IDs are text. Use /v1/ids.`);
  return takeIds(service, spender, count, socket);
}
