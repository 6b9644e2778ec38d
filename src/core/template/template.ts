import { readScope } from '../arguments.js';
import type { DateText } from '../calendar.js';
import { invalid, show } from '../errors.js';
import { FieldError, isLiteralMap, isOwn, readMap, suggest, under } from '../fields.js';
import type { TemplateDefinition } from '../keys/definition.js';
import { foldName } from '../keys/names.js';
import { CHECK_SCHEMES, checkBetween } from './check-characters.js';
import { type DateLetters, isYear, printDate, TIME_OF_DAY } from './date-letters.js';
import { clockOf, dayOf, type Years, yearsOf } from './date-settings.js';
import { lengthOf, longestWithoutParams, MAX_NODE_WIDTH } from './lengths.js';
import { type Base, numeral, radixOf, zeroOf } from './numerals.js';
import { DAY_LENGTH, paramReader, readDate } from './parameters.js';
import { type Part, type PartOf, partsOf, seqOf } from './parts.js';
import { parsePattern } from './pattern.js';
import { periodLetters } from './periods.js';
import { fieldReader } from './read-fields.js';

/** What every store has room for. */
const MAX_COUNTER_BYTES = 600;
/** The furthest that a zone sets its clocks back at the end of summer. */
const LONGEST_FALL_BACK_MS = 2 * 3_600_000;

/** A caller's parameters and scope, checked. */
export interface Bound {
  values: Map<string, string>;
  date: DateText | undefined;
  /** The parameters that pick the counter, without regard to case. */
  counted: string[];
  /** Empty unless the key is scoped. */
  scope: string;
}

/** All of an ID but its counter value and node, fixed at one instant. */
export interface Surroundings {
  values: Map<string, string>;
  date: DateText;
  nowMs: number;
  /** The counter's name. It follows from the scope and the ID's text, so IDs that look alike in a scope share it. */
  counter: string;
}

/** Turns parameters, an instant and a counter value into an ID, and back. */
export class Template {
  readonly hasManyCounters: boolean;
  /** How many node numbers it can print; undefined if it prints none. */
  readonly nodes: number | undefined;
  /** The shape of its counter's text, if that is scrambled. */
  readonly scrambled: { radix: number; width: number } | undefined;
  readonly base: Base | undefined;
  /** The time that it shows changes only at multiples of this. Infinite if it shows none. */
  readonly steadyMs: number;
  readonly #definition: TemplateDefinition;
  readonly #parts: Part[];
  readonly #check: PartOf<'check'> | undefined;
  readonly #readers: [name: string, read: (value: unknown) => string][];
  readonly #counted: string[];
  readonly #period: DateLetters[];
  readonly #years: Years;
  /** Counters are named with no `yearOffset`, so that their names wrap round only where the calendar's years do. */
  readonly #namingYears: Years;
  readonly #dateAt: (ms: number) => DateText;
  readonly #paramNames: string[];
  readonly #printsOnlyDays: boolean;
  /** The latest `timeText`, which stands until the next multiple of `steadyMs`. */
  #time: { tick: number; text: string } | undefined;
  #readFields: ((id: unknown) => Record<string, string>) | undefined;

  constructor(definition: TemplateDefinition) {
    const parts = parsePattern(definition);
    const params = partsOf(parts, 'param');
    const dates = partsOf(parts, 'date');
    this.#definition = definition;
    this.#parts = parts;
    this.#check = partsOf(parts, 'check')[0];
    this.#readers = params.map((param) => [param.name, paramReader(param)]);
    this.#counted = params.filter(({ shared }) => !shared).map(({ name }) => name);
    this.#period = periodLetters(parts, definition);
    this.#years = yearsOf(definition);
    this.#namingYears = { ...this.#years, offset: 0 };
    this.#dateAt = clockOf(definition);
    this.#paramNames = [...params, ...dates].map(({ name }) => name);
    this.#printsOnlyDays = dates.length > 0 && !dates.some(({ letters }) => TIME_OF_DAY.includes(letters));

    const { scrambled, base, width } = seqOf(parts);
    this.hasManyCounters = definition.scoped ?? this.#counted.length + this.#period.length > 0;
    this.nodes = partsOf(parts, 'node').map((node) => 10 ** (node.width ?? MAX_NODE_WIDTH))[0];
    this.scrambled = scrambled && width ? { radix: radixOf(base), width } : undefined;
    this.base = base;
    this.steadyMs = steadyMsOf(parts);
  }

  get needsParams(): boolean {
    return this.#readers.length > 0;
  }

  /**
   * Parameters that give the same IDs, with a time cut to its day if the pattern prints no more. Documents that each
   * have a time of their own can then share a generator, and in a client a request.
   */
  withDayOnly(params: unknown): unknown {
    if (!this.#printsOnlyDays || !isLiteralMap(params)) return params;
    const { date } = params;
    const hasTime = typeof date === 'string' ? date.length > DAY_LENGTH : date instanceof Date;
    if (!hasTime || !isOwn(params, 'date')) return params;

    return { ...params, date: dayOf(under(['params'], () => this.#readDate(date))) };
  }

  /** Whatever can be wrong with a call is found here, before anything is reserved. */
  bind(params: unknown = {}, scope: unknown = undefined): Bound {
    const { values, date } = under(['params'], () => this.#readParams(params));
    const counted = this.#counted.map((name) => foldName(values.get(name) as string));
    const bound = { values, date, counted, scope: readScope(this.#definition, scope) };

    this.#checkIdLength(bound);
    this.#checkCounterSize(bound);
    return bound;
  }

  /** A text that changes only when the time that an ID shows does: with `{date:yyyyMMdd}`, once a day. */
  timeText(nowMs: number): string {
    const tick = Math.floor(nowMs / this.steadyMs);
    if (this.#time?.tick !== tick) this.#time = { tick, text: this.#printTime(nowMs) };
    return this.#time.text;
  }

  surround(bound: Bound, nowMs: number): Surroundings {
    const date = bound.date ?? this.#dateAt(nowMs);
    return { values: bound.values, date, nowMs, counter: nameCounter(bound, this.#namePeriod(date)) };
  }

  /** The pieces of a counter's name that a caller's date decides. */
  periodOn(date: unknown): string[] {
    return this.#namePeriod(this.#readDate(date));
  }

  /** `value` is printed as it is given, so the caller scrambles it first. */
  print(around: Surroundings, value: bigint, node: number): string {
    return this.stencil(around, node)(numeral(value, this.base));
  }

  /** Prints all but the counter value once, and returns a function that makes an ID of a value's numeral. */
  stencil(around: Surroundings, node: number): (digits: string) => string {
    const parts = this.#parts;
    const texts = parts.map((part) => this.#printFixed(part, around, node));
    const seq = seqOf(parts);
    const seqAt = parts.indexOf(seq);
    const width = seq.width ?? seq.minWidth ?? 0;
    const zero = zeroOf(seq.base);
    const pad = (digits: string): string => (digits.length < width ? digits.padStart(width, zero) : digits);

    const checkAt = this.#check ? parts.indexOf(this.#check) : seqAt;
    const [from, to] = [Math.min(seqAt, checkAt), Math.max(seqAt, checkAt)];
    const head = texts.slice(0, from).join('');
    const middle = texts.slice(from, to).join('');
    const tail = texts.slice(to).join('');
    if (!this.#check) return (digits) => head + (pad(digits) + tail);

    const scheme = CHECK_SCHEMES[this.#check.scheme];
    return (digits) => {
      const value = pad(digits);
      if (checkAt < seqAt) return head + checkBetween(scheme, [head], [middle, value, tail]) + middle + value + tail;
      return head + (value + middle + checkBetween(scheme, [head, value, middle], [tail]) + tail);
    };
  }

  /** Whether the counter's period begins after `ms`. One that prints no year comes round again, and never does. */
  isAfter(counter: string, ms: number): boolean {
    const named = counter.split('/').slice(this.#counted.length);
    if (!isYear(this.#period[0])) return false;
    // A day that starts at 01:30 may have begun already, although the clocks have since gone back to 01:00.
    const then = this.#namePeriod(this.#dateAt(this.#definition.dayStart ? ms + LONGEST_FALL_BACK_MS : ms));

    for (const [i, letters] of this.#period.entries()) {
      // A day with no month comes round again too.
      if (letters === 'dd' && !this.#period.includes('MM')) return false;
      if (named[i] !== then[i]) return (named[i] ?? '') > (then[i] as string);
    }
    return false;
  }

  /** Each field's text by name. Several `{date}` fields are joined in order. */
  decode(id: unknown): Record<string, string> {
    this.#readFields ??= fieldReader(this.#definition.pattern, this.#parts, this.#years);
    return this.#readFields(id);
  }

  /** Empty for the counter value and the check. */
  #printFixed(part: Part, { values, date, nowMs }: Surroundings, node: number): string {
    if (part.type === 'literal') return part.text;
    if (part.type === 'date') return this.#printDate(part.letters, date);
    if (part.type === 'param') return values.get(part.name) as string;
    if (part.type === 'seq' || part.type === 'check') return '';
    return String(part.type === 'node' ? node : nowMs).padStart(part.width ?? 0, '0');
  }

  #printTime(nowMs: number): string {
    if (this.steadyMs === 1) return String(nowMs);
    const date = this.#dateAt(nowMs);
    const shown = [...partsOf(this.#parts, 'date').map(({ letters }) => letters), ...this.#period];
    return shown.map((letters) => this.#printDate(letters, date)).join('/');
  }

  #printDate(letters: DateLetters, date: DateText): string {
    return printDate(letters, date, this.#years);
  }

  #namePeriod(date: DateText): string[] {
    return this.#period.map((letters) => printDate(letters, date, this.#namingYears));
  }

  #readDate(date: unknown): DateText {
    return readDate(date, this.#dateAt, this.#definition.dayStart);
  }

  #readParams(params: unknown): Pick<Bound, 'values' | 'date'> {
    const given = readMap(params);
    const known = this.#paramNames;
    for (const name of given.keys()) {
      if (known.includes(name)) continue;
      const advice = suggest(name.slice(0, 100), known) || ' Leave it out.';
      throw new FieldError([], `${this.#definition.pattern} has no parameter ${show(name)}.${advice}`);
    }

    const values = new Map(this.#readers.map(([name, read]) => [name, read(given.get(name))]));
    return { values, date: given.has('date') ? this.#readDate(given.get('date')) : undefined };
  }

  #checkIdLength({ values }: Bound): void {
    const { max, maxLength } = this.#definition;
    if (maxLength === undefined) return;

    const longest = longestWithoutParams(this.#parts, max) + lengthOf([...values.values()].join(''));
    if (longest <= maxLength) return;
    throw invalid(
      `params: with these an ID can have ${longest} characters, and maxLength is ${maxLength}. Shorten them.`,
    );
  }

  #checkCounterSize(bound: Bound): void {
    // Date letters are as wide as what they print.
    const name = nameCounter(bound, this.#period);
    // No UTF-16 unit takes more than three bytes, so most calls need not encode.
    if (name.length * 3 <= MAX_COUNTER_BYTES) return;

    const bytes = new TextEncoder().encode(name).length;
    if (bytes <= MAX_COUNTER_BYTES) return;
    throw invalid(
      `The scope and parameters name a counter in ${bytes} bytes, and the most is ${MAX_COUNTER_BYTES}. Shorten them.`,
    );
  }
}

function steadyMsOf(parts: Part[]): number {
  const dates = partsOf(parts, 'date');
  if (partsOf(parts, 'timestamp').length > 0 || dates.some(({ letters }) => letters === 'SSS')) return 1;
  return dates.length > 0 ? 1000 : Number.POSITIVE_INFINITY;
}

/** A key's names all have the same number of pieces. Only the scope can hold a slash, so it goes last, unescaped. */
function nameCounter({ counted, scope }: Bound, period: string[]): string {
  return (scope ? [...counted, ...period, scope] : [...counted, ...period]).join('/');
}
