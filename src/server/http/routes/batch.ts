import { PassThrough } from 'node:stream';
import type { FastifyRequest } from 'fastify';
import type { z } from 'zod';
import { invalid } from '../../../core/errors.js';
import type { Service } from '../../service.js';
import { takeIds } from '../../spending.js';
import type { App } from '../app.js';
import { Batch, type Batched } from '../client-schemas.js';
import { reportProblem } from '../problem.js';
import { MAX_COUNT } from '../schemas.js';
import { takeRanges } from './ranges.js';

/** How long an answer waits for the others. One whose database hangs must not hold up the rest. */
const PATIENCE_MS = 50;
const LINES_TYPE = 'application/x-ndjson';

/**
 * Serves many of `idmint/client`'s requests for IDs and ranges in one. Each is checked, limited and answered as if it
 * had come alone. The reply is one line of JSON, or more if some answers are slow: `{ nonce, answers: [[index, reply]] }`.
 */
export function batchRoute(app: App, service: Service): void {
  async function answer(batched: z.output<typeof Batched>, request: FastifyRequest): Promise<object> {
    const { caller, socket } = request;
    const { key, count, scope, params } = batched;
    try {
      service.access.requireMint(caller, key);
      if (batched.route === 'ranges') return await takeRanges(service, caller, batched);
      return { ids: await takeIds(service, { caller, key, options: { scope, params } }, count, socket) };
    } catch (error) {
      service.failures.note(error, key);
      return reportProblem(service, error, request);
    }
  }

  app.route({
    method: 'POST',
    url: '/v1/batch',
    config: { right: 'mint' },
    schema: { body: Batch },
    handler: (request, reply) => {
      const { nonce, requests } = request.body;
      const ids = requests.reduce((sum, { route, count }) => sum + (route === 'ids' ? count : 0), 0);
      if (requests.length === 0 || ids > MAX_COUNT) {
        throw invalid(`requests: give at least one, and ask for at most ${MAX_COUNT} IDs in all.`);
      }

      const answers: [index: number, reply: object][] = [];
      let unanswered = requests.length;
      let stream: PassThrough | undefined;
      let timer: NodeJS.Timeout | undefined;
      const takeLine = (): string => `${JSON.stringify({ nonce, answers: answers.splice(0) })}\n`;

      // The budget sees what a socket has not sent, but not what waits in the stream behind that.
      const holder = service.budget.holderOf(request.socket);
      let streamedBytes = 0;
      reply.raw.once('prefinish', () => holder.count(-streamedBytes));

      function sendSome(): void {
        timer = undefined;
        if (!stream) {
          stream = new PassThrough();
          // NGINX would otherwise keep the lines until the last.
          reply.header('x-accel-buffering', 'no').send(stream);
        }
        const line = Buffer.from(takeLine());
        streamedBytes += line.length;
        holder.count(line.length);
        stream.write(line);
      }

      function add(index: number, answered: object): void {
        answers.push([index, answered]);
        if (--unanswered > 0) {
          timer ??= setTimeout(sendSome, PATIENCE_MS);
          return;
        }

        clearTimeout(timer);
        if (stream) sendSome();
        else reply.send(takeLine());
        stream?.end();
      }

      reply.type(LINES_TYPE);
      for (const [index, batched] of requests.entries()) void answer(batched, request).then((each) => add(index, each));
    },
  });
}
