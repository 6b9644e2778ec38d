import { resolveLayout } from '../layout.js';
import type { Definition } from './definition.js';
import { PRINTING_FIELDS } from './key-fields.js';
import { has } from './kinds.js';

/** The same text for definitions that turn a count, or a tick, into the same ID, if their secrets are the same too. */
export function printingOf(definition: Definition): string {
  if (has(definition, 'layout')) return JSON.stringify(resolveLayout(definition.layout)) + (definition.pattern ?? '');
  return JSON.stringify(definition, PRINTING_FIELDS);
}
