// `save`, which `create` and `insertOne` call, and the save hooks of `bulkSave`.
import type { AnyObject, Schema } from 'mongoose';
import { invalid, show } from '../core/errors.js';
import { guardSave, unguardSave } from './early-aborts.js';
import { afterSave, around, before, writeOf } from './hooks.js';
import type { AnyDocument, AnyModel, Numbering } from './numbering.js';
import { isMissing } from './options.js';

const isSubdocument = (document: AnyDocument): boolean => Reflect.get(document, '$isSubdocument') === true;

export function numberSaves(schema: Schema, numbering: Numbering): void {
  /** `bulkSave` validates after the save hooks, so a series leaves its documents to the `bulkWrite` that follows. */
  const inBulkSave = new WeakSet<AnyDocument>();

  // Mongoose has validated the document by now, so one that is invalid spends no number.
  before<AnyDocument, AnyObject | undefined>(schema, ['save'], (document, options) => {
    if (isSubdocument(document)) return numberSubdocument(document, numbering);
    if (!document.isNew || inBulkSave.has(document)) return;

    const model = document.constructor as AnyModel;
    const session = document.$session() ?? writeOf(model, options).session;
    if (numbering.isGapless) guardSave(document, session);
    return numbering.number([document], { model, session });
  });

  // This is the only hook of a subdocument that its parent's `insertMany` and `bulkWrite` run.
  before<AnyDocument>(schema, ['validate'], (document) =>
    isSubdocument(document) ? numberSubdocument(document, numbering) : undefined,
  );

  if (!numbering.isGapless) return;

  afterSave(schema, (document) => {
    unguardSave(document);
    numbering.noteRewrite(document);
  });
  around(schema, 'bulkSave', async ({ list, options }, call) => {
    const documents: AnyDocument[] = Array.isArray(list) ? list : [];
    for (const document of documents) inBulkSave.add(document);
    try {
      return await call(list, options);
    } finally {
      for (const document of documents) inBulkSave.delete(document);
    }
  });
}

function numberSubdocument(document: AnyDocument, numbering: Numbering): Promise<void> | undefined {
  if (!document.isNew || !numbering.covers(document)) return;
  if (!numbering.isGapless) {
    return numbering.number([document], { model: document.constructor as AnyModel, session: undefined });
  }

  if (!isMissing(numbering.valueIn(document))) return;
  throw invalid(
    `A series cannot number ${show(numbering.path)} in a subdocument, as Mongoose does not show when a retry writes ` +
      'that again. Set it with series.next({ db, session }) inside the transaction, or use a key.',
  );
}
