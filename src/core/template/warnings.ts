import { FieldError } from '../fields.js';
import type { Definition } from '../keys/definition.js';
import { has } from '../keys/kinds.js';
import { CHECK_SCHEMES } from './check-characters.js';
import { dateFaults } from './date-faults.js';
import { type Part, type PartOf, partsOf, seqOf } from './parts.js';
import { parsePattern } from './pattern.js';

/**
 * What a definition prints that its author is unlikely to mean, each with its cure. A new key is refused for these. A
 * stored one goes on printing as it does, which is why `define` does not look for them.
 */
export function warningsOf(definition: Definition): string[] {
  if (!has(definition, 'pattern')) return [];

  const parts = parsePattern(definition);
  const ofChecks = partsOf(parts, 'check').flatMap((check) => checkFaults(parts, check));
  return [...new Set([...dateFaults(parts, definition), ...ofChecks])];
}

/** For a definition that is not stored yet. Once it is, its pattern is frozen, mistakes and all. */
export function refuseMisprints(definition: Definition): void {
  const warnings = warningsOf(definition);
  if (warnings.length > 0) throw new FieldError(['pattern'], warnings.join(' '));
}

function checkFaults(parts: Part[], check: PartOf<'check'>): string[] {
  const { countsLetters, coversRest } = CHECK_SCHEMES[check.scheme];
  const covered = coversRest ? parts : parts.slice(0, parts.indexOf(check));
  const seq = seqOf(parts);
  const hasLetters = /[A-Za-z]/.test(seq.base?.digits ?? '');
  const faults: string[] = [];

  if (!covered.includes(seq)) {
    faults.push(
      `${check.source} covers only what is before it, so it does not change with ${seq.source}. ` +
        'Move it to the end, or write {check:iban} for an IBAN or an RF reference. ' +
        `To check only what is before it, pass the check as a parameter, such as {digits:${check.width}}.`,
    );
  } else if (hasLetters && !countsLetters) {
    faults.push(
      `${check.source} skips the letters in ${seq.source}. Use {check:mod97-10}, which counts them, ` +
        'or {check:iso6346} if there is room for only one digit.',
    );
  }

  const foreign = covered.find((part) =>
    part.type === 'literal' ? /(?![A-Za-z])\p{L}/u.test(part.text) : part.type === 'param' && part.takes === 'text',
  );
  if (foreign && countsLetters) {
    const keepingThem = hasLetters
      ? 'put that text after a {check:mod97-10}'
      : 'end with {check:mod97}, which is a check of the digits alone';
    faults.push(
      `${check.source} skips letters other than A to Z in ${foreign.source}, so it misses a mistake in them. ` +
        `Keep to A to Z and digits there, or ${keepingThem}.`,
    );
  }
  return faults;
}
