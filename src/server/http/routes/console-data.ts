import type { KeyInfo } from '../../../core/types/api.js';
import type { DescribedKey } from '../../../core/types/console-replies.js';
import { maySee, nameInLog } from '../../access.js';
import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { checkupFor, describeKey, statusFor } from '../console-replies.js';
import { KeyParam } from '../schemas.js';
import { consoleCounterRoutes } from './console-counters.js';

const READ = { config: { right: 'read' } } as const;
const schema = { params: KeyParam };

/** What only the console asks for. These routes are no part of the API, and change with the page. */
export function consoleDataRoutes(app: App, service: Service): void {
  const { engine, waiting, logger } = service;
  const describe = async (keys: KeyInfo[]): Promise<DescribedKey[]> =>
    (await engine.usage.withPresentShares(keys)).map(describeKey);

  app.get('/console/status', READ, (request) => statusFor(service, request));

  app.get('/console/checkup', READ, (request) => waiting.run('', () => checkupFor(service, request)));

  app.get('/console/keys', READ, async ({ caller }) => {
    const all = await waiting.run('', () => engine.keys.list(), engine.knownRecords().length + 1);
    return describe(all.filter(({ name }) => maySee(caller, name)));
  });

  app.get('/console/keys/:key', { ...READ, schema }, async ({ params: { key } }) => {
    const [described] = await describe([await waiting.run('', () => engine.keys.get(key))]);
    return described;
  });

  app.post('/console/keys/:key', { config: { right: 'admin' }, schema }, async ({ params, body, caller }, reply) => {
    const key = await waiting.run('', () => engine.keys.askedBy(caller.name).add(params.key, body));
    logger.info({ key: key.name, by: nameInLog(caller) }, 'key created');
    return reply.code(201).send(describeKey(key));
  });

  consoleCounterRoutes(app, service);
}
