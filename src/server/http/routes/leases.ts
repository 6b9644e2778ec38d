import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { LeaseAsk } from '../client-schemas.js';
import { KeyParam } from '../schemas.js';

/** Lends `idmint/client` a node number. No number is no failure, as the client then asks for IDs. */
export function leaseRoute(app: App, { engine, waiting }: Service): void {
  app.route({
    method: 'POST',
    url: '/v1/leases/:key',
    config: { right: 'mint' },
    schema: { params: KeyParam, body: LeaseAsk },
    handler: async ({ params: { key }, body: { nonce, windowMs, held }, caller }) => {
      // Nobody could count the IDs made under the number.
      if (caller.account.allowances.idsPerMinute) return { nonce };
      return { nonce, ...(await waiting.run(key, () => engine.lendNode(key, { windowMs, held }))) };
    },
  });
}
