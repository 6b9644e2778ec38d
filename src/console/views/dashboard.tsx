import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Key } from '../../core/types/console-replies.js';
import { useCheckup } from '../data/checkups.js';
import { findingsOf } from '../data/findings.js';
import { isMissed, useHosts } from '../data/hosts.js';
import type { Call } from '../data/http.js';
import { useKeyList } from '../data/key-list.js';
import { Attention } from './attention.js';
import { CHANGES, type Change } from './changes.js';
import { Chart } from './chart.js';
import { CreateKey } from './create.js';
import { Lanes, Summary } from './health.js';
import { Keys } from './keys.js';
import { Minted, useMinted } from './minted.js';
import { Nodes } from './nodes.js';
import { Page, Source, verdictOf } from './page.js';
import { ForgetToken, TokenForm } from './token.js';
import { Workbench } from './workbench.js';

interface Props {
  call: Call;
  hasToken: boolean;
  onToken(token: string): void;
}

export function Dashboard({ call, hasToken, onToken }: Props): VNode {
  const [name, setName] = useState('');
  const [address, setAddress] = useState('');
  const [creating, setCreating] = useState(false);
  const [changing, setChanging] = useState<{ change: Change; known: Key }>();
  const [made, setMade] = useState<Key[]>([]);
  const [revision, setRevision] = useState(0);
  const [minted, addMinted] = useMinted();
  const chosen = name.trim();

  const answering = useRef<string[]>([]);
  const checkup = useCheckup(call, () => answering.current, revision);
  // A finding and its key's row must tell the same story.
  const inTrouble = checkup.value?.findings.flatMap(({ level, key }) => (key ? `${level} ${key}` : [])) ?? [];
  const listBasis = `${revision} ${inTrouble}`;
  const keys = useKeyList(call, { chosen, made, listBasis, chosenBasis: `${revision} ${minted.length}` });
  const hosts = useHosts(call, address, { chosen, keys: keys.byName });
  answering.current = [...hosts.history].filter(([, host]) => !isMissed(host, hosts)).map(([address]) => address);
  const { shown: host, old, failure } = hosts;
  const findings = findingsOf(hosts, checkup);

  function choose(key: string): void {
    setName(key);
    // Only once a dialog has closed can anything else have the focus.
    setTimeout(() => document.getElementById('key')?.focus());
  }
  /** Even a save that failed may have changed something. */
  function closeDialog(): void {
    setCreating(false);
    setChanging(undefined);
    setRevision((last) => last + 1);
  }
  function onCreated(key: Key): void {
    setMade([...made, key]);
    choose(key.name);
  }

  if (failure?.status === 401) {
    return (
      <Page>
        <TokenForm failure={hasToken ? failure : undefined} hasMinted={minted.length > 0} onToken={onToken} />
        <Minted batches={minted} />
      </Page>
    );
  }

  const verdict = verdictOf(hosts, findings, checkup.value !== undefined);
  const bar = (
    <>
      {host && <Source host={host} hosts={hosts} onHost={setAddress} />}
      {hasToken && <ForgetToken hasMinted={minted.length > 0} onForget={() => onToken('')} />}
    </>
  );
  if (!host) {
    return (
      <Page verdict={verdict} bar={bar}>
        {failure ? (
          <p class="problem" role="alert">
            {failure.message} The page keeps trying.
          </p>
        ) : (
          <p class="empty">Waiting for the service…</p>
        )}
        <Minted batches={minted} />
      </Page>
    );
  }

  const { status } = host;
  const ChangeDialog = changing && CHANGES[changing.change];
  return (
    <Page verdict={verdict} bar={bar}>
      <Attention findings={findings} keys={keys.byName} onChoose={choose} />
      <Summary host={host} old={old} />
      <div class="columns main">
        <div class="stack">
          <Chart host={host} old={old} chosen={chosen} keys={keys.byName} />
          <Keys
            keys={keys}
            host={host}
            old={old}
            findings={findings}
            unread={checkup.value?.unread ?? []}
            chosen={chosen}
            made={made.map((key) => key.name)}
            onChoose={choose}
            onCreate={() => setCreating(true)}
          />
        </div>
        <div class="stack">
          <Workbench
            call={call}
            name={name}
            keys={keys}
            status={status}
            old={old}
            revision={revision}
            onName={setName}
            onMinted={addMinted}
            onChange={(change, known) => setChanging({ change, known })}
          />
          <Minted batches={minted} />
        </div>
      </div>
      <div class="columns">
        <Lanes host={host} old={old} />
        <Nodes checkup={checkup} old={old} />
      </div>
      {creating && <CreateKey call={call} strategies={status.strategies} onCreated={onCreated} onClose={closeDialog} />}
      {ChangeDialog && <ChangeDialog call={call} known={changing.known} onClose={closeDialog} />}
    </Page>
  );
}
