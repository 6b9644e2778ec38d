import type { Definition } from './definition.js';
import { parsePattern } from './pattern.js';
import { Template } from './template.js';

/** Whether the key has counters besides its root, which then only mirrors the highest of them. */
export function hasManyCounters(definition: Definition): boolean {
  return definition.kind === 'template' && new Template(definition).scoped;
}

/** Tells whether a counter's period begins after an instant. One with no period never does. */
export function periodTest(definition: Definition): (counter: string, ms: number) => boolean {
  if (definition.kind !== 'template') return () => false;
  const template = new Template(definition);
  return (counter, ms) => template.isAfter(counter, ms);
}

/** Whether its IDs depend on the key's secret. */
export function isScrambled(definition: Definition): boolean {
  const parts = definition.kind === 'template' ? parsePattern(definition.pattern) : [];
  return parts.some((part) => part.type === 'seq' && part.scrambled);
}
