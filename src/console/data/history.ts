import type { Key, KeyFigures, Server, Status } from '../../core/types/console-replies.js';

const WINDOW_SECONDS = 300;
/** A host that has been silent for this long is forgotten. */
const SILENCE_SECONDS = 60;
/** The busiest keys whose past is kept, so that thousands of keys do not fill the tab's memory. */
const MAX_CHARTED = 100;
/** A rate is an average over the longer of these two times. None is given until the shorter has passed. */
const AVERAGE_SECONDS = 10;
const LEAST_AVERAGE_SECONDS = 3.5;

export interface Figures {
  /** IDs a second; null until the host has been heard for long enough. */
  rate: number | null;
  runway: number | null;
  /** The share of the key's space that is left; null until the store has told. */
  headroom: number | null;
}

interface Sample {
  /** When it was asked for, in seconds of the page's monotonic clock. */
  at: number;
  keys: Map<string, Figures>;
}

interface Count {
  at: number;
  minted: Map<string, number>;
}

export interface HostHistory {
  status: Status;
  /** The latest figures of every key that the host has used, busiest first. */
  now: Sample;
  samples: Sample[];
  /** The answers that rates are averaged over, oldest first. */
  counts: Count[];
}

/** By `host:port`, in the order first heard. Behind a load balancer each answer may come from another. */
export type History = Map<string, HostHistory>;

/** What the rest of the page knows. */
export interface Context {
  chosen: string;
  /** The keys as the store has them. */
  keys: ReadonlyMap<string, Pick<Key, 'used' | 'manyCounters'>>;
}

export const addressOf = ({ host, port }: Server): string => `${host}:${port}`;

/**
 * The store knows of advances and of other hosts. The host knows of what it reserved since the store was read, but of
 * many counters it may remember one that is no longer in use.
 */
export function headroomOf(stored: Pick<Key, 'used' | 'manyCounters'>, live: { used: number } | undefined): number {
  return 1 - Math.max(stored.used, stored.manyCounters ? 0 : (live?.used ?? 0));
}

/** Adds an answer, unless one that was asked for later has overtaken it. */
export function record(history: History, status: Status, at: number, { chosen, keys }: Context): History {
  const heard: History = new Map([...history].filter(([, { now }]) => at - now.at < SILENCE_SECONDS));
  const past = heard.get(addressOf(status));
  if (past && past.now.at >= at) return history;

  const counts = countsUpTo(status, at, past);
  const since = counts[0] as Count;
  const figuresOf = (key: KeyFigures): Figures => {
    const stored = keys.get(key.name);
    const minted = key.minted - (since.minted.get(key.name) ?? 0);
    return {
      rate: at - since.at < LEAST_AVERAGE_SECONDS ? null : minted / (at - since.at),
      runway: key.strict || key.retired ? null : key.runwaySeconds,
      headroom: stored ? headroomOf(stored, key) : null,
    };
  };
  const figures = status.keys.toSorted((a, b) => b.rate - a.rate).map((key) => [key.name, figuresOf(key)] as const);

  const charted = figures.filter(([name], rank) => rank < MAX_CHARTED || name === chosen);
  const kept = past?.samples.filter((sample) => at - sample.at < WINDOW_SECONDS) ?? [];
  const samples = [...kept, { at, keys: new Map(charted) }];
  return heard.set(addressOf(status), { status, now: { at, keys: new Map(figures) }, samples, counts });
}

/** Counts can be compared only while the host's counters have run on unbroken. */
function countsUpTo(status: Status, at: number, past: HostHistory | undefined): Count[] {
  const count = { at, minted: new Map(status.keys.map(({ name, minted }) => [name, minted])) };
  const unbroken =
    past?.status.pid === status.pid &&
    past.status.workers === status.workers &&
    past.status.keys.every(({ name, minted }) => minted <= (count.minted.get(name) ?? 0));
  if (!unbroken) return [count];

  // Answers come about a second apart, so half a second's grace keeps the span steady.
  const recent = past.counts.filter((earlier) => at - earlier.at < AVERAGE_SECONDS + 0.5);
  return [...(recent.length > 0 ? recent : past.counts.slice(-1)), count];
}
