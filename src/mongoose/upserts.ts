// Updates that may insert, and replacements. Only the server learns whether they do, so a number is added in a way that
// counts only for an insert, or else the write is refused.
import type { AnyObject, Query, Schema } from 'mongoose';
import { invalid, show } from '../core/errors.js';
import { before } from './hooks.js';
import type { AnyDocument, AnyModel, Numbering } from './numbering.js';
import { isMissing } from './options.js';

type AnyQuery = Query<unknown, AnyObject>;

export function numberQueries(schema: Schema, numbering: Numbering): void {
  before<AnyQuery>(schema, ['updateOne', 'updateMany', 'findOneAndUpdate'], async (query) => {
    if (!query.getOptions().upsert) return;

    // A clone of a query that has run has that one's number, and its `mongooseOptions`, which say so.
    const marks: AnyObject = query.mongooseOptions();
    const mark = `idmint ${numbering.path}`;
    const update: AnyObject = query.getUpdate() ?? {};
    if (marks[mark]) delete update.$setOnInsert?.[numbering.path];

    const upsert = { filter: query.getFilter(), update };
    await numberUpserts(numbering, query.model as AnyModel, [upsert]);
    marks[mark] = upsert.update !== update;
    query.setUpdate(upsert.update);
  });

  before<AnyQuery>(schema, ['replaceOne', 'findOneAndReplace'], async (query) => {
    const replace = { filter: query.getFilter(), replacement: query.getUpdate(), upsert: query.getOptions().upsert };
    checkReplacement(numbering, query.model as AnyModel, replace);
  });
}

/** Each upsert has a `filter` and an `update`. One that needs a number is given another `update`. */
export async function numberUpserts(numbering: Numbering, model: AnyModel, upserts: AnyObject[]): Promise<void> {
  const { path } = numbering;
  const wanting = new Map<AnyDocument, AnyObject>();

  for (const upsert of upserts) {
    const draft = draftOf(model, upsert.filter, upsert.update);
    if (!numbering.covers(draft) || !isMissing(numbering.valueIn(draft))) continue;

    const refuse = (why: string): Error => invalid(`This upsert could insert a document with no ${show(path)}. ${why}`);
    if (numbering.isGapless) {
      throw refuse(
        'A series cannot number it, as a match would leave a gap. In the transaction, look for the document, and ' +
          'create it if it is missing.',
      );
    }
    if (Array.isArray(upsert.update)) throw refuse('A pipeline cannot be numbered. Use update operators.');
    wanting.set(draft, upsert);
  }

  await numbering.take([...wanting.keys()], { model, session: undefined }, (draft, id) => {
    const upsert = wanting.get(draft) as AnyObject;
    const update = plain(upsert.update);
    upsert.update = { ...update, $setOnInsert: { ...plain(update.$setOnInsert), [path]: id } };
  });
}

/** A new number would take the place of the one that a matching document has, and none would remove it. */
export function checkReplacement(
  numbering: Numbering,
  model: AnyModel,
  { filter, replacement, upsert }: AnyObject,
): void {
  const { path } = numbering;
  const draft = draftOf(model, undefined, replacement);
  if (!isMissing(numbering.valueIn(draft))) return;

  // Of all that the filter has, the server keeps only `_id`.
  const matched = draftOf(model, filter, undefined);
  if (path === '_id' && !(upsert && isMissing(numbering.valueIn(matched)))) return;
  if (!numbering.covers(draft) && !numbering.covers(matched)) return;

  throw unnumbered(path);
}

/** `overwrite` makes a replacement of a save. */
export function checkOverwrite(numbering: Numbering, document: AnyDocument): void {
  const { path } = numbering;
  const losesNumber = numbering.valueIn(document) === undefined && document.isModified(path);
  if (losesNumber && numbering.covers(document)) throw unnumbered(path);
}

function unnumbered(path: string): Error {
  return invalid(
    `This replacement would leave a document with no ${show(path)}. Put the document's own in it, or use an update.`,
  );
}

/** The document that an upsert would insert, as far as that can be known here. */
function draftOf(model: AnyModel, filter: unknown, update: unknown): AnyDocument {
  const fields = equalitiesOf(plain(filter));
  const unknown: string[] = [];

  for (const [name, value] of Object.entries(Array.isArray(update) ? {} : plain(update))) {
    if (name === '$set' || name === '$setOnInsert') fields.push(...Object.entries(plain(value)));
    else if (name.startsWith('$')) unknown.push(...Object.keys(plain(value)));
    else fields.push([name, value]);
  }

  const draft = new model(Object.fromEntries(fields.filter(([, value]) => value !== undefined)));
  // The server works these out, and a default must not stand in for one as the scope.
  for (const path of unknown) if (model.schema.path(path)) draft.set(path, undefined);
  return draft;
}

/** The paths and values that the server copies from a filter into the document that it inserts. */
function equalitiesOf(filter: AnyObject): [path: string, value: unknown][] {
  return Object.entries(filter).flatMap(([name, value]): [string, unknown][] => {
    const isConjunction = name === '$and' || (name === '$or' && value?.length === 1);
    if (isConjunction && Array.isArray(value)) return value.flatMap((part) => equalitiesOf(plain(part)));
    if (name.startsWith('$') || value instanceof RegExp) return [];

    const hasOperator = Object.keys(plain(value)).some((key) => key.startsWith('$'));
    if (!hasOperator) return [[name, value]];
    if ('$eq' in value) return [[name, value.$eq]];
    const choices = value.$in ?? value.$all;
    return Array.isArray(choices) && choices.length === 1 ? [[name, choices[0]]] : [];
  });
}

/** Mongoose takes a document wherever it takes an object. */
export function plain(value: unknown): AnyObject {
  const object: AnyObject = typeof value === 'object' && value !== null ? value : {};
  return typeof object.toObject === 'function' ? object.toObject({ transform: false, depopulate: true }) : object;
}
