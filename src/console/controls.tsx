import type { ComponentChildren, InputHTMLAttributes, VNode } from 'preact';
import { useId } from 'preact/hooks';
import type { Failure } from './http.js';

interface Parent {
  children?: ComponentChildren;
}

export function Card({ title, tools, children }: Parent & { title: string; tools?: ComponentChildren }): VNode {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Field({ label, ...input }: { label: string } & InputHTMLAttributes): VNode {
  return (
    <label class="field">
      <span>{label}</span>
      <input autocomplete="off" autocapitalize="off" spellcheck={false} {...input} />
    </label>
  );
}

interface ChoiceProps<T> {
  label: string;
  options: readonly T[];
  value: T;
  onChange(value: NoInfer<T>): void;
}

export function Select<T extends string>({ label, options, value, onChange }: ChoiceProps<T>): VNode {
  return (
    <label class="field">
      <span>{label}</span>
      <select value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
        {options.map((option) => (
          <option key={option}>{option}</option>
        ))}
      </select>
    </label>
  );
}

export function Segments<T extends string>({ label, options, value, onChange }: ChoiceProps<T>): VNode {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
        </button>
      ))}
    </fieldset>
  );
}

export function Problem({ failure, children }: Parent & { failure?: Failure }): VNode | null {
  return failure ? (
    <p class="problem" role="alert">
      {failure.message} {children}
    </p>
  ) : null;
}

export function Warnings({ warnings = [] }: { warnings?: string[] }): VNode {
  return (
    <>
      {warnings.map((warning) => (
        <p key={warning} class="problem warn" role="note">
          {warning}
        </p>
      ))}
    </>
  );
}

export function Badge({ tone, children }: Parent & { tone?: 'good' | 'warn' | 'bad' }): VNode {
  return <span class={`badge ${tone ?? ''}`}>{children}</span>;
}

/** Names and values. Those without a value are left out. */
export function Facts({ facts }: { facts: Record<string, string | number | undefined | null> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value != null && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export type Columns<T> = Record<string, (row: T) => ComponentChildren>;

/** The first column heads each row. At phone width the others wrap under it, each with its label. */
export function Table<T>({
  columns,
  rows,
  id,
}: {
  columns: Columns<T>;
  rows: T[];
  id(row: T): string | number;
}): VNode {
  return (
    <table>
      <thead>
        <tr>
          {Object.keys(columns).map((label) => (
            <th key={label} scope="col">
              {label}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={id(row)}>
            {Object.entries(columns).map(([label, cell], index) =>
              index === 0 ? (
                <th key={label} scope="row">
                  {cell(row)}
                </th>
              ) : (
                <td key={label} data-label={label}>
                  {cell(row)}
                </td>
              ),
            )}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
