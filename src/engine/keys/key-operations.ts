import { readCounterOptions } from '../../core/arguments.js';
import { readName } from '../../core/keys/names.js';
import type { CounterInfo, CounterOptions, KeyInfo, Keys, ListedCounter } from '../../core/types/api.js';
import type { KeyHistory } from '../../core/types/history.js';
import { Levels } from '../../ledger/counters/levels.js';
import type { WalkPosition } from '../../ledger/counters/walk.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import { requireReadable } from '../../ledger/format/versions.js';
import type { Ledger } from '../../ledger/ledger.js';
import type { Settings } from '../options/options.js';
import { requestWith, thisUser } from './authors.js';
import { type CounterPage, FIRST_PAGE, readCounters, readCountersAt } from './counter-list.js';
import { checkDeclared } from './declaration-check.js';
import type { KeyAccess } from './key-access.js';
import { KeyEditor } from './key-editor.js';
import { historyOf } from './key-history.js';
import { countedDefinition, counterInfo, keyInfo, readKeyInfo, readLevel } from './key-info.js';
import { type PlannedKey, planKeys } from './key-plan.js';
import { KeyWriter } from './key-writer.js';

/** `mint.keys`: the calls that read keys, and those that change them in the name of this process's user. */
export class KeyOperations extends KeyEditor implements Keys {
  readonly #access: KeyAccess;
  readonly #ledger: Ledger;
  readonly #writer: KeyWriter;

  constructor(access: KeyAccess) {
    const writer = new KeyWriter(access);
    super(access, writer, thisUser);
    this.#access = access;
    this.#ledger = access.ledger;
    this.#writer = writer;
  }

  /** The calls that change keys, for a caller of the service. `token` is the name of its token, if it showed one. */
  askedBy(token: string | undefined): KeyEditor {
    return new KeyEditor(this.#access, this.#writer, () => requestWith(token));
  }

  get(name: string): Promise<KeyInfo> {
    return this.#access.call(async () => {
      const { registry } = this.#ledger;
      const record = await registry.read(readName(name));
      // A change that was cut short is about to be shown as made, so running processes must hear of it.
      if (!record.complete) await registry.finishChanges();
      return readKeyInfo(this.#access, record);
    });
  }

  list(): Promise<KeyInfo[]> {
    return this.#access.call(async () => {
      const { cluster, registry } = this.#ledger;
      await Promise.all([registry.catchUp(), this.#access.mirrorOthers()]);
      await registry.finishChanges();
      const records = registry.all().sort((a, b) => (a.name < b.name ? -1 : 1));

      const levels = new Levels(cluster.geometry);
      await cluster.ask((database) => levels.scanRoots(database, records));
      return records.map((record) => keyInfo(record, levels.of(record.name).get(''), this.#ledger.nowMs()));
    });
  }

  history(name: string): Promise<KeyHistory> {
    return this.#access.call(async () => {
      const { cluster, registry } = this.#ledger;
      return historyOf(cluster, await registry.read(readName(name)));
    });
  }

  /** What `apply` would do with each of these keys, and which others there are. Like a change, it needs every database. */
  async plan(declared: Settings['keys']): Promise<PlannedKey[]> {
    await this.#access.call(async () => {
      const { cluster, registry } = this.#ledger;
      await Promise.all((await cluster.all()).map((database) => registry.catchUpWith(database)));
    });
    return planKeys(this.#ledger, declared);
  }

  checkDeclared(declared: Settings['keys']): Promise<void> {
    return checkDeclared(this.#ledger, declared);
  }

  async *counters(name: string): AsyncGenerator<ListedCounter> {
    for await (const page of this.counterPages(name)) yield* page;
  }

  /** `counters`, a page at a time. A page may be empty. */
  async *counterPages(name: string): AsyncGenerator<ListedCounter[]> {
    let position: WalkPosition | null = FIRST_PAGE;
    while (position) {
      const from: WalkPosition = position;
      const page = await this.#access.call(() => readCounters(this.#ledger, name, from));
      yield page.counters;
      position = page.cursor;
    }
  }

  /** One of those pages, for a caller in another process. */
  counterPage(name: string, cursor?: string): Promise<CounterPage> {
    return this.#access.call(() => readCountersAt(this.#ledger, name, cursor));
  }

  counter(name: string, options?: CounterOptions): Promise<CounterInfo> {
    return this.#access.call(async () => {
      const record = requireReadable(await this.#ledger.registry.read(readName(name)));
      const definition = countedDefinition(record, 'read');
      const { level } = await this.level(record, this.#access.wired(record).counterName(readCounterOptions(options)));
      return counterInfo(definition, level);
    });
  }

  level(record: KeyRecord, counter: string): ReturnType<typeof readLevel> {
    return readLevel(this.#ledger.cluster, record, counter);
  }
}
