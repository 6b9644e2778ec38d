// `insertMany` and `bulkWrite`. Mongoose validates after their hooks, but an invalid document must spend no number, and
// a validation hook may set the scope. So the plugin validates first. No document's hooks run twice for that.
//
// It works on a copy of the caller's list. A retried transaction passes that list again, and a rolled-back number that
// was left in it would look like one that the caller set.
import type { AnyObject, Schema } from 'mongoose';
import { invalid } from '../core/errors.js';
import { around, before, writeOf } from './hooks.js';
import type { AnyDocument, AnyModel, Numbering, Write } from './numbering.js';
import { isMissing } from './options.js';
import { checkReplacement, numberUpserts, plain } from './upserts.js';

/** Mongoose's own default, which bounds the queries of asynchronous validators. */
const VALIDATIONS_AT_ONCE = 1000;

/** As in Mongoose's own `insertMany`, this spares each validation a pause. */
const NO_PAUSE: AnyObject = { _skipParallelValidateCheck: true };

/** The options of each `insertMany` under way, by its copy of the list. Mongoose 9 does not pass them to hooks. */
const insertOptions = new WeakMap<object, AnyObject>();

const isValid = (): Promise<void> => Promise.resolve();
const isObject = (value: unknown): value is AnyObject => typeof value === 'object' && value !== null;

export function numberBatches(schema: Schema, numbering: Numbering): void {
  around(schema, 'insertMany', async ({ list: given, options }, call) => {
    const list: unknown[] = Array.isArray(given) ? [...given] : [given];
    insertOptions.set(list, options ?? {});
    try {
      return await call(list, options);
    } finally {
      for (const item of list) {
        if (isObject(item)) delete item.$validate;
        numbering.noteRewrite(item as AnyDocument);
      }
    }
  });
  before<AnyModel, unknown[]>(schema, ['insertMany'], (model, list) => numberInsertMany(numbering, model, list));

  around(schema, 'bulkWrite', ({ list, options }, call) => {
    if (!Array.isArray(list)) return call(list, options);
    const inserted = list.map((operation) => operation?.insertOne?.document);
    return call(list.map(copyOperation), options).finally(() => {
      for (const document of inserted) numbering.noteRewrite(document);
    });
  });
  before<AnyModel, AnyObject[]>(schema, ['bulkWrite'], (model, operations, options) =>
    numberBulkWrite(numbering, model, operations, options ?? {}),
  );
}

async function numberInsertMany(numbering: Numbering, model: AnyModel, list: unknown[]): Promise<void> {
  const options = insertOptions.get(list);
  if (!options) {
    throw invalid(
      'The plugin cannot see the options of this insertMany. Add it after any static named insertMany, and before ' +
        'any hook that replaces the list.',
    );
  }
  const write = writeOf(model, options);
  if (options.lean) return numberLean(numbering, write, list);

  // Mongoose makes a document of a missing item too, and refuses any other that is no object.
  const documents: AnyDocument[] = [];
  for (const [i, item] of list.entries()) {
    if (typeof item !== 'object' && item !== undefined) continue;
    const document = item instanceof model ? item : new model(item);
    documents.push(document);
    list[i] = document;
  }

  const errors = await validate(documents, write, options);
  const valid = documents.filter((document) => !errors.has(document));
  await numbering.number(valid, write);

  // Mongoose is about to validate each again, and gets the same outcome. The wrapper removes these afterwards.
  for (const document of valid) Reflect.set(document, '$validate', isValid);
  for (const [document, error] of errors) Reflect.set(document, '$validate', () => Promise.reject(error));
}

/** With `lean`, Mongoose writes each item as it is. */
async function numberLean(numbering: Numbering, write: Write, list: unknown[]): Promise<void> {
  const { names } = numbering;
  const documents: AnyDocument[] = [];
  const copies: AnyObject[] = [];

  for (const [i, item] of list.entries()) {
    if (item instanceof write.model) documents.push(item);
    else if (isObject(item) && numbering.covers(item, write.model)) {
      if (!isMissing(names.reduce((part, name) => part?.[name], item))) continue;
      const copy = { ...plain(item) };
      copies.push(copy);
      list[i] = copy;
    }
  }

  await numbering.number(documents, write);
  await numbering.take(copies, write, (copy, id) => setIn(copy, names, id));
}

/** Copies each object on the way, as it may be the caller's. */
function setIn(object: AnyObject, [name = '', ...below]: string[], value: unknown): AnyObject {
  object[name] = below.length === 0 ? value : setIn({ ...object[name] }, below, value);
  return object;
}

/** Mongoose and the plugin both write into what an operation holds under its name, such as `insertOne`. */
function copyOperation(operation: unknown): unknown {
  if (!isObject(operation)) return operation;
  return Object.fromEntries(Object.entries(operation).map(([name, it]) => [name, isObject(it) ? { ...it } : it]));
}

export async function numberBulkWrite(
  numbering: Numbering,
  model: AnyModel,
  operations: AnyObject[],
  options: AnyObject,
): Promise<void> {
  const write = writeOf(model, options);
  const named = (...names: string[]): AnyObject[] =>
    operations.flatMap((operation) => names.map((name) => operation?.[name]).filter(isObject));

  for (const { filter, replacement, upsert } of named('replaceOne')) {
    checkReplacement(numbering, model, { filter, replacement, upsert });
  }
  const upserts = named('updateOne', 'updateMany').filter(({ upsert }) => upsert);
  await numberUpserts(numbering, model, upserts);

  await numberInserts(numbering, write, named('insertOne'), options);
}

/**
 * Mongoose makes a new document of whatever an insert holds, which runs its setters. So a plain object stays one, and
 * a draft of it is validated. An invalid insert is left as it is, for Mongoose to report.
 */
async function numberInserts(
  numbering: Numbering,
  write: Write,
  inserts: AnyObject[],
  options: AnyObject,
): Promise<void> {
  const { model } = write;
  const insertOf = new Map<AnyDocument, AnyObject>();
  for (const insert of inserts) {
    const isDraft = !(insert.document instanceof model);
    const document: AnyDocument & AnyObject = isDraft ? new model(insert.document) : insert.document;
    if (isDraft) document.initializeTimestamps?.();
    insertOf.set(document, insert);
  }

  const all = [...insertOf.keys()];
  const unchecked = options.skipValidation ? [] : all.filter((document) => !insertOf.get(document)?.skipValidation);
  const errors = await validate(unchecked, write, options);
  const valid = all.filter((document) => !errors.has(document));

  await numbering.number(valid, write, (document, id) => {
    const insert = insertOf.get(document) as AnyObject;
    if (insert.document === document) insert.skipValidation = true;
    else insert.document = setIn({ ...plain(insert.document) }, numbering.names, id);
  });
}

/** Gives the error of each invalid document. In an ordered write it throws the first, as Mongoose would. */
async function validate(
  documents: AnyDocument[],
  { session }: Write,
  options: AnyObject,
): Promise<Map<AnyDocument, unknown>> {
  const errors = new Map<AnyDocument, unknown>();
  const atOnce = options.limit || VALIDATIONS_AT_ONCE;

  function check(document: AnyDocument & AnyObject): Promise<unknown> {
    if (session) document.$session(session);
    const validating: Promise<void> = document.$validate(NO_PAUSE);
    return (options.ordered ?? true) ? validating : validating.catch((error) => errors.set(document, error));
  }

  for (let from = 0; from < documents.length; from += atOnce) {
    await Promise.all(documents.slice(from, from + atOnce).map(check));
  }
  return errors;
}
