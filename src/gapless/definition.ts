import { MintError, show } from '../core/errors.js';
import type { Definition } from '../core/keys/definition.js';
import type { Named, PrintingField } from '../core/keys/key-fields.js';

export type SeriesDefinition = Extract<Definition, { kind: 'sequence' | 'template' }>;

/** A series has no layout and no strategy, and its kind follows from its pattern. */
type FrozenField = Exclude<PrintingField, 'kind' | 'layout' | 'strategy'>;

/** The fields that decide which counter a number comes from. Their JSON is stored, so this order is fixed. */
const FROZEN = Object.keys({
  pattern: true,
  timeZone: true,
  reset: true,
  yearStart: true,
  scoped: true,
  yearOffset: true,
  dayStart: true,
  alphabet: true,
} satisfies Record<FrozenField, true>) as FrozenField[];

/** Goes with every error that a reader might answer by renaming the series. */
export const ANOTHER_SERIES =
  "A series under another name counts from its start again, so it needs a pattern that cannot print this one's " +
  'numbers, or a start above all of them once this one is out of use.';

/** What the database holds of a definition. */
export function frozenText(definition: SeriesDefinition): string {
  return JSON.stringify(definition, FROZEN);
}

/**
 * Code that does not look for decisions would start forgotten counters again. Such code compares a row's `definition`
 * with its own, so a series that has forgotten wraps its definition in one that no program has. The refusal then quotes
 * this pattern.
 */
const WRAPPER = '{"pattern":"hidden until you upgrade idmint","frozen":';

/** Only the series' own row has a `stamp`, so a counter's row that was copied from it is not taken for a sound one. */
export function wrap(definition: string, stamp?: string): string {
  return `${WRAPPER}${definition}${stamp === undefined ? '' : `,"stamp":"${stamp}"`}}`;
}

export const isWrapped = (stored: string): boolean => stored.startsWith(WRAPPER);

export const unwrap = (stored: string): string =>
  isWrapped(stored) ? JSON.stringify(JSON.parse(stored).frozen) : stored;

/** Both definitions are given as `frozenText` writes them. */
export function conflict(series: string, storedText: string, givenText: string): MintError {
  const stored: Named = JSON.parse(storedText);
  const given: Named = JSON.parse(givenText);
  const field = FROZEN.find((name) => stored[name] !== given[name]) ?? 'pattern';
  const describe = (value: unknown): string => (value === undefined ? 'not set' : show(value));
  return new MintError(
    'KEY_CONFLICT',
    `The ${field} of series "${series}" is ${describe(stored[field])} in this database, and ` +
      `${describe(given[field])} here. That field is frozen: leave it as it was. ${ANOTHER_SERIES}`,
  );
}
