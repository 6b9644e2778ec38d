import { maySee, nameInLog } from '../../access.js';
import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { checkupFor, describeKey, statusFor } from '../console-replies.js';
import { KeyParam } from '../schemas.js';

const READ = { config: { right: 'read' } } as const;
const schema = { params: KeyParam };

/** What only the console asks for. These routes are no part of the API, and change with the page. */
export function consoleDataRoutes(app: App, service: Service): void {
  const { engine, waiting, logger } = service;

  app.get('/console/status', READ, (request) => statusFor(service, request));

  app.get('/console/checkup', READ, ({ caller }) => waiting.run('', () => checkupFor(service, caller)));

  app.get('/console/keys', READ, async ({ caller }) => {
    const all = await waiting.run('', () => engine.keys.list(), engine.knownRecords().length + 1);
    return all.filter(({ name }) => maySee(caller, name)).map(describeKey);
  });

  app.get('/console/keys/:key', { ...READ, schema }, async ({ params: { key } }) =>
    describeKey(await waiting.run('', () => engine.keys.get(key))),
  );

  app.post('/console/keys/:key', { config: { right: 'admin' }, schema }, async ({ params, body, caller }, reply) => {
    const key = await waiting.run('', () => engine.keys.askedBy(caller.name).add(params.key, body));
    logger.info({ key: key.name, by: nameInLog(caller) }, 'key created');
    return reply.code(201).send(describeKey(key));
  });
}
