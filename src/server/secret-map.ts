import { FieldError, readMap } from '../core/fields.js';

/** `readMap`, for a value that may hold a token and so is never shown. */
export function readSecretMap(value: unknown, known: string[]): Map<string, unknown> {
  if (Object.prototype.toString.call(value) !== '[object Object]') {
    throw new FieldError([], `it must be a map with some of: ${known.join(', ')}.`);
  }
  // With no space after its colon, YAML reads `token:abc` as one name.
  if (Object.keys(value as object).some((name) => !/^[A-Za-z]{1,15}$/.test(name))) {
    throw new FieldError([], `it has an option that is none of: ${known.join(', ')}. Put a space after each colon.`);
  }
  return readMap(value, known);
}
