import { MAX_VALUE } from '../fields.js';
import { resolveLayout } from '../layout.js';
import { isScrambled, templateOf } from './counters.js';
import { type Definition, isScoped, isStrict, lastValue } from './definition.js';
import { has } from './kinds.js';

/** A pattern's `{node}` may have room for ten digits, and a client's number should not need them all. */
const MOST_PRINTED_NODES = 1024;

/** Whether a caller can make the key's IDs from ranges of its counters. The secret and the strategies stay in the server. */
export function givesRanges(definition: Definition): boolean {
  if (!has(definition, 'ranges') && !has(definition, 'pattern')) return false;
  return has(definition, 'counter') && !isStrict(definition) && !isScrambled(definition);
}

/** Whether its ranges are IDs as they stand, all of one counter. */
export function isPlainSequence(definition: Definition): boolean {
  return has(definition, 'ranges') && !isStrict(definition) && !isScoped(definition);
}

/**
 * Whether each of a counter's grants must lie above the last. That skips values, which a template with a bounded counter
 * cannot spare. A sequence's runs and ranges need it.
 */
export function mustRise(definition: Definition): boolean {
  return !has(definition, 'pattern') || !has(definition, 'counter') || lastValue(definition) === MAX_VALUE;
}

/** How many node numbers a key has, of which clients get the upper half. 0 if it prints none. */
export function nodesOf(definition: Definition): number {
  if (has(definition, 'layout')) return 2 ** resolveLayout(definition.layout).nodeBits;
  return Math.min(templateOf(definition)?.nodes ?? 0, MOST_PRINTED_NODES);
}
