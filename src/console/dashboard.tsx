import type { ComponentChildren, VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { Chart } from './chart.js';
import { Badge, Problem } from './controls.js';
import { CreateKey } from './create.js';
import { plural } from './format.js';
import { Lanes, Nodes, Summary } from './health.js';
import { addressOf, type History, type HostHistory, record } from './history.js';
import type { Call } from './http.js';
import { Keys } from './keys.js';
import type { Key, NodeInfo, Status } from './replies.js';
import { usePoll } from './requests.js';
import { TokenForm } from './token.js';
import { Workbench } from './workbench.js';

const STATUS_EVERY_MS = 1000;
/** The lists cost the store a scan. */
const LISTS_EVERY_MS = 15_000;

interface Props {
  call: Call;
  hasToken: boolean;
  onToken(token: string): void;
}

export function Dashboard({ call, hasToken, onToken }: Props): VNode {
  const [name, setName] = useState('');
  const [hostName, setHostName] = useState('');
  const [creating, setCreating] = useState(false);
  const [revision, setRevision] = useState(0);
  const history = useRef<History>(new Map());
  const chosen = useRef('');
  chosen.current = name.trim();

  const { failure } = usePoll(async () => {
    const status = await call<Status>('GET', 'status');
    history.current = record(history.current, status, Date.now() / 1000, chosen.current);
  }, STATUS_EVERY_MS);
  const keys = usePoll(() => call<Key[]>('GET', 'keys'), LISTS_EVERY_MS, revision);
  const nodes = usePoll(() => call<NodeInfo[]>('GET', 'nodes'), LISTS_EVERY_MS, revision);

  const hosts = [...history.current.keys()];
  const host = history.current.get(hostName) ?? history.current.get(hosts[0] ?? '');
  const choose = (key: string): void => {
    setName(key);
    document.getElementById('key')?.focus();
  };

  if (failure?.status === 401) {
    return (
      <Page>
        <TokenForm failure={hasToken ? failure : undefined} onToken={onToken} />
      </Page>
    );
  }
  const bar = (
    <>
      {host && <Source host={host} hosts={hosts} stale={!!failure} onHost={setHostName} />}
      {hasToken && (
        <button type="button" onClick={() => onToken('')}>
          Forget token
        </button>
      )}
    </>
  );
  if (!host)
    return (
      <Page bar={bar}>
        <Problem failure={failure} />
      </Page>
    );
  return (
    <Page bar={bar}>
      <Problem failure={failure}>These are the last figures that came.</Problem>
      <Summary host={host} />
      <div class="columns main">
        <div class="stack">
          <Chart host={host} chosen={chosen.current} />
          <Keys keys={keys} host={host} chosen={chosen.current} onChoose={choose} onCreate={() => setCreating(true)} />
        </div>
        <Workbench call={call} name={name} keys={keys.value ?? []} onName={setName} />
      </div>
      <div class="columns">
        <Lanes lanes={host.status.lanes} />
        <Nodes nodes={nodes} />
      </div>
      {creating && (
        <CreateKey
          call={call}
          onClose={() => setCreating(false)}
          onCreated={(key) => {
            setRevision(revision + 1);
            choose(key.name);
          }}
        />
      )}
    </Page>
  );
}

function Page({ bar, children }: { bar?: VNode; children: ComponentChildren }): VNode {
  return (
    <>
      <header class="bar">
        <h1>
          <img src="console.svg" alt="" width={26} height={26} /> idmint
        </h1>
        {bar}
      </header>
      <main class="stack">{children}</main>
    </>
  );
}

interface SourceProps {
  host: HostHistory;
  hosts: string[];
  stale: boolean;
  onHost(name: string): void;
}

/** Whose figures are shown. */
function Source({ host: { status, now }, hosts, stale, onHost }: SourceProps): VNode {
  const silentSeconds = Math.floor(Date.now() / 1000 - now.at);
  return (
    <p class="source">
      {stale ? (
        <Badge tone="bad">no answer</Badge>
      ) : (
        <Badge tone={status.ready ? 'good' : 'bad'}>{status.ready ? 'ready' : 'not ready'}</Badge>
      )}{' '}
      Figures from{' '}
      {hosts.length === 1 ? (
        <b>{addressOf(status)}</b>
      ) : (
        <select aria-label="Host" value={addressOf(status)} onChange={(event) => onHost(event.currentTarget.value)}>
          {hosts.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      )}{' '}
      · {plural(status.workers, 'worker')}
      {silentSeconds >= 5 && ` · ${silentSeconds} s ago`}
    </p>
  );
}
