import { calendar } from '../calendar.js';
import { MintError, show } from '../errors.js';
import { FieldError, MAX_VALUE, smaller } from '../fields.js';
import { type Layout, type LayoutName, resolveLayout } from '../layout.js';
import type { DateSettings } from '../template/date-settings.js';
import { checkMaxLength, longestWithoutParams } from '../template/lengths.js';
import { radixOf } from '../template/numerals.js';
import { seqOf } from '../template/parts.js';
import { parsePattern } from '../template/pattern.js';
import { periodLetters, printedPeriods, type Reset } from '../template/periods.js';
import { SnowflakePattern } from '../template/snowflake-pattern.js';
import { isMutable, type KeyField, type Named } from './key-fields.js';
import type { KindWith } from './kinds.js';
import { has } from './kinds.js';
import { adviceOnReplacing } from './replacing.js';

interface Common {
  description: string;
  runwaySeconds: number;
}

interface Counted extends Common {
  start: string;
  max: string;
  step: number;
  /** Null when unbounded. */
  maxStep: number | null;
}

export interface TemplateDefinition extends Counted, DateSettings {
  kind: 'template';
  strict: boolean;
  pattern: string;
  reset: Reset;
  scoped?: true;
  alphabet?: string;
  maxLength?: number;
}

export interface SnowflakeDefinition extends Common {
  kind: 'snowflake';
  layout: LayoutName | Layout;
  above?: string;
  pattern?: string;
}

/**
 * A key's definition with every default filled in, as it is stored and shown. The optional fields are there only when
 * they are set, since versions that do not know a field refuse the key.
 */
export type Definition =
  | (Counted & { kind: 'sequence'; strict: boolean; scoped?: true })
  | TemplateDefinition
  | (Counted & { kind: 'custom'; strategy: string })
  | SnowflakeDefinition;

export type CountedDefinition = Extract<Definition, { kind: KindWith<'counter'> }>;

/** What it means when an optional field is absent. */
const UNSET: Named = { scoped: false, yearStart: 1, yearOffset: 0, dayStart: '00:00' };

const fieldsOf = (named: Named): KeyField[] => Object.keys(named) as KeyField[];

/** Fills in the defaults, and checks the fields against each other. */
export function define(named: Named): Definition {
  const definition = withDefaults(named);
  const stray = fieldsOf(named).find((field) => !(field in definition) && named[field] !== UNSET[field]);
  if (stray) throw new FieldError([stray], `a ${definition.kind} key has no such field. Remove it, or set kind.`);
  if (has(definition, 'layout')) snowflakePatternOf(definition);
  if (!has(definition, 'counter')) return definition;
  if (has(definition, 'pattern')) checkTemplate(definition);

  const { start, step, maxStep } = definition;
  if (maxStep !== null && maxStep < step) {
    throw new FieldError(['maxStep'], `${maxStep} is below step ${step}. Raise maxStep or lower step.`);
  }
  if (BigInt(start) > lastValue(definition)) {
    throw new FieldError(['start'], `${start} is above the key's last value, ${lastValue(definition)}. Lower it.`);
  }
  return definition;
}

/** Those of the optional fields that are set. */
function setFields<Field extends KeyField>(named: Named, fields: Field[]): Pick<Named, Field> {
  const set = fields.filter((field) => named[field] !== undefined && named[field] !== UNSET[field]);
  return Object.fromEntries(set.map((field) => [field, named[field]])) as Pick<Named, Field>;
}

function withDefaults(named: Named): Definition {
  const { kind = 'sequence', description = '', runwaySeconds = 300, layout = 'default' } = named;
  if (kind === 'snowflake')
    return { kind, description, runwaySeconds, layout, ...setFields(named, ['above', 'pattern']) };

  const { start = '1', max = String(MAX_VALUE), maxStep = null, strict = false, scoped } = named;
  const step = named.step ?? (kind === 'template' || scoped ? 1 : Math.min(1000, maxStep ?? 1000));
  const counted = { description, runwaySeconds, start, max, step, maxStep };
  if (kind === 'sequence') return { kind, ...counted, strict, ...(scoped && { scoped }) };
  if (kind === 'custom') {
    if (!named.strategy) throw new FieldError(['strategy'], 'a custom key needs the name of one of your strategies.');
    return { kind, ...counted, strategy: named.strategy };
  }

  const { pattern, timeZone = 'UTC', alphabet } = named;
  if (pattern === undefined) throw new FieldError(['pattern'], 'a template key needs one, such as "INV-{seq:6}".');
  const reset = named.reset ?? printedPeriods(parsePattern({ pattern, alphabet })).at(-1) ?? 'never';
  const optional = setFields(named, ['yearStart', 'maxLength', 'yearOffset', 'dayStart', 'alphabet']);
  return { kind, ...counted, strict, pattern, timeZone, reset, ...(scoped && { scoped }), ...optional };
}

function checkTemplate(definition: TemplateDefinition): void {
  const parts = parsePattern(definition);
  calendar(definition.timeZone);
  periodLetters(parts, definition);
  if (definition.maxLength) checkMaxLength(parts, definition.max, definition.maxLength);
}

/** `decode` asks for it with each ID. */
const snowflakePatterns = new WeakMap<SnowflakeDefinition, SnowflakePattern>();

/** What prints a snowflake key's IDs, if it has a pattern. It refuses a bad one. */
export function snowflakePatternOf(definition: SnowflakeDefinition): SnowflakePattern | undefined {
  const { pattern, layout } = definition;
  if (pattern === undefined) return undefined;

  const known = snowflakePatterns.get(definition) ?? new SnowflakePattern(pattern, resolveLayout(layout));
  snowflakePatterns.set(definition, known);
  return known;
}

/** Every reservation asks for it, and a pattern is slow to read. No definition is ever altered in place. */
const lastValues = new WeakMap<CountedDefinition, bigint>();

/** The last counter value that a key can give: `max`, or less if its pattern has no room for that. */
export function lastValue(definition: CountedDefinition): bigint {
  const known = lastValues.get(definition);
  if (known !== undefined) return known;

  const max = BigInt(definition.max);
  const { width, base } = has(definition, 'pattern') ? seqOf(parsePattern(definition)) : {};
  const last = width === undefined ? max : smaller(max, BigInt(radixOf(base)) ** BigInt(width) - 1n);
  lastValues.set(definition, last);
  return last;
}

export function isScoped(definition: Definition): boolean {
  return 'scoped' in definition && definition.scoped === true;
}

export function isStrict(definition: Definition): boolean {
  return 'strict' in definition && definition.strict;
}

/**
 * The same for fields that are written differently and mean the same. A time zone is stored as it was typed, since
 * a process of another version may compare its exact text with what they declare.
 */
function meaningOf({ layout, timeZone, ...rest }: Named): Named {
  return { ...rest, layout: layout && resolveLayout(layout), timeZone: timeZone?.toLowerCase() };
}

/** Refuses another value for a frozen field. Returns the mutable fields that differ. */
export function compare(key: string, stored: Definition, named: Named): KeyField[] {
  // Most of a long list of keys are declared by name alone.
  if (fieldsOf(named).length === 0) return [];

  const held: Named = { ...UNSET, ...stored };
  const [wanted, had] = [meaningOf(named), meaningOf(held)];
  const differing = fieldsOf(named).filter((field) => JSON.stringify(wanted[field]) !== JSON.stringify(had[field]));
  const frozen = differing.includes('kind')
    ? 'kind'
    : differing.find((field) => !isMutable(field) || !(field in stored));
  if (!frozen) return differing;

  const advice =
    frozen === 'start' && 'start' in stored
      ? 'To go on from a higher value, advance the key.'
      : adviceOnReplacing(stored);
  throw new MintError(
    'KEY_CONFLICT',
    `Key "${key}" is a ${stored.kind} key whose ${frozen} is ${frozen in stored ? show(held[frozen]) : 'not set'}, ` +
      `not ${show(named[frozen])}. That field is frozen, so leave it as it is. ${advice}`,
  );
}

/** The definition with the named fields changed. */
export function update(key: string, stored: Definition, named: Named): Definition {
  const changes: Named = Object.fromEntries(compare(key, stored, named).map((field) => [field, named[field]]));
  if (named.max !== undefined && 'max' in stored && BigInt(named.max) < BigInt(stored.max)) {
    throw new MintError(
      'KEY_CONFLICT',
      `The max of key "${key}" is ${stored.max} and cannot fall to ${named.max}, as processes may hold values up to it.`,
    );
  }

  const updated = define({ ...stored, ...changes });
  if (lengthTaken(updated) === lengthTaken(stored)) return updated;
  throw new MintError(
    'KEY_CONFLICT',
    `Key "${key}" has a maxLength, so its max cannot gain a digit: parameters that fit now could give longer IDs.`,
  );
}

/** How much of `maxLength` the pattern itself can take. Running processes rely on that staying as it is. */
function lengthTaken(definition: Definition): number | undefined {
  if (!has(definition, 'pattern') || !definition.maxLength) return undefined;
  return longestWithoutParams(parsePattern(definition), definition.max);
}
