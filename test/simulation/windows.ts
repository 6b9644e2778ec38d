import { resolveLayout } from '../../src/core/layout.js';
import type { Stage } from './operations.js';

/**
 * Holds each snowflake to the one rule itself: all of its tick must lie in time that its process has reserved, by the
 * writes that a database applied. A breach seldom shows as a repeat, since that takes a rival in the very same tick.
 */
export function watchWindows({ fleet, judge }: Stage): void {
  /** By process, and then by claim. */
  const windows = new Map();
  for (const database of fleet.databases) {
    database.onNodeWritten = (process, node, record, previous) => {
      const claims = windows.get(process) ?? new Map();
      const window = claims.get(record.claim) ?? { node, startMs: previous?.horizonMs ?? 0, endMs: 0 };
      window.endMs = Math.max(window.endMs, record.horizonMs);
      windows.set(process, claims.set(record.claim, window));
    };
  }

  judge.rules.add(({ minting, key: { definition } }, _, [id]) => {
    if (definition.kind !== 'snowflake') return false;
    const { epoch, unitMs, nodeBits, sequenceBits, nodeLast } = resolveLayout(definition.layout as never);
    const node = Number(BigInt.asUintN(nodeBits, nodeLast ? id : id >> BigInt(sequenceBits)));
    const tickMs = epoch + Number(id >> BigInt(nodeBits + sequenceBits)) * unitMs;

    const covers = (window) => window.node === node && window.startMs <= tickMs && tickMs + unitMs <= window.endMs;
    const own = [...(windows.get(minting.process)?.values() ?? [])];
    return !own.some(covers) && `whose tick at ${tickMs} it had not reserved for node ${node}`;
  });
}
