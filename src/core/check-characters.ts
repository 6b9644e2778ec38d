export interface CheckScheme {
  /** The characters that it can print, as the inside of a regular expression's class. */
  alphabet: string;
  width: number;
  /** The check for `text`. Separators do not count, and nor do letters except in mod97-10. */
  over(text: string): string;
}

const digitsOf = (text: string): number[] => Array.from(text.replace(/\D/g, ''), Number);

function decimal(check: (digits: number[]) => number): CheckScheme {
  return { alphabet: '0-9', width: 1, over: (text) => String(check(digitsOf(text))) };
}

/** Schemes that change every other digit, starting from the last, and round the sum up to a ten. */
function alternating(change: (digit: number) => number): CheckScheme {
  return decimal(
    (digits) => (10 - (digits.reverse().reduce((sum, digit, i) => sum + (i % 2 ? digit : change(digit)), 0) % 10)) % 10,
  );
}

/** Multiplication in the dihedral group of order 10: 0-4 are rotations and 5-9 reflections. */
function dihedral(a: number, b: number): number {
  return ((a < 5 ? a + b : a - b + 10) % 5) + (a < 5 === b < 5 ? 0 : 5);
}

function verhoeff(digits: number[]): number {
  const product = digits.reverse().reduce((sum, digit, i) => {
    let permuted = digit;
    for (let turns = (i + 1) % 8; turns > 0; turns--) permuted = Number('1576283094'[permuted]);
    return dihedral(sum, permuted);
  }, 0);
  return product < 5 ? (5 - product) % 5 : product;
}

/** Damm's quasigroup of order 10, row by row. */
const DAMM = '0317598642709215486342068713591750983426612304597836742095815869720134894536201794386172052581436790';

export const CHECK_SCHEMES = {
  'mod11-2': {
    alphabet: '0-9X',
    width: 1,
    over: (text) => '10X98765432'.charAt(digitsOf(text).reduce((sum, digit) => ((sum + digit) * 2) % 11, 0)),
  },
  'mod97-10': {
    alphabet: '0-9',
    width: 2,
    over(text) {
      // A to Z count as 10 to 35, as in an IBAN.
      const digits = digitsOf(text.replace(/[A-Za-z]/g, (letter) => String(Number.parseInt(letter, 36))));
      return String(98 - ((digits.reduce((sum, digit) => (sum * 10 + digit) % 97, 0) * 100) % 97)).padStart(2, '0');
    },
  },
  luhn: alternating((digit) => (digit < 5 ? digit * 2 : digit * 2 - 9)),
  gs1: alternating((digit) => digit * 3),
  verhoeff: decimal(verhoeff),
  damm: decimal((digits) => digits.reduce((row, digit) => Number(DAMM[row * 10 + digit]), 0)),
} satisfies Record<string, CheckScheme>;
