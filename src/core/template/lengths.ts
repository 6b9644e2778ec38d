import { FieldError, MAX_VALUE } from '../fields.js';
import { numeral } from './numerals.js';
import { type Part, partsOf, seqOf } from './parts.js';

/** Node numbers are below 2^30. */
export const MAX_NODE_WIDTH = 10;

const LONGEST_ROMAN_MONTH = 'VIII'.length;

/** In code points, as SQL columns count. */
export const lengthOf = (text: string): number => [...text].length;

/** The most characters that an ID can have besides its parameters. */
export function longestWithoutParams(parts: Part[], max: string): number {
  const widths = parts.map((part) => {
    if (part.type === 'literal') return lengthOf(part.text);
    if (part.type === 'param') return 0;
    if (part.type === 'seq') return part.width ?? Math.max(part.minWidth ?? 1, numeral(BigInt(max), part.base).length);
    return part.width ?? (part.type === 'date' ? LONGEST_ROMAN_MONTH : MAX_NODE_WIDTH);
  });
  return widths.reduce((sum, width) => sum + width);
}

/** Refuses a `maxLength` that no call could meet. */
export function checkMaxLength(parts: Part[], max: string, maxLength: number): void {
  const seq = seqOf(parts);
  if (seq.width === undefined && BigInt(max) === MAX_VALUE) {
    throw new FieldError(['maxLength'], `${seq.source} can grow to any length. Give it a fixed width, or set max.`);
  }

  const least = partsOf(parts, 'param').reduce((sum, { width = 1 }) => sum + width, longestWithoutParams(parts, max));
  if (least > maxLength) {
    const advice = 'Raise maxLength, or shorten the pattern.';
    throw new FieldError(['maxLength'], `an ID can need ${least} characters, which is over ${maxLength}. ${advice}`);
  }
}
