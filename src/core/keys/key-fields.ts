import { readBigInt, readBoolean, readChoice, readInteger, readMap, readText } from '../fields.js';
import { readLayout } from '../layout.js';
import { readDayStart, readYearStart } from '../template/date-settings.js';
import { readAlphabet } from '../template/numerals.js';
import { MAX_PATTERN_LENGTH } from '../template/pattern.js';
import { RESETS } from '../template/periods.js';
import type { KeyChanges, KeyDefinition } from '../types/key-definition.js';
import { KINDS } from './kinds.js';

/** Any other list of a key's fields is checked against this, as a `Record<KeyField, ...>`. */
export type KeyField = keyof KeyDefinition;

/** Only a `mutable` field can change. A `printing` one decides how a counter is named, or how its value is printed. */
type RoleOf<Field> = Field extends keyof KeyChanges ? 'mutable' : 'frozen' | 'printing';

const MAX_STEP = 1e12;

const KEY_FIELDS = {
  kind: { role: 'printing', read: (value) => readChoice('kind', value, KINDS) },
  description: { role: 'mutable', read: (value) => readText('description', value ?? '', 1000) },
  runwaySeconds: { role: 'mutable', read: (value) => readInteger('runwaySeconds', value, 0, 86_400) },
  start: { role: 'frozen', read: (value) => String(readBigInt('start', value)) },
  max: { role: 'mutable', read: (value) => String(readBigInt('max', value)) },
  step: { role: 'mutable', read: (value) => readInteger('step', value, 1, MAX_STEP) },
  maxStep: { role: 'mutable', read: (value) => (value === null ? null : readInteger('maxStep', value, 1, MAX_STEP)) },
  strict: { role: 'frozen', read: (value) => readBoolean('strict', value) },
  scoped: { role: 'printing', read: (value) => readBoolean('scoped', value) },
  layout: { role: 'printing', read: readLayout },
  above: { role: 'frozen', read: (value) => String(readBigInt('above', value)) },
  pattern: { role: 'printing', read: (value) => readText('pattern', value, MAX_PATTERN_LENGTH) },
  timeZone: { role: 'printing', read: (value) => readText('timeZone', value, 100) },
  reset: { role: 'printing', read: (value) => readChoice('reset', value, RESETS) },
  yearStart: { role: 'printing', read: readYearStart },
  yearOffset: { role: 'printing', read: (value) => readInteger('yearOffset', value, -9999, 9999) },
  dayStart: { role: 'printing', read: readDayStart },
  alphabet: { role: 'printing', read: readAlphabet },
  maxLength: { role: 'frozen', read: (value) => readInteger('maxLength', value, 1, 1000) },
  strategy: { role: 'printing', read: (value) => readText('strategy', value, 128) },
} satisfies { [Field in KeyField]: { role: RoleOf<Field>; read(value: unknown): unknown } };

type Fields = typeof KEY_FIELDS;

export type PrintingField = { [Field in KeyField]: Fields[Field]['role'] extends 'printing' ? Field : never }[KeyField];

/** The fields that a caller named, each checked on its own. */
export type Named = { [Field in KeyField]?: ReturnType<Fields[Field]['read']> };

const NAMES = Object.keys(KEY_FIELDS) as KeyField[];

export const PRINTING_FIELDS = NAMES.filter((field) => KEY_FIELDS[field].role === 'printing');

export function isMutable(field: KeyField): boolean {
  return KEY_FIELDS[field].role === 'mutable';
}

export function readNamed(input: unknown): Named {
  const given = readMap(input ?? {}, NAMES);
  return Object.fromEntries([...given].map(([field, value]) => [field, KEY_FIELDS[field as KeyField].read(value)]));
}
