import type { Mongoose, Schema } from 'mongoose';
import { invalid, show } from '../core/errors.js';
import { numberBatches } from './batches.js';
import { closeBypasses } from './bypasses.js';
import { guardBatches } from './early-aborts.js';
import { type AnyDocument, type AnyModel, Numbering } from './numbering.js';
import { checkOptions, formatOf, type NumberedOptions } from './options.js';
import { numberSaves } from './saves.js';
import { numberQueries } from './upserts.js';

export { MintError, type MintErrorCode } from '../core/errors.js';
export type { NumberedOptions };

/**
 * A Mongoose plugin that numbers each new document, from a key or from a gapless series.
 *
 * @example
 * issueSchema.plugin(numbered, { path: 'number', mint, key: 'issues', scope: (issue) => issue.project });
 * invoiceSchema.plugin(numbered, { path: 'number', series: invoices, scope: (invoice) => invoice.tenant });
 */
export function numbered(schema: Schema, options: NumberedOptions): void {
  const base: Mongoose = Reflect.get(schema, 'base');
  checkVersion(base);
  checkOptions(options);
  const numbering = new Numbering(options, formatOf(schema, options.path));

  waiveRequired(schema, numbering);
  refuseDiscriminator(schema, options.path);
  numberSaves(schema, numbering);
  numberBatches(schema, numbering);
  // This comes later, so that it wraps the numbering, which then finds the guard in its options.
  if (numbering.isGapless) guardBatches(schema);
  numberQueries(schema, numbering);
  closeBypasses(schema, numbering, base);
}

/** This is no peer range, because that would stop `npm install` for those who never use the plugin. */
function checkVersion({ version }: Mongoose): void {
  const [major, minor = 0] = version.split('.').map(Number);
  if (major === 9 || (major === 8 && minor >= 24)) return;
  throw invalid(`The plugin needs Mongoose 9, or 8 from 8.24 on, and this is ${version}.`);
}

/** A new document is validated before it is numbered, so `required` must let it through. */
function waiveRequired(schema: Schema, numbering: Numbering): void {
  const type = schema.path(numbering.path);
  const required = type.validators.find((validator) => validator.type === 'required');
  if (!required?.validator) return;

  const check = required.validator;
  required.validator = function (this: AnyDocument | undefined, ...args: Parameters<typeof check>) {
    return (this?.isNew === true && numbering.covers(this)) || check.apply(this, args);
  };
}

/** The base model can write a discriminator's documents, and would run none of its hooks. */
function refuseDiscriminator(schema: Schema, path: string): void {
  schema.on('init', (model: AnyModel) => {
    const { isRoot = true, value } = Reflect.get(model.schema, 'discriminatorMapping') ?? {};
    if (isRoot || Reflect.get(schema, 'discriminatorMapping')?.isRoot) return;
    throw invalid(
      `The base model could write a ${model.modelName} with no ${show(path)}. Move that path and the plugin to the ` +
        `base schema, with the option discriminator: ${show(value)}.`,
    );
  });
}
