import { command, SERVER_FLAGS } from '../../core/commands.js';
import { hasCode, invalid, MintError, show } from '../../core/errors.js';
import { type Definition, isScoped } from '../../core/keys/definition.js';
import type { KeyKind } from '../../core/keys/kinds.js';
import { has } from '../../core/keys/kinds.js';
import { readName } from '../../core/keys/names.js';
import { splitsOf } from '../../engine/keys/scoped-names.js';
import { type Caller, errorFor, mayMint } from '../access.js';
import type { Service } from '../service.js';
import { fromBytes, safeNumericId, textId, toBytes, wideNumericId } from './replies.js';

/** One way to read the name that a Redis caller gives: as a key, or as a scoped key, a colon and a scope. */
interface Reading {
  name: string;
  scope?: string;
}

/** What a Redis caller's name stands for. */
export interface Target extends Reading {
  kind: KeyKind;
  encode(id: string): string;
}

/** The target, if one key that this process knows fits the name and nothing is amiss. Otherwise use `findTarget`. */
export function knownTarget(service: Service, caller: Caller, bytes: string): Target | undefined {
  const text = fromBytes(bytes);
  const readings: Reading[] = [{ name: text }, ...splitsOf(text)];
  const [reading, rival] = readings.filter((one) => isKnown(service, one));
  if (!reading || rival || !mayMint(caller, reading.name) || toBytes(text) !== bytes) return undefined;

  const definition = service.engine.knownRecord(reading.name)?.definition;
  if (!definition || (isScoped(definition) && reading.scope === undefined)) return undefined;
  return targetOf(service, reading, definition);
}

/** The search needs the store only if this process knows no key that fits. */
export async function findTarget(service: Service, caller: Caller, bytes: string): Promise<Target> {
  const { engine, access, waiting } = service;
  const text = fromBytes(bytes);
  // Different bytes would otherwise name one scope.
  if (toBytes(text) !== bytes) throw invalid(`${show(text)} is not UTF-8. Have your client send names as plain text.`);

  const fits = (reading: Reading): boolean => isKnown(service, reading);
  const whole: Reading = { name: text };
  const splits = splitsOf(text);
  const allowed = splits.filter(({ name }) => mayMint(caller, name));
  if (allowed.length > 0 && !fits(whole) && !allowed.some(fits)) {
    await waiting.run(text, () => Promise.all(allowed.map(({ name }) => learnOf(service, name))));
  }

  const { name, scope } = allowed.find(fits) ?? whole;
  access.requireMint(caller, readName(name));
  const { definition } = await waiting
    .lookUp(name, () => engine.record(name))
    .catch((error: unknown) => Promise.reject(withCreationHints(error, caller, allowed.at(-1))));

  if ([whole, ...splits].filter(fits).length > 1) throw ambiguous(text);
  if (scope === undefined && isScoped(definition)) {
    throw invalid(`Key "${name}" is scoped. Put a colon and the scope after its name, as in ${name}:20261226.`);
  }
  return targetOf(service, { name, scope }, definition);
}

function targetOf({ settings }: Service, { name, scope }: Reading, definition: Definition): Target {
  const numericId = settings.respIntegers ? wideNumericId : safeNumericId;
  return { name, scope, kind: definition.kind, encode: has(definition, 'numbers') ? numericId : textId };
}

/** The key that a Redis caller's name stands for, as far as can be told with no I/O. */
export function keyNamedBy(service: Service, bytes: string): string {
  const text = fromBytes(bytes);
  return splitsOf(text).find((reading) => isKnown(service, reading))?.name ?? text;
}

/** Whether a name could stand for a scope, as far as can be told with no I/O. */
export function mayNameScope({ engine }: Service, text: string): boolean {
  return text.includes(':') && !engine.knownRecord(text);
}

function isKnown({ engine }: Service, { name, scope }: Reading): boolean {
  const record = engine.knownRecord(name);
  return record !== undefined && (scope === undefined || isScoped(record.definition));
}

async function learnOf({ engine }: Service, name: string): Promise<void> {
  try {
    await engine.record(name);
  } catch (error) {
    if (!hasCode(error, 'UNKNOWN_KEY', 'INVALID_ARGUMENT', 'KEY_CONFLICT')) throw error;
  }
}

/**
 * The error for an unknown key says to create it. With the whole name, that would bar the scoped key that is often
 * meant, and with the default start it would repeat what Redis gave this caller.
 */
function withCreationHints(error: unknown, caller: Caller, split: Reading | undefined): unknown {
  if (!hasCode(error, 'UNKNOWN_KEY')) return error;
  const ifCounted = 'If Redis has counted under this name,';
  const hints = split
    ? `(or, if ${show(split.scope)} is a day or a tenant: ${command(`keys create ${split.name} --scoped`, SERVER_FLAGS)}). ` +
      `${ifCounted} advance the counter past its last value before any caller mints.`
    : `(${ifCounted} add a --start above its last value.)`;
  return new MintError(error.code, `${errorFor(caller, error).message} ${hints}`);
}

/**
 * A scoped key `order` and a key `order:eu` can both exist if they were created at the same moment. To pick one of them
 * for `INCR order:eu` could repeat what the other has given.
 */
function ambiguous(text: string): MintError {
  return new MintError(
    'KEY_CONFLICT',
    `${show(text)} fits two keys, as one's name is a scoped key's name, a colon and more. ` +
      'Each has its own counter, so ask over HTTP, which names the key and the scope apart, for the one used so far.',
  );
}
