import type { Server } from 'node:http';
import swagger from '@fastify/swagger';
import Fastify, {
  errorCodes,
  type FastifyBaseLogger,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { ZodType } from 'zod';
import { show } from '../../core/errors.js';
import { FieldError } from '../../core/fields.js';
import { CLUSTER_HEADER } from '../../core/protocol.js';
import type { Service } from '../service.js';
import { bodyLimitOf, bodyTooLong, countBody, readBody } from './bodies.js';
import { guard } from './guard.js';
import { OPENAPI } from './openapi.js';
import { MAX_URL_BYTES, Refusal, refuseConnection, sendProblem, urlTooLong } from './problem.js';

export type App = FastifyInstance<
  Server,
  FastifyRequest['raw'],
  FastifyReply['raw'],
  FastifyBaseLogger,
  ZodTypeProvider
>;

/** Each header takes memory of its own, however short it is. */
export const MAX_HEADERS = 100;

const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'] as const;
const MINTING = /^\/v1\/(ids|ranges)\//;

/** Fastify with our limits, access rules and errors, and no routes yet. It neither listens nor logs. */
export async function createApp(service: Service, server: Server): Promise<App> {
  const { budget, turns } = service;
  const app = Fastify({
    serverFactory: () => server,
    routerOptions: { maxParamLength: MAX_URL_BYTES },
    frameworkErrors: (error, _request, reply) => sendProblem(service, error, reply),
    clientErrorHandler: (error, socket) => refuseConnection(service, error, socket),
  }).withTypeProvider<ZodTypeProvider>();

  app.decorateRequest('caller');
  app.addHook('onRoute', (route) => {
    route.bodyLimit = bodyLimitOf(route.url);
  });
  app.addHook('onRequest', (request, reply, done) => {
    if (request.url.length > MAX_URL_BYTES) throw urlTooLong();
    if (request.raw.rawHeaders.length > 2 * MAX_HEADERS) throw tooManyHeaders();
    if (request.is404) throw noRoute(app, request, reply);
    guard(service.access, request);
    const holder = budget.holderOf(request.socket);
    // A proxy sends the requests of many callers down one connection.
    if (request.caller) holder.belongTo(request.caller);
    countBody(holder, request, reply);

    const { right } = request.routeOptions.config;
    if (right) reply.header('cache-control', 'no-store');
    if (right === 'mint') reply.header(CLUSTER_HEADER, service.engine.clusterId);
    // A body is JSON whatever it claims, as `curl -d` calls it a form, and an empty one is no body.
    if (request.headers['content-type'] !== undefined) delete request.headers['content-type'];
    done();
  });
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (request: FastifyRequest, body: Buffer) =>
    readBody(turns, budget.holderOf(request.socket), request, body),
  );
  app.setValidatorCompiler<ZodType>(({ schema, httpPart }) => validator(schema, httpPart));
  // The schemas of replies are checked by the compiler and the tests, not on every request.
  app.setSerializerCompiler(() => JSON.stringify);
  app.setErrorHandler((error, { routeOptions, params }, reply) => {
    if (MINTING.test(routeOptions.url ?? '')) service.failures.note(error, (params as { key: string }).key);
    const isTooLong = error instanceof errorCodes.FST_ERR_CTP_BODY_TOO_LARGE;
    sendProblem(service, isTooLong ? bodyTooLong(routeOptions.bodyLimit) : error, reply);
  });
  await app.register(swagger, OPENAPI);
  return app;
}

function tooManyHeaders(): Refusal {
  return new Refusal(431, `There are more than ${MAX_HEADERS} headers. Send fewer.`);
}

/** Reports a fault as the library's readers do: the field, the value and what is wanted, which is the schema's error. */
function validator(schema: ZodType, part = 'request'): (data: unknown) => { value?: unknown; error?: Error } {
  return (data) => {
    const result = schema.safeParse(data ?? {});
    const issue = result.error?.issues[0];
    if (!issue) return { value: result.data };
    const path = issue.path.map((name) => String(name).slice(0, 100));
    const value = issue.path.reduce((inner, name) => Object(inner)[name], data);
    const problem =
      value === undefined ? `it is missing. Give ${issue.message}.` : `${show(value)} is not ${issue.message}.`;
    return { error: new FieldError(path.length > 0 ? path : [part], problem) };
  };
}

function noRoute(app: App, { method, url }: FastifyRequest, reply: FastifyReply): Refusal {
  const path = url.replace(/[?#].*/s, '');
  const allowed = METHODS.filter((other) => app.findRoute({ method: other, url: path })).join(', ');
  if (!allowed) return new Refusal(404, `There is no route ${show(path)}. /openapi.json lists them.`);
  reply.header('allow', allowed);
  return new Refusal(405, `${show(path)} does not take ${method}. Use ${allowed}.`);
}
