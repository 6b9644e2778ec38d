// A key's history is kept apart from its record, which older versions would refuse for a field that they do not know.
// It is written after the change, and nothing that mints reads it.

import { foldName } from '../../core/keys/names.js';
import type { HistoryEntry } from '../../core/types/history.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../database/database.js';
import { sectionOf } from '../format/geometry.js';
import { latestOf, parseHistory } from '../format/history.js';

/** Adds entries in every database. It rejects only if none took them. */
export async function addToHistory(cluster: Cluster, key: string, entries: HistoryEntry[]): Promise<void> {
  const section = sectionOf(cluster.geometry, 'history');
  const name = foldName(key);

  await cluster.ask(async (database: Database) => {
    for (let written = false; !written; ) {
      const stored = await database.batches.get(section, name);
      const body = JSON.stringify(latestOf([parseHistory(stored), entries]));
      written = await database.put('administer', { section, name, body, version: stored?.version ?? 0 });
    }
  });
}

/** What the databases that answer have, the oldest first. */
export async function readHistory(cluster: Cluster, key: string): Promise<HistoryEntry[]> {
  const section = sectionOf(cluster.geometry, 'history');
  const copies = await cluster.ask((database) => database.batches.get(section, foldName(key)));
  return latestOf(Array.from(copies.values(), parseHistory));
}
