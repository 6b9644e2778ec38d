import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Key, NamedCounter, PickedCounter } from '../../core/types/console-replies.js';
import { Badge, type Columns, Facts, Refusal, Table } from '../controls/controls.js';
import { CounterFields, choiceOf, nameOf, queryOf } from '../controls/counter-fields.js';
import { useSubmission } from '../controls/forms.js';
import { idOf, type Reading, useFullestCounters } from '../data/fullest-counters.js';
import { type Call, consolePathOf } from '../data/http.js';
import { usePoll } from '../data/requests.js';
import { count, percent, plural } from '../format.js';

const LOOK_UP_EVERY_MS = 2000;

const COLUMNS: Columns<NamedCounter> = {
  Counter: nameOf,
  Reserved: ({ maxId }) => maxId ?? 'nothing',
  Left: ({ used }) => percent(1 - used),
};

interface Props {
  call: Call;
  known: Key;
  /** When it changes, the list is read again. */
  revision: number;
}

/** The counters of a key that has one for each scope, parameter or period. */
export function Counters({ call, known, revision }: Props): VNode {
  const [presses, setPresses] = useState(0);
  const reading = useFullestCounters(call, known, `${revision} ${presses}`);
  const { value, failure, form } = useSubmission(async (entries) => {
    const path = `${consolePathOf(known)}/counter?${queryOf(choiceOf(entries))}`;
    return { path, first: await call<PickedCounter>('GET', path) };
  });

  return (
    <>
      <form id="use" {...form}>
        <div class="fields">
          <CounterFields known={known} />
          <button type="submit">Look up</button>
        </div>
        <Refusal failure={failure} />
        <output aria-label="Counter">{value && <LookedUp call={call} revision={revision} {...value} />}</output>
      </form>
      {reading.failure && (
        <p class="problem" role="alert">
          {reading.failure.message} {reading.state === 'reading' && 'The page keeps trying.'}
        </p>
      )}
      {reading.fullest.length > 0 && (
        <section class="scrolls" aria-label="Counters">
          <Table columns={COLUMNS} rows={reading.fullest} id={idOf} />
        </section>
      )}
      <p class="note">
        {progressOf(reading)}{' '}
        {reading.state !== 'reading' && (
          <button type="button" class="link" onClick={() => setPresses(presses + 1)}>
            Read again
          </button>
        )}
      </p>
    </>
  );
}

interface LookedUpProps extends Omit<Props, 'known'> {
  path: string;
  first: PickedCounter;
}

/** One counter, kept up to date for as long as it is shown. */
function LookedUp({ call, revision, path, first }: LookedUpProps): VNode {
  const { value = first, old } = usePoll(() => call<PickedCounter>('GET', path), LOOK_UP_EVERY_MS, revision);
  const facts = {
    Period: value.printedPeriod || undefined,
    'Reserved up to': [value.maxId ?? 'nothing', old && <Badge tone="warn">old</Badge>],
    Left: percent(1 - value.used),
  };
  return <Facts facts={facts} />;
}

function progressOf({ state, read, fullest }: Reading): string {
  if (state === 'reading') return `Reading… ${plural(read, 'counter')} so far. Fuller ones may follow.`;
  if (state === 'stopped') return `The reading stopped after ${plural(read, 'counter')}, so some may be missing.`;
  if (read === 0) return 'None is in use yet.';
  if (fullest.length < read) return `The ${fullest.length} fullest of ${count(read)} are shown. Look up any other.`;
  return 'These are all.';
}
