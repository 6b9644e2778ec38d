import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Card, Facts, Field, Problem, Segments, Warnings } from './controls.js';
import { count } from './format.js';
import type { Call } from './http.js';
import type { Decoded, Key } from './replies.js';
import { useSubmission } from './requests.js';

const MAX_SUGGESTIONS = 20;
const ACTIONS = ['mint', 'decode'] as const;
const FILLED_BY_SERVICE = ['seq', 'timestamp', 'node', 'check'];

interface Props {
  call: Call;
  name: string;
  keys: Key[];
  onName(name: string): void;
}

/** Mints and decodes with one key. Its name can be typed, as a key may mint while the store gives no list. */
export function Workbench({ call, name, keys, onName }: Props): VNode {
  const [action, setAction] = useState<(typeof ACTIONS)[number]>('mint');
  const wanted = name.trim();
  const known = keys.find((key) => key.name === wanted);
  const suggested = keys.filter((key) => !key.retired && key.name.includes(wanted)).slice(0, MAX_SUGGESTIONS);
  const Form = action === 'mint' ? Mint : Decode;
  return (
    <Card title="Use a key" tools={<Segments label="Action" options={ACTIONS} value={action} onChange={setAction} />}>
      <Field
        label="Key"
        id="key"
        form="use"
        list="key-names"
        required
        value={name}
        onInput={(event) => onName(event.currentTarget.value)}
      />
      <datalist id="key-names">
        {suggested.map((key) => (
          <option key={key.name} value={key.name} />
        ))}
      </datalist>
      <Form key={wanted} call={call} path={encodeURIComponent(wanted)} known={known} />
      <Warnings warnings={known?.warnings} />
      {known && <Definition known={known} />}
    </Card>
  );
}

interface FormProps {
  call: Call;
  path: string;
  known: Key | undefined;
}

/** The fields of a pattern that a caller fills in, with their widths. */
function parametersOf(pattern = ''): [string, string | undefined][] {
  const fields = pattern.matchAll(/\{\{|\}\}|\{(\w+)(?::(\d*)[^{}]*)?\}/g);
  return [...new Map(Array.from(fields, ([, name = '', width]) => [name, width]))].filter(
    ([name]) => name && !FILLED_BY_SERVICE.includes(name),
  );
}

function Mint({ call, path, known }: FormProps): VNode {
  const { value, failure, busy, onSubmit } = useSubmission(({ pairs = '', ...entries }) => {
    const query = new URLSearchParams(entries);
    for (const [name, text] of new URLSearchParams(pairs.replace(/\s*=\s*/g, '=').replace(/[\s,]+/g, '&'))) {
      query.append(`param.${name}`, text);
    }
    return call<{ ids: string[] }>('POST', `ids/${path}?${query}`);
  });
  return (
    <form id="use" onSubmit={onSubmit} aria-busy={busy}>
      <div class="fields">
        {known?.scoped && <Field label="Scope" name="scope" required />}
        {path && !known && <Field label="Scope, if any" name="scope" />}
        {parametersOf(known?.pattern).map(([name, width]) =>
          name === 'date' ? (
            <Field key={name} label="date, if not today" name="param.date" placeholder="yyyy-mm-dd" />
          ) : (
            <Field
              key={name}
              label={name}
              name={`param.${name}`}
              placeholder={width && `${width} characters`}
              required
            />
          ),
        )}
        {path && !known && <Field label="Parameters, if any" name="pairs" placeholder="name=value …" />}
        <Field label="Count" name="count" type="number" min={1} max={1000} placeholder="1" />
        <button type="submit">Mint</button>
      </div>
      <Problem failure={failure} />
      <output aria-label="Minted IDs" tabIndex={value ? 0 : undefined}>
        {value?.ids.join('\n')}
      </output>
    </form>
  );
}

function Decode({ call, path }: FormProps): VNode {
  const { value, failure, busy, onSubmit } = useSubmission(({ id = '' }) =>
    call<Decoded>('GET', `decode/${path}/${encodeURIComponent(id)}`),
  );
  const facts =
    value?.kind === 'snowflake' ? { time: value.time, node: value.node, sequence: value.sequence } : value?.fields;
  return (
    <form id="use" onSubmit={onSubmit} aria-busy={busy}>
      <Field label="ID" name="id" required />
      <button type="submit">Decode</button>
      <Problem failure={failure} />
      <output aria-label="Fields of the ID">{facts && <Facts facts={facts} />}</output>
    </form>
  );
}

function Definition({ known }: { known: Key }): VNode {
  const { layout, layoutFields, capacity } = known;
  const facts = {
    Pattern: known.pattern,
    'Time zone': known.timeZone,
    Resets: known.reset,
    'Fiscal year starts in month': known.yearStart,
    'Longest ID': known.maxLength,
    Strategy: known.strategy,
    Layout: typeof layout === 'string' ? layout : undefined,
    'Layout fields': layoutFields && JSON.stringify(layoutFields, null, 1),
    Above: known.above,
    'Lasts until': capacity?.endsAt.split('T')[0],
    Capacity: capacity && `${count(capacity.idsPerSecond)} IDs/s × ${count(capacity.nodes)} nodes`,
    Strict: known.strict ? 'yes' : undefined,
    Scoped: known.scoped ? 'yes' : undefined,
    Start: known.start,
    Max: known.max,
    'Reserved up to': known.maxId,
    'Runway target': `${count(known.runwaySeconds)} s`,
  };
  return <Facts facts={facts} />;
}
