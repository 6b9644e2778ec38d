import type { Status } from './replies.js';

const WINDOW_SECONDS = 300;
/** A host that has been silent for this long is forgotten. */
const SILENCE_SECONDS = 60;
/** The busiest keys whose past is kept, so that thousands of keys do not fill the tab's memory. */
const MAX_CHARTED = 100;

export interface Figures {
  /** IDs a second since the host's previous answer; null if the two cannot be compared. */
  rate: number | null;
  runway: number | null;
  /** The share of the key's space that is left. */
  headroom: number;
}

interface Sample {
  /** Unix seconds. */
  at: number;
  keys: Map<string, Figures>;
}

export interface HostHistory {
  status: Status;
  /** The latest figures of every key that the host has used, busiest first. */
  now: Sample;
  samples: Sample[];
}

/** By `host:port`, in the order first heard. Behind a load balancer each answer may come from another. */
export type History = Map<string, HostHistory>;

export const addressOf = ({ host, port }: Status): string => `${host}:${port}`;

/** Adds an answer. A rate comes only from two answers of one host whose counters ran on unbroken. */
export function record(history: History, status: Status, at: number, watched?: string): History {
  const heard: History = new Map([...history].filter(([, { now }]) => at - now.at < SILENCE_SECONDS));
  const past = heard.get(addressOf(status));
  const before = new Map(past?.status.keys.map(({ name, minted }) => [name, minted]));
  const unbroken =
    past?.status.pid === status.pid &&
    past.status.workers === status.workers &&
    at > past.now.at &&
    status.keys.every(({ name, minted }) => minted >= (before.get(name) ?? 0));
  const figures = status.keys
    .toSorted((a, b) => b.rate - a.rate)
    .map(({ name, minted, runwaySeconds, used }): [string, Figures] => [
      name,
      {
        rate: unbroken ? (minted - (before.get(name) ?? 0)) / (at - past.now.at) : null,
        runway: runwaySeconds,
        headroom: 1 - used,
      },
    ]);
  const charted = figures.filter(([name], rank) => rank < MAX_CHARTED || name === watched);
  const kept = past?.samples.filter((sample) => sample.at < at && at - sample.at < WINDOW_SECONDS) ?? [];
  const samples = [...kept, { at, keys: new Map(charted) }];
  return heard.set(addressOf(status), { status, now: { at, keys: new Map(figures) }, samples });
}
