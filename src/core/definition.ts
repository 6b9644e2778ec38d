import { calendar } from './calendar.js';
import { MintError, show } from './errors.js';
import {
  FieldError,
  MAX_VALUE,
  readBigInt,
  readBoolean,
  readChoice,
  readInteger,
  readMap,
  readText,
  smaller,
} from './fields.js';
import { type Layout, type LayoutName, readLayout, resolveLayout } from './layout.js';
import { MAX_PATTERN_LENGTH, parsePattern, printedPeriods, RESETS, type Reset } from './pattern.js';

export type KeyKind = (typeof KINDS)[number];
const KINDS = ['sequence', 'snowflake', 'template', 'custom'] as const;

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

/** A key's definition with every default filled in, as it is stored and shown. */
export type Definition =
  | (Counted & { kind: 'sequence'; strict: boolean })
  | (Counted & { kind: 'template'; strict: boolean; pattern: string; timeZone: string; reset: Reset })
  | (Counted & { kind: 'custom'; strategy: string })
  | (Common & { kind: 'snowflake'; layout: LayoutName | Layout });

export type CountedDefinition = Exclude<Definition, { kind: 'snowflake' }>;

const MAX_STEP = 1e12;

const READERS = {
  kind: (value: unknown) => readChoice('kind', value, KINDS),
  description: (value: unknown) => readText('description', value ?? '', 1000),
  runwaySeconds: (value: unknown) => readInteger('runwaySeconds', value, 0, 86_400),
  start: (value: unknown) => String(readBigInt('start', value)),
  max: (value: unknown) => String(readBigInt('max', value)),
  step: (value: unknown) => readInteger('step', value, 1, MAX_STEP),
  maxStep: (value: unknown) => (value === null ? null : readInteger('maxStep', value, 1, MAX_STEP)),
  strict: (value: unknown) => readBoolean('strict', value),
  layout: readLayout,
  pattern: (value: unknown) => readText('pattern', value, MAX_PATTERN_LENGTH),
  timeZone: (value: unknown) => readText('timeZone', value, 100),
  reset: (value: unknown) => readChoice('reset', value, RESETS),
  strategy: (value: unknown) => readText('strategy', value, 128),
};

type FieldName = keyof typeof READERS;

/** The fields that a caller named, each checked on its own. */
export type Named = { [F in FieldName]?: ReturnType<(typeof READERS)[F]> };

const MUTABLE: FieldName[] = ['description', 'runwaySeconds', 'step', 'maxStep', 'max'];

export function readNamed(input: unknown): Named {
  const given = readMap(input ?? {}, Object.keys(READERS));
  return Object.fromEntries([...given].map(([field, value]) => [field, READERS[field as FieldName](value)]));
}

const fieldsOf = (named: Named): FieldName[] => Object.keys(named) as FieldName[];

/** Fills in the defaults, and checks the fields against each other. */
export function define(named: Named): Definition {
  const definition = withDefaults(named);
  const stray = fieldsOf(named).find((field) => !(field in definition));
  if (stray) throw new FieldError([stray], `a ${definition.kind} key has no such field. Remove it, or set kind.`);
  if (definition.kind === 'snowflake') return definition;
  const { start, step, maxStep } = definition;
  if (maxStep !== null && maxStep < step) {
    throw new FieldError(['maxStep'], `${maxStep} is below step ${step}. Raise maxStep or lower step.`);
  }
  if (BigInt(start) > lastValue(definition)) {
    throw new FieldError(['start'], `${start} is above the key's last value, ${lastValue(definition)}. Lower it.`);
  }
  return definition;
}

function withDefaults(named: Named): Definition {
  const { kind = 'sequence', description = '', runwaySeconds = 300, maxStep = null, strict = false } = named;
  if (kind === 'snowflake') return { kind, description, runwaySeconds, layout: named.layout ?? 'default' };
  const {
    start = '1',
    max = String(MAX_VALUE),
    step = kind === 'template' ? 1 : Math.min(1000, maxStep ?? 1000),
  } = named;
  const counted = { description, runwaySeconds, start, max, step, maxStep };
  if (kind === 'sequence') return { kind, ...counted, strict };
  if (kind === 'custom') {
    if (!named.strategy) throw new FieldError(['strategy'], 'a custom key needs the name of one of your strategies.');
    return { kind, ...counted, strategy: named.strategy };
  }
  const { pattern, timeZone = 'UTC' } = named;
  if (pattern === undefined) throw new FieldError(['pattern'], 'a template key needs one, such as "INV-{seq:6}".');
  calendar(timeZone);
  const periods = printedPeriods(parsePattern(pattern));
  const reset = named.reset ?? periods.at(-1) ?? 'never';
  if (!periods.includes(reset)) {
    throw new FieldError(
      ['reset'],
      `${pattern} does not print the ${reset}, so IDs would repeat. Print it, or use one of: ${periods.join(', ')}.`,
    );
  }
  return { kind, ...counted, strict, pattern, timeZone, reset };
}

/** The last counter value that a key can give: `max`, or less if its pattern has no room for that. */
export function lastValue(definition: CountedDefinition): bigint {
  const parts = definition.kind === 'template' ? parsePattern(definition.pattern) : [];
  const [width = 19] = parts.flatMap((part) => (part.type === 'seq' && part.width ? [part.width] : []));
  return smaller(BigInt(definition.max), 10n ** BigInt(width) - 1n);
}

export function isStrict(definition: Definition): boolean {
  return 'strict' in definition && definition.strict;
}

/** Refuses another value for a frozen field. Returns the mutable fields that differ. */
export function compare(key: string, stored: Definition, named: Named): FieldName[] {
  const held: Named = stored;
  const plain = ({ layout, ...rest }: Named): Named => ({ ...rest, layout: layout && resolveLayout(layout) });
  const differing = fieldsOf(named).filter(
    (field) => JSON.stringify(plain(named)[field]) !== JSON.stringify(plain(held)[field]),
  );
  const frozen = differing.includes('kind')
    ? 'kind'
    : differing.find((field) => !MUTABLE.includes(field) || !(field in stored));
  if (!frozen) return differing;
  throw new MintError(
    'KEY_CONFLICT',
    `Key "${key}" is a ${stored.kind} key whose ${frozen} is ${frozen in stored ? show(held[frozen]) : 'not set'}, ` +
      `not ${show(named[frozen])}. That field is frozen: leave it as it is, or use another key name.`,
  );
}

/** The definition with the named fields changed. */
export function update(key: string, stored: Definition, named: Named): Definition {
  compare(key, stored, named);
  if (named.max !== undefined && 'max' in stored && BigInt(named.max) < BigInt(stored.max)) {
    throw new MintError(
      'KEY_CONFLICT',
      `The max of key "${key}" is ${stored.max} and cannot fall to ${named.max}, as processes may hold values up to it.`,
    );
  }
  return define({ ...stored, ...named });
}
