import { SERVER_FLAGS } from '../core/commands.js';
import { MintError } from '../core/errors.js';
import { larger } from '../core/fields.js';
import { has } from '../core/keys/kinds.js';
import { retiredKey } from '../core/keys/names.js';
import { printingOf } from '../core/keys/printing.js';
import { CounterBuffer } from '../minting/buffer.js';
import type { Context } from '../minting/context.js';
import { Freshness } from '../minting/freshness.js';
import { SequenceMinter } from '../minting/sequence.js';
import { sizingOf } from '../minting/sizing.js';
import { WiredKey } from '../minting/wired-key.js';
import { FetchedMinter } from './fetched.js';
import { Latest } from './latest.js';
import type { KeyNews } from './news.js';
import { bufferSource, rangeSource } from './ranges.js';
import type { Servers } from './servers.js';
import { Stock } from './stock.js';

/** A key that a client uses: its minter, wired to the servers and kept in step with what they say of it. */
export class RemoteKey extends WiredKey {
  readonly minter: SequenceMinter | FetchedMinter;
  /** Set while the servers have another key under its name, whose IDs `definition` does not describe. */
  clash: MintError | undefined;
  protected readonly held: CounterBuffer | Stock | undefined;
  readonly #state = new Latest();
  #past = -1n;

  /** `check` asks the servers for news of it. */
  constructor(name: string, news: KeyNews, servers: Servers, context: Context, check: () => Promise<unknown>) {
    const { definition } = news;
    super(name, definition, context, context.background ? undefined : new Freshness(context, check));

    // A client gives nothing back, so to hold ranges of a scoped key would leave a gap in every scope.
    if (has(definition, 'ranges') && !definition.strict && !definition.scoped) {
      const sizing = sizingOf(definition);
      const isEmpty = (): boolean => (this.held as CounterBuffer).counts().held === 0;
      this.held = context.background
        ? new CounterBuffer(name, context, bufferSource(servers, name, context, isEmpty), sizing)
        : new Stock(name, rangeSource(servers, name), sizing);
    }
    const parts = { key: name, definition, template: this.template, servers, context };
    this.minter =
      this.held instanceof CounterBuffer
        ? new SequenceMinter(name, this.held)
        : new FetchedMinter({ ...parts, stock: this.held });
    this.follow(news);
  }

  follow({ definition, retired, past, dropToken }: KeyNews): void {
    const heard = this.#state.hear(`${dropToken} ${retired}`, this.context.host.monotonicMs());
    if (heard !== 'stale') {
      this.clash = printingOf(definition) === printingOf(this.definition) ? undefined : madeAgain(this.name);
      this.stop(this.clash ?? (retired ? retiredKey(this.name, SERVER_FLAGS) : undefined));
      if (has(definition, 'ranges')) this.held?.resize(sizingOf(definition));
    }
    if (heard === 'changed') this.dropAll();
    if (past > this.#past) this.held?.dropUpTo(past);
    this.#past = larger(this.#past, past);
  }

  /** The key needs a newer version, of the server or of this client. */
  refuse(error: MintError): void {
    this.stop(error);
    this.dropAll();
  }

  dropAll(): void {
    this.held?.dropAll();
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
