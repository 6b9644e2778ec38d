import { isScrambled } from '../../core/keys/counters.js';
import { type Definition, isStrict } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import { printingOf } from '../../core/keys/printing.js';
import type { KeyState } from '../../core/protocol.js';
import { Stripes } from '../../core/stripes.js';
import type { Host } from '../../runtime/host.js';
import type { Decision } from './forgotten.js';
import { type Geometry, laneCount } from './geometry.js';

/** A key as it is stored, the same in every database. */
export interface KeyRecord {
  name: string;
  /** Tells this key from one that was made again under its name after a restore. */
  id: string;
  /** Rises with each change, in the order that the first database decided. */
  revision: number;
  /** False until every database has this revision and has announced it. */
  complete: boolean;
  definition: Definition;
  retired: boolean;
  createdAt: string;
  /** The width of its stripes: its first `step`, for good. */
  width: number;
  /** Picks a strict key's one lane. */
  home: number;
  /** A template's key for a scrambled `{seq}`. */
  secret: string;
  /** The highest value that its root counter was advanced past. */
  past: string | null;
  /** Counts the times that processes had to drop what they held: an advance of another counter than the root, or a revival. */
  drops: number;
  /** The last of those advances, as the counter's name and a value. A process that has missed more drops all that it holds. */
  marks: [string, string][];
  /** Set once counters have been forgotten: how often, and the latest decisions, so that holders drop just those. */
  forgotten?: { count: number; latest: Decision[] };
}

export const MAX_MARKS = 32;

/** A record lists only the latest advances. If more have happened since `old`, any counter may be affected. */
export function lacksMarksSince(record: KeyRecord, old: KeyRecord): boolean {
  return record.drops - old.drops > record.marks.length;
}

/** The key as those who hold its ranges at second hand must know it. */
export function stateOf({ id, drops, forgotten, past, retired }: KeyRecord): KeyState {
  return { epoch: `${id}.${drops}${forgotten ? `.${forgotten.count}` : ''}`, past, retired };
}

export const parseKey = ({ body }: { body: string }): KeyRecord => JSON.parse(body) as KeyRecord;

/** A key before its first revision. */
export function newKeyRecord(name: string, definition: Definition, host: Host, nowMs: number): KeyRecord {
  return {
    name,
    id: host.token(8),
    revision: 0,
    complete: false,
    definition,
    retired: false,
    createdAt: new Date(nowMs).toISOString(),
    width: 'step' in definition ? definition.step : 1,
    home: Math.floor(host.random() * 2 ** 30),
    secret: has(definition, 'pattern') ? host.token(32) : '',
    past: null,
    drops: 0,
    marks: [],
  };
}

/** Whether its creation was finished. From then on its counters exist, and are never created again. */
export function isCreated({ revision, complete }: KeyRecord): boolean {
  return revision > 1 || complete;
}

/** Orders the states of one key. */
export function rankOf(record: KeyRecord | undefined): number {
  return record ? record.revision * 2 + Number(record.complete) : 0;
}

/** Whether two different changes have one revision, as when a restore lost the first. */
export function isFork(a: KeyRecord, b: KeyRecord): boolean {
  const text = (record: KeyRecord): string => JSON.stringify({ ...record, complete: true });
  return a.revision === b.revision && text(a) !== text(b);
}

/** Whether `copy` lacks what `record` has: it is absent, an earlier revision, or a younger key of the same name. */
export function isBehind(copy: KeyRecord | undefined, record: KeyRecord): boolean {
  return !copy || (copy.id === record.id ? copy.revision < record.revision : copy.createdAt > record.createdAt);
}

/** Whether two keys turn a count, or a tick, into the same ID. Only then does a higher one keep their IDs apart. */
export function printsAlike(a: KeyRecord, b: KeyRecord): boolean {
  const printing = ({ definition, secret }: KeyRecord): string =>
    printingOf(definition) + (isScrambled(definition) ? secret : '');
  return printing(a) === printing(b);
}

/** Whether `record` is another key of that name, or another change of that revision, which was never finished. */
export function losesTo(record: KeyRecord, accepted: KeyRecord): boolean {
  return record.id === accepted.id ? isFork(record, accepted) && !record.complete : !isCreated(record);
}

/**
 * The record that counts, of all that databases hold under one name. `accepted` is the one at the first database's
 * witness, which beats a rival that was never finished: it may have been finished, and used, in commits that were lost.
 */
export function recordThatCounts(records: (KeyRecord | undefined)[], accepted?: KeyRecord): KeyRecord | undefined {
  const best = records.reduce((a, b) => (b && (!a || outranks(b, a)) ? b : a), undefined);
  return best && accepted && losesTo(best, accepted) ? accepted : best;
}

/** Of two keys under one name, only a finished one can have issued IDs. The older has issued more, and its secret must go on. */
function outranks(a: KeyRecord, b: KeyRecord): boolean {
  if (a.id === b.id) return rankOf(a) > rankOf(b);
  return isCreated(a) === isCreated(b) ? a.createdAt < b.createdAt : isCreated(a);
}

/** A lane of one key, and how it maps values to IDs. */
export interface KeyLane {
  lane: number;
  stripes: Stripes;
}

/** The lanes that a key's counters lie in. A snowflake has none. */
export function lanesOf(record: KeyRecord, geometry: Geometry): KeyLane[] {
  if (!has(record.definition, 'counter')) return [];
  const start = BigInt(record.definition.start);
  const lanes = laneCount(geometry);
  if (isStrict(record.definition)) return [{ lane: record.home % lanes, stripes: new Stripes(start, 1, 1, 0) }];
  return Array.from({ length: lanes }, (_, lane) => ({ lane, stripes: new Stripes(start, record.width, lanes, lane) }));
}
