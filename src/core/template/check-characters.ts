interface CheckScheme {
  /** The characters that it can print, as the inside of a regular expression's class. */
  alphabet: string;
  width: number;
  /** Whether A to Z count, in either case. Separators and other letters never do. */
  countsLetters?: true;
  /** Whether it also covers the text after it, which is then read first. */
  coversRest?: true;
  over(text: string): string;
  /** The same for a text in pieces, without the cost of joining them. */
  overPieces?(pieces: string[]): string;
}

const ZERO = '0'.charCodeAt(0);

function digitsOf(text: string): number[] {
  const digits: number[] = [];
  for (let i = 0; i < text.length; i++) {
    const digit = text.charCodeAt(i) - ZERO;
    if (digit >= 0 && digit <= 9) digits.push(digit);
  }
  return digits;
}

const SMALL_A = 'a'.charCodeAt(0);
/** Setting this bit puts an ASCII letter into lower case. */
const LOWER_CASE = 0x20;

/** The digits and letters of a text. A to Z count as 10 to 35, in either case. */
function signsOf(text: string): number[] {
  const signs: number[] = [];
  for (let i = 0; i < text.length; i++) {
    const digit = text.charCodeAt(i) - ZERO;
    const letter = (text.charCodeAt(i) | LOWER_CASE) - SMALL_A;
    if (digit >= 0 && digit <= 9) signs.push(digit);
    else if (letter >= 0 && letter < 26) signs.push(10 + letter);
  }
  return signs;
}

function decimal(check: (digits: number[]) => number): CheckScheme {
  return { alphabet: '0-9', width: 1, over: (text) => String(check(digitsOf(text))) };
}

/** Schemes that change every other digit, starting from the last, and round the sum up to a ten. */
function alternating(change: (digit: number) => number): CheckScheme {
  const changed = Array.from({ length: 10 }, (_, digit) => change(digit));
  const overPieces = (pieces: string[]): string => {
    let sum = 0;
    let place = 0;
    for (let at = pieces.length - 1; at >= 0; at--) {
      const text = pieces[at] as string;
      for (let i = text.length - 1; i >= 0; i--) {
        const digit = text.charCodeAt(i) - ZERO;
        if (digit >= 0 && digit <= 9) sum += place++ % 2 ? digit : (changed[digit] as number);
      }
    }
    return '0987654321'.charAt(sum % 10);
  };
  return { alphabet: '0-9', width: 1, over: (text) => overPieces([text]), overPieces };
}

/** Multiplication in the dihedral group of order 10: 0-4 are rotations and 5-9 reflections. */
function dihedral(a: number, b: number): number {
  return ((a < 5 ? a + b : a - b + 10) % 5) + (a < 5 === b < 5 ? 0 : 5);
}

/** Verhoeff's permutation of a digit, applied `turns` times. */
function permuted(digit: number, turns: number): number {
  return turns === 0 ? digit : permuted(Number('1576283094'[digit]), turns - 1);
}

/** By place from the right, and then by digit. The permutation comes round after eight turns. */
const PERMUTED = Array.from({ length: 80 }, (_, i) => permuted(i % 10, Math.floor(i / 10) + 1));

function verhoeff(digits: number[]): number {
  const product = digits
    .reverse()
    .reduce((sum, digit, i) => dihedral(sum, PERMUTED[(i % 8) * 10 + digit] as number), 0);
  return product < 5 ? (5 - product) % 5 : product;
}

/** Damm's quasigroup of order 10, row by row. */
const DAMM = '0317598642709215486342068713591750983426612304597836742095815869720134894536201794386172052581436790';

const remainder97 = (digits: number[]): number => digits.reduce((sum, digit) => (sum * 10 + digit) % 97, 0);

const MOD_97_10: CheckScheme = {
  alphabet: '0-9',
  width: 2,
  countsLetters: true,
  over(text) {
    const remainder = signsOf(text).reduce((sum, sign) => (sum * (sign < 10 ? 10 : 100) + sign) % 97, 0);
    return String(98 - ((remainder * 100) % 97)).padStart(2, '0');
  },
};

/** What brings a weighted sum up to a multiple of 11: 0 to 10. Places count from the right, from 0. */
function shortOf11(digits: number[], weightAt: (place: number) => number): number {
  return (11 - (digits.reverse().reduce((sum, digit, place) => sum + digit * weightAt(place), 0) % 11)) % 11;
}

/** In a container's number, the letters' values pass over the multiples of 11: A is 10, B is 12, and L is 23. */
function iso6346(text: string): string {
  const values = signsOf(text).map((sign) => (sign <= 10 ? sign : sign + Math.floor((sign - 1) / 10)));
  return String(values.reduceRight((sum, value) => (sum * 2 + value) % 11, 0) % 10);
}

const SCHEMES = {
  'mod11-2': {
    alphabet: '0-9X',
    width: 1,
    over: (text) => '10X98765432'.charAt(digitsOf(text).reduce((sum, digit) => ((sum + digit) * 2) % 11, 0)),
  },
  'mod97-10': MOD_97_10,
  luhn: alternating((digit) => (digit < 5 ? digit * 2 : digit * 2 - 9)),
  gs1: alternating((digit) => digit * 3),
  verhoeff: decimal(verhoeff),
  damm: decimal((digits) => digits.reduce((row, digit) => Number(DAMM[row * 10 + digit]), 0)),
  iban: { ...MOD_97_10, coversRest: true },
  mod97: { alphabet: '0-9', width: 2, over: (text) => String(remainder97(digitsOf(text)) || 97).padStart(2, '0') },
  mod11: decimal((digits) => shortOf11(digits, (place) => 2 + (place % 8)) % 10),
  isbn10: {
    alphabet: '0-9X',
    width: 1,
    over: (text) => '0123456789X'.charAt(shortOf11(digitsOf(text), (place) => 2 + place)),
  },
  iso6346: { alphabet: '0-9', width: 1, countsLetters: true, over: iso6346 },
} satisfies Record<string, CheckScheme>;

export type CheckName = keyof typeof SCHEMES;
export const CHECK_SCHEMES: Record<CheckName, CheckScheme> = SCHEMES;

/** The check that stands between two texts, each given in pieces. */
export function checkBetween({ over, overPieces, coversRest }: CheckScheme, before: string[], after: string[]): string {
  const covered = coversRest ? [...after, ...before] : before;
  return overPieces ? overPieces(covered) : over(covered.join(''));
}
