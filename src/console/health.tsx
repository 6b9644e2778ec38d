import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { Badge, Card, type Columns, Facts, Problem, Table } from './controls.js';
import { ago, count, duration, NONE, offset, rate } from './format.js';
import type { HostHistory } from './history.js';
import type { Lane, NodeInfo } from './replies.js';
import type { Outcome } from './requests.js';

const MAX_NODES = 50;
const SUSPECT_OFFSET_MS = 1000;

export function Summary({ host: { status, now } }: { host: HostHistory }): VNode {
  const figures = [...now.keys.values()];
  const known = figures.every((key) => key.rate !== null);
  // An idle key needs no runway.
  const runways = figures.flatMap((key) => (key.rate && key.runway !== null ? [key.runway] : []));
  const facts = {
    'IDs a second': known ? rate(figures.reduce((sum, key) => sum + (key.rate ?? 0), 0)) : NONE,
    'Shortest runway': runways.length ? duration(Math.min(...runways)) : NONE,
    'Calls waiting': count(status.keys.reduce((sum, key) => sum + key.waiting, 0)),
    'Lanes up': `${status.lanes.filter(({ state }) => state === 'up').length} of ${status.lanes.length}`,
  };
  return (
    <section class="summary" aria-label="Summary">
      <Facts facts={facts} />
    </section>
  );
}

const LANE_COLUMNS: Columns<Lane> = {
  Lane: ({ lane, store, table, state, error }) => (
    <>
      Lane {lane} <Badge tone={state === 'up' ? 'good' : 'bad'}>{state}</Badge>
      <small>
        {store}, table {table}
      </small>
      {error && <small class="bad">{error}</small>}
    </>
  ),
  Reservations: ({ reservations }) => count(reservations),
  Failures: ({ failures }) => count(failures),
  Latency: ({ latencyMs }) => (latencyMs === null ? NONE : `${count(+latencyMs.toFixed(1))} ms`),
};

export function Lanes({ lanes }: { lanes: Lane[] }): VNode {
  return (
    <Card title="Lanes">
      <Table columns={LANE_COLUMNS} rows={lanes} id={({ lane }) => lane} />
    </Card>
  );
}

type NodeRow = NodeInfo & { held: boolean };

const NODE_COLUMNS: Columns<NodeRow> = {
  Node: (node) => (
    <>
      Node {node.node}{' '}
      {node.held ? <Badge tone="good">held</Badge> : <Badge>{node.holder ? 'lapsed' : 'stopped'}</Badge>}
      <small>{node.holder}</small>
      {node.clockRollbackMs > 0 && <small class="warn">Its clock went back {count(node.clockRollbackMs)} ms.</small>}
    </>
  ),
  'Clock offset': ({ clockOffsetMs }) => (
    <span class={Math.abs(clockOffsetMs) > SUSPECT_OFFSET_MS ? 'warn' : ''}>{offset(clockOffsetMs)}</span>
  ),
  Renewed: ({ renewedAt }) => ago(renewedAt),
};

export function Nodes({ nodes: { value, failure } }: { nodes: Outcome<NodeInfo[]> }): VNode {
  // Judged when the list comes, as a live holder moves its horizon on between two lists.
  const all = useMemo(
    () =>
      (value ?? []).map((node) => ({ ...node, held: node.holder !== null && Date.parse(node.horizon) > Date.now() })),
    [value],
  );
  const rows = all.toSorted((a, b) => +b.held - +a.held).slice(0, MAX_NODES);
  return (
    <Card title="Nodes">
      <Problem failure={failure}>{value && 'This is the last list that came.'}</Problem>
      {rows.length > 0 && <Table columns={NODE_COLUMNS} rows={rows} id={({ node }) => node} />}
      {rows.length < all.length && (
        <p class="note">
          {rows.length} of {count(all.length)} are shown. For all of them, run idmint nodes.
        </p>
      )}
      {value?.length === 0 && <p class="empty">No key has needed a node number yet.</p>}
    </Card>
  );
}
