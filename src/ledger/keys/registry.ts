import { closed, MintError } from '../../core/errors.js';
import { foldName, unknownKey } from '../../core/names.js';
import { shared, sleep } from '../../runtime/async.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Remembered, Rollbacks, Witness } from '../cluster/losses.js';
import { isBehind, isBorn, isFork, type KeyRecord, newest, rankOf } from '../format/key-record.js';
import type { Member } from '../member.js';
import { Copies } from './copies.js';

/** Unknown names get a read of their own up to this burst, and at one for each pause. The rest share polls. */
const LOOKUP_BURST = 20;
const LOOKUP_PAUSE_MS = 50;

/** The keys as this process knows them, and how it learns of changes. */
export class Registry implements Witness {
  /** Called when a key that was known has changed. */
  onChange: (record: KeyRecord, old: KeyRecord) => void = () => undefined;
  readonly #cluster: Cluster;
  readonly #rollbacks: Rollbacks;
  readonly #copies: Copies;
  /** By folded name. Only keys whose creation was finished. */
  readonly #known = new Map<string, KeyRecord>();
  /** Names whose last change may have been cut short. */
  readonly #unfinished = new Set<string>();
  /** By id: keys that a restore lost, and whose names were then taken again. A repair needs their secrets. */
  readonly #displaced = new Map<string, KeyRecord>();
  readonly #synced: Map<Member, () => Promise<void>>;
  #lookupsPaidUntil = Number.NEGATIVE_INFINITY;
  #closed = false;

  constructor(cluster: Cluster, rollbacks: Rollbacks) {
    this.#cluster = cluster;
    this.#rollbacks = rollbacks;
    this.#copies = new Copies(cluster);
    this.#synced = new Map(cluster.members.map((member) => [member, this.#syncer(member)]));
  }

  get size(): number {
    return this.#known.size;
  }

  /** With no I/O. */
  known(name: string): KeyRecord | undefined {
    const record = this.#known.get(foldName(name));
    return record?.name === name ? record : undefined;
  }

  all(): KeyRecord[] {
    return [...this.#known.values()];
  }

  /** Reads the keys again if the revision that `member` last showed is new. */
  async sync(member: Member): Promise<void> {
    await this.#synced.get(member)?.();
  }

  /** Learns all that was acknowledged before this call. */
  readonly refresh = shared(async () => {
    await this.#cluster.ask(async (member) => {
      await member.refresh();
      member.guard(true);
      await this.sync(member);
    });
  });

  readonly #pacedRefresh = shared(async () => {
    await sleep(this.#cluster.host, LOOKUP_PAUSE_MS);
    await this.refresh();
  });

  /** A key that may have been made a moment ago. */
  async find(name: string): Promise<KeyRecord> {
    const now = this.#cluster.host.monotonicMs();
    const paidUntil = Math.max(this.#lookupsPaidUntil, now - LOOKUP_BURST * LOOKUP_PAUSE_MS) + LOOKUP_PAUSE_MS;
    if (paidUntil <= now && !this.known(name)) {
      this.#lookupsPaidUntil = paidUntil;
      return this.read(name);
    }
    if (!this.known(name)) await this.#pacedRefresh();
    const record = this.known(name) ?? (this.#unfinished.has(foldName(name)) ? await this.read(name) : undefined);
    if (!record) throw unknownKey(name, []);
    return record;
  }

  /** The key as the stores have it now. */
  async read(name: string): Promise<KeyRecord> {
    await this.readIfThere(name);
    const record = this.known(name);
    if (record) return record;
    throw unknownKey(
      name,
      this.all().flatMap((key) => (key.retired ? [] : key.name)),
    );
  }

  /** The same, under any spelling of the name. It finishes a creation that was cut short. */
  async readIfThere(name: string): Promise<KeyRecord | undefined> {
    const copies = await this.#cluster.ask((member) => this.#copies.read(member, name, true));
    const record = newest(Array.from(copies.values(), (copy) => copy.record));
    if (record) this.#learn(isBorn(record) ? record : await this.#finish(name));
    return this.#known.get(foldName(name));
  }

  /**
   * Changes or creates a key in every database. `decide` gets its newest state, and returns the next one or the same
   * one. It runs again if a rival got in first.
   */
  async change(
    name: string,
    decide: (current: KeyRecord | undefined) => KeyRecord | Promise<KeyRecord>,
  ): Promise<KeyRecord> {
    while (!this.#closed) {
      const members = await this.#cluster.all();
      const copies = await Promise.all(members.map((member) => this.#copies.read(member, name)));
      const current = newest(copies.map(({ record }) => record));
      if (current && !isBorn(current)) {
        await this.#copies.spread(current);
        continue;
      }
      if (current) this.#learn(current);
      const next = await decide(current);
      if (next === current) {
        const whole = copies.every(({ record }) => record?.complete && record.revision === next.revision);
        return this.#learn(whole ? next : await this.#copies.spread(next));
      }
      const record = { ...next, revision: (current?.revision ?? 0) + 1, complete: false };
      if (await this.#copies.write(members[0] as Member, record, copies[0]?.version ?? 0)) {
        return this.#learn(await this.#copies.spread(record));
      }
    }
    throw closed();
  }

  /** Finishes changes that were cut short, if every database is there. */
  async tidy(): Promise<void> {
    if (this.#cluster.members.some(({ state, database }) => state !== 'open' || database.resting)) return;
    for (const name of [...this.#unfinished].slice(0, 100)) {
      this.#unfinished.delete(name);
      await this.#finish(name).catch(() => this.#unfinished.add(name));
    }
  }

  close(): void {
    this.#closed = true;
  }

  /** A lost change would leave this process ahead of the store, and deaf to the changes that follow. */
  async check(member: Member): Promise<void> {
    const guard = member.guard();
    for (const record of (await this.#compare(member)).lost) {
      // A read proves nothing, but writing back what was read does. It also keeps the evidence if the reply is lost.
      const copy = await this.#copies.read(member, record.name);
      if (isBehind(copy.record, record) && (await this.#copies.write(member, copy.record ?? record, copy.version)))
        return this.#rollbacks.fence(member, guard);
    }
  }

  async remembered(member: Member): Promise<Remembered[]> {
    const stored = new Map((await this.#copies.list(member)).map((record) => [record.id, record.revision]));
    return this.#witnessed().flatMap((record) => ((stored.get(record.id) ?? 0) < record.revision ? { record } : []));
  }

  #witnessed(): KeyRecord[] {
    return [...this.#known.values(), ...this.#displaced.values()];
  }

  /** The records that `member` lists, and those that it should and does not. */
  async #compare(member: Member): Promise<{ records: KeyRecord[]; lost: KeyRecord[] }> {
    // The first database has every revision that is known at all, and the others have the complete ones.
    const expected = this.#witnessed().filter(({ complete }) => complete || member.index === 0);
    const records = await this.#copies.list(member);
    const listed = new Map(records.map((record) => [foldName(record.name), record]));
    return { records, lost: expected.filter((record) => isBehind(listed.get(foldName(record.name)), record)) };
  }

  #finish(name: string): Promise<KeyRecord> {
    return this.change(name, (current) => {
      if (current) return current;
      throw new MintError('STORE_UNAVAILABLE', `Key "${name}" vanished while it was being created. Create it again.`);
    });
  }

  #syncer(member: Member): () => Promise<void> {
    let synced: string | undefined;
    return shared(async () => {
      const { revision, state } = member;
      if (revision === synced || state === 'mismatch' || state === 'unchecked') return;
      const { records, lost } = await this.#compare(member);
      if (lost.length > 0) member.suspect = true;
      for (const record of records) {
        if (isBorn(record)) this.#learn(record);
        const name = foldName(record.name);
        if (!record.complete && rankOf(this.#known.get(name)) <= rankOf(record)) this.#unfinished.add(name);
      }
      synced = revision;
    });
  }

  #learn(record: KeyRecord): KeyRecord {
    const name = foldName(record.name);
    const known = this.#known.get(name);
    if (known?.id === record.id && rankOf(known) >= rankOf(record) && !isFork(known, record)) return record;
    if (known && known.id !== record.id && isBehind(record, known)) this.#displaced.set(known.id, known);
    this.#displaced.delete(record.id);
    this.#known.set(name, record);
    if (record.complete) this.#unfinished.delete(name);
    if (known) this.onChange(record, known);
    return record;
  }
}
