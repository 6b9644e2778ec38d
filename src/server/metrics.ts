import type { KeyStatus } from '../core/api.js';
import { LATENCY_BUCKETS_SECONDS, type Report } from './report.js';

export const METRICS_TYPE = 'text/plain; version=0.0.4; charset=utf-8';
/** Each metric names at most this many keys: those with the highest, or for the runway the lowest, figure. */
export const MAX_KEY_LABELS = 100;

/** What follows the metric's name, and the value. */
type Sample = [string, number];

/** A report in Prometheus's text format. No label needs escaping: key names hold no quote, backslash or line break. */
export function printMetrics(report: Report): string {
  const { keys, lanes } = report;
  const total = (field: 'minted' | 'waits' | 'waiting'): number => keys.reduce((sum, key) => sum + key[field], 0);
  const byKey = (field: Exclude<keyof KeyStatus, 'name' | 'kind'>, among = keys, order = -1): Sample[] =>
    among
      .map((key): Sample => [`{key="${key.name}"}`, Number(key[field])])
      .sort((a, b) => order * (a[1] - b[1]))
      .slice(0, MAX_KEY_LABELS);
  // A key that holds nothing by design, or is not in use, has no runway to lose.
  const running = keys.filter(({ runwaySeconds, rate }) => runwaySeconds !== null && rate >= 0.001);
  return [
    counter('minted_total', 'IDs handed out, in ranges too.', total('minted')),
    counter('waits_total', 'Calls that had to wait for the store.', total('waits')),
    gauge('waiting', 'Calls that are waiting for the store.', total('waiting')),
    counter('waits_refused_total', 'Requests refused because too many were waiting.', report.refused),
    counter(
      'request_errors_total',
      'Requests that failed.',
      Object.entries({ STORE_UNAVAILABLE: 0, EXHAUSTED: 0, INTERNAL: 0, ...report.errors }).map(([code, count]) => [
        `{code="${code}"}`,
        count,
      ]),
    ),
    counter('key_minted_total', 'IDs handed out, for the keys with the most.', byKey('minted')),
    counter('key_waits_total', 'Calls that had to wait, for the keys with the most.', byKey('waits')),
    gauge('key_runway_seconds', 'How long a key could go on with no store.', byKey('runwaySeconds', running, 1)),
    gauge('key_used_ratio', "The share of a key's space that is gone.", byKey('used')),
    gauge(
      'lane_state',
      'One for the state that a lane is in: up, down, fenced, moved or mismatch.',
      lanes.map(({ lane, state }) => [`{lane="${lane}",state="${state}"}`, 1]),
    ),
    counter(
      'reservation_errors_total',
      'Reservations that failed.',
      lanes.map(({ lane, failures }) => [`{lane="${lane}"}`, failures]),
    ),
    metric('histogram', 'reservation_seconds', 'How long reservations took.', report.latencies.flatMap(histogram)),
    gauge('clock_offset_seconds', "This machine's clock minus the store's.", report.clockOffsetMs / 1000),
    gauge('workers', 'Workers that are running.', report.workers),
    gauge('ready', 'One if every worker can mint.', Number(report.ready)),
  ].join('');
}

function histogram(counts: number[], lane: number): Sample[] {
  const [count = 0, sum = 0] = counts.slice(-2);
  return [
    ...[...LATENCY_BUCKETS_SECONDS, '+Inf'].map(
      (bound, i): Sample => [`_bucket{lane="${lane}",le="${bound}"}`, counts[i] ?? 0],
    ),
    [`_sum{lane="${lane}"}`, sum],
    [`_count{lane="${lane}"}`, count],
  ];
}

function metric(type: string, name: string, help: string, samples: number | Sample[]): string {
  const lines = (typeof samples === 'number' ? [['', samples]] : samples).map(
    ([labels, value]) => `idmint_${name}${labels} ${value}\n`,
  );
  return `# HELP idmint_${name} ${help}\n# TYPE idmint_${name} ${type}\n${lines.join('')}`;
}

const counter = metric.bind(undefined, 'counter');
const gauge = metric.bind(undefined, 'gauge');
