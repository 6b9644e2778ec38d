import { type Command, Option } from 'commander';
import { asWord, FieldError, wrong } from '../core/fields.js';
import { isMutable, type KeyField } from '../core/keys/key-fields.js';
import { flagOf } from './command.js';

/** For each field, its flag's value and meaning. */
const FLAGS: Record<KeyField, [string, string]> = {
  description: ['<text>', 'free text'],
  runwaySeconds: ['<n>', 'how long a busy process should last without the store'],
  max: ['<n>', 'the last counter value, which may only rise'],
  step: ['<n>', 'the smallest reservation'],
  maxStep: ['<n>', 'the largest reservation, or none'],
  kind: ['<kind>', 'sequence, snowflake, template or custom'],
  start: ['<n>', 'the first counter value'],
  strict: ['', 'values rise across all processes, and each call waits for the store'],
  scoped: ['', 'each --scope counts by itself, and every call needs one'],
  layout: ['<layout>', "a snowflake's preset, or a layout as JSON"],
  above: ['<id>', 'the highest ID of the system that a snowflake replaces'],
  pattern: ['<text>', "the text of a template's IDs, or of a snowflake's"],
  timeZone: ['<zone>', "a template's time zone"],
  reset: ['<period>', "when a template's counter starts again: never, year, quarter, month, week or day"],
  yearStart: ['<month>', "the month, 1 to 12, or the day, like 04-06, on which a template's fiscal year begins"],
  yearOffset: ['<n>', 'what a template adds to each year that it prints'],
  dayStart: ['<time>', "the time, like 04:00, at which a template's day begins"],
  alphabet: ['<digits>', "the digits of a template's {seq:6:custom}, from zero up"],
  maxLength: ['<n>', "the most characters that a template's ID may have"],
  strategy: ['<name>', "a custom key's entry under strategies in the config file"],
};

/** Adds a flag for each field of a key. An update takes the frozen ones only to say why they cannot change. */
export function addDefinitionFlags(command: Command): Command {
  for (const [field, [value, meaning]] of Object.entries(FLAGS)) {
    const flag = new Option(`${flagOf(field)} ${value}`.trim(), meaning);
    command.addOption(flag.hideHelp(!isMutable(field as KeyField) && command.name() === 'update'));
  }
  return command;
}

/** The fields that the flags name, still unchecked. */
export function definitionOf(flags: object): Record<string, unknown> {
  const fields = Object.fromEntries(Object.entries(flags).filter(([field]) => field in FLAGS));
  if (asWord(fields.maxStep) === 'none') fields.maxStep = null;
  try {
    if (fields.layout?.trim().startsWith('{')) fields.layout = JSON.parse(fields.layout);
  } catch {
    throw wrong('layout', fields.layout, `JSON, such as '{"epoch":"2024-01-01","nodeBits":8}'`);
  }
  return fields;
}

/** A fault in a field, under the name of its flag. */
export function asFlagError(error: unknown): unknown {
  if (!(error instanceof FieldError)) return error;
  const [field = '', ...rest] = error.path;
  return field in FLAGS ? new FieldError([flagOf(field), ...rest], error.problem) : error;
}
