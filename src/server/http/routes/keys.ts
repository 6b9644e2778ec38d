import { z } from 'zod';
import { readMap } from '../../../core/fields.js';
import type { KeyInfo } from '../../../core/types/api.js';
import type { KeyChanges as Changes } from '../../../core/types/key-definition.js';
import { type Caller, maySee, nameInLog } from '../../access.js';
import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { ExistingKey, KeyHistory } from '../key-schemas.js';
import { previewKey } from '../preview.js';
import { Advance, Counter, Key, KeyChanges, KeyDefinition, KeyParam, Preview, Sample } from '../schemas.js';
import { counterQuery, readCounterQuery } from './counter-query.js';

const url = '/v1/keys/:key';
const READ = { right: 'read' } as const;
const ADMIN = { right: 'admin' } as const;

/** The registry. */
export function keyRoutes(app: App, { engine, waiting, logger }: Service): void {
  const { keys } = engine;
  const logged = (caller: Caller, message: string, key: KeyInfo): KeyInfo => {
    logger.info({ key: key.name, by: nameInLog(caller) }, message);
    return key;
  };

  app.route({
    method: 'GET',
    url: '/v1/keys',
    config: READ,
    schema: {
      operationId: 'listKeys',
      summary: 'List the keys',
      response: { 200: z.array(Key).describe('The keys that the token may use, retired ones too.') },
    },
    handler: async ({ caller }) => {
      const all = await waiting.run('', () => keys.list(), engine.knownRecords().length + 1);
      return all.filter(({ name }) => maySee(caller, name));
    },
  });

  app.route({
    method: 'GET',
    url,
    config: READ,
    schema: { operationId: 'getKey', summary: 'Show a key', params: KeyParam, response: { 200: Key } },
    handler: ({ params: { key } }) => waiting.run('', () => keys.get(key)),
  });

  app.route({
    method: 'GET',
    url: `${url}/counter`,
    config: READ,
    schema: {
      operationId: 'getCounter',
      summary: "Show how far one of a key's counters has got",
      description: 'The scope and parameters pick it, as they do for minting.',
      params: KeyParam,
      querystring: counterQuery({}),
      response: { 200: Counter },
    },
    handler: (request) => waiting.run('', () => keys.counter(request.params.key, readCounterQuery(request, []))),
  });

  app.route({
    method: 'GET',
    url: `${url}/history`,
    config: READ,
    schema: {
      operationId: 'getKeyHistory',
      summary: "List a key's latest changes",
      params: KeyParam,
      response: { 200: KeyHistory },
    },
    handler: ({ params: { key } }) => waiting.run('', () => keys.history(key)),
  });

  app.route({
    method: 'PUT',
    url,
    config: ADMIN,
    schema: {
      operationId: 'createKey',
      summary: 'Create a key, or revive a retired one',
      params: KeyParam,
      body: KeyDefinition,
      response: { 200: ExistingKey, 201: Key.describe('It was created.') },
    },
    handler: async ({ params, body, caller }, reply) => {
      const { key, created, ignoredFields } = await waiting.run('', () =>
        keys.askedBy(caller.name).put(params.key, body),
      );
      if (created) return reply.code(201).send(logged(caller, 'key created', key));
      if (ignoredFields.length === 0) return key;

      const warning = `The key exists, and keeps its ${ignoredFields.join(', ')}. To change a key, use PATCH.`;
      return { ...key, ignoredFields, warnings: [warning, ...(key.warnings ?? [])] };
    },
  });

  app.route({
    method: 'PATCH',
    url,
    config: ADMIN,
    schema: {
      operationId: 'updateKey',
      summary: 'Change a key',
      params: KeyParam,
      body: KeyChanges,
      response: { 200: Key },
    },
    handler: async ({ params: { key }, body, caller }) =>
      logged(
        caller,
        'key updated',
        await waiting.run('', () => keys.askedBy(caller.name).update(key, body as Changes)),
      ),
  });

  app.route({
    method: 'DELETE',
    url,
    config: ADMIN,
    schema: { operationId: 'retireKey', summary: 'Retire a key', params: KeyParam, response: { 200: Key } },
    handler: async ({ params: { key }, caller }) =>
      logged(caller, 'key retired', await waiting.run('', () => keys.askedBy(caller.name).retire(key))),
  });

  app.route({
    method: 'POST',
    url: `${url}/advance`,
    config: ADMIN,
    schema: {
      operationId: 'advanceKey',
      summary: 'Make later counter values exceed a given one',
      params: KeyParam,
      body: Advance,
      response: { 200: Key },
    },
    handler: async ({ params: { key }, body: { past, ...options }, caller }) =>
      logged(
        caller,
        'key advanced',
        await waiting.run('', () => keys.askedBy(caller.name).advance(key, past, options)),
      ),
  });

  app.route({
    method: 'POST',
    url: '/v1/preview',
    config: READ,
    schema: {
      operationId: 'previewTemplate',
      summary: 'Print a sample of a template or a snowflake, using up no ID',
      body: Preview,
      response: { 200: Sample },
    },
    handler: ({ body }) => {
      readMap(body, ['definition', 'scope', 'params']);
      return previewKey(body.definition, body, engine.nowMs());
    },
  });
}
