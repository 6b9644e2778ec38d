import { resolveLayout } from '../../src/core/layout.js';
import type { Stage } from './operations.js';
import type { SimulatedProcess } from './process.js';

/** A stretch of a node number's time that one database granted to one claim. */
interface Window {
  process: SimulatedProcess;
  claim: string;
  section: string;
  node: number;
  startMs: number;
  endMs: number;
  /** From its first tick in use to the end of its last. */
  used?: [number, number];
}

/**
 * Holds each snowflake to the one rule itself: all of its tick must lie in time that its process has reserved, by the
 * writes that a database applied, and at the witness too if there is one. No other process may have used that time. A
 * breach seldom shows as a repeat, since that takes a rival in the very same tick.
 */
export function watchWindows({ plan, fleet, judge }: Stage): void {
  const windows: Window[] = [];
  for (const database of fleet.databases) {
    database.onNodeWritten = (process, { section, name, body }, previous) => {
      const { claim, horizonMs: endMs } = JSON.parse(body);
      const startMs = previous?.horizonMs ?? 0;
      const node = Number(name);
      const window = windows.findLast(
        (one) => one.process === process && one.claim === claim && one.section === section && one.node === node,
      );
      // A write over a later horizon gains none of the time before that, unless a restore with no witness hides it.
      const awaitsRepair = plan.restore && !database.stamp(Number(section.split('.')[1]))?.repair;
      if (window && (startMs <= window.endMs || awaitsRepair)) window.endMs = Math.max(window.endMs, endMs);
      // Two primaries can give one version to two records. Then the other of the pair alone bounds the window's start.
      else windows.push({ process, claim, section, node, startMs: database.isForked ? 0 : startMs, endMs });
    };
  }

  judge.rules.add(({ minting: { process, ledger }, key: { definition } }, _, [id]) => {
    if (definition.kind !== 'snowflake') return false;
    const { epoch, unitMs, nodeBits, sequenceBits, nodeLast } = resolveLayout(definition.layout as never);
    const node = Number(BigInt.asUintN(nodeBits, nodeLast ? id : id >> BigInt(sequenceBits)));
    const tickMs = epoch + Number(id >> BigInt(nodeBits + sequenceBits)) * unitMs;
    const tick = `whose tick at ${tickMs} for node ${node}`;

    const { generation, witness } = ledger.cluster.geometry;
    const ofNode = windows.filter((window) => window.node === node);
    const covering = ofNode.filter(
      (one) => one.process === process && one.startMs <= tickMs && tickMs + unitMs <= one.endMs,
    );
    const reservedIn = (kind: string) => covering.findLast(({ section }) => section === `${kind}.${generation}`);
    const home = reservedIn('nodes');
    if (!home) return `${tick} it had not reserved`;
    if (witness && !reservedIn('horizons')) return `${tick} it had not reserved at the witness`;
    if (plan.restore) return false;

    const [fromMs, toMs] = home.used ?? [tickMs, tickMs];
    home.used = [Math.min(fromMs, tickMs), Math.max(toMs, tickMs + unitMs)];
    const rival = ofNode.find(
      (one) => one.process !== process && one.used?.[0] < home.used[1] && home.used[0] < one.used[1],
    );
    return rival && `${tick} lies in a window that overlaps one of ${rival.process.name}`;
  });
}
