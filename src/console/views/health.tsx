import type { VNode } from 'preact';
import type { LaneStatus } from '../../core/types/status.js';
import { Badge, Card, type Columns, Facts, Table } from '../controls/controls.js';
import type { HostHistory } from '../data/history.js';
import { shortestRunway } from '../data/runway.js';
import { ago, count, duration, NONE, plural, rate } from '../format.js';

interface Props {
  host: HostHistory;
  old: boolean;
}

export function Summary({ host, old }: Props): VNode {
  const { status, now } = host;
  const figures = [...now.keys.values()];
  const known = figures.every((key) => key.rate !== null);
  const shortest = shortestRunway(host);
  const mark = old && <Badge tone="warn">old</Badge>;

  const facts = {
    'IDs a second': [known ? rate(figures.reduce((sum, key) => sum + (key.rate ?? 0), 0)) : NONE, mark],
    'Shortest runway': [duration(shortest?.runwaySeconds), mark, shortest && <small> {shortest.name}</small>],
    'Calls waiting': [count(status.keys.reduce((sum, key) => sum + key.waiting, 0)), mark],
    'Lanes up': [`${status.lanes.filter(({ state }) => state === 'up').length} of ${status.lanes.length}`, mark],
  };
  return (
    <section class={old ? 'summary old' : 'summary'} aria-label="Summary">
      <Facts facts={facts} />
    </section>
  );
}

export function Lanes({ host: { status }, old }: Props): VNode {
  const columns: Columns<LaneStatus> = {
    Lane: ({ lane, store, witness, table, state, error }) => (
      <>
        Lane {lane} {old ? <Badge>was {state}</Badge> : <Badge tone={state === 'up' ? 'good' : 'bad'}>{state}</Badge>}
        <small>
          {store}, table {table}
        </small>
        {witness && <small>witnessed by {witness}</small>}
        {error && <small class="bad">{error}</small>}
      </>
    ),
    Reservations: ({ reservations }) => count(reservations),
    Failures: ({ failures }) => count(failures),
    Latency: ({ latencyMs }) => (latencyMs === null ? NONE : `${count(+latencyMs.toFixed(1))} ms`),
  };
  const losses = status.losses.reduce((sum, loss) => sum + loss.count, 0);
  const lastAgoMs = Math.min(...status.losses.flatMap(({ agoMs }) => agoMs ?? []));

  return (
    <Card title="Lanes" old={old}>
      <Table columns={columns} rows={status.lanes} id={({ lane }) => lane} />
      {status.losses.length > 0 && (
        <p class="note">
          This server has seen{' '}
          {losses === 0 ? 'no loss of commits' : `commits lost ${plural(losses, 'time')}, the last ${ago(lastAgoMs)}`}.
          {status.healing && ' It is bringing each database and its witness level.'}
        </p>
      )}
    </Card>
  );
}
