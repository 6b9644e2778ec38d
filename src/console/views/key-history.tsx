import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { describeAuthor, describeFields, describeUnlisted } from '../../core/keys/change-text.js';
import type { Key } from '../../core/types/console-replies.js';
import type { KeyHistory } from '../../core/types/history.js';
import { ListProblem } from '../controls/controls.js';
import { type Call, pathOf } from '../data/http.js';
import { usePoll } from '../data/requests.js';
import { dayAndTime } from '../format.js';

const EVERY_MS = 5000;

interface Props {
  call: Call;
  known: Key;
  /** When it changes, the list is read at once. */
  revision: number;
}

/** A key's latest changes. They are read only while the list is open. */
export function LatestChanges(props: Props): VNode {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <details class="changes" onToggle={(event) => setIsOpen(event.currentTarget.open)}>
      <summary>Latest changes</summary>
      {isOpen && <ChangeList key={props.known.name} {...props} />}
    </details>
  );
}

function ChangeList({ call, known, revision }: Props): VNode {
  const polled = usePoll(() => call<KeyHistory>('GET', `${pathOf(known)}/history`), EVERY_MS, revision);
  const { history = [], unlistedChanges = 0 } = polled.value ?? {};

  const items = history.map((change, place) => (
    <li key={place}>
      <small>
        {dayAndTime(change.at)} · {describeAuthor(change.by)}
      </small>
      <p>
        <strong>{change.action}</strong> {describeFields(change)}
      </p>
    </li>
  ));
  return (
    <>
      <ListProblem list={polled} />
      <ul class="scrolls" aria-label="Latest changes">
        {items.reverse()}
      </ul>
      {unlistedChanges > 0 && <p class="note">{describeUnlisted(unlistedChanges)}</p>}
    </>
  );
}
