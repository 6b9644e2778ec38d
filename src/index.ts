import type { Mint, MintOptions } from './core/types/api.js';
import type { DefinedKeys, Definitions, IfDefined } from './core/types/define-keys.js';
import type { TypedMint } from './core/types/typed-api.js';
import { openEngine } from './engine/open.js';

export { MintError, type MintErrorCode } from './core/errors.js';
export { type NumberFormat, type NumberFormatOptions, numberFormat } from './core/number-format.js';
export type {
  DecodedId,
  ForgetOptions,
  GeneratorOptions,
  IdGenerator,
  IdOptions,
  IdSource,
  KeyInfo,
  ListedCounter,
  Logger,
  Mint,
  MintOptions,
  NodeInfo,
  Params,
  StoreConfig,
  Strategy,
  SyncIdGenerator,
} from './core/types/api.js';
export { defineKeys } from './core/types/define-keys.js';
export type { KeyChanges, KeyDefinition } from './core/types/key-definition.js';
export type { MintStatus } from './core/types/status.js';
export type { TypedMint };

/**
 * Connects to the store, which `idmint init` has set up, and declares and fills `keys`. It rejects if no database
 * answers. With `keys` from `defineKeys`, the compiler checks each call against them.
 *
 * @example
 * const mint = await openMint({ store: 'sqlite:idmint.db', keys: ['orders'] });
 * await mint.next('orders'); // '1'
 * await mint.close();
 */
export function openMint<K extends Definitions>(
  options: Omit<MintOptions, 'keys'> & { keys?: MintOptions['keys'] | DefinedKeys<K> },
): Promise<IfDefined<K, TypedMint<K>, Mint>> {
  return openEngine(options);
}
