import type { KeyInfo } from '../core/api.js';
import { lastValue } from '../core/definition.js';
import { endMs, idsPerSecond, resolveLayout } from '../core/layout.js';
import type { Level } from '../ledger/counters/levels.js';
import type { KeyRecord } from '../ledger/format/key-record.js';
import { problemWith } from '../ledger/format/versions.js';
import { shareUsed } from '../minting/sizing.js';

/** What callers may see of a key: never its secret. */
export function keyInfo(record: KeyRecord, level: Level | undefined, nowMs: number): KeyInfo {
  const { name, retired, createdAt } = record;
  const state = { retired, createdAt: new Date(createdAt), maxId: null, updatedAt: null, used: 0 };
  const problem = problemWith(record)?.message;
  if (problem) {
    const { kind, description = '', runwaySeconds = 0 } = record.definition;
    return { name, kind, description, runwaySeconds, ...state, problem } as KeyInfo;
  }

  const definition = structuredClone(record.definition);
  const info = { name, ...definition, ...state };
  if (definition.kind === 'snowflake') {
    const layout = resolveLayout(definition.layout);
    const capacity = {
      endsAt: new Date(endMs(layout)),
      nodes: 2 ** layout.nodeBits,
      idsPerSecond: idsPerSecond(layout),
    };
    return { ...info, used: shareUsed(BigInt(layout.epoch), BigInt(endMs(layout)), BigInt(nowMs)), capacity };
  }
  const start = BigInt(definition.start);
  if (!level || level.highest < start) return info;
  const { highest, updatedAtMs } = level;
  return {
    ...info,
    maxId: `${highest}`,
    updatedAt: new Date(updatedAtMs),
    used: shareUsed(start, lastValue(definition), highest),
  };
}
