import type { Id, IdFormat, IdGenerator, Strategy } from '../core/api.js';
import type { CountedDefinition } from '../core/definition.js';
import type { MintError } from '../core/errors.js';
import { resolveLayout } from '../core/layout.js';
import { retiredKey } from '../core/names.js';
import { Template } from '../core/template.js';
import { Baselines } from '../ledger/counters/baselines.js';
import { Counter } from '../ledger/counters/counter.js';
import type { KeyRecord } from '../ledger/format/key-record.js';
import type { Ledger } from '../ledger/ledger.js';
import { Buffer } from '../minting/buffer.js';
import { Buffers } from '../minting/buffers.js';
import type { Context, Minter } from '../minting/minter.js';
import { PrintedMinter, strategyPrinter, templatePrinter } from '../minting/printed.js';
import { SequenceMinter } from '../minting/sequence.js';
import { type Sizing, sizingOf } from '../minting/sizing.js';
import { SnowflakeMinter } from '../minting/snowflake.js';
import { aes } from './aes.js';

export interface Wiring {
  ledger: Ledger;
  context: Context;
  strategies: Map<string, Strategy>;
}

/** A key that this process uses: its minter, wired to the ledger and kept in step with its record. */
export class LiveKey {
  record: KeyRecord;
  readonly minter: Minter;
  /** Its root counter. A snowflake's has no lanes. */
  readonly root: Counter;
  readonly template: Template | undefined;
  readonly #wiring: Wiring;
  /** Generators without parameters, which `next` would otherwise make on every call. */
  readonly #plain: Partial<Record<IdFormat, IdGenerator<Id>>> = {};
  #buffers: Pick<Buffers, 'all' | 'existing'> = { all: () => [], existing: () => undefined };
  #sizing: Sizing | undefined;
  #baselines: Baselines | undefined;
  #ended = false;

  constructor(record: KeyRecord, wiring: Wiring) {
    this.record = record;
    this.#wiring = wiring;
    this.root = this.counter('');
    this.template = record.definition.kind === 'template' ? new Template(record.definition) : undefined;
    this.minter = this.#wire();
    if (record.retired) this.minter.halt(retiredKey(record.name));
  }

  generator(as: IdFormat, params: unknown): IdGenerator<Id> {
    if (params !== undefined) return this.minter.generator(as, params);
    this.#plain[as] ??= this.minter.generator(as, undefined);
    return this.#plain[as];
  }

  counter(scope: string): Counter {
    const parts = { cluster: this.#wiring.ledger.cluster, record: () => this.record };
    if (!scope) return new Counter(parts);

    this.#baselines ??= new Baselines(parts.cluster.geometry, this.record.name, this.record.definition);
    return new Counter(parts, { scope, root: this.root, baselines: this.#baselines });
  }

  /** Follows a newer revision, or the one that took its place after a restore. */
  update(record: KeyRecord): void {
    const old = this.record;
    if (this.#ended || record.revision < old.revision) return;
    this.record = record;
    this.#sizing = undefined;
    this.minter.halt(record.retired ? retiredKey(record.name) : undefined);
    if (record.definition.kind === 'snowflake') this.#wiring.ledger.lease.expect(record.definition.runwaySeconds);
    const missedSome = record.drops - old.drops > record.marks.length;
    for (const buffer of this.#buffers.all()) {
      buffer.resize(this.#currentSizing());
      if (record.retired || missedSome) buffer.dropAll();
    }
    for (const [scope, past] of record.marks) this.#buffers.existing(scope)?.dropUpTo(BigInt(past));
    if (record.past !== null) this.#buffers.existing('')?.dropUpTo(BigInt(record.past));
  }

  dropRevoked(): void {
    for (const buffer of this.#buffers.all()) buffer.dropUpTo(-1n);
  }

  /** Stops it for good. */
  end(error: MintError): void {
    this.#ended = true;
    this.minter.halt(error);
  }

  #currentSizing(): Sizing {
    this.#sizing ??= sizingOf(this.record.definition as CountedDefinition);
    return this.#sizing;
  }

  #wire(): Minter {
    const { ledger, context, strategies } = this.#wiring;
    const { name: key, definition, secret } = this.record;
    const runwaySeconds = (): number => this.record.definition.runwaySeconds;
    if (definition.kind === 'snowflake') {
      // The process may hold a number already, with a window sized for other keys.
      ledger.lease.expect(definition.runwaySeconds);
      return new SnowflakeMinter(key, resolveLayout(definition.layout), runwaySeconds, context, ledger.lease);
    }
    if (definition.kind === 'sequence') {
      const buffer = new Buffer(key, context, this.root, this.#currentSizing());
      this.#buffers = { all: () => [buffer], existing: () => buffer };
      return new SequenceMinter(key, buffer);
    }
    const buffers = new Buffers((scope) => {
      const counter = scope ? this.counter(scope) : this.root;
      return {
        buffer: new Buffer(key, context, counter, this.#currentSizing()),
        forget: () => counter.forget(),
      };
    });
    this.#buffers = buffers;
    const printer =
      definition.kind === 'custom'
        ? strategyPrinter(key, definition.strategy, strategies.get(definition.strategy))
        : templatePrinter(this.template as Template, aes(secret));
    const nowMs = (): number => ledger.nowMs();
    return new PrintedMinter({ key, printer, buffers, context, nodes: ledger.lease, runwaySeconds, nowMs });
  }
}
