import type { MintError } from '../../core/errors.js';
import { counterName } from '../../core/keys/counters.js';
import { isScoped } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import { retiredKey } from '../../core/keys/names.js';
import type { Strategy } from '../../core/types/api.js';
import { Counter, type CounterParts } from '../../ledger/counters/counter.js';
import { type KeyRecord, lacksMarksSince } from '../../ledger/format/key-record.js';
import type { Ledger } from '../../ledger/ledger.js';
import { CounterBuffers } from '../../minting/buffers.js';
import type { Context } from '../../minting/context.js';
import type { Freshness } from '../../minting/freshness.js';
import type { Minter } from '../../minting/minter.js';
import { minterOf } from '../../minting/minter-of.js';
import { sizingOf } from '../../minting/sizing.js';
import { WiredKey } from '../../minting/wired-key.js';
import { aes } from './aes.js';

export interface Wiring {
  ledger: Ledger;
  context: Context;
  strategies: Map<string, Strategy>;
  /** Set if nothing polls. */
  freshness: Freshness | undefined;
}

/** A key that this process uses: its minter, wired to the ledger and kept in step with its record. */
export class LiveKey extends WiredKey {
  record: KeyRecord;
  readonly minter: Minter;
  /** The buffers of its counters. A snowflake has none. */
  readonly held: CounterBuffers<Counter> | undefined;
  /** Its root counter. A snowflake's has no lanes. */
  readonly root: Counter;
  readonly hasManyCounters: boolean;
  readonly #ledger: Ledger;
  readonly #counterParts: CounterParts;
  #ended = false;

  constructor(record: KeyRecord, { ledger, context, strategies, freshness }: Wiring) {
    const { name: key, definition, secret } = record;
    super(key, definition, context, freshness);
    this.record = record;
    this.#ledger = ledger;
    this.#counterParts = { ledger, record: () => this.record };
    this.root = this.counter('');
    this.hasManyCounters = this.template?.hasManyCounters ?? isScoped(definition);

    const sourceOf = (counter: string): Counter => (counter ? this.counter(counter) : this.root);
    this.held = has(definition, 'counter')
      ? new CounterBuffers(key, context, sourceOf, sizingOf(definition))
      : undefined;

    const runwaySeconds = (): number => this.record.definition.runwaySeconds;
    const time = { nodes: ledger.lease, nowMs: () => ledger.nowMs(), runwaySeconds };
    const printing = { template: this.template, cipher: aes(secret), strategies };
    this.minter = minterOf({ key, definition, buffers: this.held, context, ...time, ...printing });
    this.#applyRecord();
  }

  /** The name of the counter that a call picks. */
  counterName(pick: { params?: unknown; scope?: unknown; atMs?: number }): string {
    const { name, definition } = this.record;
    return counterName(name, definition, this.template, pick, pick.atMs ?? this.#ledger.nowMs());
  }

  counter(name: string): Counter {
    return name ? this.root.other(name) : new Counter(this.#counterParts);
  }

  /** Follows a newer revision, or the one that took its place after a restore. */
  update(record: KeyRecord): void {
    const old = this.record;
    if (this.#ended || record.revision < old.revision) return;
    this.record = record;
    this.#applyRecord();

    if (record.retired || lacksMarksSince(record, old)) this.held?.dropAll();
    for (const [counter, past] of record.marks) this.held?.existing(counter)?.dropUpTo(BigInt(past));
    if (record.past !== null) this.held?.existing('')?.dropUpTo(BigInt(record.past));
    this.#dropForgotten(old);
  }

  dropRevoked(): void {
    this.held?.dropRevoked();
  }

  /** The buffers keep what they hold, and their counters go on in the new generation. */
  followMove(): void {
    for (const counter of [this.root, ...(this.held?.sources() ?? [])]) counter.followMove();
  }

  /** Stops it for good. */
  end(error: MintError): void {
    this.#ended = true;
    this.stop(error);
  }

  /** The store refuses a forgotten counter, so all that is left to do is to drop what was reserved before. */
  #dropForgotten(old: KeyRecord): void {
    const { count = 0, latest = [] } = this.record.forgotten ?? {};
    const unheardOf = count - (old.forgotten?.count ?? 0);
    if (unheardOf === 0) return;

    // The count falls if a restore has undone some, and then the latest may be other decisions than we know.
    const decisions = unheardOf > 0 ? latest.slice(-unheardOf) : latest;
    const { forgotten } = this.root.rulings;
    this.held?.dropWhere((counter) => unheardOf > latest.length || forgotten.isCoveredBy(decisions, counter));
  }

  #applyRecord(): void {
    const { name, definition, retired } = this.record;
    this.stop(retired ? retiredKey(name, this.#ledger.cluster.storeFlags) : undefined);

    // The process may hold a node number already, with a window that was sized for other keys.
    if (has(definition, 'layout')) this.#ledger.lease.expect(definition.runwaySeconds);
    else this.held?.resize(sizingOf(definition));
  }
}
