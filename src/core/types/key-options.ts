// The options that a call takes, read from the type of its key's definition. Where that type leaves a field open, as
// `pattern: string` does, the option is left open too.

import type { LayoutName } from '../layout.js';
import type { IdFormat, Params, Scope } from './api.js';
import type { Refused } from './define-keys.js';
import type { KeyDefinition } from './key-definition.js';

type Field<D, Name extends keyof KeyDefinition> = Name extends keyof D ? D[Name] : undefined;

/** Has the compiler's messages show an object's fields, and not the types that it was built from. */
type Flat<T> = { [Name in keyof T]: T[Name] } & {};

/** The names of a pattern's fields, as `parsePattern` reads them: `{{` is a brace, and a name ends at a colon. */
type FieldsOf<Pattern, Found = never> = Pattern extends `${string}{${infer Opened}`
  ? Opened extends `{${infer Rest}`
    ? FieldsOf<Rest, Found>
    : Opened extends `${infer Inside}}${infer Rest}`
      ? FieldsOf<Rest, Found | (Inside extends `${infer Name}:${string}` ? Name : Inside)>
      : Found
  : Found;

type ParamsOf<Pattern> = Exclude<FieldsOf<Pattern>, 'seq' | 'date' | 'timestamp' | 'node' | 'check'>;
type DateParam<Pattern> = 'date' extends FieldsOf<Pattern> ? { date?: string | Date } : unknown;
type NoParams = { params?: Params & Refused<'this key takes no parameters'> };

/** A record has required fields only if its names are known in full, which those of `${string}-{seq}` are not. */
type IsOpen<Text extends string> = Record<never, never> extends Record<Text, true> ? true : false;

type ParamsOption<Pattern> = Pattern extends string
  ? IsOpen<Pattern> extends true
    ? { params?: Params }
    : [ParamsOf<Pattern>] extends [never]
      ? 'date' extends FieldsOf<Pattern>
        ? { params?: DateParam<Pattern> }
        : NoParams
      : { params: Flat<Record<ParamsOf<Pattern> & string, string | number> & DateParam<Pattern>> }
  : NoParams;

type ScopeOption<Scoped> = [Scoped] extends [true]
  ? { scope: Scope }
  : true extends Scoped
    ? { scope?: Scope }
    : { scope?: Scope & Refused<'this key is not scoped'> };

type TextKey = { kind: 'template' | 'custom' } | { pattern: string } | { strategy: string };
type WideSnowflake = { kind: 'snowflake'; layout?: Exclude<LayoutName, 'js-safe'> };

type FormatsOf<D> = D extends TextKey
  ? 'string' | Refused<'the IDs of this key are text'>
  : D extends WideSnowflake
    ? 'string' | 'bigint' | Refused<'the IDs of this layout do not fit a number'>
    : IdFormat;

/** The `{id}` in a snowflake's pattern is no parameter. */
type TemplateOf<D> = D extends { kind: 'snowflake' } ? undefined : Field<D, 'pattern'>;

type CounterOptionsOf<D> = D extends unknown
  ? Flat<ScopeOption<Field<D, 'scoped'>> & ParamsOption<TemplateOf<D>>>
  : never;

/** What the calls of one key take. `needed` is whether `counter` has a required field. */
type Rules = { counter: unknown; needed: boolean; formats: unknown };

/** Nothing is known of a definition whose type is `unknown` or `any`. */
export type RulesOf<D, Known = unknown extends D ? KeyDefinition : D> = {
  counter: CounterOptionsOf<Known>;
  needed: Record<never, never> extends CounterOptionsOf<Known> ? false : true;
  formats: FormatsOf<Known>;
};

/** The option `as`, for a call that gives the key's IDs. */
export type FormatOption<R extends Rules, F> = { as?: F & R['formats'] };

/** A call's last argument: `scope`, `params` and `More`. It may be left out only if the key needs none of them. */
export type OptionsArgument<R extends Rules, More = unknown> = [R['needed']] extends [true]
  ? [options: R['counter'] & More]
  : [options?: R['counter'] & More];
