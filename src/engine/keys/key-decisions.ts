// What each change makes of a key's record. None does any I/O, and one that has nothing to change returns `current`.

import { invalid, MintError } from '../../core/errors.js';
import { FieldError } from '../../core/fields.js';
import { compare, type Definition, define, update } from '../../core/keys/definition.js';
import type { KeyField, Named } from '../../core/keys/key-fields.js';
import { has } from '../../core/keys/kinds.js';
import { adviceOnReplacing } from '../../core/keys/replacing.js';
import { checkLayoutIsAbove, checkLayoutIsCurrent, resolveLayout } from '../../core/layout.js';
import { refuseMisprints } from '../../core/template/warnings.js';
import { type KeyRecord, MAX_MARKS } from '../../ledger/format/key-record.js';
import { problemWith } from '../../ledger/format/versions.js';
import { MAX_KEYS } from '../options/options.js';

/** The definition of a key that is to join `keyCount` others. It refuses some that a stored key may have. */
export function defineNewKey(named: Named, keyCount: number, nowMs: number): Definition {
  const definition = define(named);
  refuseMisprints(definition);

  if (has(definition, 'layout')) {
    const layout = resolveLayout(definition.layout);
    checkLayoutIsCurrent(layout, nowMs);
    if (definition.above !== undefined) checkLayoutIsAbove(layout, definition.above, nowMs);
  }
  if (keyCount >= MAX_KEYS) throw invalid(`The store has ${MAX_KEYS} keys, the most it takes. Use a scoped key.`);
  return definition;
}

/** The fields that may change and differ. It refuses another spelling of the name, and another frozen value. */
export function differingFields(name: string, record: KeyRecord, named: Named): KeyField[] {
  if (record.name === name) return compare(name, record.definition, named);
  throw new MintError(
    'KEY_CONFLICT',
    `"${name}" differs only by case from key "${record.name}". Use that spelling, ${orAnotherName(record)}`,
  );
}

export function updated(current: KeyRecord, named: Named): KeyRecord {
  const { name, definition } = current;
  if (compare(name, definition, named).length === 0) return current;
  return { ...current, definition: update(name, definition, named) };
}

/** What `keys apply` makes of a key that exists. It leaves a retired one alone. */
export function applied(name: string, current: KeyRecord, named: Named): KeyRecord {
  differingFields(name, current, named);
  return current.retired ? current : updated(current, named);
}

export function revived(name: string, current: KeyRecord, named: Named): KeyRecord {
  differingFields(name, current, named);
  if (!current.retired) return current;
  // Holders that missed the retirement must still drop what they hold.
  return { ...updated(current, named), retired: false, drops: current.drops + 1, marks: [] };
}

export function retired(current: KeyRecord): KeyRecord {
  return current.retired ? current : { ...current, retired: true };
}

/** The record that tells processes to drop what they hold of a counter, up to `mark`. */
export function withMark(current: KeyRecord, counter: string, mark: bigint): KeyRecord {
  if (counter === '') return mark <= BigInt(current.past ?? -1) ? current : { ...current, past: `${mark}` };

  if (current.marks.some(([name, past]) => name === counter && mark <= BigInt(past))) return current;
  const marks: KeyRecord['marks'] = [...current.marks, [counter, `${mark}`]];
  return { ...current, drops: current.drops + 1, marks: marks.slice(-MAX_MARKS) };
}

/** A fault in a field of a declared key, with the path by which the config file finds its line. */
export function asConfigError(name: string, error: unknown): unknown {
  if (!(error instanceof FieldError)) return error;
  return new FieldError(['keys', name, ...error.path], error.problem, 'INVALID_CONFIG');
}

export function nameInUse(record: KeyRecord): MintError {
  const advice = record.retired ? 'retired. Revive it' : 'there already. Edit it';
  return new MintError('KEY_CONFLICT', `name: key "${record.name}" is ${advice}, ${orAnotherName(record)}`);
}

function orAnotherName(record: KeyRecord): string {
  const advice = 'or use another name if your IDs number something else.';
  // A newer version's key may be of a kind that this one knows nothing about.
  return problemWith(record) ? advice : `${advice} ${adviceOnReplacing(record.definition)}`;
}
