// Cuts an ID into the texts of its pattern's parts, and mends what a person changes in copying one.

import { MAX_VALUE } from '../fields.js';
import { type Base, numeral, zeroOf } from './numerals.js';
import { alphabetOf, MAX_FIELD_WIDTH, type Part } from './parts.js';

/** Far more than any pattern prints. */
const LONGEST_ID = 10_000;

/** Returns a function that gives each part's text as it is printed, or undefined if the ID does not fit. */
export function splitter(parts: Part[]): (id: unknown) => string[] | undefined {
  const whole = (expression: typeof exactly, flags: string): RegExp =>
    new RegExp(`^${parts.map((part) => `(${expression(part)})`).join('')}$`, flags);
  const exact = whole(exactly, 'u');
  // The reading that changes least comes first.
  const lenient = [whole(exactly, 'iu'), ...(parts.some(isCrockfords) ? [whole(asTyped, 'iu')] : [])];

  return (id) => {
    const text = String(id);
    if (text.length > LONGEST_ID || (typeof id === 'number' && !Number.isSafeInteger(id))) return undefined;

    let match = exact.exec(text);
    for (const expression of lenient) {
      if (match) break;
      const typed = expression.exec(text)?.slice(1);
      if (typed) match = exact.exec(typed.map((piece, i) => asPrinted(parts[i] as Part, piece)).join(''));
    }
    return match?.slice(1);
  };
}

function isCrockfords(part: Part): boolean {
  return part.type === 'seq' && (part.base?.name === 'base32' || part.base?.name === 'base25');
}

function exactly(part: Part): string {
  if (part.type === 'literal') return part.text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');

  const alphabet = alphabetOf(part);
  if (part.width) return `${alphabet}{${part.width}}`;
  if (part.type !== 'seq') return `${alphabet}{1,${MAX_FIELD_WIDTH}}`;

  const { minWidth, base } = part;
  const most = Math.max(MAX_FIELD_WIDTH, numeral(MAX_VALUE, base).length);
  if (!minWidth) return `${alphabet}{1,${most}}`;
  return `${alphabet}{${minWidth}}|(?!${zeroOf(base)})${alphabet}{${minWidth},${most}}`;
}

/** Crockford's digits may be typed in groups, and with the letters that look like 0 and 1. */
function asTyped(part: Part): string {
  if (part.type !== 'seq' || !isCrockfords(part)) return exactly(part);
  return `(?:[ -]{0,3}(?:${alphabetOf(part)}|[OIL])){${part.width ?? `1,${MAX_FIELD_WIDTH}`}}[ -]{0,3}`;
}

function asPrinted(part: Part, text: string): string {
  if (part.type === 'literal') return part.text;
  if (part.type === 'param') return text;
  if (part.type !== 'seq' || !part.base) return text.toUpperCase();

  const digits = isCrockfords(part) ? text.replace(/[ -]/g, '').replace(/O/gi, '0').replace(/[IL]/gi, '1') : text;
  return inCaseOf(part.base, digits);
}

/** A letter that the base has in both cases stays as it is. */
function inCaseOf({ digits }: Base, text: string): string {
  const mend = (typed: string): string | undefined =>
    [typed, typed.toUpperCase(), typed.toLowerCase()].find((digit) => digits.includes(digit));
  return Array.from(text, (typed) => mend(typed) ?? typed).join('');
}
