import type { Database } from '../cluster/database.js';
import { type NodeRecord, parseNode, type StoredNode } from '../format/node-record.js';
import type { Guard } from '../store.js';

/** A node number's record in one database: its home, or that one's witness. */
export interface NodePlace {
  database: Database;
  section: string;
  node: number;
}

export async function readNode({ database, section, node }: NodePlace): Promise<StoredNode | undefined> {
  const stored = await database.callBriefly((store) => store.get(section, `${node}`));
  return stored && parseNode(stored);
}

/** A claim's writes to one such record. Each is a compare-and-swap. */
export class NodeCopy {
  readonly place: NodePlace;
  /** The version to replace. */
  version: number;
  /** The guard of our last acknowledged write. */
  guard: Guard | undefined;

  constructor(place: NodePlace, previous: StoredNode | undefined) {
    this.place = place;
    this.version = previous?.version ?? 0;
  }

  /** False if the record is no longer at `version`. */
  write(record: NodeRecord): Promise<boolean> {
    const { database, section, node } = this.place;
    return database.guarded('mint', async (guard) => {
      const write = { section, name: `${node}`, body: JSON.stringify(record), version: this.version };
      if (!(await database.callBriefly((store) => store.put(write, guard)))) return false;

      this.version++;
      this.guard = guard;
      return true;
    });
  }
}
