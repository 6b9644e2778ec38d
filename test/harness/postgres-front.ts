import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { connect as connectTls, createServer as createTlsServer } from 'node:tls';
import { onTestFinished } from 'vitest';
import { freePort } from './servers.js';

const SSL_REQUEST = Buffer.from('0000000804d2162f', 'hex');

/**
 * A proxy that ends TLS before a PostgreSQL, as a provider's does, until the test ends. It stands in for what
 * PostgreSQL 15 lacks: with `direct` it takes TLS with no request for it, and `route` gets the client's `options` and
 * gives a port. `certificate` is a path without .crt or .key. With `encrypts`, it uses TLS towards the server too.
 *
 * Gives its `port`, the ALPN `protocols` that were agreed, and all that it `heard` from clients after their start-up.
 */
export async function startFront({ certificate, route, direct = false, encrypts = false }) {
  const front = { port: await freePort(), protocols: [], heard: '' };
  const sockets = [];
  const own = (socket) => {
    sockets.push(socket);
    return socket.on('error', () => {});
  };

  async function dial(port) {
    const socket = own(connect(port, '127.0.0.1'));
    if (!encrypts) return socket;
    socket.write(SSL_REQUEST);
    await once(socket, 'data');
    return own(connectTls({ socket, rejectUnauthorized: false }));
  }

  async function relay(client, startup) {
    const { options, ...fields } = readStartup(startup);
    const port = route(options);
    if (!port) return client.destroy();

    const server = await dial(port);
    server.write(writeStartup(fields));
    client.on('data', (bytes) => {
      front.heard += bytes;
    });
    client.pipe(server).pipe(client);
  }

  const [cert, key] = ['crt', 'key'].map((ending) => readFileSync(`${certificate}.${ending}`));
  const secure = createTlsServer({ cert, key, ALPNProtocols: ['postgresql'] }, (client) => {
    front.protocols.push(client.alpnProtocol);
    own(client).once('data', (startup) => relay(client, startup));
  });
  const listener = createServer((socket) => {
    own(socket);
    if (direct) secure.emit('connection', socket);
    else socket.once('data', () => socket.write('S', () => secure.emit('connection', socket)));
  });

  await once(listener.listen(front.port, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    listener.close();
    for (const socket of sockets) socket.destroy();
  });
  return front;
}

function readStartup(packet) {
  const pairs = packet.toString('utf8', 8).matchAll(/([^\0]+)\0([^\0]*)\0/g);
  return Object.fromEntries(Array.from(pairs, ([, name, value]) => [name, value]));
}

function writeStartup(fields) {
  const body = Buffer.from(`${Object.entries(fields).flat().join('\0')}\0\0`);
  const head = Buffer.from('0000000000030000', 'hex');
  head.writeInt32BE(head.length + body.length);
  return Buffer.concat([head, body]);
}
