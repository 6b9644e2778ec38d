import type { ClientSession, Document } from 'mongodb';
import type { Attempt } from './connection.js';

/** What to do to one document. Those that get the very same `update` share a statement, which is far quicker. */
export interface Change {
  /** It gets `updatedAt` by the server's clock. */
  insert?: Document;
  /** It creates the document if there is none. */
  update?: Document;
  remove?: boolean;
}

/** The server refused a statement, and has aborted the transaction. */
export class Refusal extends Error {
  readonly code: number;

  constructor({ code, errmsg }: Document) {
    super(errmsg);
    this.code = code;
  }
}

/** Gives the number of documents that the command matched or created. */
export async function write(attempt: Attempt, session: ClientSession, command: Document): Promise<number> {
  const { n, writeErrors } = await attempt.command(command, session);
  if (writeErrors) throw new Refusal(writeErrors[0]);
  return Number(n);
}

/** Makes the changes, by `_id`, with one command for each kind. */
export async function apply(
  attempt: Attempt,
  session: ClientSession,
  collection: string,
  changes: Map<string, Change>,
): Promise<void> {
  const inserted: Document[] = [];
  const updated = new Map<Document, string[]>();
  const removed: string[] = [];
  let expected = 0;
  for (const [_id, { insert, update, remove }] of changes) {
    if (insert) inserted.push({ _id, ...insert });
    if (update && !updated.get(update)?.push(_id)) updated.set(update, [_id]);
    if (remove) removed.push(_id);
    if (insert || update || remove) expected++;
  }

  const commands: Document[] = [];
  if (inserted.length > 0) {
    const updatedAt = await attempt.now();
    commands.push({ insert: collection, documents: inserted.map((document) => ({ ...document, updatedAt })) });
  }
  if (updated.size > 0) {
    const updates = [...updated].map(([u, ids]) =>
      ids.length === 1 ? { q: { _id: ids[0] }, u, upsert: true } : { q: { _id: { $in: ids } }, u, multi: true },
    );
    commands.push({ update: collection, updates });
  }
  if (removed.length > 0) commands.push({ delete: collection, deletes: [{ q: { _id: { $in: removed } }, limit: 0 }] });

  let written = 0;
  for (const command of commands) written += await write(attempt, session, command);
  if (written !== expected) throw new Error(`The server wrote ${written} documents in place of ${expected}.`);
}
