import { FieldError, wrong } from '../fields.js';

const DECIMAL = '0123456789';
const UPPER = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ';
/** Douglas Crockford's, which leaves out the letters that are easily misread. */
const CROCKFORD = DECIMAL + UPPER.replace(/[ILOU]/g, '');

/** The digits that a number can be written in besides decimal. Each is in ASCII order, so padded numbers sort. */
export const BASES = {
  /** It has no vowel, and no digit that passes for one, so it spells no word. */
  base25: CROCKFORD.replace(/[AEY0134]/g, ''),
  base32: CROCKFORD,
  base36: DECIMAL + UPPER,
  base62: DECIMAL + UPPER + UPPER.toLowerCase(),
};

/** Where one is optional, none means decimal. */
export interface Base {
  name: keyof typeof BASES | 'custom';
  /** From zero up. */
  digits: string;
}

/** Up to here, dividing a number by a radix never rounds up to the next whole number. */
const MAX_EXACT = 2n ** 52n;

export const digitsOf = (base: Base | undefined): string => base?.digits ?? DECIMAL;
export const radixOf = (base: Base | undefined): number => digitsOf(base).length;
export const zeroOf = (base: Base | undefined): string => digitsOf(base).charAt(0);

/** Only ASCII letters and digits, since any other character may separate a pattern's fields. */
export function readAlphabet(value: unknown): string {
  if (typeof value !== 'string' || !/^[0-9A-Za-z]{2,62}$/.test(value)) {
    throw wrong('alphabet', value, 'text of 2 to 62 ASCII letters and digits, such as CDFHJ279');
  }
  const [, repeated] = /(.).*\1/.exec(value) ?? [];
  if (repeated) throw new FieldError(['alphabet'], `it has ${repeated} twice, so two numbers would print alike.`);
  return value;
}

export function numeral(value: bigint, base: Base | undefined): string {
  if (!base) return String(value);

  const { digits } = base;
  const radix = digits.length;
  let text = '';
  // Only the digits of a very large value need bigints, which are slow.
  let high = value;
  for (; high > MAX_EXACT; high /= BigInt(radix)) text = digits[Number(high % BigInt(radix))] + text;
  for (let rest = Number(high); rest > 0; ) {
    const above = Math.floor(rest / radix);
    text = digits.charAt(rest - above * radix) + text;
    rest = above;
  }
  return text || zeroOf(base);
}

/** The reverse of `numeral`, for a text of nothing but the base's digits. */
export function valueOfNumeral(text: string, base: Base | undefined): bigint {
  const digits = digitsOf(base);
  const radix = BigInt(digits.length);
  return [...text].reduce((value, digit) => value * radix + BigInt(digits.indexOf(digit)), 0n);
}
