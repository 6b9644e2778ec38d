import { readScope } from '../arguments.js';
import { utcDate } from '../calendar.js';
import { invalid } from '../errors.js';
import { FieldError, readMap, suggest, under, wrong } from '../fields.js';
import { type DateLetters, isYear, printDate, shiftYear } from '../template/date-letters.js';
import { clockOf, dayOf, type Years, yearsOf } from '../template/date-settings.js';
import { paramReader } from '../template/parameters.js';
import { type PartOf, partsOf } from '../template/parts.js';
import { periodLetters } from '../template/periods.js';
import type { ListedCounter } from '../types/api.js';
import { patternOf } from './counters.js';
import type { Definition } from './definition.js';
import { has } from './kinds.js';
import { foldName } from './names.js';

type CounterPick = Pick<ListedCounter, 'scope' | 'params' | 'period'>;

/** Some of a key's counters, as a caller chose them. */
export interface Choice {
  /** Each is a text like `scope=acme`, as `fieldsOf` gives them. A counter must have all of them. */
  fields: string[];
  /** A day like 2027-01-01, before which a counter's period must have ended. */
  before: string | undefined;
  /** The counter's name, if the choice leaves room for only one. */
  counter: string | undefined;
}

/** Reads the names of one key's counters, which are its parameters, its period and its scope with slashes between. */
export class CounterNames {
  readonly #definition: Definition;
  readonly #params: PartOf<'param'>[];
  readonly #period: DateLetters[];
  /** With no offset, which names do not have. */
  readonly #years: Years;
  readonly #yearOffset: number;

  constructor(definition: Definition) {
    const parts = patternOf(definition);
    this.#definition = definition;
    this.#params = partsOf(parts, 'param').filter(({ shared }) => !shared);
    this.#period = has(definition, 'pattern') ? periodLetters(parts, definition) : [];

    const years = yearsOf(has(definition, 'pattern') ? definition : {});
    this.#years = { ...years, offset: 0 };
    this.#yearOffset = years.offset;
  }

  split(counter: string): CounterPick {
    const pieces = counter.split('/');
    const params = Object.fromEntries(this.#params.map(({ name }) => [name, pieces.shift() ?? '']));
    const period = this.showPeriod(pieces.splice(0, this.#period.length));
    return { scope: pieces.join('/'), params, period };
  }

  /** The reverse of `split`. */
  join({ scope, params, period }: CounterPick): string {
    const named = this.#shiftYear(period.split('-'), -this.#yearOffset);
    return [...Object.values(params), ...named, scope].filter((piece) => piece !== '').join('/');
  }

  /** A period's pieces as callers see them, with the year numbered as IDs print it. */
  showPeriod(pieces: string[]): string {
    return this.#shiftYear(pieces, this.#yearOffset).join('-');
  }

  /** The scope and each parameter, as texts that stand for nothing else. Their hashes are stored, so they are fixed. */
  fieldsOf(counter: string): string[] {
    const { scope, params } = this.split(counter);
    return asFields(scope, Object.entries(params));
  }

  /** Whether the counter's period was over when `day` began. One that prints no year comes round again, and never is. */
  endedBefore(counter: string, day: string): boolean {
    const named = counter.split('/').slice(this.#params.length);
    const date = utcDate(Date.parse(day));

    for (const [i, letters] of this.#datedLetters().entries()) {
      const text = printDate(letters, date, this.#years);
      if (named[i] !== text) return (named[i] ?? text) < text;
    }
    return false;
  }

  /** Checks `{ scope, params, before }`, of which any may be left out, but not all. */
  readChoice(options: unknown, nowMs: number): Choice {
    refuseUndefined(options);
    const given = readMap(options ?? {}, ['scope', 'params', 'before']);
    const scope = given.has('scope') ? readScope(this.#definition, given.get('scope')) : '';
    const params = under(['params'], () => this.#readParams(given.get('params')));
    const before = given.has('before') ? this.#readDay(given.get('before'), nowMs) : undefined;

    const fields = asFields(scope, params);
    if (fields.length === 0 && !before) throw invalid('Choose the counters, with scope, params or before.');

    const hasEveryField = params.length === this.#params.length && (scope !== '' || !('scoped' in this.#definition));
    const pieces = [...params.map(([, value]) => value), ...(scope ? [scope] : [])];
    return { fields, before, counter: hasEveryField && this.#period.length === 0 ? pieces.join('/') : undefined };
  }

  /** A key with a `yearOffset` always has its period's year first. */
  #shiftYear(pieces: string[], by: number): string[] {
    const [year] = pieces;
    return year && by !== 0 ? pieces.with(0, shiftYear(year, by)) : pieces;
  }

  /** The letters of the period as far as they never come round again: none with no year, and no day with no month. */
  #datedLetters(): DateLetters[] {
    if (!isYear(this.#period[0])) return [];
    return this.#period.filter((letters) => letters !== 'dd' || this.#period.includes('MM'));
  }

  /** In the order of the pattern. */
  #readParams(params: unknown): [name: string, value: string][] {
    refuseUndefined(params);
    const given = readMap(params === undefined ? {} : params);
    const names = this.#params.map(({ name }) => name);
    for (const name of given.keys()) {
      if (names.includes(name)) continue;
      const advice = name === 'date' ? ' Use before.' : suggest(name.slice(0, 100), names) || ' Leave it out.';
      throw new FieldError([name.slice(0, 100)], `no parameter of that name picks the counter.${advice}`);
    }

    const chosen = this.#params.filter(({ name }) => given.has(name));
    return chosen.map((param) => [param.name, foldName(paramReader(param)(given.get(param.name)))]);
  }

  #readDay(day: unknown, nowMs: number): string {
    const definition = this.#definition;
    if (!has(definition, 'pattern') || this.#datedLetters().length === 0) {
      const why =
        this.#period.length === 0
          ? 'there is no counter for each period.'
          : 'the pattern prints no year, so each of its periods comes round again.';
      throw new FieldError(['before'], `${why} Leave it out.`);
    }

    const ms = typeof day === 'string' ? Date.parse(`${day}T00:00Z`) : Number.NaN;
    if (Number.isNaN(ms) || dayOf(utcDate(ms)) !== day) throw wrong('before', day, 'a day, written like 2027-01-01');
    const today = dayOf(clockOf(definition)(nowMs));
    if (day > today)
      throw new FieldError(['before'], `${day} is still to come, as it is ${today} in the pattern's time zone.`);

    // In two digits 1999 is 99, which would pass for later than this year. So can 2000, in a fiscal year or a week.
    // In four digits the same goes for the year 0000, whose first days are in the fiscal year or the week of 9999.
    const hasCentury = this.#period[0]?.length === 4;
    const earliest = `${hasCentury ? '00' : today.slice(0, 2)}01-01-01`;
    if (day >= earliest) return day;
    throw wrong('before', day, `${earliest} or later${hasCentury ? '' : ', and the pattern prints no century'}`);
  }
}

/** Taken as left out, a tenant's ID that is undefined by mistake would widen the choice to every tenant. */
function refuseUndefined(map: unknown): void {
  const [name] = Object.entries(map ?? {}).find(([, value]) => value === undefined) ?? [];
  if (name !== undefined) throw new FieldError([name], 'it is undefined. Give it a value, or leave it out.');
}

function asFields(scope: string, params: [name: string, value: string][]): string[] {
  const ofParams = params.map(([name, value]) => `params.${name}=${value}`);
  return scope ? [`scope=${scope}`, ...ofParams] : ofParams;
}
