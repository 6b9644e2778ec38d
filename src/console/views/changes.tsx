// The dialogs that change a key.
import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { has } from '../../core/keys/kinds.js';
import type { Key, PickedCounter } from '../../core/types/console-replies.js';
import type { KeyChanges } from '../../core/types/key-definition.js';
import { Field } from '../controls/controls.js';
import { CounterFields, choiceOf, inWords, queryOf } from '../controls/counter-fields.js';
import { Dialog } from '../controls/dialog.js';
import type { Entries } from '../controls/forms.js';
import { type Call, consolePathOf, Failure, pathOf } from '../data/http.js';
import { count } from '../format.js';
import { Forget } from './forget.js';

interface Props {
  call: Call;
  /** As it was when the dialog opened. */
  known: Key;
  onClose(): void;
}

export const CHANGES = { Edit, Advance, Retire, Revive, Forget };
export type Change = keyof typeof CHANGES;

export function changesFor(key: Key): Change[] {
  if (key.problem) return [];

  const ofCounters: Change[] = key.manyCounters ? ['Forget'] : [];
  if (key.retired) return [...ofCounters, 'Revive'];
  return has(key, 'counter') ? ['Edit', 'Advance', ...ofCounters, 'Retire'] : ['Edit', 'Retire'];
}

const isWhole = (text: string): boolean => /^\+?\d+$/.test(text);

function Edit({ call, known, onClose }: Props): VNode {
  // The input holds one line. A description of several is joined here, so that joining does not count as a change.
  const description = known.description.replace(/[\r\n]+/g, ' ').trim();

  async function review({ max = '' }: Entries): Promise<string | undefined> {
    if (!known.max || !isWhole(max) || BigInt(max) <= BigInt(known.max)) return undefined;
    return `Max will rise from ${count(BigInt(known.max))} to ${count(BigInt(max))}. Every column that stores these IDs must hold that.`;
  }

  async function save(entries: Entries): Promise<void> {
    // Only what was changed is sent, so that another operator's change to the rest stands.
    const wanted = { description: '', maxStep: null, ...entries };
    const stored = new Map(Object.entries({ ...known, description }));
    const changes = Object.entries(wanted).filter(([name, value]) => `${value}` !== `${stored.get(name) ?? null}`);
    if (changes.length > 0) await call('PATCH', pathOf(known), Object.fromEntries(changes));
  }

  const counts = has(known, 'counter');
  const inputs: Record<keyof KeyChanges, VNode> = {
    description: <Field name="description" defaultValue={description} />,
    max: <Field name="max" inputMode="numeric" required defaultValue={known.max} />,
    runwaySeconds: <Field name="runwaySeconds" inputMode="numeric" required defaultValue={`${known.runwaySeconds}`} />,
    step: <Field name="step" inputMode="numeric" required defaultValue={`${known.step}`} />,
    maxStep: (
      <Field name="maxStep" inputMode="numeric" placeholder="unbounded" defaultValue={`${known.maxStep ?? ''}`} />
    ),
  };
  return (
    <Dialog title={`Edit ${known.name}`} verb="Save" review={review} save={save} onClose={onClose}>
      {inputs.description}
      {counts && inputs.max}
      <div class="fields">
        {inputs.runwaySeconds}
        {counts && inputs.step}
        {counts && inputs.maxStep}
      </div>
      <p class="note">
        Every process follows within 5 s, and minting goes on meanwhile. {counts && 'Max can only rise.'}
      </p>
    </Dialog>
  );
}

function Advance({ call, known, onClose }: Props): VNode {
  const last = BigInt(known.last ?? 0);
  // A period may end while the question is read, and the counter that moves must be the one that it named.
  const reviewedAt = useRef('');

  async function review({ past = '', ...entries }: Entries): Promise<string> {
    if (!isWhole(past) || BigInt(past) > last) {
      throw new Failure(400, `past: "${past}" is not a whole number from 0 to ${last}.`);
    }
    const picked = await call<PickedCounter>('GET', `${consolePathOf(known)}/counter?${queryOf(choiceOf(entries))}`);
    const { maxId, pickedAt } = picked;
    reviewedAt.current = pickedAt;

    const mark = BigInt(past);
    const reserved = maxId === null ? BigInt(known.start ?? 1) - 1n : BigInt(maxId);
    const counter = inWords(picked) ? `The counter for ${inWords(picked)}` : 'The counter';
    const now = `${counter} ${maxId === null ? 'is unused' : `is reserved up to ${count(reserved)}`}.`;
    if (mark <= reserved)
      return `${now} It will not move, but processes will drop what they hold up to ${count(mark)}.`;

    const left = mark === last ? 'none, so that every call fails' : count(last - mark);
    return `${now} Going past ${count(mark)} skips ${count(mark - reserved)} more values, and leaves ${left}.`;
  }

  async function save({ past, ...entries }: Entries): Promise<void> {
    const { scope, params } = choiceOf(entries);
    const dated = known.dated ? { date: reviewedAt.current, ...params } : params;
    await call('POST', `${pathOf(known)}/advance`, { past, scope, params: has(known, 'pattern') ? dated : undefined });
  }

  return (
    <Dialog title={`Advance ${known.name}`} verb="Advance" review={review} save={save} onClose={onClose}>
      <div class="fields">
        <CounterFields known={known} />
      </div>
      <Field name="past" inputMode="numeric" required />
      <p class="note">
        Later values will be above this one, as you need after an import of rows. Every process follows within 5 s.
      </p>
    </Dialog>
  );
}

function Retire({ call, known, onClose }: Props): VNode {
  return (
    <Dialog title={`Retire ${known.name}`} verb="Retire" save={() => call('DELETE', pathOf(known))} onClose={onClose}>
      <p>
        Within 5 s, every call for an ID of this key will fail. The values that processes hold are skipped. Its counters
        stay, and you can revive it.
      </p>
    </Dialog>
  );
}

function Revive({ call, known, onClose }: Props): VNode {
  const save = (): Promise<void> => call('PUT', pathOf(known), { kind: known.kind });
  return (
    <Dialog title={`Revive ${known.name}`} verb="Revive" save={save} onClose={onClose}>
      <p>Within 5 s the key will mint again, with the settings that it had, and above every ID that it gave.</p>
    </Dialog>
  );
}
