import { z } from 'zod';
import { MintError } from '../../core/errors.js';
import { type Caller, errorFor, requireMint } from '../access.js';
import type { App } from '../app.js';
import { body, text, Watched } from '../schemas.js';
import type { Service } from '../service.js';

const MAX_WATCHED = 1000;

/** What a client that holds ranges polls, to honour `advance`, `retire` and the fence. */
export function watchRoute(app: App, { engine, waiting }: Service): void {
  async function watch(caller: Caller, name: string): Promise<z.output<typeof Watched>> {
    try {
      requireMint(caller, name);
      // Field by field, as the record holds a secret.
      const { definition, retired, past, id, drops } = await waiting.lookUp(name, () => engine.record(name));
      return { name, definition, retired, past, epoch: `${id}.${drops}` };
    } catch (error) {
      if (!(error instanceof MintError)) throw error;
      return { name, error: { code: error.code, detail: errorFor(caller, error).message } };
    }
  }

  const wanted = `a list of at most ${MAX_WATCHED} key names`;
  app.route({
    method: 'POST',
    url: '/v1/watch',
    config: { right: 'mint' },
    schema: {
      operationId: 'watchKeys',
      summary: 'Learn whether ranges that you hold are still good',
      body: body({ keys: z.array(text, wanted).max(MAX_WATCHED, wanted) }),
      response: {
        200: z
          .object({
            keys: z.array(Watched),
            stores: z
              .array(z.string().nullable())
              .describe('By database: null if not seen yet, "fenced", or a text that changes with each repair.'),
          })
          .describe('The keys in the order asked, and the databases.'),
      },
    },
    handler: async ({ body, caller }) => {
      const keys = await Promise.all(body.keys.map((name) => watch(caller, name)));
      return { keys, stores: engine.trust() };
    },
  });
}
