import { z } from 'zod';
import { CounterNames } from '../../../core/keys/counter-names.js';
import { counterName, patternOf, templateOf } from '../../../core/keys/counters.js';
import { periodPrinter } from '../../../core/keys/printed-periods.js';
import { partsOf } from '../../../core/template/parts.js';
import type { CounterPage, PickedCounter } from '../../../core/types/console-replies.js';
import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { KeyParam } from '../schemas.js';
import { counterQuery, readCounterQuery } from './counter-query.js';
import { readCounterPage } from './counters.js';

const READ = { right: 'read' } as const;

/** A key's counters as the API gives them, but with each period as the IDs print it. */
export function consoleCounterRoutes(app: App, service: Service): void {
  const { engine, waiting } = service;

  app.route({
    method: 'GET',
    url: '/console/keys/:key/counters',
    config: READ,
    schema: { params: KeyParam, querystring: z.object({ cursor: z.string().optional() }) },
    handler: async ({ params: { key }, query }): Promise<CounterPage> => {
      const { counters, cursor } = await readCounterPage(service, key, query.cursor);
      const print = periodPrinter((await engine.record(key)).definition, engine.nowMs());
      return { counters: counters.map((counter) => ({ ...counter, printedPeriod: print(counter.period) })), cursor };
    },
  });

  app.route({
    method: 'GET',
    url: '/console/keys/:key/counter',
    config: READ,
    schema: { params: KeyParam, querystring: counterQuery({}) },
    handler: (request) =>
      waiting.run('', async (): Promise<PickedCounter> => {
        const { name, definition } = await engine.record(request.params.key);
        const nowMs = engine.nowMs();
        const pickedAt = new Date(nowMs).toISOString();
        const options = { ...readCounterQuery(request, []) };
        if (partsOf(patternOf(definition), 'date').length > 0) options.params = { date: pickedAt, ...options.params };

        const { maxId, used } = await engine.keys.counter(name, options);
        const pick = new CounterNames(definition).split(
          counterName(name, definition, templateOf(definition), options, nowMs),
        );
        return { ...pick, maxId, used, pickedAt, printedPeriod: periodPrinter(definition, nowMs)(pick.period) };
      }),
  });
}
