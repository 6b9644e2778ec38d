import type { IdSource } from '../core/types/api.js';
import type { DefinedKeys, Definitions, IfDefined } from '../core/types/define-keys.js';
import type { TypedClient } from '../core/types/typed-api.js';
import { RemoteMint } from './client.js';
import { type ClientOptions, readOptions } from './options.js';

export { MintError, type MintErrorCode } from '../core/errors.js';
export type {
  DecodedId,
  GeneratorOptions,
  IdGenerator,
  IdOptions,
  Params,
  SyncIdGenerator,
} from '../core/types/api.js';
export { defineKeys } from '../core/types/define-keys.js';
export type { ClientOptions, IdSource, TypedClient };

/** The library's `next`, `take`, `generator`, `decode`, `bounds` and `close`, against running servers. */
export type Client = IdSource;

/**
 * A client of idmint servers. It mints in this process from ranges and a leased node number, and fetches what it may
 * not hold. It sends nothing until a key is first used, so there is no need to await it.
 * With `keys` from `defineKeys`, the compiler checks each call against them. They are not sent or created.
 *
 * @example
 * const ids = connect({ urls: ['http://ids-1:7070', 'http://ids-2:7070'], token });
 * await ids.next('orders'); // '1'
 * await ids.close();
 */
export function connect<K extends Definitions>(
  options: ClientOptions & { keys?: DefinedKeys<K> },
): IfDefined<K, TypedClient<K>, Client> {
  return new RemoteMint(readOptions(options));
}
