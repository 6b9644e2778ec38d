import { MintError } from '../core/errors.js';
import { FieldError } from '../core/fields.js';

export const ON_DEMAND_ADVICE =
  'With background: false, only a call that can wait gets more. Use await next() or take().';

/** What `nextSync` throws where `tryNext` gives undefined. */
export function notHeld(key: string, advice: string): never {
  throw new MintError('STORE_UNAVAILABLE', `Key "${key}" has no ID in memory. ${advice}`);
}

export function cannotHold(key: string, reason: string): FieldError {
  return new FieldError(['hold'], `key "${key}" ${reason}`);
}
