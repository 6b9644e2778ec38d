import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';

/**
 * An HTTP proxy to `target` that lists its `requests`. Set `between` to change what it answers: that gets the request,
 * and a function that forwards it and gives `{ status, headers, body }`.
 */
export async function startRelay({ onTestFinished }, target) {
  const relay = { url: '', requests: [], between: (_request, forward) => forward() };

  async function forward({ url, headers }, body) {
    const kept = Object.entries(headers).filter(([name]) => /^(accept$|authorization|content-type|idmint-)/.test(name));
    const reply = await fetch(target + url, { method: 'POST', headers: kept, body: body.length ? body : undefined });
    const { 'content-length': _, ...replyHeaders } = Object.fromEntries(reply.headers);
    return { status: reply.status, headers: replyHeaders, body: await reply.text() };
  }

  const server = createServer(async (incoming, response) => {
    const { pathname, searchParams } = new URL(incoming.url, target);
    const request = { route: pathname.split('/')[2], query: searchParams, headers: incoming.headers };
    relay.requests.push(request);
    try {
      const body = await buffer(incoming);
      const reply = await relay.between(request, () => forward(incoming, body));
      response.writeHead(reply.status, reply.headers).end(reply.body);
    } catch {
      response.destroy();
    }
  });
  // A reply that a test has cut short must stall, and not be ended by this side.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  relay.url = `http://127.0.0.1:${server.address().port}`;
  return Object.assign(relay, { of: (route) => relay.requests.filter((request) => request.route === route) });
}
