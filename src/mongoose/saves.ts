// `save`, which `create` and `insertOne` call, and the save hooks of `bulkSave`.
import type { AnyObject, Schema } from 'mongoose';
import { invalid } from '../core/errors.js';
import { guardSave, unguardSave } from './early-aborts.js';
import { afterSave, around, before, writeOf } from './hooks.js';
import type { AnyDocument, AnyModel, Numbering, Write } from './numbering.js';
import { checkOverwrite } from './upserts.js';

export function numberSaves(schema: Schema, numbering: Numbering): void {
  /** `bulkSave` validates after the save hooks, so a series leaves its documents to the `bulkWrite` that follows. */
  const inBulkSave = new WeakSet<AnyDocument>();

  // Mongoose has validated the document by now, so one that is invalid spends no number.
  before<AnyDocument, AnyObject | undefined>(schema, ['save'], (document, options) => {
    numbering.noteAbort(document);
    if (!document.isNew) checkOverwrite(numbering, document);
    if (!document.isNew || inBulkSave.has(document)) return;

    const model = document.constructor as AnyModel;
    const session = document.$session() ?? writeOf(model, options).session;
    const guard = numbering.isGapless ? guardSave(document, session) : undefined;
    return numbering.number([document], { model, session, guard });
  });
  afterSave(schema, (document) => {
    unguardSave(document);
    numbering.noteRewrite(document);
  });

  if (!numbering.isGapless) return;

  around(schema, 'bulkSave', async ({ model, list, options }, call) => {
    const documents: AnyDocument[] = Array.isArray(list) ? list : [];
    await refuseUncommitted(numbering, documents, writeOf(model, options));

    for (const document of documents) inBulkSave.add(document);
    try {
      return await call(list, options);
    } finally {
      for (const document of documents) inBulkSave.delete(document);
    }
  });
}

/**
 * After a failed commit, Mongoose may still take a document for a saved one. `save` then fails, but `bulkSave` would
 * skip it in silence, and leave the caller with a number that the series gives again.
 */
async function refuseUncommitted(numbering: Numbering, documents: AnyDocument[], write: Write): Promise<void> {
  const ids = documents.filter((document) => numbering.isInDoubt(document, write)).map(({ _id }) => _id);
  if (ids.length === 0) return;

  const options = { session: write.session, readPreference: 'primary' } as const;
  const found = await write.model.collection.countDocuments({ _id: { $in: ids as never[] } }, options);
  if (found >= new Set(ids.map(String)).size) return;
  throw invalid(
    'A document of this bulkSave was never committed, or has been deleted, and Mongoose takes it for a saved one. ' +
      "Make new documents inside the transaction's callback, so that a retry makes them again.",
  );
}
