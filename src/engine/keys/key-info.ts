import { invalid } from '../../core/errors.js';
import { hasManyCounters } from '../../core/keys/counters.js';
import { type CountedDefinition, lastValue } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import { adviceOnReplacing } from '../../core/keys/replacing.js';
import { endMs, idsPerSecond, resolveLayout } from '../../core/layout.js';
import { warningsOf } from '../../core/template/warnings.js';
import type { CounterInfo, KeyInfo } from '../../core/types/api.js';
import type { Cluster } from '../../ledger/cluster/cluster.js';
import { type Level, Levels } from '../../ledger/counters/levels.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import { problemWith } from '../../ledger/format/versions.js';
import { shareUsed } from '../../minting/sizing.js';
import type { KeyAccess } from './key-access.js';

const UNUSED: CounterInfo = { maxId: null, updatedAt: null, used: 0 };

/** What callers may see of a key: never its secret. */
export function keyInfo(record: KeyRecord, level: Level | undefined, nowMs: number): KeyInfo {
  const { name, retired, createdAt } = record;
  const state = { retired, createdAt: new Date(createdAt), ...UNUSED };
  const problem = problemWith(record)?.message;
  if (problem) {
    const { kind, description = '', runwaySeconds = 0 } = record.definition;
    return { name, kind, description, runwaySeconds, ...state, problem } as KeyInfo;
  }

  const definition = structuredClone(record.definition);
  const info = { name, ...definition, ...state };
  if (has(definition, 'layout')) {
    const layout = resolveLayout(definition.layout);
    const capacity = {
      endsAt: new Date(endMs(layout)),
      nodes: 2 ** layout.nodeBits,
      idsPerSecond: idsPerSecond(layout),
    };
    const used = shareUsed(BigInt(layout.epoch), BigInt(endMs(layout)), BigInt(nowMs));
    return { ...info, used, capacity, layoutFields: { ...layout } };
  }

  const warnings = warningsOf(definition).map(
    (fault) => `${fault} That takes a new key. ${adviceOnReplacing(definition)}`,
  );
  return { ...info, ...counterInfo(definition, level), ...(warnings.length > 0 && { warnings }) };
}

/** The same, with how far the key has got by now. */
export async function readKeyInfo(access: KeyAccess, record: KeyRecord): Promise<KeyInfo> {
  const { ledger } = access;
  if (problemWith(record)) return keyInfo(record, undefined, ledger.nowMs());
  if (hasManyCounters(record.definition)) await access.mirrorOthers();
  const { level } = await readLevel(ledger.cluster, record, '');
  return keyInfo(record, level, ledger.nowMs());
}

export function counterInfo(definition: CountedDefinition, level: Level | undefined): CounterInfo {
  const start = BigInt(definition.start);
  if (!level || level.highest < start) return { ...UNUSED };
  const { highest, updatedAtMs } = level;
  return {
    maxId: `${highest}`,
    updatedAt: new Date(updatedAtMs),
    used: shareUsed(start, lastValue(definition), highest),
  };
}

export function countedDefinition({ name, definition }: KeyRecord, verb: string): CountedDefinition {
  if (has(definition, 'counter')) return definition;
  throw invalid(`Key "${name}" is a snowflake, and has no counter to ${verb}.`);
}

/** How far one of a key's counters has got, and whether every database answered. */
export async function readLevel(
  cluster: Cluster,
  record: KeyRecord,
  counter: string,
): Promise<{ level: Level | undefined; whole: boolean }> {
  const levels = new Levels(cluster.geometry);
  const answers = await cluster.ask((database) => levels.read(database, record, counter));
  return { level: levels.of(record.name).get(counter), whole: answers.size === cluster.databases.length };
}
