import type { Socket } from 'node:net';

export interface Result<Column extends string = string> {
  /** Those of the last statement that gives rows. Every value is text, so that none is rounded. */
  rows: Record<Column, string>[];
  /** Whether an INSERT or UPDATE touched a row. */
  changed: boolean;
  /** MySQL only: what an UPDATE passed to LAST_INSERT_ID(), from that statement's own reply. */
  receipt?: bigint;
}

/** Sends statements in one packet, of which at most one changes rows. The server commits it unaided. */
export type Query = <Column extends string>(sql: string) => Promise<Result<Column>>;

/** What an error of a driver means. 'rolled back' is certain, so the statement may be sent again. */
export type Fault = 'rolled back' | 'no table' | 'login' | 'database' | 'rights' | 'tls';

export interface Driver {
  /** Connects `socket` and logs in. Calls `lost` on an error outside a query. */
  connect(socket: Socket, lost: () => void): Promise<Session>;
  fault(error: unknown): Fault | undefined;
}

export interface Session {
  query(sql: string): Promise<Result>;
  /** Says goodbye, so that the server logs no aborted connection. */
  quit(): void;
  /** Why a write would hang on the server even after we had left, if it would. Asked before each write. */
  stall?(): Promise<string | undefined>;
  /** This session's ID, and a query for the `id` of each idle one. */
  activity?: { id: string; idleSessions: string };
}
