import { AggregatorRegistry, Registry } from 'prom-client';
import type { MintErrorCode } from '../../core/errors.js';
import type { KeyStatus } from '../../core/types/status.js';
import type { KeyShare } from '../../engine/keys/usage.js';
import { LATENCY_BUCKETS_SECONDS, type Latencies, type Report } from './report.js';

export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;
/** A metric names at most this many keys: those with the highest figure, or with the shortest runway. */
const MAX_KEY_LABELS = 100;
/** Every code starts at 0, as Prometheus cannot see the rise of a series that has just appeared. */
const NO_ERRORS: Record<MintErrorCode | 'INTERNAL', 0> = {
  INVALID_ARGUMENT: 0,
  INVALID_CONFIG: 0,
  UNAUTHORIZED: 0,
  FORBIDDEN: 0,
  UNKNOWN_KEY: 0,
  KEY_CONFLICT: 0,
  KEY_RETIRED: 0,
  EXHAUSTED: 0,
  NOT_SAFE_INTEGER: 0,
  RATE_LIMITED: 0,
  STRATEGY_FAILED: 0,
  STORE_UNAVAILABLE: 0,
  STORE_MISMATCH: 0,
  STORE_ROLLED_BACK: 0,
  STORE_MOVED: 0,
  NO_FREE_NODE: 0,
  NODE_IN_USE: 0,
  CLOSED: 0,
  INTERNAL: 0,
};

interface Sample {
  value: number;
  labels: Record<string, string | number>;
  metricName?: string;
}

/** A report in Prometheus's text format. `shares` come from the store, with the fullest key first. */
export function printMetrics(report: Report, shares: KeyShare[]): Promise<string> {
  const { keys, lanes, tokens } = report;
  const total = (field: 'minted' | 'waits' | 'waiting'): number => keys.reduce((sum, key) => sum + key[field], 0);
  const byKey = (field: Exclude<keyof KeyStatus, 'name' | 'kind'>, among = keys, order = -1): Sample[] =>
    among
      .map((key) => ({ value: Number(key[field]), labels: { key: key.name } }))
      .sort((a, b) => order * (a.value - b.value))
      .slice(0, MAX_KEY_LABELS);
  const inUse = keys.filter(({ runwaySeconds, rate }) => runwaySeconds !== null && rate >= 0.001);
  const errors = Object.entries({ ...NO_ERRORS, ...report.errors });
  const metrics = [
    counter('minted_total', 'IDs handed out.', total('minted')),
    counter('waits_total', 'Calls that had to wait for the store.', total('waits')),
    gauge('waiting', 'Calls that are waiting for the store.', total('waiting')),
    counter('waits_refused_total', 'Requests refused because too many were waiting.', report.refused),
    counter(
      'request_errors_total',
      'Requests that failed.',
      errors.map(([code, value]) => ({ value, labels: { code } })),
    ),
    counter('key_minted_total', 'IDs handed out, for the keys with the most.', byKey('minted')),
    counter('key_waits_total', 'Calls that had to wait, for the keys with the most.', byKey('waits')),
    gauge('key_runway_seconds', 'How long a key in use could go on with no store.', byKey('runwaySeconds', inUse, 1)),
    gauge(
      'key_used_ratio',
      "The share of a key's space that is gone, whoever used it.",
      shares.slice(0, MAX_KEY_LABELS).map(({ name, used }) => ({ value: used, labels: { key: name } })),
    ),
    counter(
      'token_ids_total',
      'IDs given to a token, singly or in ranges.',
      tokens.map(({ name, ids }) => ({ value: ids, labels: { token: name } })),
    ),
    counter(
      'token_refusals_total',
      'Requests of a token that would have passed one of its limits, or for which it lacked the right.',
      tokens.flatMap(({ name, refusals }) =>
        Object.entries(refusals).map(([reason, value]) => ({ value, labels: { token: name, reason } })),
      ),
    ),
    gauge(
      'lane_state',
      'One, labelled with the state of the lane: up, down, fenced, moved or mismatch.',
      lanes.map(({ lane, state }) => ({ value: 1, labels: { lane, state } })),
    ),
    counter(
      'reservation_errors_total',
      'Reservations that failed.',
      lanes.map(({ lane, failures }) => ({ value: failures, labels: { lane } })),
    ),
    counter(
      'store_losses_total',
      'Times that a loss of commits left a database behind the other of its pair.',
      report.losses.map(({ store, count }) => ({ value: count, labels: { store } })),
    ),
    gauge('healing', 'One until the databases of each pair are level again.', Number(report.healing)),
    metric('histogram', 'reservation_seconds', 'How long reservations took.', report.latencies.flatMap(latencySamples)),
    gauge('clock_offset_seconds', "This machine's clock minus the store's.", report.clockOffsetMs / 1000),
    gauge('memory_bytes', "The workers' resident memory.", report.memoryBytes),
    gauge('reload_failed', 'One while the config on disk is refused.', Number(report.reloadFailed ?? false)),
    gauge('workers', 'Workers that answer.', report.workers),
    gauge('ready', 'One if every worker can mint.', Number(report.ready)),
  ];
  return AggregatorRegistry.aggregate([metrics]).metrics();
}

function latencySamples({ buckets, count, totalSeconds }: Latencies, lane: number): Sample[] {
  const name = 'idmint_reservation_seconds';
  return [
    ...LATENCY_BUCKETS_SECONDS.map((le, i) => ({
      metricName: `${name}_bucket`,
      value: buckets[i] ?? 0,
      labels: { lane, le },
    })),
    { metricName: `${name}_bucket`, value: count, labels: { lane, le: '+Inf' } },
    { metricName: `${name}_sum`, value: totalSeconds, labels: { lane } },
    { metricName: `${name}_count`, value: count, labels: { lane } },
  ];
}

function metric(type: string, name: string, help: string, samples: number | Sample[]): object {
  const values = typeof samples === 'number' ? [{ value: samples, labels: {} }] : samples;
  return { type, name: `idmint_${name}`, help, values, aggregator: 'first' };
}

const counter = metric.bind(undefined, 'counter');
const gauge = metric.bind(undefined, 'gauge');
