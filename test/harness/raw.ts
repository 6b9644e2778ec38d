import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';

/** One request through node:http, which unlike fetch sends any Host. With no `agent` it has a connection of its own. */
export async function send(port, route, { headers, body, agent = false } = {}) {
  const [method, path] = route.split(' ');
  const sent = request({ host: '127.0.0.1', port, method, path, headers, agent }).end(body);
  const [response] = await once(sent, 'response');
  return {
    status: response.statusCode,
    headers: response.headers,
    text: Buffer.concat(await response.toArray()).toString(),
  };
}

/** A connection that gathers what it is sent in `text`. */
export async function open(port) {
  const socket = connect(port, '127.0.0.1');
  const closed = new Promise((resolve) => socket.on('close', resolve));
  const connection = { socket, text: '', closed };
  socket.on('error', () => {});
  socket.on('data', (chunk) => {
    connection.text += chunk;
  });
  await once(socket, 'connect');
  return connection;
}
