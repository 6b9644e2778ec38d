import type { Configured } from '../cluster/configured.js';
import type { Database } from '../database/database.js';
import { moved } from '../database/refusals.js';
import type { Geometry } from '../format/geometry.js';
import { FORMAT } from '../format/versions.js';
import { findGeneration, readStamps } from './generation.js';

export interface UpgradeReport {
  /** The oldest format that any stamp had. */
  from: number;
  to: number;
}

export interface UpgradeOptions {
  dryRun?: boolean;
  /** Called before the first write, if there is anything to do. */
  onStart?: () => void;
}

/** Brings a cluster to the newest format. Only the stamps change, one at a time, so it can be cut short and run again. */
export async function upgrade(configured: Configured, { dryRun, onStart }: UpgradeOptions): Promise<UpgradeReport> {
  const generation = await findGeneration(configured);
  const stamps = await readStamps(generation);
  const sealed = stamps.find(({ stamp }) => stamp.movedTo);
  if (sealed) throw moved(sealed.database.label, sealed.stamp);

  const from = Math.min(...stamps.map(({ stamp }) => stamp.format));
  if (from < FORMAT) onStart?.();
  if (!dryRun) for (const database of generation.databases) await setFormat(database, generation.geometry, FORMAT);
  return { from, to: FORMAT };
}

/** It never lowers a format, and never alters a seal, whose format the migration carries on. */
export async function setFormat(database: Database, geometry: Geometry, format: number): Promise<void> {
  for (;;) {
    const { stamp, version } = await database.readStamp(geometry);
    if (stamp.format >= format) return;
    if (stamp.movedTo) throw moved(database.label, stamp);
    if (await database.putStamp({ ...stamp, format }, version)) return;
  }
}
