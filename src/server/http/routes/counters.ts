import { z } from 'zod';
import { invalid, MintError } from '../../../core/errors.js';
import { readMap } from '../../../core/fields.js';
import type { CounterPage as Page } from '../../../engine/keys/counter-list.js';
import type { KeyOperations } from '../../../engine/keys/key-operations.js';
import { nameInLog } from '../../access.js';
import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { CounterPage, Forget, Forgotten, KeyParam } from '../schemas.js';

/** A reply takes no further page of the store once it has this many counters, or has taken this long. */
const ENOUGH_COUNTERS = 1000;
const FILL_MS = 500;
/** A listed counter takes about as much memory as this many IDs. */
const IDS_FOR_A_COUNTER = 10;

/** Listing and forgetting the counters of a key. */
export function counterRoutes(app: App, service: Service): void {
  const { engine, waiting, logger } = service;

  app.route({
    method: 'GET',
    url: '/v1/keys/:key/counters',
    config: { right: 'read' },
    schema: {
      operationId: 'listCounters',
      summary: "List a key's counters, a page at a time",
      description: 'Ask again with each cursor until one is null. A counter that is in use may come twice.',
      params: KeyParam,
      querystring: z.looseObject({
        cursor: z.string('one value').optional().describe('From the page before. Leave it out for the first.'),
      }),
      response: { 200: CounterPage },
    },
    handler: async ({ params: { key }, query: { _, ...query } }) => {
      // Some libraries add `_` to get past caches. Any other name is refused, as a scope here would filter nothing.
      readMap(query, ['cursor']);
      return readCounterPage(service, key, query.cursor);
    },
  });

  app.route({
    method: 'POST',
    url: '/v1/keys/:key/forget',
    config: { right: 'admin' },
    schema: {
      operationId: 'forgetCounters',
      summary: "Remove some of a key's counters for good",
      description: 'It cannot be undone: calls that would pick one get KEY_RETIRED. If it is cut short, send it again.',
      params: KeyParam,
      body: Forget,
      response: { 200: Forgotten },
    },
    handler: async ({ params: { key }, query, body, caller }) => {
      // Other routes take a scope in the query. If it were ignored here, every scope would be forgotten.
      if (Object.keys(query as object).length > 0) {
        throw invalid('This route takes no query. Give scope, params and before in the body.');
      }

      // The log outlives the counters, so it must hold nothing of the choice.
      const who = { key, by: nameInLog(caller) };
      try {
        const { removedRows } = await waiting.run('', () => engine.keys.askedBy(caller.name).forget(key, body));
        logger.info({ ...who, removedRows }, 'counters forgotten');
        return { removedRows };
      } catch (error) {
        if (!isRefusal(error)) logger.warn(who, 'forgetting failed, and may have taken effect in part');
        throw error;
      }
    },
  });
}

export function readCounterPage({ engine, waiting }: Service, key: string, cursor: string | undefined): Promise<Page> {
  return waiting.run('', () => fillPage(engine.keys, key, cursor), ENOUGH_COUNTERS * IDS_FOR_A_COUNTER);
}

/** The store's own pages may be empty, thousands in a row, and each would cost the caller a round trip. */
async function fillPage(keys: KeyOperations, key: string, cursor: string | undefined): Promise<Page> {
  const endMs = performance.now() + FILL_MS;
  let page = await keys.counterPage(key, cursor);
  while (page.cursor !== null && page.counters.length < ENOUGH_COUNTERS && performance.now() < endMs) {
    const next = await keys.counterPage(key, page.cursor);
    page = { counters: page.counters.concat(next.counters), cursor: next.cursor };
  }
  return page;
}

/** Whether the request was turned down before anything was stored. */
function isRefusal(error: unknown): boolean {
  return error instanceof MintError && (error.code === 'INVALID_ARGUMENT' || error.code === 'UNKNOWN_KEY');
}
