import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, vi } from 'vitest';
import { open, send } from '../../harness/raw.js';
import { accepts } from '../../harness/servers.js';
import { startService } from '../../harness/service.js';

const request = (route) => `${route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n`;
const refuses = (port) =>
  accepts(port).then(
    () => false,
    () => true,
  );

it('turns unready but goes on minting, and tells each caller to close', async () => {
  const { port, stop } = await startService({ keys: ['orders'], server: { drainSeconds: 3 } });
  const agent = new Agent({ keepAlive: true });
  expect((await send(port, 'POST /v1/ids/orders', { agent })).headers.connection).toBe('keep-alive');
  const stopped = stop();
  const replies = await Promise.all(
    ['POST /v1/ids/orders', 'POST /v1/ids/orders?count=2', 'GET /readyz', 'GET /healthz'].map((route) =>
      send(port, route, { agent }),
    ),
  );
  expect(replies.map(({ status, headers }) => `${status} ${headers.connection}`)).toEqual([
    '200 close',
    '200 close',
    '503 close',
    '200 close',
  ]);
  await stopped;
  expect(await refuses(port)).toBe(true);
});

it('closes idle connections, and finishes a slow request, a half-sent one and a reply that is read late', async () => {
  const { port, engine, stop } = await startService({
    keys: { orders: { start: '1000000000000000000' } },
    timeoutMs: 60_000,
  });
  const [silent, idle, slow, half, late] = await Promise.all(Array.from({ length: 5 }, () => open(port)));
  idle.socket.write(request('GET /healthz'));
  let finish;
  vi.spyOn(engine, 'nodes').mockReturnValue(
    new Promise((resolve) => {
      finish = resolve;
    }),
  );
  slow.socket.write(request('GET /v1/nodes'));
  half.socket.write('POST /v1/ids/orders HTTP/1.1\r\n');
  // More than the kernel's buffers take.
  vi.spyOn(engine, 'take').mockResolvedValueOnce(['x'.repeat(30_000_000)]);
  late.socket.pause().write(request('GET /v1/ids/orders?count=2'));
  await expect.poll(() => idle.text && engine.nodes.mock.calls.length && engine.take.mock.calls.length).toBeTruthy();

  const stopped = stop();
  await silent.closed;
  expect(await refuses(port)).toBe(true);
  await sleep(600);
  late.socket.resume();
  await Promise.all([idle.closed, late.closed]);
  expect(late.text.slice(-4)).toBe('x"]}');
  finish([]);
  half.socket.write('Host: localhost\r\n\r\n');
  await Promise.all([slow.closed, half.closed, stopped]);
  expect(slow.text).toMatch(/^HTTP\/1.1 200 /);
  expect(half.text).toMatch(/^HTTP\/1.1 200 .*"1000000000000000000"/s);
});

it('does not wait for ever for a request that never ends', async () => {
  const { port, call, stop } = await startService({ timeoutMs: 1000 });
  const stuck = await open(port);
  stuck.socket.write('GET /healthz HT');
  await call('GET /healthz');
  await Promise.all([stop(), stuck.closed]);
  expect(stuck.text).toBe('');
});
