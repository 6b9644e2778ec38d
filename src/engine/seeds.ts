import { SERVER_FLAGS } from '../core/commands.js';
import { isStrict } from '../core/keys/definition.js';
import { has } from '../core/keys/kinds.js';
import { retiredKey } from '../core/keys/names.js';
import { resolveLayout, snowflakeBounds } from '../core/layout.js';
import type { KeyOperations } from './keys/key-operations.js';
import type { LiveKey } from './keys/live-key.js';

/**
 * Whether the next value that this process gives will exceed `seed`. It uses up no ID. A counter's level would not
 * tell, since a process holds values below it; but a strict key holds none.
 */
export async function nextExceeds(
  key: LiveKey,
  keys: KeyOperations,
  { seed, scope, nowMs }: { seed: bigint; scope: string | undefined; nowMs: number },
): Promise<boolean> {
  const { record, held } = key;
  const { name, definition } = record;
  if (record.retired) throw retiredKey(name, SERVER_FLAGS);
  if (has(definition, 'layout'))
    return BigInt(snowflakeBounds(resolveLayout(definition.layout), nowMs, nowMs).first) > seed;

  const counter = key.counterName({ scope });
  if (BigInt(definition.start) > seed) return true;
  if (held && !isStrict(definition)) return (await held.of(counter).peek()) > seed;

  const { level } = await keys.level(record, counter);
  return level !== undefined && level.highest >= seed;
}
