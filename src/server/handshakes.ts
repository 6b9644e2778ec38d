import type { Server, Socket } from 'node:net';
import { type TLSSocket, Server as TlsServer } from 'node:tls';

/** Hands over each of a server's connections once it can carry requests: at once, or after its TLS handshake. */
export class Handshakes {
  /** By their addresses, which is all that Node gives to match a TLS socket with the TCP socket beneath it. */
  readonly #underWay = new Map<string, Socket>();

  constructor(server: Server, accept: (socket: Socket, tcp: Socket) => void) {
    if (!(server instanceof TlsServer)) {
      server.on('connection', (socket) => accept(socket, socket));
      return;
    }

    server.on('connection', (tcp: Socket) => {
      const addresses = addressesOf(tcp);
      this.#underWay.set(addresses, tcp);
      tcp.once('close', () => this.#underWay.get(addresses) === tcp && this.#underWay.delete(addresses));
    });
    server.on('secureConnection', (socket: TLSSocket) => {
      const addresses = addressesOf(socket);
      const tcp = this.#underWay.get(addresses);
      this.#underWay.delete(addresses);
      // A caller could otherwise have the costly part of a handshake done again and again.
      socket.disableRenegotiation();
      if (tcp) accept(socket, tcp);
      else socket.destroy();
    });
  }

  /** Closes the connections whose handshake has not ended. */
  abandon(): void {
    for (const tcp of this.#underWay.values()) tcp.destroy();
  }
}

function addressesOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
