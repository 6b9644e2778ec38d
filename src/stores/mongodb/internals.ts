// All that idmint does with parts of the driver that are not public. The driver has no way to let a process exit, to
// rest between calls, or to close without a word. No write's safety rests on anything here.
import type { Socket } from 'node:net';
import { clearTimeout } from 'node:timers';
import type { ClientSession, MongoClient } from 'mongodb';
import type { Driver } from './driver.js';

interface ServerInternals {
  monitor?: { removeAllListeners(): void; close(): void };
  pool: { minPoolSizeTimer?: NodeJS.Timeout };
}

interface ClientInternals {
  options: { connectionType: Driver['Connection'] };
  topology?: { close(): void; s: { servers: Map<string, ServerInternals>; srvPoller?: { stop(): void } } };
}

const inside = (client: MongoClient): ClientInternals => client as unknown as ClientInternals;

/** Shows each socket that the client connects, before anything is sent on it. */
export function watchSockets(
  driver: Driver,
  client: MongoClient,
  watch: (socket: Socket, isMonitor: boolean) => void,
): void {
  inside(client).options.connectionType = class extends driver.Connection {
    constructor(socket: Socket, connection: { id: unknown }) {
      super(socket, connection);
      watch(socket, connection.id === '<monitor>');
    }
  };
}

/** Ends the timers and connections with which the client follows the servers' states. */
export function stopMonitors(client: MongoClient): void {
  const state = inside(client).topology?.s;
  for (const { monitor, pool } of state?.servers.values() ?? []) {
    // Closing fails the check that is under way, which would count against the server.
    monitor?.removeAllListeners();
    monitor?.close();
    clearTimeout(pool.minPoolSizeTimer);
  }
  state?.srvPoller?.stop();
}

/** The public `close` first talks to the server, which may be frozen. */
export function closeAtOnce(client: MongoClient): void {
  inside(client).topology?.close();
}

/** For a transaction that the server has aborted. The driver would abort it again, which costs a majority write. */
export function noteAborted(session: ClientSession): void {
  const { transaction } = session as unknown as { transaction: { transition(state: string): void } };
  if (session.inTransaction()) transaction.transition('TRANSACTION_ABORTED');
}
