import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { promisify } from 'node:util';
import { expect, it, onTestFinished } from 'vitest';
import { open } from '../../servers/stores/server-suite.js';

const OPEN_STORE = new URL('../../../dist/stores/open-store.js', import.meta.url).href;
/** Well below the two minutes after which Linux gives up connecting. */
const EXIT_MS = 20_000;

/** A port that drops each attempt to connect, as a firewall does: its queue is full, and its owner accepts nothing. */
async function silentPort() {
  const program = `const server = require('net').createServer().listen({ host: '127.0.0.1', port: 0, backlog: 1 }, () => {
    process.stdout.write(String(server.address().port));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  })`;
  const owner = spawn(process.execPath, ['-e', program]);
  const port = Number(await once(owner.stdout, 'data'));

  const queued = [connect(port, '127.0.0.1'), connect(port, '127.0.0.1')];
  onTestFinished(() => {
    for (const socket of queued) socket.destroy();
    owner.kill('SIGKILL');
  });
  await Promise.all(queued.map((socket) => once(socket, 'connect')));
  return port;
}

it.runIf(process.platform === 'linux').each(['postgres', 'mysql', 'mongodb'])(
  'a process that never closes its %s store exits though the address is silent',
  async (scheme) => {
    const program = `const { openStore } = await import(${JSON.stringify(OPEN_STORE)});
      const store = await openStore('${scheme}://idmint@127.0.0.1:${await silentPort()}/ids', { timeoutMs: 200 });
      await store.get('cluster', ['stamp']).catch((error) => console.log(error.code ?? error.message));`;

    const ended = promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], { timeout: EXIT_MS });
    // MongoDB's search for a primary ends just before the call would, so that it can name each member's state.
    const stdout = expect.stringMatching(/^(STORE_UNAVAILABLE|No primary was found\. .*: no answer\.)\n$/);
    expect(await ended).toEqual({ stdout, stderr: '' });
  },
  2 * EXIT_MS,
);

it.runIf(process.platform === 'linux').each(['postgres', 'mysql'])(
  'a %s store gives up a silent address after connect_timeout',
  async (scheme) => {
    const store = await open(`${scheme}://idmint@127.0.0.1:${await silentPort()}/ids?connect_timeout=1`);
    await expect(store.get('cluster', 'stamp')).rejects.toThrow('The server did not answer within 1000 ms');
  },
);
