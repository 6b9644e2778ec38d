import { z } from 'zod';
import { invalid, show } from '../../../core/errors.js';
import { AHEAD_HEADER } from '../../../core/protocol.js';
import type { CounterOptions } from '../../../core/types/api.js';
import type { Granted } from '../../../engine/ranges.js';
import type { Caller } from '../../access.js';
import type { Service } from '../../service.js';
import { spendOnRanges, spendOnSkips } from '../../spending.js';
import type { App } from '../app.js';
import { type Batched, nonce, Ranges, rangeFields } from '../client-schemas.js';
import { asLines, TEXT_TYPE, wantsText } from '../plain-text.js';
import { KeyParam } from '../schemas.js';
import { counterQuery, readCounterQuery } from './counter-query.js';

type RangeRequest = Omit<Extract<z.output<typeof Batched>, { route: 'ranges' }>, 'route' | keyof CounterOptions> &
  CounterOptions;

const QUERY = { ...rangeFields, nonce: nonce.optional() };

export function rangeRoute(app: App, service: Service): void {
  app.route({
    method: 'POST',
    url: '/v1/ranges/:key',
    config: { right: 'mint' },
    schema: {
      operationId: 'takeRanges',
      summary: "Take ranges of a key's counter, to mint from yourself",
      params: KeyParam,
      querystring: counterQuery(QUERY),
      response: {
        200: {
          description: 'The ranges. With `Accept: text/plain`, lines that start with `nonce`, `term` or `range`.',
          content: { 'application/json': { schema: Ranges }, 'text/plain': { schema: z.string() } },
        },
      },
    },
    handler: async (request, reply) => {
      const { params, query, body, headers, caller } = request;
      refuseBody(body);
      const { count, need, after, at, nonce } = query;
      const pick = readCounterQuery(request, Object.keys(QUERY));
      const ahead = Boolean(headers[AHEAD_HEADER]);

      const granted = await takeRanges(service, caller, { key: params.key, count, need, after, at, ahead, ...pick });
      if (!wantsText(headers.accept)) return reply.send({ ...granted, nonce });

      const ranges = granted.ranges.map(({ first, last }) => ['range', first, last]);
      const echo = nonce ? [['nonce', nonce]] : [];
      return reply.type(TEXT_TYPE).send(asLines([...echo, ['term', granted.term], ...ranges]));
    },
  });
}

/** Serves a request for ranges, which came alone or in a batch. */
export async function takeRanges(
  service: Service,
  caller: Caller,
  { key, count, need, after, at, ahead, scope, params }: RangeRequest,
): Promise<z.output<typeof Ranges>> {
  const { engine, waiting } = service;
  const options = { scope, params, atMs: at === undefined ? undefined : Date.parse(at) };
  const take = (allowed: number): Promise<Granted> =>
    spendOnSkips(caller, (allowSkip) =>
      waiting.run(key, () => engine.ranges(key, allowed, after, need, options, allowSkip)),
    );

  const granted = await spendOnRanges(
    service,
    { caller, key, options },
    ahead ? 0 : Math.min(need, count),
    count,
    take,
  );
  return { ...granted, ranges: granted.ranges.map(({ first, last }) => ({ first: `${first}`, last: `${last}` })) };
}

/** A count sent in the body would otherwise be ignored without a word. */
function refuseBody(body: unknown): void {
  if (body === undefined || body === null || show(body) === '{}') return;
  throw invalid('This route takes no body. Put its options in the query, as in ?count=10.');
}
