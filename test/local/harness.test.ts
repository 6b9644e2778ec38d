import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { startProxy } from '../harness/proxy.js';
import { accepts, freePort, Server } from '../harness/servers.js';

const echo = (port) => `net.createServer((s) => s.on('error', () => {}).pipe(s)).listen(${port}, '127.0.0.1')`;

async function ask(port) {
  const socket = connect(port, '127.0.0.1').end('hello');
  return (await socket.toArray()).join('');
}

it('kills, restarts and removes a server', async () => {
  const port = await freePort();
  const server = await new Server().start(process.execPath, ['-e', echo(port)], { ready: () => accepts(port) });
  server.freeze();
  await server.kill();
  await expect(ask(port)).rejects.toThrow('ECONNREFUSED');
  await server.restart();
  expect(await ask(port)).toBe('hello');
  await server.stop();
  expect(existsSync(server.folder)).toBe(false);
});

it('cleans up after a script that is killed with its server frozen', async () => {
  const port = await freePort();
  const source = `
    const { module: { Server, accepts } } = await (await import('vite')).runnerImport('./test/harness/servers.ts');
    const server = new Server();
    await server.start(process.execPath, ['-e', ${JSON.stringify(echo(port))}], { ready: () => accepts(${port}) });
    server.freeze();
    process.stdout.write(server.folder, () => process.kill(process.pid, 'SIGKILL'));`;
  const script = spawn(process.execPath, ['--input-type=module', '-e', source]);
  const folder = (await script.stdout.toArray()).join('');
  expect(folder).toContain('idmint-');
  await expect.poll(() => existsSync(folder)).toBe(false);
  await expect(accepts(port)).rejects.toThrow('ECONNREFUSED');
});

it('proxies, cuts and heals', async () => {
  const port = await freePort();
  const server = await new Server().start(process.execPath, ['-e', echo(port)], { ready: () => accepts(port) });
  const proxy = await startProxy(port);
  onTestFinished(() => Promise.all([proxy.stop(), server.stop()]));
  const reply = () =>
    new Promise((resolve) => {
      const socket = connect(proxy.port, '127.0.0.1').on('error', () => {});
      socket.on('data', (data) => resolve(`${data}`)).on('close', () => resolve('closed'));
      socket.write('hello');
    });
  proxy.delay(5);
  expect(await reply()).toBe('hello');
  proxy.cut();
  expect(await reply()).toBe('closed');
  proxy.heal();
  expect(await Promise.all([reply(), proxy.cutAfterRequest()])).toEqual(['closed', undefined]);
  expect(await reply()).toBe('hello');
});
