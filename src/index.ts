import type { Mint, MintOptions } from './core/api.js';
import { openEngine } from './engine/open.js';

export type {
  DecodedId,
  GeneratorOptions,
  IdGenerator,
  IdOptions,
  KeyChanges,
  KeyDefinition,
  KeyInfo,
  Mint,
  MintOptions,
  NodeInfo,
  StoreConfig,
  Strategy,
} from './core/api.js';
export { MintError, type MintErrorCode } from './core/errors.js';
export type { MintStatus } from './core/status.js';

/**
 * Connects to the store, sets it up on first use, and declares and fills `keys`. It rejects if no database answers.
 *
 * @example
 * const mint = await openMint({ store: 'sqlite:idmint.db', keys: ['orders'] });
 * await mint.next('orders'); // '1'
 * await mint.close();
 */
export function openMint(options: MintOptions): Promise<Mint> {
  return openEngine(options);
}
