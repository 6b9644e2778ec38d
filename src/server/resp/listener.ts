import { createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { Arrivals } from '../arrivals.js';
import { listen } from '../listen.js';
import type { Listener, Service } from '../service.js';
import { Connection } from './connection.js';
import { Session } from './session.js';

/** An open connection, with its token and its name. */
const CONNECTION_BYTES = 6 * 2 ** 10;
const KEEP_ALIVE_MS = 60_000;
/** How long a stopping server waits for a batch that waits for the store, or for a client that does not read. */
const CLOSE_MS = 7000;

/** Serves the Redis protocol. */
export async function listenResp(service: Service, respPort: number): Promise<Listener> {
  const connections = new Map<Socket, Connection>();
  let accepted = 0;
  // A client may send its commands and close its side before it has the replies.
  const options = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  const { tls } = service.settings;
  const server = tls ? createTlsServer({ ...options, ...tls }) : createServer(options);
  const arrivals = new Arrivals(server, service, CONNECTION_BYTES, (holder) => {
    const { socket } = holder;
    socket.on('error', () => undefined);
    connections.set(socket, new Connection(service, holder, new Session(service, holder, ++accepted)));
    socket.once('close', () => connections.delete(socket));
  });
  const port = await listen(server, service.settings.host, respPort, 'respPort');
  server.on('error', (error) => service.logger.error({ reason: error.message }, 'cannot accept a connection'));

  async function close(): Promise<void> {
    const closed = [new Promise((resolve) => server.close(resolve))];
    arrivals.abandonHandshakes();
    for (const [socket, connection] of connections) {
      closed.push(new Promise((resolve) => socket.once('close', resolve)));
      connection.close();
    }
    const limit = setTimeout(() => {
      for (const socket of connections.keys()) socket.destroy();
    }, CLOSE_MS);
    await Promise.all(closed);
    clearTimeout(limit);
  }

  return { port, server, close };
}
