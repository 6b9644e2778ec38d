import { FieldError, readChoice, readMap, wrong } from '../core/fields.js';
import { isScrambled, patternOf } from '../core/keys/counters.js';
import { define } from '../core/keys/definition.js';
import { readNamed } from '../core/keys/key-fields.js';
import { partsOf } from '../core/template/parts.js';
import type { GaplessOptions } from './api.js';
import type { Dialect } from './counters.js';
import type { SeriesDefinition } from './definition.js';
import type { SqlDialect } from './dialect.js';
import { mongodb } from './mongodb.js';
import { mysql } from './mysql.js';
import { postgres } from './postgres.js';
import { sqlCounters } from './sql.js';
import { sqlite } from './sqlite.js';

const SQL_DIALECTS = { postgres, mysql, sqlite };
const DIALECTS = ['postgres', 'mysql', 'sqlite', 'mongodb'] as const;

/** For each option, whether it needs a pattern. */
const NEEDS_PATTERN: Record<keyof GaplessOptions, boolean> = {
  dialect: false,
  schema: false,
  pattern: false,
  scoped: false,
  start: false,
  max: false,
  timeZone: true,
  reset: true,
  yearStart: true,
  yearOffset: true,
  dayStart: true,
  alphabet: true,
  maxLength: true,
};
const OPTIONS = Object.keys(NEEDS_PATTERN) as (keyof GaplessOptions)[];

/** PostgreSQL cuts a longer name short, so two schemas could become one. */
const MAX_SCHEMA_BYTES = 63;
/** Some ORMs take a question mark for a placeholder, even in a quoted name. */
const SCHEMA = /^[^\p{Cc}\p{Cs}?]+$/u;

export interface SeriesOptions {
  dialect: Dialect;
  schema: string | undefined;
  definition: SeriesDefinition;
}

function readDialect(given: unknown): Dialect {
  const name = readChoice('dialect', given, DIALECTS);
  return name === 'mongodb' ? mongodb : (series, schema) => sqlCounters(SQL_DIALECTS[name], series, schema);
}

export function readSqlDialect(given: unknown): SqlDialect {
  const name = readChoice('dialect', given, DIALECTS);
  if (name !== 'mongodb') return SQL_DIALECTS[name];
  throw new FieldError(['dialect'], 'MongoDB needs no table. The first number creates the collection.');
}

export function readSchema(schema: unknown): string | undefined {
  if (schema === undefined) return undefined;
  if (typeof schema === 'string' && SCHEMA.test(schema) && Buffer.byteLength(schema) <= MAX_SCHEMA_BYTES) return schema;
  throw wrong('schema', schema, `a name of 1 to ${MAX_SCHEMA_BYTES} bytes with no ? and no control character`);
}

export function readOptions(options: unknown): SeriesOptions {
  const given = readMap(options ?? {}, OPTIONS);
  const { dialect, schema, ...fields } = Object.fromEntries(given);
  const stray = given.has('pattern') ? undefined : OPTIONS.find((field) => NEEDS_PATTERN[field] && given.has(field));
  if (stray) throw new FieldError([stray], 'a series with no pattern has no such field. Remove it, or give a pattern.');

  const kind = given.has('pattern') ? 'template' : 'sequence';
  const definition = define(readNamed({ ...fields, kind })) as SeriesDefinition;
  if (isScrambled(definition)) {
    throw new FieldError(['pattern'], 'scrambled numbers cannot be seen to have no gap. Use a template key for them.');
  }
  if (partsOf(patternOf(definition), 'node').length > 0) {
    throw new FieldError(['pattern'], 'a gapless series has no node number. Remove {node}.');
  }
  return { dialect: readDialect(dialect), schema: readSchema(schema), definition };
}
