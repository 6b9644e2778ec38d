import { command } from '../../core/commands.js';
import { hasCode, MintError, type MintErrorCode } from '../../core/errors.js';
import type { Geometry } from '../format/geometry.js';
import type { Stamp, Survey } from '../format/stamp.js';

/** A database, as a message needs it. */
interface Place {
  label: string;
  fullLabel: string;
  storeFlags: string;
}

export interface Move {
  from: Geometry;
  to: Geometry;
}

/** It follows the advice to correct a configuration. In a copy, that correction would lead to the original's databases. */
export const IF_A_COPY =
  "But if this store is a copy, as for staging, never name the original's witness or other databases. " +
  'Make it a cluster of its own: see idmint detach --help.';

export function mismatch(message: string): MintError {
  return new MintError('STORE_MISMATCH', message);
}

/** The refusal of a sealed database. It carries what the seal says, so that a process can follow it. */
export class Moved extends MintError {
  readonly #move: Move;

  constructor(label: string, move: Move) {
    super('STORE_MOVED', `The cluster in ${label} was migrated. Set store, tables and witness as they are now.`);
    this.#move = move;
  }

  /** Not a field, which a logger would print with the error. */
  get move(): Move {
    return this.#move;
  }
}

/** For a stamp that is sealed. */
export function moved(label: string, stamp: Stamp): Moved {
  return new Moved(label, { from: stamp, to: stamp.movedTo as Geometry });
}

export function stillMoving(): MintError {
  return new MintError(
    'STORE_UNAVAILABLE',
    'The store is being migrated, and its new databases are not open yet. If the migration has stopped, run it again.',
  );
}

export function fenced({ label, storeFlags }: Place): MintError {
  const message = `${label} lost commits, as after a restore or a failover, and is fenced.`;
  return new MintError('STORE_ROLLED_BACK', `${message} Run: ${command('repair', storeFlags)}`);
}

export function notSetUp(databases: Place[]): MintError {
  const labels = databases.map(({ fullLabel }) => fullLabel);
  const { storeFlags } = databases[0] as Place;
  return mismatch(
    `No idmint store is set up in ${labels.join(' or ')}. If one was in use, do not set it up anew, as its IDs ` +
      'would repeat: correct the configuration, or restore it from a backup and repair it. ' +
      `If this is a new store, set it up once with: ${command('init', storeFlags)}`,
  );
}

export function notInCluster(
  { fullLabel: label, storeFlags }: Place,
  { stamps }: Survey,
  { cluster, generation, witness }: Geometry,
): MintError {
  const isEarlier = stamps.some(({ stamp }) => stamp.cluster === cluster && stamp.generation < generation);
  if (witness && (stamps.length === 0 || isEarlier)) {
    const what = isEarlier ? "is as it was before the cluster's last migration" : 'is empty';
    return mismatch(
      `${label} ${what}, but belongs in a cluster that is set up. Correct the configuration. ${IF_A_COPY} ` +
        'If the database is really lost, restore a later backup of it, or go on without it: ' +
        'see idmint migrate --help, for --lost.',
    );
  }

  return mismatch(
    stamps.length === 0
      ? `${label} is empty, but belongs in a cluster that is set up. Correct the configuration. ${IF_A_COPY} ` +
          `To add a new database, see idmint migrate --help. If it was wiped, restore it and run: ` +
          command('repair', storeFlags)
      : `${label} belongs to another cluster, or to another generation of this one. Check the store URLs.`,
  );
}

export function listedTwice(label: string, otherLabel: string): MintError {
  return mismatch(`${label} and ${otherLabel} are the same database, or copies of one. List each database once.`);
}

const MOST_TELLING: MintErrorCode[] = ['STORE_MOVED', 'STORE_UNAVAILABLE', 'STORE_ROLLED_BACK', 'STORE_MISMATCH'];

/** Of several databases' failures, the one that best tells a caller what to do. */
export function mostTelling(errors: unknown[]): unknown {
  return MOST_TELLING.flatMap((code) => errors.filter((error) => hasCode(error, code)))[0] ?? errors[0];
}

/** A fault in the configuration reads as an outage while running, but should stop a start under its own code. */
export function atStart(error: unknown): unknown {
  if (!hasCode(error, 'STORE_UNAVAILABLE') || !hasCode(error.cause, 'INVALID_CONFIG')) return error;
  return new MintError('INVALID_CONFIG', error.message);
}
