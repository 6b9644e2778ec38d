import type { AnyObject, Schema } from 'mongoose';
import { invalid, show } from '../core/errors.js';
import { FieldError, readMap, suggest, wrong } from '../core/fields.js';
import type { IdFormat, IdSource, Params } from '../core/types/api.js';
import type { GaplessSeries } from '../gapless/api.js';

type Source = Pick<IdSource, 'take'>;

interface CommonOptions {
  /** Where the number goes. The schema must declare it as a Number, a BigInt or a String. */
  path: string;
  /** Picks the counter: text, a number, an ObjectId, a UUID, a date, a populated document, or an object of several. */
  scope?(document: AnyObject): unknown;
  /** The parameters of the pattern. */
  params?(document: AnyObject): Params;
  /** Numbers only the documents whose discriminator key has this value. */
  discriminator?: string | number;
}

interface KeyOptions extends CommonOptions {
  /** What `openMint` or `connect` gives, or a promise of it. */
  mint: Source | PromiseLike<Source>;
  key: string;
  series?: undefined;
}

interface SeriesOptions extends CommonOptions {
  /** A gapless series whose dialect is 'mongodb'. New documents must then be written in a transaction. */
  series: Pick<GaplessSeries, 'take'>;
  mint?: undefined;
  key?: undefined;
}

export type NumberedOptions = KeyOptions | SeriesOptions;

const OPTIONS = ['path', 'mint', 'key', 'series', 'scope', 'params', 'discriminator'];
const FORMATS: Record<string, IdFormat> = { Number: 'number', BigInt: 'bigint', String: 'string' };

export function checkOptions(options: NumberedOptions): void {
  const given = readMap(options ?? {}, OPTIONS);
  const hasMethod = (option: string, method: string): boolean =>
    typeof Object(given.get(option))[method] === 'function';

  if (typeof given.get('path') !== 'string') throw wrong('path', given.get('path'), 'a path of the schema');
  for (const option of ['scope', 'params'].filter((name) => given.has(name))) {
    if (typeof given.get(option) !== 'function') throw wrong(option, given.get(option), 'a function of the document');
  }

  if (given.has('series') === (given.has('mint') || given.has('key'))) {
    throw invalid('Give the plugin either mint and key, or series.');
  }
  if (!given.has('series')) {
    if (typeof options.key !== 'string') throw wrong('key', options.key, 'the name of a key');
    if (hasMethod('mint', 'take') || hasMethod('mint', 'then')) return;
    throw new FieldError(['mint'], 'give what openMint or connect gives, or a promise of it.');
  }

  if (!hasMethod('series', 'take')) throw new FieldError(['series'], 'give what gapless gives.');
  if (options.path === '_id') {
    throw new FieldError(
      ['path'],
      "a series cannot number _id. A rolled-back number goes to the next document, which the first one's next save " +
        'would then overwrite. Use another path, or a key.',
    );
  }
}

export function formatOf(schema: Schema, path: string): IdFormat {
  const type = schema.path(path);
  if (!type) {
    const advice = suggest(path, Object.keys(schema.paths)) || ' Declare it as a Number, a BigInt or a String.';
    throw new FieldError(['path'], `the schema has no ${show(path)}.${advice}`);
  }

  const format = FORMATS[type.instance];
  if (!format) {
    throw new FieldError(
      ['path'],
      `${show(path)} is of type ${type.instance}. Make it a Number, a BigInt or a String.`,
    );
  }
  if (!isMissing(type.options.default)) {
    throw new FieldError(
      ['path'],
      `${show(path)} has a default, which would pass for a number that you set. Remove it.`,
    );
  }
  return format;
}

/** A form's empty field counts as no number. */
export const isMissing = (value: unknown): boolean => value === undefined || value === null || value === '';
