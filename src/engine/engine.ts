import { readCount } from '../core/arguments.js';
import { closed, hasCode, invalid, messageOf } from '../core/errors.js';
import { readBigInt, under } from '../core/fields.js';
import { type Definition, isScoped } from '../core/keys/definition.js';
import { nodesOf } from '../core/keys/holding.js';
import { has } from '../core/keys/kinds.js';
import { readName } from '../core/keys/names.js';
import { MAX_NODE_BITS } from '../core/layout.js';
import { type KeyState, type Loan, type StoreStates, storeTermOf } from '../core/protocol.js';
import type { Mint, NextCluster, NodeInfo, Scope } from '../core/types/api.js';
import type { MintStatus } from '../core/types/status.js';
import type { ReservationListener } from '../ledger/cluster/lanes.js';
import type { Site } from '../ledger/cluster/site.js';
import { type KeyRecord, stateOf } from '../ledger/format/key-record.js';
import { requireReadable } from '../ledger/format/versions.js';
import type { Ledger } from '../ledger/ledger.js';
import type { LoanAsk } from '../ledger/nodes/lender.js';
import { listNodes } from '../ledger/nodes/search.js';
import { ROWS_AT_ONCE } from '../ledger/store.js';
import { Calls, type KeyFormat } from '../minting/calls.js';
import { newContext } from '../minting/context.js';
import { Freshness } from '../minting/freshness.js';
import type { Range } from '../minting/holdings.js';
import { deadline, inParallel, shared } from '../runtime/async.js';
import { Groups } from '../runtime/groups.js';
import { Inspector } from './checkup/inspector.js';
import { KeyOperations } from './keys/key-operations.js';
import type { LiveKey, Wiring } from './keys/live-key.js';
import type { LiveKeys } from './keys/live-keys.js';
import { Portions } from './keys/portions.js';
import { Usage } from './keys/usage.js';
import type { Settings } from './options/options.js';
import { readNext } from './options/store-options.js';
import { type Granted, MAX_RANGE_COUNT, type RangeAsk, type RangePick, takeRanges, takeRun } from './ranges.js';
import { nextExceeds } from './seeds.js';

/** The library. The methods beyond `Mint` serve the service and the command line, and are private to the package. */
export class Engine extends Calls<LiveKey> implements Mint {
  readonly keys: KeyOperations;
  readonly inspector: Inspector;
  readonly portions: Portions;
  readonly usage: Usage;
  readonly #ledger: Ledger;
  readonly #wiring: Wiring;
  readonly #live: LiveKeys;
  #closing: Promise<void> | undefined;

  constructor(ledger: Ledger, live: LiveKeys, settings: Settings) {
    const { strategies, timeoutMs, background } = settings;
    const { host } = ledger.cluster;
    const learn = (): Promise<void> => ledger.catchUpAfterSnapshot();
    const context = newContext({ host, background, timeoutMs, learn, refill: () => this.#refill() });
    super(live.inUse, context);
    this.#ledger = ledger;
    this.#live = live;
    this.#wiring = {
      ledger,
      strategies,
      context,
      freshness: background ? undefined : new Freshness(context, () => this.#call(() => ledger.pollOnce())),
    };
    this.keys = new KeyOperations({
      ledger,
      call: (work) => this.#call(work),
      notes: new Groups(),
      wired: (record) => this.#wire(record),
      // Each run writes the root's row, which takes a commit of its own, so callers who wait together share one.
      mirrorOthers: shared(() => live.mirrorOthers()),
    });
    this.portions = new Portions(ledger, live.inUse, (name, work) => this.#call(() => this.#find(name).then(work)));
    this.usage = new Usage(ledger);
    this.inspector = new Inspector(ledger, this.keys, this.usage, settings);
  }

  get timeoutMs(): number {
    return this.#wiring.context.timeoutMs;
  }

  /** Tells the cluster from every other. A migration keeps it. */
  get clusterId(): string {
    return this.#ledger.cluster.geometry.cluster;
  }

  /** Where the store is now, which after a migration is not where the options put it. */
  get site(): Site {
    return this.#ledger.site;
  }

  /** Replaces the option `next`. What it leaves out stays as it is now. */
  expectMove(next: NextCluster | undefined): void {
    this.#ledger.expectMove(next && under(['next'], () => readNext(next, this.site), 'INVALID_CONFIG'));
  }

  /** The time that an ID made now would show. */
  nowMs(): number {
    return this.#ledger.nowMs();
  }

  /** Declares keys and, with background work, fills them. One that cannot mint for its own reasons stops no other. */
  async start(declared: Settings['keys']): Promise<void> {
    await inParallel(declared, ROWS_AT_ONCE, async ([name, named]) => {
      const record = await this.keys.declare(name, named);
      try {
        const key = this.#wire(record);
        const needsArguments = key.template?.needsParams || isScoped(record.definition);
        if (!needsArguments && this.#wiring.context.background) await this.#call(() => key.fills.add({}));
      } catch (error) {
        if (hasCode(error, 'INVALID_CONFIG', 'NODE_IN_USE', 'NO_FREE_NODE')) throw error;
        this.#ledger.cluster.logger.warn({ key: name, reason: messageOf(error) }, 'key cannot mint now');
      }
    });
  }

  /** The next ID as text if the key is in use here and would not have to wait. It may throw as `next` would reject. */
  tryNext(key: string, scope?: Scope): string | undefined {
    return this.#live.inUse.generator(key, 'string', undefined, scope)?.tryNext() as string | undefined;
  }

  /** Whether the next value that this process gives will exceed `seed`. */
  nextExceeds(key: string, seed: bigint, scope?: string): Promise<boolean> {
    return this.#call(async () => nextExceeds(await this.#find(key), this.keys, { seed, scope, nowMs: this.nowMs() }));
  }

  /** Ranges of one counter, all above `after`, for the caller to mint from. A `count` of 0 gives only the term. */
  ranges(
    key: string,
    count: number,
    after?: unknown,
    need = 1,
    pick: RangePick = {},
    allowSkip?: RangeAsk['allowSkip'],
  ): Promise<Granted> {
    return this.#call(async () => {
      const floor = after === undefined ? -1n : readBigInt('after', after);
      return takeRanges(await this.#find(key), this.#ledger, this.keys, { count, need, after: floor, allowSkip }, pick);
    });
  }

  /** A node number for a client to mint the key under, if one is free, while the store's term stays the same. */
  lendNode(name: string, ask: LoanAsk): Promise<{ loan: Loan | undefined; term: string }> {
    return this.#call(async () => {
      const key = await this.#find(name);
      key.requireRunning();
      const { definition } = key.record;
      const nodes = nodesOf(definition);
      if (nodes === 0) throw invalid(`Key "${name}" prints no node number. Ask for IDs or ranges.`);

      // It is read first, so that a fence or a repair during the loan ends it.
      const term = storeTermOf(this.trust());
      const need = { key: name, nodes, runwaySeconds: definition.runwaySeconds };
      return { loan: await this.#ledger.lender.lend(this.#ledger.cluster, need, ask), term };
    });
  }

  /** `count` consecutive IDs of a sequence key. */
  run(key: string, count: number, scope?: string): Promise<Range> {
    try {
      readCount(count, MAX_RANGE_COUNT);
      return this.withKey(key, (found) => takeRun(found, () => this.#ledger.cluster, count, scope));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** The key as this process knows it, with no I/O once it does. It holds a secret, so pick from it. */
  async record(key: string): Promise<KeyRecord> {
    this.requireOpen();
    return requireReadable(
      this.knownRecord(readName(key)) ?? (await this.#call(() => this.#ledger.registry.find(key))),
    );
  }

  /** What those who hold its ranges may know of a key. */
  async stateOf(key: string): Promise<KeyState & { definition: Definition }> {
    const record = await this.record(key);
    return { definition: record.definition, ...stateOf(record) };
  }

  /** The record with no I/O at all; undefined if this process has not heard of the key. */
  knownRecord(key: string): KeyRecord | undefined {
    return this.#ledger.registry.known(key);
  }

  knownRecords(): KeyRecord[] {
    return this.#ledger.registry.all();
  }

  trust(): StoreStates {
    return this.#ledger.trust();
  }

  onReservation(listener: ReservationListener): void {
    this.#ledger.onReservation(listener);
  }

  nodes(): Promise<NodeInfo[]> {
    return this.#call(() => listNodes(this.#ledger.cluster));
  }

  /** Takes a node number now, rather than when a key first needs one. */
  takeNode(): Promise<void> {
    const { refusal } = this.#wiring.context.snapshots;
    if (refusal) return Promise.reject(refusal);
    return this.#call(() => this.#ledger.lease.acquire({ key: '', nodes: 2 ** MAX_NODE_BITS, runwaySeconds: 0 }));
  }

  /** `status().ready`, without working out every key's figures. */
  get ready(): boolean {
    if (this.#closing || this.#wiring.context.snapshots.refusal) return false;
    if (this.#ledger.cluster.lanes.anyUp || this.#ledger.awaitsMove) return true;
    return this.#live.all().some(({ minter }) => minter.figures().runwaySeconds !== 0);
  }

  status(): MintStatus {
    const keys = this.#live.all().map(({ record, minter }) => ({
      name: record.name,
      kind: record.definition.kind,
      ...minter.figures(),
    }));
    return { ready: this.ready, keys, ...this.#ledger.status() };
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  protected withKey<T>(name: string, work: (key: LiveKey) => Promise<T>): Promise<T> {
    const key = this.#live.inUse.get(name) ?? this.#wireKnown(name);
    return key ? work(key) : this.#call(() => this.#find(name).then(work));
  }

  protected async withFreshKey<T>(name: string, work: (key: LiveKey) => Promise<T>): Promise<T> {
    const { freshness } = this.#wiring;
    if (freshness) await freshness.ensure();
    return this.#call(() => this.#find(name).then(work));
  }

  protected async formatOf(name: string): Promise<KeyFormat> {
    const record = await this.record(name);
    const { definition } = record;
    return { definition, template: has(definition, 'pattern') ? this.#wire(record).template : undefined };
  }

  protected requireOpen(): void {
    if (this.#closing) throw closed();
  }

  protected dropAfterSnapshot(): void {
    this.#ledger.afterSnapshot();
    for (const key of this.#live.all()) key.afterSnapshot();
  }

  async #close(): Promise<void> {
    const { host, timeoutMs } = this.#wiring.context;
    const keys = this.#live.all();
    // Every key stops before any hands back its values, as a value that is on its way back must not be minted.
    const error = closed();
    for (const key of keys) key.end(error);
    const released = inParallel(keys, ROWS_AT_ONCE, ({ minter }) => minter.release()).then(() =>
      this.#live.mirrorOthers(),
    );
    await deadline(host, timeoutMs, Promise.all([released, this.#ledger.lease.release()])).catch(() => undefined);
    await this.#ledger.close();
  }

  async #refill(): Promise<void> {
    // Like every call, this first catches up with the store.
    await this.#call(async () => undefined);
    await this.#wiring.freshness?.ensure();
    await inParallel(this.#live.all(), ROWS_AT_ONCE, ({ fills }) => this.#call(() => fills.repeat()));
  }

  async #call<T>(work: () => Promise<T>): Promise<T> {
    this.requireOpen();
    const { host, timeoutMs, snapshots } = this.#wiring.context;
    try {
      return await deadline(
        host,
        timeoutMs,
        snapshots.onceCaughtUp(() => this.#ledger.following(work)),
      );
    } catch (error) {
      if (!hasCode(error, 'STORE_UNAVAILABLE')) throw error;
      this.requireOpen();
      // If every database has failed, its error names the cause, while the deadline's says only that time ran out.
      const failures = this.#ledger.cluster.databases.map(({ health }) => health.failure);
      throw !error.cause && failures.every(Boolean) ? failures[0] : error;
    }
  }

  #wireKnown(name: string): LiveKey | undefined {
    const record = this.#ledger.registry.known(readName(name));
    return record && this.#wire(record);
  }

  async #find(name: string): Promise<LiveKey> {
    return this.#live.inUse.get(name) ?? this.#wire(await this.record(name));
  }

  #wire(record: KeyRecord): LiveKey {
    this.requireOpen();
    // The registry may have moved on during the caller's await.
    return this.#live.inUse.get(record.name) ?? this.#live.add(this.knownRecord(record.name) ?? record, this.#wiring);
  }
}
