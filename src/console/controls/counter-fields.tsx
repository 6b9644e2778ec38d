import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Key, NamedCounter } from '../../core/types/console-replies.js';
import { quoted } from '../format.js';
import { Field } from './controls.js';
import type { Entries } from './forms.js';

export const PARAM = 'params.';

/** What picks one of a key's counters. */
export interface Choice {
  scope: string | undefined;
  params: Record<string, string>;
}

/** The scope and parameters that a key needs. With no list of keys, it takes any. */
export function CounterFields({ known }: { known: Key | undefined }): VNode {
  if (!known) {
    return (
      <>
        <ScopeField placeholder="if it has any" />
        <Field name="params" placeholder="name=value …" />
      </>
    );
  }
  return (
    <>
      {known.scoped && <ScopeField required />}
      {known.params?.map(({ name, width }) => (
        <Field key={name} name={PARAM + name} placeholder={width ? `${width} characters` : undefined} required />
      ))}
      {known.dated && <Field name={`${PARAM}date`} placeholder="today, or y-m-d" />}
    </>
  );
}

/** A scope is sent as it is typed, so a space that was pasted with it is pointed out. */
function ScopeField(input: { placeholder?: string; required?: boolean }): VNode {
  const [scope, setScope] = useState('');
  return (
    <>
      <Field name="scope" {...input} onInput={(event) => setScope(event.currentTarget.value)} />
      {!isPlain(scope) && (
        <p class="problem warn" role="note">
          Spaces count: this is the scope {quoted(scope)}.
        </p>
      )}
    </>
  );
}

/** Whether the eye can tell all that a scope holds. */
const isPlain = (scope: string): boolean => !/^ | $| {2}|(?! )[\p{C}\p{Z}]/u.test(scope);

const scopeInWords = (scope: string): string => (isPlain(scope) ? scope : quoted(scope));

export function choiceOf({ scope, params: pairs = '', ...entries }: Entries): Choice {
  const loose = new URLSearchParams(pairs.replace(/\s*=\s*/g, '=').replace(/[\s,]+/g, '&'));
  const named = Object.entries(entries).filter(([name]) => name.startsWith(PARAM));
  const params = [...loose, ...named.map(([name, value]) => [name.slice(PARAM.length), value])];
  return { scope, params: Object.fromEntries(params) };
}

export function queryOf({ scope, params }: Choice): URLSearchParams {
  const query = new URLSearchParams(scope === undefined ? {} : { scope });
  for (const [name, value] of Object.entries(params)) query.set(`param.${name}`, value);
  return query;
}

/** Such as "scope acme, region 110105, period 26-27". */
export function inWords({ scope, params, printedPeriod }: Choice & { printedPeriod?: string }): string {
  const pairs = [['scope', scopeInWords(scope ?? '')], ...Object.entries(params), ['period', printedPeriod]];
  return pairs.flatMap(([name, value]) => (value ? `${name} ${value}` : [])).join(', ');
}

/** The same in short, for a list: "acme, region 110105, 26-27". */
export function nameOf({ scope, params, printedPeriod }: NamedCounter): string {
  return [scopeInWords(scope), inWords({ scope: undefined, params }), printedPeriod].filter(Boolean).join(', ');
}
