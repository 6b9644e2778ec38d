import type { Server, Socket } from 'node:net';
import { type TLSSocket, Server as TlsServer } from 'node:tls';
import type { Holder } from './budget/holder.js';
import type { Service } from './service.js';

/** What TLS adds to a connection, in its handshake or after it. */
const TLS_BYTES = 2 ** 16;

/** Counts each connection in the budget, and hands it over once it can carry requests: at once, or after a handshake. */
export class Arrivals {
  /** By their addresses, which is all that Node gives to match a TLS socket with the TCP socket beneath it. */
  readonly #handshakes = new Map<string, Holder>();

  /** `bytes` is what a connection of this protocol holds for being open. */
  constructor(server: Server, { budget, turns }: Service, bytes: number, accept: (holder: Holder) => void) {
    const handOver = (holder: Holder, socket: Socket): void => {
      budget.attach(holder, socket);
      accept(holder);
    };
    server.on('connection', () => turns.noteConnection());
    if (!(server instanceof TlsServer)) {
      server.on('connection', (socket) => handOver(budget.open(socket, bytes), socket));
      return;
    }

    server.on('connection', (tcp: Socket) => {
      const addresses = addressesOf(tcp);
      const holder = budget.open(tcp, bytes + TLS_BYTES);
      this.#handshakes.set(addresses, holder);
      tcp.once('close', () => this.#handshakes.get(addresses) === holder && this.#handshakes.delete(addresses));
    });
    server.on('secureConnection', (socket: TLSSocket) => {
      const addresses = addressesOf(socket);
      const holder = this.#handshakes.get(addresses);
      this.#handshakes.delete(addresses);
      if (!holder) return void socket.destroy();

      // A caller could otherwise have the costly part of a handshake done again and again.
      socket.disableRenegotiation();
      handOver(holder, socket);
    });
  }

  abandonHandshakes(): void {
    for (const { tcp } of this.#handshakes.values()) tcp.destroy();
  }
}

function addressesOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
