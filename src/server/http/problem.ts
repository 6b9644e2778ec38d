import { STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { httpStatus, MintError, messageOf, RateLimited } from '../../core/errors.js';
import { errorFor } from '../access.js';
import type { Service } from '../service.js';
import { asLines, TEXT_TYPE, wantsTextErrors } from './plain-text.js';

export const MAX_URL_BYTES = 8000;
export const MAX_HEADER_BYTES = 16_384;
export const PROBLEM_TYPE = 'application/problem+json';

/** A wrong request for which HTTP has a more exact status than 400. */
export class Refusal extends MintError {
  readonly status: number;

  constructor(status: number, message: string) {
    super('INVALID_ARGUMENT', message);
    this.status = status;
  }
}

/** Answers with the RFC 9457 form of any error. */
export function sendProblem(service: Service, error: unknown, reply: FastifyReply): void {
  const { retryAfter, ...problem } = reportProblem(service, error, reply.request);
  if (retryAfter) reply.header('retry-after', retryAfter);
  if (problem.status === 401) reply.header('www-authenticate', 'Bearer realm="idmint"');
  reply.code(problem.status).header('cache-control', 'no-store');

  if (wantsTextErrors(reply.request.headers.accept))
    reply.type(TEXT_TYPE).send(asLines([[problem.code, problem.detail]]));
  else reply.type(PROBLEM_TYPE).send(JSON.stringify(problem));
}

/** Counts the error, logs it if it is a fault of ours, and gives what the caller may know. `retryAfter` is in seconds. */
export function reportProblem(
  { logger, countError }: Service,
  error: unknown,
  { method, routeOptions, caller }: FastifyRequest,
): Problem & { retryAfter: number | undefined } {
  const known = error instanceof MintError ? errorFor(caller, error) : fromFastify(error);
  if (!known) {
    // The route and not the URL, whose query may hold a token.
    const stack = error instanceof Error ? error.stack : undefined;
    logger.error({ method, route: routeOptions.url, reason: messageOf(error), stack }, 'request failed');
  }

  const problem = problemOf(known);
  if (routeOptions.url !== '/readyz') countError(problem.code);
  const retryAfter = known instanceof RateLimited ? known.retryAfterSeconds : 1;
  return { ...problem, retryAfter: problem.retryable ? retryAfter : undefined };
}

/** Answers bytes that never became a request. */
export function refuseConnection({ countError }: Service, { code }: NodeJS.ErrnoException, socket: Socket): void {
  // The rest of a pipelined request is not read while earlier replies are unsent, which is no fault of the caller.
  if (code === 'ERR_HTTP_REQUEST_TIMEOUT' && (socket.writableLength > 0 || socket.isPaused())) return;

  if (socket.writable && code !== 'ECONNRESET') {
    const problem = problemOf(
      code === 'HPE_HEADER_OVERFLOW'
        ? new Refusal(431, `The URL and headers are longer than ${MAX_HEADER_BYTES} bytes. Send less.`)
        : code === 'ERR_HTTP_REQUEST_TIMEOUT'
          ? new Refusal(408, 'The request took too long to arrive. Send it again.')
          : new Refusal(400, 'This is not a valid HTTP/1.1 request. Use http://, and percent-encode the URL.'),
    );
    const body = JSON.stringify(problem);
    const headers = `Content-Type: ${PROBLEM_TYPE}\r\nContent-Length: ${body.length}\r\nConnection: close`;
    countError(problem.code);
    socket.write(`HTTP/1.1 ${problem.status} ${problem.title}\r\n${headers}\r\n\r\n${body}`);
  }
  socket.destroy();
}

export function urlTooLong(): Refusal {
  return new Refusal(414, `The URL is longer than ${MAX_URL_BYTES} bytes. Send a shorter one.`);
}

interface Problem {
  type: string;
  title: string | undefined;
  status: number;
  detail: string;
  code: string;
  retryable: boolean;
}

function problemOf(error: MintError | undefined): Problem {
  const status = error instanceof Refusal ? error.status : error ? httpStatus(error.code) : 500;
  return {
    type: 'about:blank',
    title: STATUS_CODES[status],
    status,
    detail: error?.message ?? 'This is a fault in idmint. The log of the server has the cause.',
    code: error?.code ?? 'INTERNAL',
    retryable: error?.retryable ?? false,
  };
}

/** Fastify's own messages may quote the URL, so none is passed on. */
function fromFastify(error: unknown): Refusal | undefined {
  const { code, statusCode = 500 } = Object(error) as { code?: string; statusCode?: number };
  if (code === 'FST_ERR_BAD_URL') return new Refusal(400, 'The URL is not percent-encoded UTF-8. Write % as %25.');
  if (statusCode === 414) return urlTooLong();
  return statusCode < 500 ? new Refusal(statusCode, 'The body did not arrive whole. Send it again.') : undefined;
}
