import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Badge, Card, type Columns, Problem, Table } from './controls.js';
import { count, duration, percent, rate } from './format.js';
import type { Figures, HostHistory } from './history.js';
import type { Key } from './replies.js';
import type { Outcome } from './requests.js';

const MAX_ROWS = 50;

type Row = Pick<Key, 'name' | 'kind' | 'used'> & Partial<Pick<Key, 'description' | 'retired' | 'strict' | 'scoped'>>;

interface Props {
  keys: Outcome<Key[]>;
  host: HostHistory;
  chosen: string;
  onChoose(name: string): void;
  onCreate(): void;
}

export function Keys({ keys, host, chosen, onChoose, onCreate }: Props): VNode {
  const [filter, setFilter] = useState('');
  const live = (row: Row): Figures | undefined => host.now.keys.get(row.name);
  // With the store away there may be no list, but the host still knows the keys that it uses.
  const all: Row[] = keys.value ?? (keys.failure && host.status.keys) ?? [];
  const wanted = filter.trim().toLowerCase();
  const matching = all.filter((row) =>
    `${row.name} ${row.kind} ${row.description ?? ''}`.toLowerCase().includes(wanted),
  );
  // When not all fit, those in use come first. Rows never move with the rate, so that they can be clicked.
  const rank = (row: Row): number => (row.name === filter.trim() ? -1 : row.retired ? 2 : live(row) ? 0 : 1);
  const rows =
    matching.length > MAX_ROWS ? matching.toSorted((a, b) => rank(a) - rank(b)).slice(0, MAX_ROWS) : matching;

  const columns: Columns<Row> = {
    Key: ({ name, kind, description, retired, scoped }) => (
      <>
        <button type="button" class="link" aria-current={name === chosen} onClick={() => onChoose(name)}>
          {name}
        </button>{' '}
        <Badge>{kind}</Badge> {scoped && <Badge>scoped</Badge>} {retired && <Badge tone="warn">retired</Badge>}
        <small>{description}</small>
      </>
    ),
    'IDs/s': (row) => rate(live(row)?.rate),
    Runway: (row) => {
      const runway = row.retired ? undefined : live(row)?.runway;
      return row.strict ? 'strict' : runway === null ? 'idle' : duration(runway);
    },
    Headroom: (row) => {
      const left = Math.min(1 - row.used, live(row)?.headroom ?? 1);
      return (
        <>
          <meter value={left} low={0.1} high={0.25} optimum={1} aria-hidden />{' '}
          <span class="share">{percent(left)}</span>
        </>
      );
    },
  };

  const tools = (
    <>
      <input
        type="search"
        aria-label="Filter keys"
        placeholder="Filter"
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      <button type="button" onClick={onCreate}>
        New key
      </button>
    </>
  );
  return (
    <Card title="Keys" tools={tools}>
      <Problem failure={keys.failure}>{keys.value && 'This is the last list that came.'}</Problem>
      {rows.length > 0 && <Table columns={columns} rows={rows} id={({ name }) => name} />}
      {rows.length < matching.length && (
        <p class="note">
          {rows.length} of {count(matching.length)} keys are shown. Filter to find the others.
        </p>
      )}
      {rows.length === 0 && !keys.failure && (
        <p class="empty">
          {!keys.value
            ? 'Loading…'
            : all.length
              ? 'No key matches.'
              : 'There are no keys yet. Create the first with New key.'}
        </p>
      )}
    </Card>
  );
}
