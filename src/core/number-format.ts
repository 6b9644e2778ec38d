import { MintError } from './errors.js';
import { FieldError, readBigInt, readMap, under } from './fields.js';
import { CounterNames } from './keys/counter-names.js';
import { define, lastValue, type TemplateDefinition } from './keys/definition.js';
import { readNamed } from './keys/key-fields.js';
import { type Part, partsOf } from './template/parts.js';
import { parsePattern } from './template/pattern.js';
import { Template } from './template/template.js';
import { refuseMisprints } from './template/warnings.js';
import type { DecodedId, Params } from './types/api.js';
import type { CounterValue, KeyDefinition } from './types/key-definition.js';

const OPTIONS = ['timeZone', 'reset', 'yearStart', 'yearOffset', 'dayStart', 'alphabet', 'max', 'maxLength'] as const;

/** Each means what it does for a template key. */
export type NumberFormatOptions = Pick<KeyDefinition, (typeof OPTIONS)[number]>;

/** Prints numbers that something else counts. Each date is a day like `2026-12-25`, an ISO time or a Date. */
export interface NumberFormat {
  /** The names of the pattern's parameters, which `print` needs besides the date. */
  readonly params: readonly string[];
  /** Names the date's period, such as `2027-01`; empty if there is only one. Dates that print alike have the same. */
  period(date: string | Date): string;
  /** Give it the date that you gave to `period`. It passes over parameters that the pattern does not print. */
  print(value: CounterValue, options: { params: Params & { date: string | Date } }): string;
  /** The fields of a number of this pattern. A wrong check character is INVALID_ARGUMENT. */
  decode(number: string): Extract<DecodedId, { kind: 'template' }>;
}

/**
 * A template's printer with no counter, for formats that tenants choose and change. It stores nothing. A bad pattern or
 * option is INVALID_ARGUMENT.
 *
 * @example
 * const format = numberFormat('INV-{date:yyyy}-{seq:4}', { timeZone: 'Europe/Paris' });
 * format.period('2027-01-09'); // '2027'
 * format.print(7, { params: { date: '2027-01-09' } }); // 'INV-2027-0007'
 */
export function numberFormat(pattern: string, options?: NumberFormatOptions): NumberFormat {
  const definition = defineFormat(pattern, options);
  const parts = parsePattern(definition);
  refuseKeyFields(parts);
  refuseMisprints(definition);

  const template = new Template(definition);
  const names = new CounterNames(definition);
  const last = lastValue(definition);
  const params = partsOf(parts, 'param').map(({ name }) => name);
  const printed = partsOf(parts, 'date').length > 0 ? [...params, 'date'] : params;

  /** The clock is never read: at midnight, two readings would count a number in one period and print it in another. */
  function period(date: unknown): string {
    if (date === undefined) throw new FieldError(['date'], 'it is missing. Give the same date to period and print.');
    return names.showPeriod(template.periodOn(date));
  }

  function print(value: unknown, printOptions: unknown): string {
    const given = readMap(printOptions ?? {}, ['params']).get('params');
    const values = under(['params'], () => readMap(given ?? {}));
    // It is checked even if it is not printed, so that a call which works for one tenant's pattern works for all.
    under(['params'], () => period(values.get('date')));

    const number = readBigInt('value', value);
    if (number > last) throw new MintError('EXHAUSTED', `The format ${pattern} ends at ${last}, below ${number}.`);

    const bound = template.bind(Object.fromEntries(printed.map((name) => [name, values.get(name)])), ANY_SCOPE);
    return template.print(template.surround(bound, 0), number, 0);
  }

  const decode: NumberFormat['decode'] = (number) => ({ kind: 'template', fields: template.decode(number) });
  return { params: Object.freeze([...params]), period, print, decode };
}

const ANY_SCOPE = '-';

/** It is scoped, as then a pattern must tell its period in full. An unscoped `{date:MM}` would never start again. */
function defineFormat(pattern: unknown, options: unknown): TemplateDefinition {
  const fields = Object.fromEntries(readMap(options ?? {}, OPTIONS));
  return define(
    readNamed({ ...fields, pattern: pattern ?? null, kind: 'template', scoped: true }),
  ) as TemplateDefinition;
}

/** These need what only a key has: a node number, the time of minting, or a secret. */
function refuseKeyFields(parts: Part[]): void {
  const found = parts.find(
    (part) => part.type === 'node' || part.type === 'timestamp' || (part.type === 'seq' && part.scrambled),
  );
  if (found) throw new FieldError(['pattern'], `only a template key can print ${found.source}. Leave it out.`);
}
