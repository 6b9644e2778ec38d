import type { DecodedId } from './api.js';
import type { Definition } from './definition.js';
import { invalid } from './errors.js';
import { decodeSnowflake, resolveLayout } from './layout.js';
import type { Template } from './template.js';

/** The fields of one of a key's IDs. `template` is the key's own, if it has one. */
export function decodeId(key: string, definition: Definition, template: Template | undefined, id: unknown): DecodedId {
  if (definition.kind === 'snowflake')
    return { kind: 'snowflake', ...decodeSnowflake(resolveLayout(definition.layout), id) };
  if (template) return { kind: 'template', fields: template.decode(id) };
  throw invalid(`Key "${key}" is a ${definition.kind} key. Only snowflake and template IDs have fields to decode.`);
}
