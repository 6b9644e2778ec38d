import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import mysql from 'mysql2/promise';
import { freePort } from './servers.js';

const HEADER_BYTES = 4;
const COM_QUERY = 3;

/**
 * A proxy before a MariaDB that sends each query for which `isRead` holds to the replica, and all else to the primary.
 * It has its own `url` for the database of `primaryUrl`, and lists in `replicated` what it sent to the replica.
 */
export async function startSplittingProxy(primaryUrl, replicaPort, isRead = (sql) => /^\s*(SELECT|SHOW)\b/i.test(sql)) {
  const port = await freePort();
  const at = (otherPort) => Object.assign(new URL(primaryUrl), { port: otherPort }).href;
  const sockets = [];
  const replicated = [];

  /** The client logs in to the primary itself. Here mysql2 does so, and then gives up the socket. */
  async function logInToReplica() {
    const socket = connect({ port: replicaPort, host: '127.0.0.1', noDelay: true });
    sockets.push(socket);
    const connection = await mysql.createConnection({ uri: at(replicaPort), stream: socket, multipleStatements: true });
    connection.on('error', () => {});
    return socket.removeAllListeners('data');
  }

  async function relay(client) {
    const replica = await logInToReplica();
    const primary = connect({ port: new URL(primaryUrl).port, host: '127.0.0.1', noDelay: true });
    sockets.push(primary);
    for (const server of [primary, replica]) {
      server.on('error', () => {}).on('data', (chunk) => client.write(chunk));
      client.on('close', () => server.destroy());
    }

    let bytes = Buffer.alloc(0);
    client.on('data', (chunk) => {
      bytes = Buffer.concat([bytes, chunk]);
      // A client awaits each reply, so there is never more than one packet here.
      if (bytes.length < HEADER_BYTES || bytes.length < HEADER_BYTES + bytes.readUIntLE(0, 3)) return;
      const isQuery = bytes[3] === 0 && bytes[HEADER_BYTES] === COM_QUERY;
      const sql = bytes.subarray(HEADER_BYTES + 1).toString();
      const server = isQuery && isRead(sql) ? replica : primary;
      if (server === replica) replicated.push(sql);
      server.write(bytes);
      bytes = Buffer.alloc(0);
    });
  }

  const listener = createServer({ noDelay: true }, (client) => {
    sockets.push(client.on('error', () => {}));
    relay(client).catch(() => client.destroy());
  });
  await once(listener.listen(port, '127.0.0.1'), 'listening');

  function stop() {
    listener.close();
    for (const socket of sockets) socket.destroy();
  }
  return { url: at(port), replicated, stop };
}
