// What each kind of write does to a document. Every integer is sent as a bigint: a JavaScript number of 2^32 or more is
// sent as a double, and would turn the stored integer into one.
import type { Document } from 'mongodb';
import { MAX_VALUE } from '../../core/fields.js';
import {
  CLUSTER_SECTION,
  type Guard,
  type HandBackRequest,
  type RecordWrite,
  type ReserveRequest,
  type ReserveResult,
  type RowName,
  type RowWrite,
  reservedTo,
} from '../../ledger/store.js';
import { counterId, integerOf, recordId, versionOf } from './layout.js';
import type { Plan } from './transaction.js';

const VALUE_AND_VERSION = { lastReserved: 1, version: 1 };
const NEXT_VERSION = { version: 1n };
const DATED = { updatedAt: true };

/** Some counters of one collection, under a guard. */
export interface Counters {
  collection: string;
  generation: number;
  guard: Guard;
}

export function putting(collection: string, guard: Guard | undefined): Plan<RecordWrite, boolean> {
  return {
    collection,
    guard,
    refused: false,
    projection: { version: 1 },
    idOf: ({ section, name }) => recordId(section, name),
    bytesOf: ({ body }) => Buffer.byteLength(body),
    guardOf: ({ section, name }) => (section === CLUSTER_SECTION ? name : undefined),
    decide({ body, version }, stored) {
      if (version !== 'any' && version !== versionOf(stored)) return { result: false };
      return { result: true, update: { $set: { body }, $inc: NEXT_VERSION } };
    },
  };
}

export function reserving({ collection, generation, guard }: Counters): Plan<RowWrite<ReserveRequest>, ReserveResult> {
  const raises = new Map<bigint, Document>([[0n, { $inc: NEXT_VERSION }]]);
  const raiseBy = (step: bigint): Document => {
    if (!raises.has(step)) raises.set(step, { $inc: { lastReserved: step, ...NEXT_VERSION }, $currentDate: DATED });
    return raises.get(step) as Document;
  };

  return {
    collection,
    guard,
    refused: 'refused',
    projection: VALUE_AND_VERSION,
    idOf: ({ row }) => counterId(generation, row),
    decide({ request }, stored) {
      if (!stored && !request.create) return { result: 'missing' };
      const before = stored ? integerOf(stored, 'lastReserved') : request.floor;
      const to = reservedTo(before, request);
      const result = { before, version: versionOf(stored) + 1 };
      if (!stored) return { result, insert: { lastReserved: to, version: 1n } };

      // A sum is exact only if both its parts are 64-bit integers.
      const isExact = typeof stored.lastReserved === 'bigint' && to - before <= MAX_VALUE;
      return { result, update: isExact || to === before ? raiseBy(to - before) : moveTo(to) };
    },
  };
}

export function handingBack({ collection, generation, guard }: Counters): Plan<RowWrite<HandBackRequest>, boolean> {
  return {
    collection,
    guard,
    refused: false,
    projection: VALUE_AND_VERSION,
    idOf: ({ row }) => counterId(generation, row),
    decide({ request: { version, value, to } }, stored) {
      if (!stored || versionOf(stored) !== version || integerOf(stored, 'lastReserved') !== value) {
        return { result: false };
      }
      return { result: true, update: to === value ? { $inc: NEXT_VERSION } : moveTo(to) };
    },
  };
}

export function removing({ collection, generation, guard }: Counters): Plan<RowName, boolean> {
  return {
    collection,
    guard,
    refused: false,
    projection: { _id: 1 },
    idOf: (row) => counterId(generation, row),
    decide: (_, stored) => ({ result: true, remove: stored !== undefined }),
  };
}

function moveTo(value: bigint): Document {
  return { $set: { lastReserved: value }, $inc: NEXT_VERSION, $currentDate: DATED };
}
