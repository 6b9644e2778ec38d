// What the documents look like. Each is found by its `_id` alone, so there is no other index. An `_id` is made of parts
// with a line break between them, which no section and no key's name holds.
import type { Document } from 'mongodb';
import type { CounterRow, RowName, StoredRecord } from '../../ledger/store.js';
import type { Stored } from './connection.js';

export const recordId = (section: string, name: string): string => `${section}\n${name}`;

/** The counter comes before the key, so that all roots lie together. */
export const counterId = (generation: number, { counter, key }: RowName): string => `${generation}\n${counter}\n${key}`;

/** Matches each `_id` that goes on from these parts, and lies after the cursor. */
export function under(parts: string, cursor?: string): Document {
  return { _id: { $gt: cursor ?? parts, $gte: `${parts}\n`, $lt: `${parts}\v` } };
}

export function readRecord(stored: Stored): StoredRecord {
  const { _id, body } = stored;
  if (typeof body !== 'string') throw damaged(stored, 'body');
  return { name: _id.slice(_id.indexOf('\n') + 1), body, version: versionOf(stored) };
}

export function rowNameOf({ _id }: Stored): RowName {
  const end = _id.lastIndexOf('\n');
  return { key: _id.slice(end + 1), counter: _id.slice(_id.indexOf('\n') + 1, end) };
}

export function readCounter(stored: Stored): CounterRow {
  if (!(stored.updatedAt instanceof Date)) throw damaged(stored, 'updatedAt');
  const { key, counter } = rowNameOf(stored);
  return { key, counter, value: integerOf(stored, 'lastReserved'), updatedAtMs: stored.updatedAt.getTime() };
}

export function versionOf(stored: Stored | undefined): number {
  return stored ? Number(integerOf(stored, 'version')) : 0;
}

/** idmint writes only 64-bit integers, but an export and import through JSON turns small ones into other numbers. */
export function integerOf(stored: Stored, field: string): bigint {
  const value: unknown = stored[field];
  if (typeof value === 'bigint') return value;
  if (Number.isSafeInteger(value)) return BigInt(value as number);
  throw damaged(stored, field);
}

function damaged({ _id }: Stored, field: string): Error {
  return new Error(
    `The document ${JSON.stringify(_id)} is damaged: its ${field} is missing, inexact or of another type.`,
  );
}
