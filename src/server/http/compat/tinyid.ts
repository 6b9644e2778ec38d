import type { Socket } from 'node:net';
import { invalid, RateLimited } from '../../../core/errors.js';
import { readInteger } from '../../../core/fields.js';
import { has } from '../../../core/keys/kinds.js';
import { MAX_RANGE_COUNT } from '../../../engine/ranges.js';
import type { Range } from '../../../minting/holdings.js';
import type { Caller } from '../../access.js';
import { explain } from '../../explain.js';
import type { Service } from '../../service.js';
import { type Spender, spendOnRanges } from '../../spending.js';
import type { App } from '../app.js';
import { addForeignRoutes, type Handler, JSON_TEXT, mintNumbers, parametersOf, TEXT } from './foreign.js';

const MAX_BATCH = 100_000;
const JAVA_INTEGER = 2 ** 31;
const BAD_TOKEN = { data: null, code: 5, message: 'token is error' };
const OTHER_FAILURE = 6;

/** A success in both forms. The JSON is written by hand, as its numbers must be exact. */
interface Data {
  json: string;
  simple: string;
}

/** Tinyid's routes. Each answers 200, and the simple ones fail with an empty body. */
export async function tinyidRoutes(app: App, service: Service): Promise<void> {
  const { engine, access, waiting, settings } = service;
  if (!settings.compat.tinyid) return;

  async function ids(spender: Spender, parameters: URLSearchParams, socket: Socket): Promise<Data> {
    const count = readInteger('batchSize', parameters.get('batchSize') || 1, -JAVA_INTEGER, JAVA_INTEGER - 1);
    const simple = count < 1 ? '' : (await mintNumbers(service, spender, Math.min(count, MAX_BATCH), socket)).join();
    return { json: `[${simple}]`, simple };
  }

  /** The client mints each x with currentId < x <= maxId, and asks again at loadingId. */
  async function segment(spender: Spender): Promise<Data> {
    const { key } = spender;
    const { definition, width } = await waiting.lookUp(key, () => engine.record(key));
    if (!has(definition, 'ranges') || definition.strict)
      throw invalid(`Key "${key}" has no segments: only a sequence key that is not strict does. Use nextId.`);
    // The IDs on either side of a stripe belong to other lanes. A migration can add lanes while the server runs.
    const { stores, tables } = engine.site;
    const isStriped = stores.length * tables > 1;
    const longest = Math.min(definition.step, isStriped ? width : definition.step, MAX_RANGE_COUNT);
    const take = async (count: number): Promise<{ ranges: [Range] }> => ({
      ranges: [await waiting.run(key, () => engine.run(key, count))],
    });
    const [{ first, last }] = (await spendOnRanges(service, spender, 1, longest, take)).ranges;
    const [current, loading] = [first - 1n, first - 1n + (last - first + 5n) / 5n];
    return {
      json: `{"maxId":${last},"loadingId":${loading},"currentId":${current},"delta":1,"remainder":0}`,
      simple: `${current},${loading},${last},1,0`,
    };
  }

  const route =
    (mint: typeof ids, form: keyof Data): Handler =>
    async (request, reply) => {
      const parameters = parametersOf(request);
      const key = parameters.get('bizType') ?? '';
      let caller: Caller | undefined;
      reply.type(form === 'json' ? JSON_TEXT : TEXT);
      try {
        // The Java client does not encode its token, so a + arrives as a space, which no token has.
        caller = access.identify(parameters.get('token')?.replaceAll(' ', '+') || undefined);
        service.budget.holderOf(request.socket).belongTo(caller);
        access.requireMint(caller, key);
        const { json, simple } = await mint({ caller, key }, parameters, request.socket);
        return reply.send(form === 'json' ? `{"data":${json},"code":200,"message":""}` : simple);
      } catch (error) {
        const { code, message } = explain(service, error, caller, key);
        if (error instanceof RateLimited) reply.header('retry-after', error.retryAfterSeconds);
        const failure = ['UNAUTHORIZED', 'FORBIDDEN'].includes(code)
          ? BAD_TOKEN
          : { data: null, code: OTHER_FAILURE, message };
        return reply.send(form === 'json' ? JSON.stringify(failure) : '');
      }
    };

  await addForeignRoutes(app, {
    '/tinyid/id/nextId': route(ids, 'json'),
    '/tinyid/id/nextIdSimple': route(ids, 'simple'),
    '/tinyid/id/nextSegmentId': route(segment, 'json'),
    '/tinyid/id/nextSegmentIdSimple': route(segment, 'simple'),
  });
}
