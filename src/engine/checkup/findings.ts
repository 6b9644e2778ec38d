// The checks that `idmint doctor` and a running server have in common. None does any I/O.

import { messageOf } from '../../core/errors.js';
import { MAX_VALUE } from '../../core/fields.js';
import { hasManyCounters } from '../../core/keys/counters.js';
import { type CountedDefinition, compare, lastValue } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import { adviceOnReplacing } from '../../core/keys/replacing.js';
import type { KeyInfo, NodeInfo } from '../../core/types/api.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import type { Finding } from '../../ledger/store.js';
import type { Settings } from '../options/options.js';

const CLOCK_TOLERANCE_MS = 1000;
const YEAR_MS = 365 * 86_400_000;

export const danger = (message: string): Finding => ({ level: 'danger', message });
export const warning = (message: string): Finding => ({ level: 'warning', message });

export function checkClock(label: string, offsetMs: number): Finding[] {
  if (Math.abs(offsetMs) <= CLOCK_TOLERANCE_MS) return [];
  return [warning(`${label}: this machine's clock is ${offsetMs} ms off the store's, which IDs follow. Check NTP.`)];
}

export function checkKey(key: KeyInfo, nowMs: number): Finding[] {
  if (key.retired) return [];
  if (key.problem) return [danger(key.problem)];
  const ofPattern = (key.warnings ?? []).map((reason) => warning(`Key "${key.name}": ${reason}`));
  return [...checkRoom(key, nowMs), ...ofPattern];
}

function checkRoom(key: KeyInfo, nowMs: number): Finding[] {
  if (has(key, 'layout')) {
    const endsAt = key.capacity?.endsAt;
    if (!endsAt || endsAt.getTime() - nowMs >= YEAR_MS) return [];
    return [danger(`Key "${key.name}" runs out of time at ${endsAt.toISOString()}. ${adviceOnReplacing(key)}`)];
  }
  if (key.used < 0.75) return [];

  const advice = wouldMoreMaxHelp(key) ? 'Raise its max.' : adviceOnReplacing(key);
  const used = `has used ${Math.floor(key.used * 100)}% of its values. ${advice}`;
  // One full region or day says little about the others.
  if (hasManyCounters(key)) return [warning(`A counter of key "${key.name}" ${used}`)];
  return [(key.used < 0.9 ? warning : danger)(`Key "${key.name}" ${used}`)];
}

function wouldMoreMaxHelp(definition: CountedDefinition): boolean {
  return lastValue({ ...definition, max: `${MAX_VALUE}` }) > lastValue(definition);
}

/** Whether a stored key is as the configuration declares it. */
export function checkDeclared({ name, definition }: KeyRecord, keys: Settings['keys']): Finding[] {
  try {
    const fields = compare(name, definition, keys.get(name) ?? {});
    if (fields.length === 0) return [];
    return [warning(`Key "${name}" is stored with another ${fields.join(', ')} than is declared. Change either.`)];
  } catch (error) {
    return [danger(messageOf(error))];
  }
}

export function isHeld({ holder, horizon }: NodeInfo, nowMs: number): boolean {
  return holder !== null && horizon.getTime() > nowMs;
}

export function checkNode(info: NodeInfo, nowMs: number): Finding[] {
  if (!isHeld(info, nowMs)) return [];
  const { node, holder, clockOffsetMs, clockRollbackMs } = info;
  const problems = [
    Math.abs(clockOffsetMs) > CLOCK_TOLERANCE_MS && `is ${clockOffsetMs} ms off the store's`,
    clockRollbackMs > 0 && `went back by ${clockRollbackMs} ms`,
  ];
  return problems.flatMap((problem) =>
    problem ? warning(`The clock of node ${node} (${holder}) ${problem}. Check NTP.`) : [],
  );
}

/** Each lane of a database tells of the same fault. */
export function withoutRepeats<T extends Finding>(findings: T[]): T[] {
  return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}
