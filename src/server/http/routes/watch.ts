import type { z } from 'zod';
import { MintError } from '../../../core/errors.js';
import { type Caller, errorFor } from '../../access.js';
import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { News, Watch, type Watched } from '../schemas.js';

/** What a client that holds ranges polls, to honour `advance`, `retire` and the fence. */
export function watchRoute(app: App, { engine, access, waiting }: Service): void {
  async function watch(caller: Caller, name: string): Promise<z.output<typeof Watched>> {
    try {
      access.requireMint(caller, name);
      // The reply is built field by field, as the record also holds the key's secret.
      const { definition, retired, past, id, drops } = await waiting.lookUp(name, () => engine.record(name));
      return { name, definition, retired, past, epoch: `${id}.${drops}` };
    } catch (error) {
      if (!(error instanceof MintError)) throw error;
      return { name, error: { code: error.code, detail: errorFor(caller, error).message } };
    }
  }

  app.route({
    method: 'POST',
    url: '/v1/watch',
    config: { right: 'mint' },
    schema: {
      operationId: 'watchKeys',
      summary: 'Learn whether ranges that you hold are still good',
      body: Watch,
      response: { 200: News },
    },
    handler: async ({ body, caller }) => {
      const keys = await Promise.all(body.keys.map((name) => watch(caller, name)));
      return { keys, stores: engine.trust() };
    },
  });
}
