// Two ways to write a schema's documents run none of its hooks: a connection's `bulkWrite`, and an update or a lean
// insert of a parent that embeds them. So the plugin adds to Mongoose itself, in ways that leave other models alone.
import type { AnyObject, Connection, Mongoose, Schema } from 'mongoose';
import { invalid, show } from '../core/errors.js';
import { numberBulkWrite } from './batches.js';
import { inSameTransaction } from './early-aborts.js';
import { before, sessionOf } from './hooks.js';
import type { AnyDocument, AnyModel, Numbering } from './numbering.js';

/** A static, because Mongoose hands those on to a schema's clones and discriminators. */
const NUMBERINGS = '$numberings';
const numberingsOf = ({ statics }: Schema): Numbering[] => (statics as AnyObject)[NUMBERINGS]?.() ?? [];

const seen = new WeakSet<object>();

function isFirstTime(target: object): boolean {
  if (seen.has(target)) return false;
  seen.add(target);
  return true;
}

export function closeBypasses(schema: Schema, numbering: Numbering, base: Mongoose): void {
  const numberings = [...numberingsOf(schema), numbering];
  schema.static(NUMBERINGS, () => numberings);

  if (isFirstTime(base)) base.plugin(refuseChildren);
  if (isFirstTime(base.Connection)) numberConnections(base.Connection.prototype);

  // A parent does not list the schemas of its embedded discriminators.
  before<AnyDocument>(schema, ['validate'], (document) => {
    if (Reflect.get(document, '$isSubdocument')) throw inSubdocument(numbering);
    return undefined;
  });
}

function refuseChildren(parent: Schema): void {
  const [numbering] = parent.childSchemas.flatMap(({ schema }) => numberingsOf(schema));
  if (numbering) throw inSubdocument(numbering);
}

function inSubdocument({ path }: Numbering): Error {
  return invalid(
    `The plugin cannot number ${show(path)} in a subdocument, as an update or a lean insert would add one with no ` +
      'number. Embed a schema without the plugin, such as new Schema(schema.obj), and set the number yourself.',
  );
}

function numberConnections(prototype: Connection): void {
  const { bulkWrite } = prototype;

  async function numberedBulkWrite(this: Connection, given: AnyObject[], options?: AnyObject): Promise<unknown> {
    // As in a model's bulkWrite, the numbers go into copies.
    const operations = Array.from(given, (operation) => ({ ...operation }));
    const byModel = new Map<AnyModel, AnyObject[]>();
    for (const operation of operations) {
      const model = typeof operation.model === 'string' ? this.models[operation.model] : operation.model;
      if (!model?.schema || numberingsOf(model.schema).length === 0) continue;
      const named = { [operation.name]: operation };
      if (!byModel.get(model)?.push(named)) byModel.set(model, [named]);
    }
    if (byModel.size === 0) return Reflect.apply(bulkWrite, this, [given, options]);

    const isGapless = [...byModel.keys()].some(({ schema }) => numberingsOf(schema).some((it) => it.isGapless));
    return inSameTransaction(isGapless ? sessionOf(this, options) : undefined, options, async (guarded) => {
      for (const [model, named] of byModel) {
        for (const numbering of numberingsOf(model.schema))
          await numberBulkWrite(numbering, model, named, guarded ?? {});
      }
      return Reflect.apply(bulkWrite, this, [operations, guarded]);
    });
  }
  Object.assign(prototype, { bulkWrite: numberedBulkWrite });
}
