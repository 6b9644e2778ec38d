import { once } from 'node:events';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { MintError, messageOf } from '../core/errors.js';

/** A burst of new connections must not overflow the queue. The kernel caps this at somaxconn. */
const BACKLOG = 4096;

/** Resolves with the port, which the system picks for 0. `option` is the one that an error tells the user to change. */
export async function listen(server: Server, host: string, port: number, option: 'port' | 'respPort'): Promise<number> {
  try {
    await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
    return (server.address() as AddressInfo).port;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const another = `choose another with ${option === 'port' ? '--port' : '--resp-port'} or server.${option}`;
    const problem =
      code === 'EADDRINUSE'
        ? `Port ${port} on ${host} is in use. Stop what is using it, or ${another}.`
        : code === 'EACCES'
          ? `This user may not listen on port ${port}. Give it that right, or ${another}.`
          : `Cannot listen on ${host}: ${messageOf(error)}. Set server.host to an address of this machine.`;
    throw new MintError('INVALID_CONFIG', problem);
  }
}

/** Fails as `listen` would, and leaves the port free. */
export async function tryPort(host: string, port: number, option: 'port' | 'respPort'): Promise<number> {
  const server = createServer((socket) => socket.destroy());
  const found = await listen(server, host, port, option);
  await once(server.close(), 'close');
  return found;
}
