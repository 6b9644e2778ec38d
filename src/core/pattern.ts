import { DATE_LETTERS, type DateLetters } from './calendar.js';
import { CHECK_SCHEMES, type CheckScheme } from './check-characters.js';
import { show } from './errors.js';
import { FieldError } from './fields.js';

export type Reset = (typeof RESETS)[number];
export const RESETS = ['never', 'year', 'month', 'day'] as const;

/** One piece of a template's text. Pieces with the same `name` make up one field. */
export type Part = { name: string; source: string } & (
  | { type: 'literal'; text: string }
  | { type: 'date'; letters: DateLetters; width: number }
  | { type: 'seq'; width?: number; scrambled: boolean }
  | { type: 'timestamp' | 'node' | 'param'; width?: number }
  | { type: 'check'; scheme: CheckScheme; width: number }
);

export const MAX_PATTERN_LENGTH = 200;
export const MAX_PARAM_LENGTH = 32;
const MAX_PARAMS = 16;
/** NIST SP 800-38G asks for a domain of a million. */
const MIN_SCRAMBLED_WIDTH = 6;
const DATE_PIECE = new RegExp(`(${DATE_LETTERS.join('|')})|[^A-Za-z]|[A-Za-z]+`, 'gu');

const fault = (problem: string): FieldError => new FieldError(['pattern'], problem);

/** The parts of a pattern. It refuses one whose text could be split into fields in two ways. */
export function parsePattern(pattern: string): Part[] {
  if (/[\p{Cc}\p{Cs}]/u.test(pattern)) throw fault(`${show(pattern)} holds a control character. Remove it.`);
  const parts: Part[] = [];
  for (const { 0: source, 1: field, index } of pattern.matchAll(/\{\{|\}\}|\{([^{}]*)\}|[^{}]+|[{}]/g)) {
    if (source === '{' || source === '}') {
      throw fault(`the ${source} at character ${index + 1} has no partner. Write ${source}${source} to print a brace.`);
    }
    if (field === undefined) {
      parts.push({ type: 'literal', name: '', source, text: source.replace(/^([{}])\1$/, '$1') });
      continue;
    }
    const [name = '', ...options] = field.split(':');
    if (name !== 'date' && name !== '' && parts.some((part) => part.name === name)) {
      throw fault(`{${name}} appears twice. Keep one.`);
    }
    if (name === 'check' && parts.every((part) => part.type === 'literal')) {
      throw fault(`${source} has no field before it to check. Move it to the end.`);
    }
    parts.push(...parseField(source, name, options));
  }
  if (!parts.some((part) => part.type === 'seq')) {
    throw fault(`${show(pattern)} has no {seq}, so it could print one text twice. Add {seq} or {seq:6}.`);
  }
  if (parts.filter((part) => part.type === 'param').length > MAX_PARAMS) {
    throw fault(`it has more than ${MAX_PARAMS} parameters. Join some.`);
  }
  checkSeparators(parts);
  return parts;
}

function parseField(source: string, name: string, options: string[]): Part[] {
  const [first, second] = options;
  const width = (least: number, most: number, maxOptions = 1): number | undefined => {
    if (first === undefined) return undefined;
    if (options.length <= maxOptions && /^\d+$/.test(first) && +first >= least && +first <= most) return +first;
    throw fault(`${source} needs a width from ${least} to ${most} after its colon, as in {${name}:6}.`);
  };
  switch (name) {
    case 'seq': {
      const scrambled = second === 'scrambled';
      if (second !== undefined && !scrambled) throw fault(`${source} is not known. Did you mean {seq:8:scrambled}?`);
      return [{ type: 'seq', name, source, scrambled, width: width(scrambled ? MIN_SCRAMBLED_WIDTH : 1, 32, 2) }];
    }
    case 'date':
      return parseDate(source, options.join(':'));
    case 'timestamp':
      if (first !== undefined) throw fault(`${source} takes no option. Write {timestamp}.`);
      return [{ type: 'timestamp', name, source, width: 13 }];
    case 'node':
      return [{ type: 'node', name, source, width: width(1, 10) }];
    case 'check': {
      const scheme = Object.entries(CHECK_SCHEMES).find(([known]) => known === options.join(':'))?.[1];
      if (!scheme) throw fault(`${source} needs one of ${Object.keys(CHECK_SCHEMES).join(', ')}, as in {check:luhn}.`);
      return [{ type: 'check', name, source, scheme, width: scheme.width }];
    }
    default:
      if (!/^[A-Za-z]\w*$/.test(name))
        throw fault(`${source} needs a name of ASCII letters and digits, like {tenant}.`);
      return [{ type: 'param', name, source, width: width(1, MAX_PARAM_LENGTH) }];
  }
}

function parseDate(source: string, format: string): Part[] {
  const advice = `Use ${DATE_LETTERS.join(' ')}, as in {date:yyyyMMdd}.`;
  const parts = Array.from(format.matchAll(DATE_PIECE), ([text, letters]): Part => {
    if (letters) return { type: 'date', name: 'date', source, letters: letters as DateLetters, width: letters.length };
    if (/[A-Za-z]/.test(text)) throw fault(`"${text}" in ${source} is not a part of a date. ${advice}`);
    return { type: 'literal', name: 'date', source, text };
  });
  if (!parts.some((part) => part.type === 'date')) throw fault(`${source} prints no part of a date. ${advice}`);
  return parts;
}

/** The characters that a field can print, as a regular expression's class. */
export function alphabetOf(part: Part): string {
  return `[${part.type === 'param' ? '0-9A-Za-z' : part.type === 'check' ? part.scheme.alphabet : '0-9'}]`;
}

/**
 * A field of variable width ends at a fixed distance before the next separator, provided that no field up to there
 * can print that character. The last such field then takes what is left.
 */
function checkSeparators(parts: Part[]): void {
  let previous: Part | undefined;
  let separators: string[] = [];
  let fields: Part[] = [];
  const prints = (part: Part, character: string): boolean => new RegExp(alphabetOf(part)).test(character);
  for (const part of parts) {
    if (part.type === 'literal') {
      separators.push(...[...part.text].filter((character) => !fields.some((field) => prints(field, character))));
    } else if (part.width !== undefined) {
      fields.push(part);
    } else {
      if (previous && separators.every((character) => prints(part, character))) {
        throw fault(
          `${previous.source} and ${part.source} both vary in width, so two IDs could print the same text. ` +
            'Give one a width, or put a character that neither can contain, such as "-", between them.',
        );
      }
      [previous, separators, fields] = [part, [], [part]];
    }
  }
}

const PERIOD_OF: Partial<Record<DateLetters, Reset>> = { yyyy: 'year', yy: 'year', MM: 'month', dd: 'day' };

/** The periods that the parts print, coarsest first, after 'never'. */
export function printedPeriods(parts: Part[]): Reset[] {
  const printed = parts.map((part) => part.type === 'date' && PERIOD_OF[part.letters]);
  return RESETS.filter((reset) => reset === 'never' || printed.includes(reset));
}

/** The printed pieces of the date that name a period's counter. */
export function periodLetters(parts: Part[], reset: Reset): DateLetters[] {
  return DATE_LETTERS.filter((letters) => {
    const period = PERIOD_OF[letters];
    const printed = parts.some((part) => part.type === 'date' && part.letters === letters);
    return printed && period && RESETS.indexOf(period) <= RESETS.indexOf(reset);
  });
}
