import { readScope, refuseParams } from '../arguments.js';
import { type Part, partsOf } from '../template/parts.js';
import { parsePattern } from '../template/pattern.js';
import { Template } from '../template/template.js';
import { type Definition, isScoped } from './definition.js';
import { has } from './kinds.js';

/** What prints the key's IDs, if it has a pattern. */
export function templateOf(definition: Definition): Template | undefined {
  return has(definition, 'pattern') ? new Template(definition) : undefined;
}

/** The parts of the key's pattern, and none if it has no pattern. */
export function patternOf(definition: Definition): Part[] {
  return has(definition, 'pattern') ? parsePattern(definition) : [];
}

/** Whether the key has counters besides its root, which then only mirrors the highest of them. */
export function hasManyCounters(definition: Definition): boolean {
  return templateOf(definition)?.hasManyCounters ?? isScoped(definition);
}

/** The name of the counter that a call picks; the root's is empty. `template` is the key's own, if it has one. */
export function counterName(
  key: string,
  definition: Definition,
  template: Template | undefined,
  { params, scope }: { params?: unknown; scope?: unknown },
  nowMs: number,
): string {
  if (template) return template.surround(template.bind(params, scope), nowMs).counter;
  refuseParams(key, params);
  return readScope(definition, scope);
}

/** Tells whether a counter's period begins after an instant. One with no period never does. */
export function periodTest(definition: Definition): (counter: string, ms: number) => boolean {
  const template = templateOf(definition);
  return (counter, ms) => template?.isAfter(counter, ms) ?? false;
}

/** Whether its IDs depend on the key's secret. */
export function isScrambled(definition: Definition): boolean {
  return partsOf(patternOf(definition), 'seq').some(({ scrambled }) => scrambled);
}
