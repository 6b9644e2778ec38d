import { calendar, type DateLetters, type DateText, parseIso, utcDate } from './calendar.js';
import { invalid, show } from './errors.js';
import { FieldError, readMap, suggest, under, wrong } from './fields.js';
import { alphabetOf, MAX_PARAM_LENGTH, type Part, parsePattern, periodLetters, type Reset } from './pattern.js';

/** A caller's parameters, checked. */
export interface Bound {
  values: Map<string, string>;
  date: DateText | undefined;
}

/** All of an ID but its counter value and node, fixed at one instant. */
export interface Surroundings {
  values: Map<string, string>;
  date: DateText;
  nowMs: number;
  /** Names the counter by the text that the ID prints, so IDs that look alike always share one. */
  scope: string;
}

/** Turns parameters, an instant and a counter value into an ID, and back. */
export class Template {
  /** Whether it has more than one counter. */
  readonly scoped: boolean;
  /** How many node numbers it can print; undefined if it prints none. */
  readonly nodes: number | undefined;
  /** The width of its counter, if that is printed scrambled. */
  readonly scrambledWidth: number | undefined;
  readonly #pattern: string;
  readonly #parts: Part[];
  readonly #params: Extract<Part, { type: 'timestamp' | 'node' | 'param' }>[];
  readonly #period: DateLetters[];
  readonly #dateAt: (ms: number) => DateText;

  constructor({ pattern, timeZone, reset }: { pattern: string; timeZone: string; reset: Reset }) {
    this.#pattern = pattern;
    this.#parts = parsePattern(pattern);
    this.#params = this.#parts.flatMap((part) => (part.type === 'param' ? [part] : []));
    this.#period = periodLetters(this.#parts, reset);
    this.#dateAt = calendar(timeZone);
    this.scoped = this.#params.length + this.#period.length > 0;
    this.nodes = this.#parts.flatMap((part) => (part.type === 'node' ? [10 ** (part.width ?? 10)] : []))[0];
    this.scrambledWidth = this.#parts.flatMap((part) => (part.type === 'seq' && part.scrambled ? [part.width] : []))[0];
  }

  get needsParams(): boolean {
    return this.#params.length > 0;
  }

  bind(params: unknown = {}): Bound {
    return under(['params'], () => {
      const given = readMap(params);
      const known = this.#parts.filter((part) => part.type === 'param' || part.type === 'date').map(({ name }) => name);
      for (const name of given.keys()) {
        if (known.includes(name)) continue;
        const advice = suggest(name.slice(0, 100), known) || ' Leave it out.';
        throw new FieldError([], `${this.#pattern} has no parameter ${show(name)}.${advice}`);
      }
      const values = new Map(this.#params.map((part) => [part.name, readParam(part, given.get(part.name))]));
      return { values, date: given.has('date') ? this.#readDate(given.get('date')) : undefined };
    });
  }

  surround({ values, date }: Bound, nowMs: number): Surroundings {
    const shown = date ?? this.#dateAt(nowMs);
    const scope = [...values.values(), ...this.#period.map((letters) => shown[letters])].join('/').toLowerCase();
    return { values, date: shown, nowMs, scope };
  }

  /** `value` is printed as it is given, so the caller scrambles it first. */
  print(around: Surroundings, value: bigint, node: number): string {
    let text = '';
    for (const part of this.#parts) {
      if (part.type === 'literal') text += part.text;
      else if (part.type === 'date') text += around.date[part.letters];
      else if (part.type === 'param') text += around.values.get(part.name);
      else if (part.type === 'check') text += part.scheme.over(text);
      else {
        const number = part.type === 'seq' ? value : part.type === 'node' ? node : around.nowMs;
        text += String(number).padStart(part.width ?? 0, '0');
      }
    }
    return text;
  }

  /** Whether the scope's period begins after `ms`. One that prints no year comes round again, and never does. */
  isAfter(scope: string, ms: number): boolean {
    const printed = scope.split('/').slice(this.#params.length);
    const then = this.#dateAt(ms);
    for (const letters of [this.#period.includes('yyyy') ? 'yyyy' : 'yy', 'MM', 'dd'] as const) {
      const text = printed[this.#period.indexOf(letters)];
      if (text !== then[letters]) return text !== undefined && text > then[letters];
    }
    return false;
  }

  /** Each field's text by name. Several `{date}` fields are joined in order. */
  decode(id: unknown): Record<string, string> {
    const groups = this.#parts.map((part) =>
      part.type === 'literal'
        ? `(${part.text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')})`
        : `(${alphabetOf(part)}{${part.width ?? `1,${MAX_PARAM_LENGTH}`}})`,
    );
    const match = new RegExp(`^${groups.join('')}$`).exec(String(id))?.slice(1);
    if (!match || (typeof id === 'number' && !Number.isSafeInteger(id))) {
      throw invalid(`id: ${show(id)} does not fit the pattern ${this.#pattern}.`);
    }
    const fields = new Map<string, string>();
    // What the pattern leaves out is filled from a leap year, in which every day exists.
    const date = utcDate(Date.UTC(2000, 0));
    for (const [i, part] of this.#parts.entries()) {
      const text = match[i] ?? '';
      if (part.type === 'check' && text !== part.scheme.over(match.slice(0, i).join(''))) {
        throw invalid(`id: ${show(id)} has a wrong check character. Look for a typing mistake.`);
      }
      if (part.type === 'date') date[part.letters] = text;
      if (part.name) fields.set(part.name, (fields.get(part.name) ?? '') + text);
    }
    if (!parseIso(`${date.yyyy}-${date.MM}-${date.dd}T${date.HH}:${date.mm}:${date.ss}`)) {
      throw invalid(`id: the date in ${show(id)} does not exist. Look for a typing mistake.`);
    }
    return Object.fromEntries(fields);
  }

  #readDate(value: unknown): DateText {
    const parsed = typeof value === 'string' ? parseIso(value) : undefined;
    if (!parsed || parsed.zoned) throw wrong('date', value, 'a day that exists, written like 2026-12-25');
    return utcDate(parsed.ms);
  }
}

function readParam({ name, width }: { name: string; width?: number }, value: unknown): string {
  const wanted = `${width === undefined ? `1 to ${MAX_PARAM_LENGTH}` : `exactly ${width}`} ASCII letters and digits`;
  if (value === undefined) throw new FieldError([name], `this parameter is missing. Give ${wanted}.`);
  const text = typeof value === 'string' ? value : Number.isSafeInteger(value) ? String(value) : '';
  const fits = width === undefined ? text.length <= MAX_PARAM_LENGTH : text.length === width;
  if (!fits || !/^[0-9A-Za-z]+$/.test(text)) throw wrong(name, value, wanted);
  return text;
}
