import { isDeepStrictEqual } from 'node:util';
import type { AnyObject, ClientSession, Document, Model } from 'mongoose';
import { hasCode, MintError, show } from '../core/errors.js';
import type { CounterOptions, Id, IdFormat } from '../core/types/api.js';
import type { Guard } from '../gapless/mongodb-guard.js';
import { type Debt, owe } from './gaps.js';
import { isMissing, type NumberedOptions } from './options.js';
import { scopeOf } from './scope.js';

export type AnyDocument = Document<unknown>;
export type AnyModel = Model<AnyObject>;

/** The write that needs numbers. */
export interface Write {
  model: AnyModel;
  session: ClientSession | undefined;
  guard?: Guard;
}

/** A number that the plugin gave to a document. It may outlive the write that it was meant for. */
interface Given {
  value: unknown;
  /** The scope and parameters that it was taken with. */
  picked: string;
  /** The document's `_id` at the time. */
  id: unknown;
  transaction: Transaction | undefined;
  debt: Debt | undefined;
}

/** The driver makes another for each transaction of a session. */
interface Transaction {
  state?: string;
}

/** Mongoose's own record of a document. `$clone` copies it, so a clone's number does not pass for the caller's. */
const stateOf = (document: AnyObject): Record<string, Given | undefined> => document?.$__ ?? {};
const idOf = (document: AnyObject): unknown => document._doc._id;
const textOf = (pick: CounterOptions): string => (pick.params ? JSON.stringify(pick) : `${pick.scope ?? ''}`);

/** Takes the numbers of one path. */
export class Numbering {
  readonly path: string;
  /** The parts of the path. */
  readonly names: string[];
  readonly isGapless: boolean;
  readonly #options: NumberedOptions;
  readonly #as: IdFormat;
  /** Its place in each document's `stateOf`. */
  readonly #given: string;

  constructor(options: NumberedOptions, as: IdFormat) {
    this.path = options.path;
    this.names = options.path.split('.');
    this.isGapless = options.series !== undefined;
    this.#options = options;
    this.#as = as;
    this.#given = `idmint ${options.path}`;
  }

  /** Whether it is for documents of this kind. */
  covers(document: AnyObject, model: AnyModel = document.constructor as AnyModel): boolean {
    const { discriminator } = this.#options;
    return discriminator === undefined || document[model.schema.get('discriminatorKey') ?? '__t'] === discriminator;
  }

  /** The value with no getters applied. Mongoose's own search is slow, and only a nested path needs it. */
  valueIn(document: AnyObject): unknown {
    return this.names.length === 1 ? document._doc[this.path] : document.$__getValue(this.path);
  }

  /** Numbers those of the documents that need it, all of which are about to be inserted. */
  async number(
    documents: AnyDocument[],
    write: Write,
    onNumber?: (document: AnyDocument, id: Id) => void,
  ): Promise<void> {
    const transaction = this.#transactionOf(write);
    const wanting: AnyDocument[] = [];
    for (const document of documents) {
      if (this.#needsNumber(document, transaction)) wanting.push(document);
      else this.#noteRetry(document, write);
    }

    await this.take(wanting, write, (document, id, picked, debt) => {
      // Mongoose takes a document whose insert was rolled back for a saved one, and would guard an immutable path.
      if (!document.isNew) document.isNew = true;
      document.set(this.path, id);
      const value = this.valueIn(document);
      stateOf(document)[this.#given] = { value, picked, id: idOf(document), transaction, debt };
      onNumber?.(document, id);
    });
  }

  /** Call it after the caller's hooks, which may have rewritten the number. That does not make it the caller's own. */
  noteRewrite(document: AnyDocument): void {
    const given = stateOf(document)[this.#given];
    if (given) given.value = this.valueIn(document);
  }

  /** Mongoose undoes an insert only in `connection.transaction()`, and only if the save was given the session. */
  noteAbort(document: AnyDocument): void {
    if (stateOf(document)[this.#given]?.transaction?.state === 'TRANSACTION_ABORTED') document.isNew = true;
  }

  /** Whether only the server can tell that the document was saved. The driver calls a failed commit committed. */
  isInDoubt(document: AnyDocument, write: Write): boolean {
    this.noteAbort(document);
    const given = stateOf(document)[this.#given];
    return given !== undefined && !document.isNew && given.transaction !== this.#transactionOf(write);
  }

  /** Takes a number for each document, with one call for each counter, and in the documents' order within it. */
  async take<T extends AnyObject>(
    documents: T[],
    { model, session, guard }: Write,
    give: (document: T, id: Id, picked: string, debt: Debt | undefined) => void,
  ): Promise<void> {
    const groups = new Map<string, { pick: CounterOptions; members: T[] }>();
    for (const document of documents) {
      const pick = this.#pick(document);
      const picked = textOf(pick);
      if (!groups.get(picked)?.members.push(document)) groups.set(picked, { pick, members: [document] });
    }

    const { series, mint, key } = this.#options;
    const calls = Array.from(groups, ([picked, { pick, members }]) => async () => {
      // A write that is left over from one transaction must not spend the numbers of the next.
      guard?.requireOpen();
      const options = { ...pick, as: this.#as };
      const taking = series
        ? series.take({ db: model.db.db, session }, members.length, options)
        : (await mint).take(key, members.length, options);
      const ids = await taking.catch((error: unknown) => this.#explain(error));
      for (const [i, document] of members.entries()) {
        give(document, ids[i] as Id, picked, series && session && guard && owe(session, guard));
      }
    });

    // A mint's calls share commits. A transaction has one command at a time, and must get none after a failure.
    if (series) for (const call of calls) await call();
    else await Promise.all(calls.map((call) => call()));
  }

  /**
   * A number that the caller set stays, but not one that was loaded under another `_id`, as that makes a copy. One of
   * ours stays only for its own document and counter, and if it is gapless only in its own transaction: after a
   * rollback, the series gives it to someone else.
   */
  #needsNumber(document: AnyDocument, transaction: Transaction | undefined): boolean {
    if (!this.covers(document)) return false;
    const value = this.valueIn(document);
    if (isMissing(value)) return true;

    const given = stateOf(document)[this.#given];
    if (!given || given.value !== value) {
      if (given) stateOf(document)[this.#given] = undefined;
      return document.isInit(this.path) && document.isModified('_id');
    }
    return (
      given.transaction !== transaction ||
      !isDeepStrictEqual(given.id, idOf(document)) ||
      given.picked !== textOf(this.#pick(document))
    );
  }

  /** A document keeps its number after a failed write, so this write can still store it. */
  #noteRetry(document: AnyDocument, { guard }: Write): void {
    const debt = stateOf(document)[this.#given]?.debt;
    if (guard && debt && !debt.guard.isSent) debt.guard = guard;
  }

  /** The caller passed no `as`. The path's type stands for it. */
  #explain(error: unknown): never {
    const isText = hasCode(error, 'INVALID_ARGUMENT') && error.message.startsWith('as: ');
    if (!isText && !hasCode(error, 'NOT_SAFE_INTEGER')) throw error;

    const advice = isText ? 'are text. Declare it as a String' : 'pass 2^53 - 1. Declare it as a BigInt or a String';
    throw new MintError(error.code, `The numbers for the path ${show(this.path)} ${advice}.`, { cause: error });
  }

  #transactionOf({ session }: Write): Transaction | undefined {
    return this.isGapless && session?.inTransaction() ? (Reflect.get(session, 'transaction') ?? {}) : undefined;
  }

  #pick(document: AnyObject): CounterOptions {
    const { scope, params } = this.#options;
    return { scope: scope && scopeOf(scope(document)), params: params?.(document) };
  }
}
