// How the plugin gets between a caller and Mongoose.
import type { AnyObject, ClientSession, Connection, Schema } from 'mongoose';
import { guardIn } from '../gapless/mongodb-guard.js';
import type { AnyDocument, AnyModel, Write } from './numbering.js';

/** Mongoose runs a hook with this mark even under `middleware: false`. */
const BUILT_IN = Symbol.for('mongoose:built-in-middleware');

type Method = (list: unknown, options?: AnyObject) => Promise<unknown>;

/** Adds a hook, which is given its `this` and the first two arguments of the call. */
export function before<This, First = unknown>(
  schema: Schema,
  names: string[],
  hook: (self: This, first: First, second: AnyObject | undefined) => Promise<void> | undefined,
): void {
  // Mongoose 8 puts a callback first, and passes arguments only to a function that declares some.
  async function run(this: This, head?: unknown, ...rest: unknown[]): Promise<void> {
    const [first, second] = typeof head === 'function' ? rest : [head, ...rest];
    await hook(this, first as First, second as AnyObject | undefined);
  }
  Object.assign(run, { [BUILT_IN]: true });
  for (const name of names) schema.pre(name as 'save', run as () => Promise<void>);
}

/** Adds a hook that runs when a save has ended, well or not. */
export function afterSave(schema: Schema, hook: (document: AnyDocument) => void): void {
  function onSuccess(this: AnyDocument): void {
    hook(this);
  }
  // Mongoose tells a handler of errors by its three parameters.
  function onFailure(this: AnyDocument, error: Error, _: unknown, next: (error: Error) => void): void {
    hook(this);
    next(error);
  }
  schema.post('save', Object.assign(onSuccess, { [BUILT_IN]: true }));
  schema.post('save', Object.assign(onFailure, { [BUILT_IN]: true }));
}

/** Replaces a method of the schema's models. The wrapper's `call` runs the method as it was. */
export function around(
  schema: Schema,
  name: 'insertMany' | 'bulkSave' | 'bulkWrite',
  wrapper: (given: { model: AnyModel; list: unknown; options?: AnyObject }, call: Method) => Promise<unknown>,
): void {
  const earlier = schema.statics[name] as Method | undefined;
  schema.static(name, function (this: AnyModel, list: unknown, options?: AnyObject) {
    const method = earlier ?? (this.base.Model[name] as Method);
    return wrapper({ model: this, list, options }, method.bind(this));
  });
}

export function writeOf(model: AnyModel, options: AnyObject | undefined): Write {
  return { model, session: sessionOf(model.db, options), guard: guardIn(options) };
}

/** Finds the session as Mongoose will: the one given, or else that of `transactionAsyncLocalStorage`. */
export function sessionOf({ base }: Connection, options: AnyObject | undefined): ClientSession | undefined {
  if (options && Object.hasOwn(options, 'session')) return options.session ?? undefined;

  const storage: { getStore(): { session?: ClientSession } | undefined } | undefined = Reflect.get(
    base,
    'transactionAsyncLocalStorage',
  );
  return storage?.getStore()?.session;
}
