import type { FailingCalls } from '../../core/types/console-replies.js';
import type { KeyStatus, LaneStatus, MintStatus } from '../../core/types/status.js';
import type { Engine } from '../../engine/engine.js';
import type { Access } from '../access.js';
import type { TokenFigures } from '../limits/account.js';
import { addFailing, Failures } from './failures.js';
import { addLosses, type Losses } from './losses.js';

export const LATENCY_BUCKETS_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5];

/** How long one lane's reservations took. */
export interface Latencies {
  /** For each of `LATENCY_BUCKETS_SECONDS`, how many took at most that long. */
  buckets: number[];
  count: number;
  totalSeconds: number;
}

const NO_LATENCIES: Latencies = { buckets: LATENCY_BUCKETS_SECONDS.map(() => 0), count: 0, totalSeconds: 0 };

/** The figures of one worker, or of several together. It is plain data, so that it can pass between processes. */
export interface Report extends Omit<MintStatus, 'node'> {
  losses: Losses[];
  workers: number;
  nodes: number[];
  memoryBytes: number;
  /** By lane. */
  latencies: Latencies[];
  /** Failed requests by code. */
  errors: Record<string, number>;
  failing: FailingCalls[];
  tokens: TokenFigures[];
  /** Requests that the cap on waiting refused. */
  refused: number;
  /** Whether the config was refused when it was last read. The process that reads it adds this to the sum. */
  reloadFailed?: boolean;
}

export const NO_REPORT: Report = {
  workers: 0,
  nodes: [],
  memoryBytes: 0,
  ready: false,
  clockOffsetMs: 0,
  keys: [],
  lanes: [],
  losses: [],
  healing: false,
  latencies: [],
  errors: {},
  failing: [],
  tokens: [],
  refused: 0,
};

/** Counts what the engine's own status does not. Nothing here runs for an ID. */
export class Tally {
  readonly failures: Failures;
  readonly #engine: Engine;
  readonly #access: Access;
  readonly #latencies: Latencies[];
  readonly #errors: Report['errors'] = {};

  constructor(engine: Engine, access: Access) {
    this.#engine = engine;
    this.#access = access;
    this.failures = new Failures((key) => engine.knownRecord(key));
    this.#latencies = engine.status().lanes.map(() => NO_LATENCIES);
    engine.onReservation((lane, latencyMs) => {
      const seconds = latencyMs / 1000;
      const buckets = LATENCY_BUCKETS_SECONDS.map((bound) => Number(seconds <= bound));
      this.#latencies[lane] = addLatencies(this.#latencies[lane], { buckets, count: 1, totalSeconds: seconds });
    });
  }

  countError(code: string): void {
    this.#errors[code] = (this.#errors[code] ?? 0) + 1;
  }

  report(refused: number): Report {
    const { node, ...status } = this.#engine.status();
    const counts = { latencies: [...this.#latencies], errors: { ...this.#errors }, refused };
    return {
      ...status,
      ...counts,
      losses: status.losses.map((loss) => ({ ...loss, foundAtMs: this.#engine.inspector.lossTimes(loss.store) })),
      failing: this.failures.recent(status.lanes),
      tokens: this.#access.figures(),
      workers: 1,
      memoryBytes: process.memoryUsage.rss(),
      nodes: node === null ? [] : [node],
    };
  }
}

/** Counts are added up. Of any other figure the worse is kept, since any worker may get the next request. */
export function addReports(a: Report, b: Report): Report {
  const errors = { ...a.errors };
  for (const [code, count] of Object.entries(b.errors)) errors[code] = (errors[code] ?? 0) + count;
  const longer = a.latencies.length > b.latencies.length ? a : b;
  return {
    workers: a.workers + b.workers,
    nodes: [...a.nodes, ...b.nodes].sort((x, y) => x - y),
    memoryBytes: a.memoryBytes + b.memoryBytes,
    ready: a.workers && b.workers ? a.ready && b.ready : a.ready || b.ready,
    clockOffsetMs: Math.abs(a.clockOffsetMs) > Math.abs(b.clockOffsetMs) ? a.clockOffsetMs : b.clockOffsetMs,
    keys: join([...a.keys, ...b.keys], ({ name }) => name, addKeys),
    lanes: join([...a.lanes, ...b.lanes], ({ lane }) => lane, addLanes),
    losses: join([...a.losses, ...b.losses], ({ store }) => store, addLosses),
    healing: a.healing || b.healing,
    latencies: longer.latencies.map((_, lane) => addLatencies(a.latencies[lane], b.latencies[lane])),
    errors,
    failing: join([...a.failing, ...b.failing], ({ code, key }) => `${code} ${key}`, addFailing),
    tokens: join([...a.tokens, ...b.tokens], ({ name }) => name, addTokens),
    refused: a.refused + b.refused,
  };
}

/** The counts of a worker that has ended. Without them the sums would fall, which Prometheus reads as a restart. */
export function countsOf({ keys, lanes, losses, latencies, errors, tokens, refused }: Report): Report {
  return {
    ...NO_REPORT,
    keys: keys.map((key) => ({ ...key, held: 0, runwaySeconds: null, rate: 0, waiting: 0, used: 0 })),
    lanes: lanes.map((lane) => ({ ...lane, state: 'up', error: null, latencyMs: null })),
    losses,
    latencies,
    errors,
    tokens,
    refused,
  };
}

function addKeys(a: KeyStatus, b: KeyStatus): KeyStatus {
  const runways = [a.runwaySeconds, b.runwaySeconds].filter((seconds) => seconds !== null);
  return {
    ...b,
    held: a.held + b.held,
    runwaySeconds: runways.length > 0 ? Math.min(...runways) : null,
    rate: a.rate + b.rate,
    minted: a.minted + b.minted,
    waits: a.waits + b.waits,
    waiting: a.waiting + b.waiting,
    used: Math.max(a.used, b.used),
  };
}

function addTokens(a: TokenFigures, b: TokenFigures): TokenFigures {
  const refusals = { ...a.refusals };
  for (const reason of Object.keys(refusals) as (keyof typeof refusals)[]) refusals[reason] += b.refusals[reason];
  return { name: a.name, ids: a.ids + b.ids, refusals };
}

function addLanes(a: LaneStatus, b: LaneStatus): LaneStatus {
  const latencies = [a.latencyMs, b.latencyMs].filter((ms) => ms !== null);
  return {
    ...(a.state === 'up' ? b : a),
    reservations: a.reservations + b.reservations,
    failures: a.failures + b.failures,
    latencyMs: latencies.length > 0 ? Math.max(...latencies) : null,
  };
}

function addLatencies(a = NO_LATENCIES, b = NO_LATENCIES): Latencies {
  const buckets = a.buckets.map((count, i) => count + (b.buckets[i] ?? 0));
  return { buckets, count: a.count + b.count, totalSeconds: a.totalSeconds + b.totalSeconds };
}

function join<T>(items: T[], idOf: (item: T) => unknown, add: (a: T, b: T) => T): T[] {
  const joined = new Map<unknown, T>();
  for (const item of items) {
    const twin = joined.get(idOf(item));
    joined.set(idOf(item), twin ? add(twin, item) : item);
  }
  return [...joined.values()];
}
