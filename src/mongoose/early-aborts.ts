// A transaction can end after a document has its gapless number and before it is written, as when a hook or the pool is
// slow and something beside it fails. The write would then commit by itself, with a number that the series gives again.
import type { AnyObject, ClientSession, Schema } from 'mongoose';
import { invalid } from '../core/errors.js';
import { type Guard, guardIn, guardOf } from '../gapless/mongodb-guard.js';
import { around, writeOf } from './hooks.js';
import type { AnyDocument } from './numbering.js';

type Send = (options: AnyObject | undefined) => Promise<unknown>;

/** Lets a write run only in the transaction that the session has now, if it has one. Two series share a guard. */
export function inSameTransaction(
  session: ClientSession | undefined,
  options: AnyObject | undefined,
  send: Send,
): Promise<unknown> {
  if (!session?.inTransaction() || guardIn(options)) return send(options);
  return sendGuarded(guardOf(session, options?.comment), options, send);
}

function sendGuarded({ comment, requireOpen }: Guard, options: AnyObject | undefined, send: Send): Promise<unknown> {
  return send({ ...options, comment }).catch((error: unknown) => {
    requireOpen();
    throw error;
  });
}

export function guardBatches(schema: Schema): void {
  for (const name of ['insertMany', 'bulkWrite'] as const) {
    around(schema, name, ({ model, list, options }, call) =>
      inSameTransaction(writeOf(model, options).session, options, (guarded) => call(list, guarded)),
    );
  }
}

const saveGuards = new WeakMap<AnyDocument, Guard>();

/**
 * `save` passes on no comment. So until it ends, the document has a collection of its own that adds one. A second series
 * keeps the guard of the first, whose transaction may have ended since.
 */
export function guardSave(document: AnyDocument, session: ClientSession | undefined): Guard | undefined {
  if (saveGuards.has(document) || !session?.inTransaction()) return saveGuards.get(document);

  const slot = collectionSlot(document);
  const collection = Reflect.get(document, slot);
  const guard = guardOf(session);
  const insertOne = (fields: AnyObject, options: AnyObject): Promise<unknown> =>
    sendGuarded(guard, options, (guarded) => collection.insertOne(fields, guarded));
  Reflect.set(document, slot, Object.create(collection, { insertOne: { value: insertOne } }));
  saveGuards.set(document, guard);
  return guard;
}

export function unguardSave(document: AnyDocument): void {
  if (saveGuards.delete(document)) Reflect.deleteProperty(document, collectionSlot(document));
}

/** The symbol under which `save` finds the model's collection. Mongoose does not export it. */
function collectionSlot(object: object): symbol {
  const prototype: object | null = Object.getPrototypeOf(object);
  if (!prototype) throw invalid('This version of Mongoose could save a gapless number outside its transaction.');

  const symbols = Object.getOwnPropertySymbols(prototype);
  return symbols.find(({ description }) => description === 'mongoose#Model#collection') ?? collectionSlot(prototype);
}
