import { MintError } from '../../core/errors.js';
import type { Guard, StoredRecord } from '../store.js';
import { type Geometry, sameGeometry } from './geometry.js';
import { FORMAT } from './versions.js';

/** The names of the cluster section's other records. */
export const IDENTITY = 'identity';
export const ANNOUNCEMENT = 'revision';

/** A stamp's `filling` while the sources are still in use. */
export const EARLY = 'early';

/** A database's part in one generation. Every reservation is guarded by its exact text. */
export interface Stamp extends Geometry {
  format: number;
  index: number;
  state: 'pending' | 'open' | 'fenced' | 'moved';
  /** Makes the text differ after each repair, even where a restore has wiped out an earlier one. A migration hands it on. */
  repair?: string;
  /** When that repair was made, by the store's clock. It serves only to warn an operator of a second one. */
  repairedAtMs?: number;
  /** By the store's clock. A sealed database that has lost commits stays `moved`, and only this shows its fence. */
  fencedAtMs?: number;
  /** The seal, in a `moved` stamp. */
  movedTo?: Geometry;
  /** The cluster that this one is a copy of. It lets a detach that was cut short find its databases again. */
  detachedFrom?: string;
  /** Changes after a decision to forget counters, so that no write which was sent in ignorance of it can commit. */
  forgetting?: { round: number; token: string };
  /** In a pending stamp, until a migration's copy is whole: `EARLY`, or the token of the run that fills it after the seal. */
  filling?: string;
  /** Set in place of that once the copy is whole. Only then does `repair` tell of the sources' repairs. */
  filled?: true;
}

export interface StoredStamp {
  stamp: Stamp;
  guard: Guard;
  version: number;
}

/** A database's cluster section at one moment. */
export interface Survey {
  identity: string | undefined;
  announcement: string | undefined;
  /** Newest generation first. */
  stamps: StoredStamp[];
}

export const stampName = (generation: number): string => `stamp.${generation}`;

/** The geometry alone, from anything that has one. */
export function geometryOf({ cluster, generation, members, tables, witness }: Geometry): Geometry {
  return { cluster, generation, members, tables, witness };
}

export function newStamp(geometry: Geometry, index: number, format: number): Stamp {
  return { format, ...geometryOf(geometry), index, state: 'pending' };
}

/** A pending stamp is only a plan, which may never be carried out. */
export function isInUse({ stamp }: StoredStamp): boolean {
  return stamp.state !== 'pending';
}

export const newestFirst = (a: StoredStamp, b: StoredStamp): number => b.stamp.generation - a.stamp.generation;

export function isFenced({ state, fencedAtMs }: Stamp): boolean {
  return state === 'fenced' || (state === 'moved' && fencedAtMs !== undefined);
}

export const roundOf = ({ forgetting }: Stamp): number => forgetting?.round ?? 0;

/** Whether `stamp` lacks a change that `other` has, of those that are never undone. */
export function isOlder(stamp: Stamp, other: Stamp): boolean {
  return stamp.format < other.format || roundOf(stamp) < roundOf(other);
}

/** The stamp with a fence, and with `movedTo` as its seal if that is given. */
export function withFence(stamp: Stamp, nowMs: number, movedTo: Geometry | undefined): Stamp {
  return { ...stamp, state: movedTo ? 'moved' : 'fenced', fencedAtMs: Math.floor(nowMs), movedTo };
}

/**
 * What a pending stamp becomes once another of its generation is open. All were whole by then, so one that is still being
 * filled has lost commits. A pair survives that.
 */
export function opened({ filling, ...stamp }: Stamp, nowMs: number): Stamp {
  return filling && !stamp.witness ? withFence(stamp, nowMs, undefined) : { ...stamp, state: 'open' };
}

/** Whether a migration has got so far with this target that it must have sealed every source. */
export function isPastSeals({ state, filling, filled }: Stamp): boolean {
  return state !== 'pending' || filled === true || (filling !== undefined && filling !== EARLY);
}

/** The `repair` of the generation that follows these stamps. By it a holder of their grants can tell if it missed one. */
export function repairAfter(stamps: Stamp[], digest: (text: string) => string): string | undefined {
  const repairs = stamps.flatMap(({ repair }) => repair ?? []).sort();
  return repairs.length > 0 ? digest(repairs.join()).slice(0, 12) : undefined;
}

export function stampFor({ stamps }: Survey, geometry: Geometry): StoredStamp | undefined {
  return stamps.find(({ stamp }) => sameGeometry(stamp, geometry));
}

export function readSurvey(label: string, records: StoredRecord[]): Survey {
  const bodyOf = (name: string): string | undefined => records.find((record) => record.name === name)?.body;
  const stamps = records
    .filter(({ name }) => name.startsWith('stamp.'))
    .map((record) => readStamp(label, record))
    .sort(newestFirst);
  return { identity: bodyOf(IDENTITY), announcement: bodyOf(ANNOUNCEMENT), stamps };
}

function readStamp(label: string, { name, body, version }: StoredRecord): StoredStamp {
  const stamp = JSON.parse(body) as Stamp;
  if (stamp.format <= FORMAT) return { stamp, guard: { name, body }, version };
  throw new MintError(
    'STORE_MISMATCH',
    `${label} has store format ${stamp.format}, and this idmint reads up to format ${FORMAT}. Upgrade idmint.`,
  );
}
