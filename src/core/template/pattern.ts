import { show } from '../errors.js';
import { FieldError } from '../fields.js';
import { CHECK_SCHEMES, type CheckName } from './check-characters.js';
import { DATE_LETTERS, type DateLetters } from './date-letters.js';
import { BASES, type Base, numeral, radixOf } from './numerals.js';
import { MAX_FIELD_WIDTH, type Part, partsOf } from './parts.js';
import { checkSeparators } from './separators.js';

export const MAX_PATTERN_LENGTH = 200;
const MAX_PARAMS = 16;
/** `SnowflakePattern` prints the last two digits apart from the rest. */
const MIN_ID_WIDTH = 2;
/** NIST SP 800-38G asks for a domain of a million. */
const MIN_SCRAMBLED_VALUES = 1_000_000;
/** Only a run of exactly three Ms is a month's name: stored patterns print a run of four as MM twice. */
const DATE_PIECE = new RegExp(`((?<!M)MMM(?!M)|${DATE_LETTERS.join('|')})|[^A-Za-z]|[A-Za-z]+`, 'gu');

const fault = (problem: string): FieldError => new FieldError(['pattern'], problem);

/** Each check of a definition asks for its parts in turn, and a program may call `numberFormat` for each number. */
let latest: { pattern: string; alphabet: string | undefined; parts: Part[] } | undefined;

/** The parts of a template's pattern, which callers share. It refuses one whose text could split in two ways. */
export function parsePattern({ pattern, alphabet }: { pattern: string; alphabet?: string }): Part[] {
  if (latest?.pattern === pattern && latest.alphabet === alphabet) return latest.parts;

  const parts = parseParts(pattern, ({ source, name, options }, before) => {
    if (name === 'check' && source !== '{check:iban}' && before.every((part) => part.type === 'literal')) {
      throw fault(`${source} has no field before it to check. Move it to the end, or use {check:iban}.`);
    }
    return name === 'seq' ? [parseSeq(source, options, alphabet)] : parseField(source, name, options);
  });

  if (partsOf(parts, 'seq').length === 0) {
    throw fault(`${show(pattern)} has no {seq}, so it could print one text twice. Add {seq} or {seq:6}.`);
  }
  if (partsOf(parts, 'param').length > MAX_PARAMS) throw fault(`it has more than ${MAX_PARAMS} parameters. Join some.`);
  checkSeparators(parts);

  latest = { pattern, alphabet, parts };
  return parts;
}

/** The parts of a snowflake's pattern. Its `{id}` is read as a `{seq}` that is wide enough for `highest`. */
export function parseSnowflakePattern(pattern: string, highest: bigint): Part[] {
  const example = 'iss_{id:base32:lower}';
  const parts = parseParts(pattern, ({ source, name, options }) => {
    if (name !== 'id') throw fault(`a snowflake cannot print ${source}. Its only field is {id}, as in ${example}.`);
    if (options.some((word) => !Object.hasOwn(BASES, word) && word !== 'lower')) {
      throw fault(
        `${source} takes only one of ${Object.keys(BASES).join(', ')}, and lower. The layout sets its width.`,
      );
    }

    const base = readBase(source, options);
    const width = Math.max(MIN_ID_WIDTH, numeral(highest, base).length);
    return [{ type: 'seq', name, source, base, width, scrambled: false }];
  });

  if (partsOf(parts, 'seq').length > 0) return parts;
  throw fault(`${show(pattern)} has no {id}, so it would print one text for all. Add it, as in ${example}.`);
}

/** A field as it is written: `{seq:6:base32}` has the name `seq` and two options. */
interface Written {
  source: string;
  name: string;
  options: string[];
}

function parseParts(pattern: string, parse: (field: Written, before: Part[]) => Part[]): Part[] {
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
    parts.push(...parse({ source, name, options }, parts));
  }
  return parts;
}

function parseField(source: string, name: string, options: string[]): Part[] {
  switch (name) {
    case 'date':
      return parseDate(source, options.join(':'));
    case 'timestamp':
      if (options.length > 0) throw fault(`${source} takes no option. Write {timestamp}.`);
      return [{ type: 'timestamp', name, source, width: 13 }];
    case 'node':
      return [{ type: 'node', name, source, width: readWidth(source, splitOptions(source, options, []).size, 1, 10) }];
    case 'check':
      return [parseCheck(source, options.join(':'))];
    default:
      return [parseParam(source, name, options)];
  }
}

function parseSeq(source: string, options: string[], alphabet: string | undefined): Part {
  const { size, words } = splitOptions(source, options, [...Object.keys(BASES), 'custom', 'lower', 'scrambled']);
  const base = readBase(source, words, alphabet);
  if (alphabet !== undefined && base?.name !== 'custom') {
    throw new FieldError(['alphabet'], `${source} does not use it. Remove it, or add custom, as in {seq:6:custom}.`);
  }

  const seq = { type: 'seq', name: 'seq', source, base, scrambled: words.includes('scrambled') } as const;
  if (seq.scrambled) {
    const least = Math.ceil(Math.log10(MIN_SCRAMBLED_VALUES) / Math.log10(radixOf(base)));
    return { ...seq, width: readWidth(source, size ?? '', least) };
  }
  if (size?.endsWith('+')) return { ...seq, minWidth: readWidth(source, size.slice(0, -1)) };
  return { ...seq, width: readWidth(source, size) };
}

function readBase(source: string, words: string[], alphabet?: string): Base | undefined {
  const [name, other] = words.filter((word): word is Base['name'] => word === 'custom' || word in BASES);
  if (other) throw fault(`${source} names two alphabets. Keep one.`);

  if (words.includes('lower')) {
    if (name && name !== 'custom' && name !== 'base62') return { name, digits: BASES[name].toLowerCase() };
    throw fault(`${source} cannot have lower, which goes only with base25, base32 and base36.`);
  }
  if (name !== 'custom') return name && { name, digits: BASES[name] };
  if (alphabet !== undefined) return { name, digits: alphabet };
  throw new FieldError(['alphabet'], `${source} needs one. List its digits from zero up, such as CDFHJ279.`);
}

function parseParam(source: string, name: string, options: string[]): Part {
  if (!/^[A-Za-z]\w*$/.test(name)) throw fault(`${source} needs a name of ASCII letters and digits, like {tenant}.`);
  const { size, words } = splitOptions(source, options, ['text', 'digits', 'shared']);
  const [takes = 'ascii', other] = words.filter((word) => word === 'text' || word === 'digits');
  if (other) throw fault(`${source} cannot be both text and digits. Keep one.`);

  return { type: 'param', name, source, width: readWidth(source, size), takes, shared: words.includes('shared') };
}

function parseCheck(source: string, scheme: string): Part {
  if (!Object.hasOwn(CHECK_SCHEMES, scheme)) {
    throw fault(`${source} needs one of ${Object.keys(CHECK_SCHEMES).join(', ')}, as in {check:luhn}.`);
  }
  const { width } = CHECK_SCHEMES[scheme as CheckName];
  return { type: 'check', name: 'check', source, scheme: scheme as CheckName, width };
}

function parseDate(source: string, format: string): Part[] {
  const advice = `Use ${DATE_LETTERS.join(' ')}, as in {date:yyyyMMdd}.`;
  const parts = Array.from(format.matchAll(DATE_PIECE), ([text, letters]): Part => {
    const width = letters === 'R' ? undefined : letters?.length;
    if (letters) return { type: 'date', name: 'date', source, letters: letters as DateLetters, width };
    if (/[A-Za-z]/.test(text)) throw fault(`"${text}" in ${source} is not a part of a date. ${advice}`);
    return { type: 'literal', name: 'date', source, text };
  });
  if (!parts.some((part) => part.type === 'date')) throw fault(`${source} prints no part of a date. ${advice}`);
  return parts;
}

/** A field's options are its size, if it has one, and then some of the `known` words. */
function splitOptions(source: string, options: string[], known: string[]): { size?: string; words: string[] } {
  const size = /^\d/.test(options[0] ?? '') ? options[0] : undefined;
  const words = options.slice(size === undefined ? 0 : 1);
  const stray = words.find((word, i) => !known.includes(word) || words.indexOf(word) < i);
  if (stray === undefined) return { size, words };

  const advice = known.length > 0 ? `a width goes first, and then any of ${known.join(', ')}` : 'it takes only a width';
  throw fault(`${source} cannot have ${show(stray)} there: ${advice}.`);
}

function readWidth(source: string, size: string | undefined, least = 1, most = MAX_FIELD_WIDTH): number | undefined {
  if (size === undefined) return undefined;
  if (/^\d+$/.test(size) && +size >= least && +size <= most) return +size;
  throw fault(`${source} needs a width from ${least} to ${most} after its first colon.`);
}
