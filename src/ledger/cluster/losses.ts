import { inParallel } from '../../runtime/async.js';
import type { KeyRecord } from '../format/key-record.js';
import { sectionOf } from '../format/stamp.js';
import type { Member } from '../member.js';
import type { Guard } from '../store.js';
import type { Cluster } from './cluster.js';

/** Something that a process knows a database to have committed. */
export type Remembered =
  { key: string; scope: string; highest: string } | { node: number; horizonMs: number } | { record: KeyRecord };

/** A part of this process that remembers commits. */
export interface Witness {
  /** Compares the database with what is remembered, and calls `fence` if a write proves that commits were lost. */
  check(member: Member): Promise<void>;
  remembered(member: Member): Remembered[] | Promise<Remembered[]>;
}

/** Keeps a record within what ZooKeeper takes. */
const ENTRIES_A_RECORD = 16;

/** Notices a database that has lost commits, fences it, and leaves what this process remembers for the repair. */
export class Rollbacks {
  readonly #cluster: Cluster;
  readonly #witnesses = new Set<Witness>();
  readonly #latest = new Map<Member, Witness>();
  /** The fence that was last told what we remember. */
  readonly #told = new Map<Member, number>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** `witness` has just written to `member`. */
  watch(witness: Witness, member?: Member): void {
    this.#witnesses.add(witness);
    if (member) this.#latest.set(member, witness);
  }

  forget(witness: Witness): void {
    this.#witnesses.delete(witness);
  }

  /** A write under `guard` proved a rollback. If the fence cannot be raised now, `review` does it later. */
  async fence(member: Member, guard: Guard): Promise<void> {
    member.disprove(guard);
    await this.#raise(member).catch(() => undefined);
  }

  /** Runs after each poll. A rollback loses the latest write first, so one read does unless there is cause for doubt. */
  async review(member: Member): Promise<void> {
    if (member.state !== 'open') return this.#raise(member);
    if (!member.suspect) return this.#latest.get(member)?.check(member);
    member.suspect = false;
    try {
      await inParallel([...this.#witnesses], 2, async (witness) => member.state === 'open' && witness.check(member));
    } catch (error) {
      member.suspect = true;
      throw error;
    }
  }

  async #raise(member: Member): Promise<void> {
    const { stamped, database } = member;
    if (member.state !== 'fenced' || !stamped) return;
    if (stamped.stamp.state === 'open') {
      await database.putStamp(
        { ...stamped.stamp, state: 'fenced', fencedAtMs: Math.floor(database.nowMs()) },
        stamped.version,
      );
      await member.refresh();
    }
    const { era } = member;
    if (member.state !== 'fenced' || this.#told.get(member) === era) return;
    this.#told.set(member, era);
    try {
      await this.#tell(member);
    } catch (error) {
      this.#told.delete(member);
      throw error;
    }
  }

  async #tell(member: Member): Promise<void> {
    const { geometry, host } = this.#cluster;
    const entries = (await Promise.all(Array.from(this.#witnesses, (witness) => witness.remembered(member)))).flat();
    const section = sectionOf('remembered', geometry.generation);
    const bodies = Array.from({ length: Math.ceil(entries.length / ENTRIES_A_RECORD) }, (_, i) =>
      JSON.stringify(entries.slice(i * ENTRIES_A_RECORD, (i + 1) * ENTRIES_A_RECORD)),
    );
    await inParallel(bodies, 8, (body) =>
      member.database.call((store) => store.put({ section, name: host.token(12), body, version: 'any' })),
    );
  }
}
