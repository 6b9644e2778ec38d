import { FF1 } from '@noble/ciphers/ff1.js';
import { hexToBytes, utf8ToBytes } from '@noble/ciphers/utils.js';

/**
 * A keyed permutation of the digit strings of one length: FF1 with AES. Each scope gets its own, so that two tenants'
 * numbers cannot be lined up. Issued IDs depend on this staying as it is.
 */
export function scramble(digits: string, secret: string, scope: string): string {
  return FF1(10, hexToBytes(secret), utf8ToBytes(scope)).encrypt(Array.from(digits, Number)).join('');
}
