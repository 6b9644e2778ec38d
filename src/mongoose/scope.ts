import { FieldError, isLiteralMap, wrong } from '../core/fields.js';

/**
 * The scope that stands for a value of a document. Counters are stored under it, and `idmint import` derives it from
 * another plugin's references, so it must never change.
 *
 * An object of several fields gives their values in the order of their names, so that the order in which they are
 * written does not matter. An array is refused, as there it would.
 */
export function scopeOf(value: unknown): string {
  if (value === undefined || value === null) {
    throw new FieldError(['scope'], `the document's is ${value}, so no counter can be picked.`);
  }
  if (['string', 'number', 'bigint', 'boolean'].includes(typeof value)) return String(value);
  if (value instanceof Date && !Number.isNaN(value.getTime())) return value.toISOString();

  const { toHexString, _id } = value as { toHexString?: unknown; _id?: unknown };
  if (typeof toHexString === 'function') return toHexString.call(value);
  if (_id !== undefined && _id !== value) return scopeOf(_id);

  const names = isLiteralMap(value) ? Object.keys(value).sort() : [];
  const [first, ...others] = names.map((name) => scopeOf(Reflect.get(value, name)));
  if (first !== undefined) return others.length === 0 ? first : JSON.stringify([first, ...others]);
  throw wrong('scope', value, 'text, a number, an ObjectId, a UUID, a date, a document or an object of those');
}
