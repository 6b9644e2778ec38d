import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { freePort } from './servers.js';

/** A TCP proxy from its own `port` to a loopback port. A fault lasts until `heal`. `edit` may change replies. */
export async function startProxy(targetPort, edit = () => {}) {
  const links = new Set();
  let fault = {};
  const counts = { accepted: 0, abandoned: 0 };

  function relay(link, from, to, direction) {
    const later = (action) => {
      if (!fault.delayMs && !link[direction]) return action();
      // A chain, so that bytes keep their order when the delay changes.
      const due = new Promise((resolve) => setTimeout(resolve, fault.delayMs ?? 0));
      link[direction] = Promise.all([link[direction], due]).then(action);
    };
    from.on('error', () => {});
    from.on('close', () => link.silent || later(() => to.end()));
    from.on('data', (chunk) => {
      // A stream with a hole in it is of no more use, so a link that lost bytes stays silent.
      if (fault.swallow === 'both' || fault.swallow === direction) link.silent = true;
      if (direction === 'requests' && fault.swallowFrom?.(chunk)) link.silent = true;
      if (link.silent) return;
      if (direction === 'replies') edit(chunk);
      if (direction === 'requests' && fault.delayReply?.matches(chunk)) {
        const { ms, resolve } = fault.delayReply;
        fault.delayReply = undefined;
        link.replies = new Promise((release) => setTimeout(release, ms)).then(resolve);
      }
      if (direction === 'requests' && fault.forgetAfter?.matches(chunk)) {
        fault.forgetAfter.resolve();
        fault.forgetAfter = undefined;
        link.silent = true;
      }
      if (direction === 'requests' && fault.cutAfter?.matches(chunk)) {
        const { resolve } = fault.cutAfter;
        fault.cutAfter = undefined;
        link.silent = true;
        from.destroy();
        // The server's side stays open until it answers, so that it does not abandon the request.
        to.once('data', () => to.end()).write(chunk, () => resolve());
      } else later(() => to.write(chunk));
    });
  }

  const listener = createServer({ noDelay: true }, (client) => {
    if (fault.cut) return client.resetAndDestroy();
    const server = connect({ port: targetPort, host: '127.0.0.1', noDelay: true });
    const link = { client, server };
    links.add(link);
    counts.accepted++;
    client.on('close', () => {
      if (server.bytesRead === 0) counts.abandoned++;
    });
    for (const socket of [client, server]) {
      socket.on('close', () => client.destroyed && server.destroyed && links.delete(link));
    }
    relay(link, client, server, 'requests');
    relay(link, server, client, 'replies');
  });
  const port = await freePort();
  await once(listener.listen(port, '127.0.0.1'), 'listening');

  function drop(which = () => true) {
    for (const link of [...links].filter(which)) {
      link.client.destroy();
      link.server.destroy();
    }
  }

  return {
    port,
    /** How many clients are connected. */
    get connections() {
      return [...links].filter((link) => !link.client.destroyed).length;
    },
    /** How many clients have ever connected. */
    get accepted() {
      return counts.accepted;
    },
    /** How many clients left before the server had said a word. */
    get abandoned() {
      return counts.abandoned;
    },
    /** As a firewall that loses its state: open connections go silent and neither end is told. New ones work. */
    forget() {
      for (const link of links) link.silent = true;
    },
    /** Holds bytes back for `ms` in each direction. */
    delay(ms) {
      fault.delayMs = ms;
    },
    /** Discards 'requests', 'replies', 'both' or 'neither', and leaves connections open. */
    swallow(direction = 'both') {
      fault.swallow = direction;
    },
    /** Discards each request whose bytes match, and all that follows on its connection. */
    swallowFrom(matches) {
      fault.swallowFrom = matches;
    },
    /** Closes every connection, and resets new ones. */
    cut() {
      fault.cut = true;
      drop();
    },
    /** Forwards the next request whose bytes match, and closes that client before the reply. Resolves then. */
    cutAfterRequest(matches = () => true) {
      return new Promise((resolve) => {
        fault.cutAfter = { matches, resolve };
      });
    },
    /** Forwards the next request whose bytes match, and then forgets that connection. Resolves then. */
    forgetAfterRequest(matches) {
      return new Promise((resolve) => {
        fault.forgetAfter = { matches, resolve };
      });
    },
    /** Forwards the next request whose bytes match, and holds back that client's replies for `ms`. Resolves then. */
    delayReply(matches, ms) {
      return new Promise((resolve) => {
        fault.delayReply = { matches, ms, resolve };
      });
    },
    /** Ends every fault, and closes the connections that lost bytes. */
    heal() {
      fault = {};
      drop((link) => link.silent);
    },
    /** Sends new connections to another port. Open ones stay where they are. */
    retarget(newPort) {
      targetPort = newPort;
    },
    async stop() {
      listener.close();
      drop();
    },
  };
}
