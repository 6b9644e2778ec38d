import { isScrambled } from '../core/counters.js';
import { type Definition, define, type Named, readNamed } from '../core/definition.js';
import { MintError, show } from '../core/errors.js';
import { FieldError, readChoice, readMap } from '../core/fields.js';
import { partsOf } from '../core/parts.js';
import { parsePattern } from '../core/pattern.js';
import type { Dialect } from './dialect.js';
import { mysql } from './mysql.js';
import { postgres } from './postgres.js';
import { sqlite } from './sqlite.js';

export type SeriesDefinition = Extract<Definition, { kind: 'sequence' | 'template' }>;

const DIALECTS = { postgres, mysql, sqlite };
const PATTERN_FIELDS = ['timeZone', 'reset', 'yearStart', 'maxLength'];

/** The fields that decide which counter a number comes from. Their JSON is stored, so this order is fixed. */
const FROZEN = ['pattern', 'timeZone', 'reset', 'yearStart', 'scoped'] as const;

export function readDialect(name: unknown): Dialect {
  return DIALECTS[readChoice('dialect', name, Object.keys(DIALECTS) as (keyof typeof DIALECTS)[])];
}

export function readOptions(options: unknown): { dialect: Dialect; definition: SeriesDefinition } {
  const given = readMap(options ?? {}, ['dialect', 'pattern', 'scoped', 'start', 'max', ...PATTERN_FIELDS]);
  const { dialect, ...fields } = Object.fromEntries(given);
  const stray = given.has('pattern') ? undefined : PATTERN_FIELDS.find((field) => given.has(field));
  if (stray) throw new FieldError([stray], 'a series with no pattern has no such field. Remove it, or give a pattern.');

  const kind = given.has('pattern') ? 'template' : 'sequence';
  const definition = define(readNamed({ ...fields, kind })) as SeriesDefinition;
  if (isScrambled(definition)) {
    throw new FieldError(['pattern'], 'scrambled numbers cannot be seen to have no gap. Use a template key for them.');
  }
  if (definition.kind === 'template' && partsOf(parsePattern(definition.pattern), 'node').length > 0) {
    throw new FieldError(['pattern'], 'a gapless series has no node number. Remove {node}.');
  }
  return { dialect: readDialect(dialect), definition };
}

/** What the database holds of a definition. */
export function frozenText(definition: SeriesDefinition): string {
  return JSON.stringify(definition, [...FROZEN]);
}

export function conflict(series: string, storedText: string, definition: Named): MintError {
  const stored: Named = JSON.parse(storedText);
  const field = FROZEN.find((name) => stored[name] !== definition[name]) ?? 'pattern';
  const describe = (value: unknown): string => (value === undefined ? 'not set' : show(value));
  return new MintError(
    'KEY_CONFLICT',
    `The ${field} of series "${series}" is ${describe(stored[field])} in this database, and ` +
      `${describe(definition[field])} here. That field is frozen: leave it as it was, or use another name.`,
  );
}
