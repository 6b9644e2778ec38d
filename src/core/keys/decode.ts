import { invalid } from '../errors.js';
import { readMap, wrong } from '../fields.js';
import { decodeSnowflake, readTime, resolveLayout, snowflakeBounds } from '../layout.js';
import type { Template } from '../template/template.js';
import type { Bounds, DecodedId } from '../types/api.js';
import { type Definition, snowflakePatternOf } from './definition.js';
import { has } from './kinds.js';

/** The fields of one of a key's IDs. `template` is the key's own, if it has one. */
export function decodeId(key: string, definition: Definition, template: Template | undefined, id: unknown): DecodedId {
  if (has(definition, 'layout')) {
    const value = snowflakePatternOf(definition)?.read(id) ?? id;
    return { kind: 'snowflake', ...decodeSnowflake(resolveLayout(definition.layout), value) };
  }
  if (template) return { kind: 'template', fields: template.decode(id) };
  throw invalid(`Key "${key}" is a ${definition.kind} key. Only snowflake and template IDs have fields to decode.`);
}

/** The lowest and highest ID that a snowflake key can have made in a range of time. */
export function boundsOf(key: string, definition: Definition, range: unknown): Bounds {
  if (!has(definition, 'layout')) {
    throw invalid(`Key "${key}" is a ${definition.kind} key. Only a snowflake's IDs have bounds in time.`);
  }
  const given = readMap(range ?? {}, ['from', 'to']);
  const layout = resolveLayout(definition.layout);
  const { first, last } = snowflakeBounds(layout, readEnd('from', given.get('from')), readEnd('to', given.get('to')));

  const pattern = snowflakePatternOf(definition);
  return pattern ? { first: pattern.print(BigInt(first)), last: pattern.print(BigInt(last)) } : { first, last };
}

/** Read as ms, 20261201 and Unix seconds fall in 1970, and would silently widen the range to all time. */
function readEnd(field: string, value: unknown): number {
  const ms = readTime(field, value);
  const isDigits = typeof value !== 'object' && /^\d+$/.test(String(value));
  if (!isDigits || ms === 0 || String(ms).length === 13) return ms;
  throw wrong(field, value, 'Unix ms in 13 digits, or an ISO time like 2026-12-01');
}
