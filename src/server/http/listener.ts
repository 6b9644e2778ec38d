import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { Server as NetServer, type Socket } from 'node:net';
import { Arrivals } from '../arrivals.js';
import { listen } from '../listen.js';
import type { Listener, Service } from '../service.js';
import type { Certificate } from '../settings.js';
import { type App, MAX_HEADERS } from './app.js';
import { bearerToken } from './guard.js';
import { type Answer, Pipelines } from './pipelines.js';
import { MAX_HEADER_BYTES } from './problem.js';
import { mintAtOnce } from './routes/ids.js';

/** Longer than a proxy keeps an idle connection, so that we never close one that it is about to use. */
export const KEEP_ALIVE_MS = 75_000;
const REQUEST_MS = 30_000;
/** An open connection with the largest headers half read. Node reads them unseen, so they are counted in advance. */
const CONNECTION_BYTES = 24 * 2 ** 10;
/** How long a connection that was just accepted or answered gets to send a last request. */
const SWEEP_MS = 250;

export function createHttpServer(tls: Certificate | undefined): Server {
  const options = {
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: REQUEST_MS,
    maxHeaderSize: MAX_HEADER_BYTES,
    // Node's own refusal has no body, and some health checkers name no host.
    requireHostHeader: false,
  };
  const server = tls ? createTlsServer({ ...options, ...tls }) : createServer(options);
  // Node drops further headers without a word. It keeps one too many, so that the app can refuse the request.
  server.maxHeadersCount = MAX_HEADERS + 1;
  return server;
}

/** Node would send 417 for an unknown `Expect` header by itself, but that request would then bypass `Pipelines`. */
function refuseExpectation(_: IncomingMessage, response: ServerResponse): void {
  response.writeHead(417).end();
}

export async function listenHttp(app: App, service: Service): Promise<Listener> {
  const { server } = app;
  const { settings, engine, logger, access, budget } = service;
  const sockets = new Set<Socket>();
  const pipelines = new Pipelines(service);

  function answer(request: IncomingMessage, response: ServerResponse): void {
    // A caller that is told to close sends no further request, so none is lost when the server stops.
    if (service.draining) response.setHeader('connection', 'close');
    if (mintAtOnce(service, request, response)) return;
    response.on('prefinish', () => budget.holderOf(request.socket).count());
    app.routing(request, response);
  }

  function receive(request: IncomingMessage, response: ServerResponse, reply: Answer): void {
    const holder = budget.holderOf(request.socket);
    // A health checker has no token and may keep its connection, so any request meets the deadline.
    holder.mustLogIn = false;
    if (holder.isStranger) holder.belongTo(access.find(bearerToken(request.headers.authorization)));
    pipelines.accept(request, response, reply);
  }

  await app.ready();
  const arrivals = new Arrivals(server, service, CONNECTION_BYTES, ({ socket }) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    pipelines.open(socket);
  });
  server.on('request', (request, response) => receive(request, response, answer));
  server.on('checkExpectation', (request, response) => receive(request, response, refuseExpectation));
  const port = await listen(server, settings.host, settings.port, 'port');
  server.on('error', (error) => logger.error({ reason: error.message }, 'cannot accept a connection'));

  function closeIdle(): void {
    // Node takes a connection for idle while its reply is still being sent, and for busy before its first byte.
    if (![...sockets].some((socket) => socket.writableLength > 0)) server.closeIdleConnections();
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
    arrivals.abandonHandshakes();
  }

  async function close(): Promise<void> {
    // Timers run before sockets are read, so a request may be waiting on one that looks idle.
    const sweeps = setInterval(() => setImmediate(closeIdle), SWEEP_MS);
    const limit = setTimeout(() => server.closeAllConnections(), engine.timeoutMs + 2000);
    // The HTTP server's own close would drop idle connections at once.
    await new Promise((resolve) => NetServer.prototype.close.call(server, resolve));
    await Promise.all(Array.from(sockets, (socket) => new Promise((resolve) => socket.once('close', resolve))));
    clearInterval(sweeps);
    clearTimeout(limit);
    server.close();
  }

  return { port, server, close };
}
