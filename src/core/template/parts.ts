import { CHECK_SCHEMES, type CheckName } from './check-characters.js';
import { CLOCK_LETTERS, type DateLetters } from './date-letters.js';
import type { Base } from './numerals.js';

/** One piece of a template's text. Pieces with the same `name` make up one field. One with no `width` varies. */
export type Part = { name: string; source: string } & (
  | { type: 'literal'; text: string }
  | { type: 'date'; letters: DateLetters; width?: number }
  | { type: 'seq'; width?: number; minWidth?: number; base?: Base; scrambled: boolean }
  | { type: 'timestamp' | 'node'; width?: number }
  | { type: 'param'; width?: number; takes: ParamKind; shared: boolean }
  | { type: 'check'; scheme: CheckName; width: number }
);

export type PartOf<T extends Part['type']> = Part & { type: T };
export type Field = Exclude<Part, { type: 'literal' }>;

export const MAX_FIELD_WIDTH = 32;

/** What a parameter can take: the characters, and their name in a message. */
export const PARAM_KINDS = {
  ascii: { alphabet: '[0-9A-Za-z]', wanted: 'ASCII letters and digits' },
  digits: { alphabet: '[0-9]', wanted: 'digits from 0 to 9' },
  text: { alphabet: '[\\p{L}\\p{M}\\p{Nd}_.\\-]', wanted: 'letters, digits and _ . -' },
};

type ParamKind = keyof typeof PARAM_KINDS;

export function partsOf<T extends Part['type']>(parts: Part[], type: T): PartOf<T>[] {
  return parts.filter((part): part is PartOf<T> => part.type === type);
}

/** Every pattern has exactly one. */
export function seqOf(parts: Part[]): PartOf<'seq'> {
  return partsOf(parts, 'seq')[0] as PartOf<'seq'>;
}

/** The characters that a field can print, as a class of a regular expression with the `u` flag. */
export function alphabetOf(field: Field): string {
  if (field.type === 'param') return PARAM_KINDS[field.takes].alphabet;
  if (field.type === 'check') return `[${CHECK_SCHEMES[field.scheme].alphabet}]`;
  if (field.type === 'seq' && field.base) return `[${field.base.digits}]`;
  if (field.type === 'date' && field.letters === 'R') return '[IVX]';
  return field.type === 'date' && field.letters === 'MMM' ? '[A-Z]' : '[0-9]';
}

/** It decides the names of stored counters, so this list never grows. */
const BASIC_CHECKS: CheckName[] = ['mod11-2', 'mod97-10', 'luhn', 'gs1', 'verhoeff', 'damm'];

/** Whether the part goes beyond the basic syntax. That decides how a key's counters are named; see `periodLetters`. */
export function isExtended(part: Part): boolean {
  switch (part.type) {
    case 'date':
      return !CLOCK_LETTERS.some((letters) => letters === part.letters);
    case 'seq':
      return part.minWidth !== undefined || part.base !== undefined;
    case 'param':
      return part.takes !== 'ascii' || part.shared;
    case 'check':
      return !BASIC_CHECKS.includes(part.scheme);
    default:
      return false;
  }
}
