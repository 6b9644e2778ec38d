import { z } from 'zod';
import { SERVER_FLAGS } from '../../../core/commands.js';
import { MintError } from '../../../core/errors.js';
import type { Definition } from '../../../core/keys/definition.js';
import { isPlainSequence } from '../../../core/keys/holding.js';
import { has } from '../../../core/keys/kinds.js';
import { retiredKey } from '../../../core/keys/names.js';
import { type KeyState, termOf } from '../../../core/protocol.js';
import { type Caller, errorFor } from '../../access.js';
import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { News, Watch } from '../client-schemas.js';
import { asLines, TEXT_TYPE, wantsText } from '../plain-text.js';

type Known = KeyState & { name: string; definition: Definition };
type Unknown = { name: string; error: { code: MintError['code']; detail: string } };

/** What a client that holds ranges polls, to honour `advance`, `retire` and the fence. */
export function watchRoute(app: App, { engine, access, waiting }: Service): void {
  async function watch(caller: Caller, name: string): Promise<Known | Unknown> {
    try {
      access.requireMint(caller, name);
      return { name, ...(await waiting.lookUp(name, () => engine.stateOf(name))) };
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
      response: {
        200: {
          description: 'The keys in the order asked. With `Accept: text/plain`, a line for each.',
          content: { 'application/json': { schema: News }, 'text/plain': { schema: z.string() } },
        },
      },
    },
    handler: async ({ body, caller, headers }, reply) => {
      const found = await Promise.all(body.keys.map((name) => watch(caller, name)));
      const stores = engine.trust();
      const keys = found.map((key) => ('error' in key ? key : { ...key, term: termOf(key, stores) }));

      if (wantsText(headers.accept)) return reply.type(TEXT_TYPE).send(asLines(keys.map(wordsOf)));
      return reply.send({ keys, stores, nowMs: engine.nowMs() });
    },
  });
}

/** A caller of the plain text holds only plain sequences, so the line says outright what to do with the key. */
function wordsOf(key: (Known & { term: string }) | Unknown): (string | number)[] {
  if ('error' in key) return [key.name.replace(/\s/g, '?'), 'error', key.error.code, key.error.detail];

  const { name, definition, retired, term } = key;
  if (retired) return [name, 'error', 'KEY_RETIRED', retiredKey(name, SERVER_FLAGS).message];
  if (!has(definition, 'ranges') || !isPlainSequence(definition)) return [name, 'ids'];
  return [name, 'ranges', term, definition.step, definition.runwaySeconds, definition.max];
}
