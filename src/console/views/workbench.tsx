import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { has } from '../../core/keys/kinds.js';
import type { Decoded, Key, Status } from '../../core/types/console-replies.js';
import { Card, Facts, Field, Refusal, Segments, Warnings } from '../controls/controls.js';
import { CounterFields, choiceOf, inWords, queryOf } from '../controls/counter-fields.js';
import { useSubmission } from '../controls/forms.js';
import { type Call, type Failure, withDoubt } from '../data/http.js';
import type { KeyList } from '../data/key-list.js';
import { suggestNames } from '../data/key-order.js';
import { type Change, changesFor } from './changes.js';
import { Counters } from './counters.js';
import { Definition } from './definition.js';
import { LatestChanges } from './key-history.js';
import type { Batch } from './minted.js';

const MAX_SUGGESTIONS = 20;

type Action = 'mint' | 'decode' | 'counters';

interface Props {
  call: Call;
  name: string;
  keys: KeyList;
  status: Status;
  old: boolean;
  /** It rises with each change that is made here. */
  revision: number;
  onName(name: string): void;
  onMinted(batch: Batch): void;
  onChange(change: Change, known: Key): void;
}

/** All that can be done with one key. Its name can be typed, as a key may mint while the store gives no list. */
export function Workbench({ call, name, keys, status, old, revision, onName, onMinted, onChange }: Props): VNode {
  const [preferred, setPreferred] = useState<Action>('mint');
  const wanted = name.trim();
  const known = keys.byName.get(wanted);
  const suggested = useMemo(() => suggestNames(keys.value ?? [], wanted, MAX_SUGGESTIONS), [keys.value, wanted]);

  const ofKey = actionsFor(known ?? status.keys.find((key) => key.name === wanted));
  const actions = ofKey.filter((one) => one !== 'mint' || status.mints);
  const action = actions.includes(preferred) ? preferred : actions[0];
  const tools = action && actions.length > 1 && (
    <Segments label="Action" options={actions} value={action} onChange={setPreferred} />
  );

  return (
    <Card title="Use a key" tools={tools} old={known && (old || keys.chosenIsOld)}>
      <Field
        name="key"
        id="key"
        form="use"
        list="key-names"
        required
        value={name}
        onInput={(event) => onName(event.currentTarget.value)}
        // Choosing a key puts the focus here, so one Enter too many would mint.
        onKeyDown={(event) => event.key === 'Enter' && event.preventDefault()}
      />
      <datalist id="key-names">
        {suggested.map((suggestion) => (
          <option key={suggestion} value={suggestion} />
        ))}
      </datalist>
      {known?.retired && <p class="note">This key is retired, and mints nothing.</p>}
      {!status.mints && <p class="note">This token only reads, and mints nothing.</p>}
      <div key={wanted} class="stack action">
        {action === 'mint' && <Mint call={call} name={wanted} known={known} onMinted={onMinted} />}
        {action === 'decode' && <Decode call={call} name={wanted} />}
        {action === 'counters' && known && <Counters call={call} known={known} revision={revision} />}
      </div>
      <Warnings warnings={known?.problem ? [known.problem] : known?.warnings} />
      {known && <Definition known={known} />}
      {known && status.admin && (
        <div class="tools">
          {changesFor(known).map((change) => (
            // Retire turns into Revive, and keeps the focus.
            <button key={change === 'Revive' ? 'Retire' : change} type="button" onClick={() => onChange(change, known)}>
              {change}…
            </button>
          ))}
        </div>
      )}
      {known && <LatestChanges call={call} known={known} revision={revision} />}
    </Card>
  );
}

function actionsFor(key: Pick<Key, 'kind' | 'retired' | 'problem' | 'manyCounters'> | undefined): Action[] {
  if (!key) return ['mint', 'decode'];
  if (key.problem) return [];

  const actions: Action[] = [];
  if (!key.retired) actions.push('mint');
  if (has(key, 'fields')) actions.push('decode');
  if (key.manyCounters) actions.push('counters');
  return actions;
}

interface FormProps {
  call: Call;
  name: string;
}

function Mint({ call, name, known, onMinted }: FormProps & Pick<Props, 'onMinted'> & { known?: Key }): VNode {
  const { value, failure, form } = useSubmission(async ({ count = '1', ...entries }) => {
    const choice = choiceOf(entries);
    const query = queryOf(choice);
    query.set('count', count);

    const path = `v1/ids/${encodeURIComponent(name)}?${query}`;
    const { ids } = await call<{ ids: string[] }>('POST', path).catch((failure: Failure) => {
      throw withDoubt(failure, 'IDs may have been spent all the same, which leaves a gap.');
    });
    onMinted({ key: name, counter: inWords(choice), atMs: Date.now(), ids });
    return ids;
  });
  return (
    <form id="use" {...form}>
      <div class="fields">
        {name && <CounterFields known={known} />}
        <Field name="count" type="number" min={1} max={1000} placeholder="1" />
        <button type="submit">Mint</button>
      </div>
      <Refusal failure={failure} />
      <output aria-label="Minted IDs" tabIndex={value ? 0 : undefined}>
        {value?.join('\n')}
      </output>
    </form>
  );
}

function Decode({ call, name }: FormProps): VNode {
  const { value, failure, form } = useSubmission(({ id = '' }) =>
    call<Decoded>('GET', `v1/decode/${encodeURIComponent(name)}/${encodeURIComponent(id)}`),
  );
  const facts =
    value && ('fields' in value ? value.fields : { time: value.time, node: value.node, sequence: value.sequence });
  return (
    <form id="use" {...form}>
      <Field name="id" required />
      <button type="submit">Decode</button>
      <Refusal failure={failure} />
      <output aria-label="Fields of the ID">{facts && <Facts facts={facts} />}</output>
    </form>
  );
}
