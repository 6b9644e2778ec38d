import { SERVER_FLAGS } from '../core/commands.js';
import { MintError } from '../core/errors.js';
import type { Definition } from '../core/keys/definition.js';
import { givesRanges, isPlainSequence, mustRise, nodesOf } from '../core/keys/holding.js';
import { has } from '../core/keys/kinds.js';
import { retiredKey } from '../core/keys/names.js';
import { printingOf } from '../core/keys/printing.js';
import { keyIdIn } from '../core/protocol.js';
import { CounterBuffers, type CounterCall, type CounterSource } from '../minting/buffers.js';
import { Freshness } from '../minting/freshness.js';
import { minterOf } from '../minting/minter-of.js';
import { sizingOf } from '../minting/sizing.js';
import { type KeyMinter, WiredKey } from '../minting/wired-key.js';
import { FetchedMinter } from './fetched.js';
import type { RemoteLease } from './lease.js';
import { LocalFirstMinter } from './local-first.js';
import type { KeyNews } from './news.js';
import type { ClientParts } from './parts.js';
import { bufferSource, type RemoteCounter, rangeSource } from './ranges.js';
import { textsOf } from './requests.js';
import { Setback } from './setback.js';
import { Stock } from './stock.js';
import { Terms } from './terms.js';

/** A key that a client uses: its minter, wired to the servers and kept in step with what they say of it. */
export class RemoteKey extends WiredKey {
  readonly minter: KeyMinter;
  /** Set while the servers have another key under its name, whose IDs `definition` does not describe. */
  clash: MintError | undefined;
  protected readonly held: CounterBuffers | Stock | undefined;
  readonly #parts: ClientParts;
  readonly #check: () => Promise<unknown>;
  readonly #terms: Terms;
  readonly #setback: Setback;
  /** Set if it is minted here, and prints a node number. */
  readonly #lease: RemoteLease | undefined;
  /** Whether the latest news of it allows minting here. */
  #mayMint = false;
  #sizing = '';
  #past = -1n;
  /** Of the key that the latest news described. */
  #keyId = '';

  /** `check` asks the servers for news of it. */
  constructor(name: string, news: KeyNews, parts: ClientParts, check: () => Promise<unknown>) {
    const { definition } = news;
    const { context, leases, clock } = parts;
    super(name, definition, context, context.background ? undefined : new Freshness(context, check));
    this.#parts = parts;
    this.#check = check;
    this.#terms = new Terms(context.host, () => this.held?.dropRevoked());
    this.#setback = new Setback(context.host);

    const { template } = this;
    const isPlain = isPlainSequence(definition);
    const fetched = (stock?: Stock): KeyMinter =>
      new FetchedMinter({ ...parts, key: name, definition, template, stock });

    if (context.background && (has(definition, 'layout') || givesRanges(definition))) {
      const sourceOf = (counter: string, call?: CounterCall): CounterSource => this.#sourceOf(counter, call);
      const buffers = has(definition, 'counter')
        ? new CounterBuffers(name, context, sourceOf, sizingOf(definition))
        : undefined;
      const nodeCount = nodesOf(definition);
      const nodes = leases.of(nodeCount);
      const time = { nodes, nowMs: () => clock.nowMs(), runwaySeconds: () => definition.runwaySeconds };
      const local = minterOf({ key: name, definition, template, buffers, context, ...time });

      this.held = buffers;
      this.#lease = nodeCount > 0 ? nodes : undefined;
      const isOffered = (): boolean => this.#mayMint && nodes.isOffered && clock.isKnown && !this.#setback.isOn;
      this.minter = isPlain ? local : new LocalFirstMinter({ local, fetched: fetched(), isOffered, context });
    } else {
      const hasStock = isPlain && has(definition, 'counter');
      this.held = hasStock ? new Stock(name, rangeSource(parts, this.#counter('')), sizingOf(definition)) : undefined;
      this.minter = fetched(this.held);
    }
    this.follow(news);
  }

  follow({ definition, retired, past, term }: KeyNews): void {
    // It stays ruled out, also in the ranges of a server that lags.
    if (past > this.#past) {
      this.#past = past;
      (this.held instanceof Stock ? this.held : this.held?.existing(''))?.dropUpTo(past);
    }
    if (!this.#terms.hear(term)) return;

    this.#keyId = keyIdIn(term);
    this.clash = printingOf(definition) === printingOf(this.definition) ? undefined : madeAgain(this.name);
    const error = this.clash ?? (retired ? retiredKey(this.name, SERVER_FLAGS) : undefined);
    this.#halt(error);
    this.#resize(definition);

    // A client gives nothing back, so it holds a counter for each scope or period only where the step accepts gaps.
    this.#mayMint = !has(definition, 'counter') || definition.step > 1;
    this.#setback.endIfDue();
    if (error) this.#lease?.removeKey(this.name);
    else this.#lease?.addKey(this.name, definition.runwaySeconds);
  }

  /** The key needs a newer version, of the server or of this client. */
  refuse(error: MintError): void {
    this.#halt(error);
    this.disown();
  }

  /** The store has lost the key, or its changes are hidden from this token. The next request brings the error. */
  disown(): void {
    this.#mayMint = false;
    this.#lease?.removeKey(this.name);
    this.dropAll();
  }

  dropAll(): void {
    this.#terms.endAll();
  }

  /** Each poll reports the key's state, and a change of it has to visit every buffer. */
  #halt(error: MintError | undefined): void {
    if (error || this.isStopped) this.stop(error);
  }

  #resize(definition: Definition): void {
    const text = JSON.stringify(definition);
    if (text === this.#sizing || !has(definition, 'counter')) return;
    this.#sizing = text;
    this.held?.resize(sizingOf(definition));
  }

  /** A key that was made again may have another pattern, and its counters start again. */
  async #requireSameKey(term: string): Promise<void> {
    if (keyIdIn(term) !== this.#keyId) await this.#check();
    if (keyIdIn(term) === this.#keyId) return;
    throw new MintError('STORE_UNAVAILABLE', `The servers have two different keys under the name "${this.name}".`);
  }

  #sourceOf(counter: string, call: CounterCall | undefined): CounterSource {
    const isEmpty = (): boolean => !(this.held as CounterBuffers).existing(counter)?.counts().held;
    return bufferSource(this.#parts, this.#counter(counter, call), isEmpty);
  }

  /** A sequence's counter is named by its scope. A template's is picked by the call that first needed it. */
  #counter(name: string, call?: CounterCall): RemoteCounter {
    const { definition } = this;
    const at = call && new Date(call.atMs).toISOString();
    const pick = call ? { ...textsOf(call.params, call.scope), at } : { scope: name || undefined };
    return {
      name,
      pick: { key: this.name, ...pick },
      rising: mustRise(definition),
      past: name === '' ? this.#past : -1n,
      terms: this.#terms,
      requireSameKey: (term) => this.#requireSameKey(term),
      setback: isPlainSequence(definition) ? undefined : this.#setback,
    };
  }
}

/** A server that never used the earlier key cannot know what this client was given of it. */
function madeAgain(name: string): MintError {
  return new MintError(
    'KEY_CONFLICT',
    `Key "${name}" was lost and made again, and the servers have the one that this client did not use. The two differ ` +
      'in their format, so no margin keeps their IDs apart. Use a new key whose IDs cannot look like those of either, ' +
      'such as a template with another prefix.',
  );
}
