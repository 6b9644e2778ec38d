// A transaction can end after a document has its gapless number and before it is written, as when a hook is slow and
// something beside it fails. The write would then commit by itself, with a number that the series gives again.
import type { ClientSession, Schema } from 'mongoose';
import { guardOf } from '../gapless/mongodb-guard.js';
import { around, writeOf } from './hooks.js';
import type { AnyDocument } from './numbering.js';

export function guardBatches(schema: Schema): void {
  for (const name of ['insertMany', 'bulkWrite'] as const) {
    around(schema, name, async ({ model, list, options }, call) => {
      const { session } = writeOf(model, options);
      if (!session?.inTransaction()) return call(list, options);

      const { comment, requireOpen } = guardOf(session, options?.comment);
      return call(list, { ...options, comment }).catch((error: unknown) => {
        requireOpen();
        throw error;
      });
    });
  }
}

/** `save` passes on no comment. Its last step before it calls the driver is to ask the document for its session. */
export function guardSave(document: AnyDocument, session: ClientSession | undefined): void {
  if (!session?.inTransaction()) return;

  const { requireOpen } = guardOf(session);
  const { $session } = document;
  document.$session = (...given: [ClientSession?]) => {
    requireOpen();
    return $session.apply(document, given);
  };
}

export function unguardSave(document: AnyDocument): void {
  Reflect.deleteProperty(document, '$session');
}
