import { createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { Handshakes } from '../handshakes.js';
import { listen } from '../listen.js';
import type { Listener, Service } from '../service.js';
import { Connection, hangUp } from './connection.js';
import { failure } from './replies.js';
import { Session } from './session.js';

const MAX_CONNECTIONS = 10_000;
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
  const handshakes = new Handshakes(server, (socket) => {
    socket.on('error', () => undefined);
    if (connections.size >= MAX_CONNECTIONS) return hangUp(socket, failure('ERR', 'max number of clients reached'));
    connections.set(socket, new Connection(socket, new Session(service, ++accepted), service.unsent));
    socket.once('close', () => connections.delete(socket));
  });
  const port = await listen(server, service.settings.host, respPort, 'respPort');
  server.on('error', (error) => service.logger.error({ reason: error.message }, 'cannot accept a connection'));

  async function close(): Promise<void> {
    const closed = [new Promise((resolve) => server.close(resolve))];
    handshakes.abandon();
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
