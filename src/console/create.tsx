import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Field, Problem, Segments, Select, Warnings } from './controls.js';
import type { Call, Failure } from './http.js';
import type { Key } from './replies.js';
import { type Entries, entriesOf, type Outcome, useSubmission } from './requests.js';

const KINDS = ['sequence', 'snowflake', 'template', 'custom'] as const;
const LAYOUTS = ['default', 'js-safe', 'twitter', 'leaf', 'discord', 'sonyflake', 'your own'];
const RESETS = ['as printed', 'never', 'year', 'month', 'week', 'day'];
const TYPING_PAUSE_MS = 200;

interface Props {
  call: Call;
  onCreated(key: Key): void;
  onClose(): void;
}

export function CreateKey({ call, onCreated, onClose }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [kind, setKind] = useState<(typeof KINDS)[number]>('sequence');
  const [layout, setLayout] = useState('default');
  const [reset, setReset] = useState('as printed');
  const [typed, setTyped] = useState<Entries>({});
  useEffect(() => dialog.current?.showModal(), []);

  // Numbers go as they were typed: the service reads decimal text, and nothing is rounded on the way.
  const definitionOf = ({ name: _, ...entries }: Entries): object => {
    if (kind !== 'snowflake')
      return { kind, ...entries, ...(kind === 'template' && reset !== 'as printed' && { reset }) };
    const { description, runwaySeconds, above, ...own } = entries;
    return { kind, description, runwaySeconds, above, layout: layout === 'your own' ? own : layout };
  };
  const { failure, busy, onSubmit } = useSubmission(async (entries) => {
    const key = await call<Key>('PUT', `keys/${encodeURIComponent(entries.name ?? '')}`, definitionOf(entries));
    dialog.current?.close();
    onCreated(key);
  });

  return (
    <dialog ref={dialog} class="card" aria-labelledby="new-key" onClose={onClose}>
      <h2 id="new-key">New key</h2>
      <form onSubmit={onSubmit} onInput={(event) => setTyped(entriesOf(event.currentTarget))} aria-busy={busy}>
        <Field label="Name" name="name" required pattern=".*[^\s.].*" />
        <Field label="Description" name="description" />
        <Segments label="Kind" options={KINDS} value={kind} onChange={setKind} />
        {kind === 'template' && (
          <>
            <Field label="Pattern" name="pattern" required placeholder="INV-{tenant}-{date:yyyy}-{seq:6}" />
            <p class="note">
              {
                '{seq:6} {seq:3+} {seq:8:base32:scrambled} {date:yyyyMMdd} {date:FF-NN} {timestamp} {node:4} {check:luhn}'
              }
              , or any other name as a parameter.
            </p>
            <Preview call={call} definition={typed.pattern ? definitionOf(typed) : undefined} />
          </>
        )}
        <div class="fields">
          {kind === 'template' && (
            <>
              <Field label="Time zone" name="timeZone" placeholder="UTC" />
              <Select label="Counter resets" options={RESETS} value={reset} onChange={setReset} />
              <Field label="Fiscal year starts in month" name="yearStart" inputMode="numeric" placeholder="1" />
              <Field label="Longest ID" name="maxLength" inputMode="numeric" placeholder="unbounded" />
            </>
          )}
          {kind === 'custom' && <Field label="Strategy" name="strategy" required placeholder="from the config" />}
          {kind === 'snowflake' ? (
            <>
              <Select label="Layout" options={LAYOUTS} value={layout} onChange={setLayout} />
              <Field label="Above" name="above" inputMode="numeric" placeholder="an old system's highest ID" />
            </>
          ) : (
            <>
              <Field label="Start" name="start" inputMode="numeric" placeholder="1" />
              <Field label="Max" name="max" inputMode="numeric" placeholder="2^63 - 1" />
              <Field
                label="Step"
                name="step"
                inputMode="numeric"
                placeholder={kind === 'template' || typed.scoped ? '1' : '1000'}
              />
              <Field label="Max step" name="maxStep" inputMode="numeric" placeholder="unbounded" />
            </>
          )}
          <Field label="Runway in seconds" name="runwaySeconds" inputMode="numeric" placeholder="300" />
        </div>
        {kind === 'snowflake' && layout === 'your own' && <OwnLayout />}
        {(kind === 'sequence' || kind === 'template') && (
          <>
            <Switch name="strict" label="Strict: values rise across all nodes, and each call waits for the store" />
            <Switch name="scoped" label="Scoped: each scope, such as a tenant, counts by itself" />
          </>
        )}
        <Problem failure={failure} />
        <footer>
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit">Create</button>
        </footer>
      </form>
    </dialog>
  );
}

function Switch({ name, label }: { name: string; label: string }): VNode {
  return (
    <label class="switch">
      <input type="checkbox" name={name} value="true" /> {label}
    </label>
  );
}

function OwnLayout(): VNode {
  return (
    <>
      <div class="fields">
        <Field label="Epoch" name="epoch" placeholder="2026-01-01" />
        <Field label="Tick in ms" name="unitMs" inputMode="numeric" placeholder="1" />
        <Field label="Time bits" name="timeBits" inputMode="numeric" placeholder="41" />
        <Field label="Node bits" name="nodeBits" inputMode="numeric" placeholder="10" />
        <Field label="Sequence bits" name="sequenceBits" inputMode="numeric" placeholder="12" />
      </div>
      <Switch name="nodeLast" label="The node goes in the lowest bits" />
    </>
  );
}

interface Sample {
  id: string;
  warnings?: string[];
}

function Preview({ call, definition }: { call: Call; definition: object | undefined }): VNode {
  const [{ value, failure }, setOutcome] = useState<Outcome<Sample>>({});
  useEffect(() => {
    if (!definition) return setOutcome({});
    let current = true;
    const timer = setTimeout(async () => {
      const outcome = await call<Sample>('POST', 'preview', { definition }).then(
        (value) => ({ value }),
        (failure: Failure) => ({ failure }),
      );
      if (current) setOutcome(outcome);
    }, TYPING_PAUSE_MS);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [JSON.stringify(definition)]);
  return (
    <>
      <output aria-label="Preview" class={value ? '' : 'note'}>
        {value?.id ?? failure?.message ?? 'A sample appears here. It uses up no ID.'}
      </output>
      <Warnings warnings={value?.warnings} />
    </>
  );
}
