import { MintError } from '../core/errors.js';

/** What `nextSync` throws where `tryNext` gives undefined. */
export function notHeld(key: string, advice: string): never {
  throw new MintError('STORE_UNAVAILABLE', `Key "${key}" has no ID in memory. ${advice}`);
}
