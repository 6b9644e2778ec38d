import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Observers } from '../../../src/ledger/losses/observers.js';
import { MAX_BUFFERS } from '../../../src/minting/buffer-budget.js';
import { Holder } from '../../../src/server/budget/holder.js';
import { gate, Rig, times } from '../../harness/rig.js';

/** Gives the object that the method was last called on. */
function receiverOf(type, method) {
  const spy = vi.spyOn(type.prototype, method);
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.contexts.at(-1);
}

it("counts a batch's lines against a caller that does not read them", async () => {
  const rig = new Rig();
  const names = [...'abcdefgh'];
  const long = { kind: 'template', pattern: `${names.map((name) => `{${name}}-`).join('')}{seq}` };
  const params = Object.fromEntries(names.map((name) => [name, name.repeat(32)]));
  const { port } = await rig.serve({ keys: { quick: long, slow: long } });
  const [holder, store] = [receiverOf(Holder, 'belongTo'), gate()];
  rig.before = (method, row) => method === 'reserve' && row.key === 'slow' && store.opened;

  const requests = ['quick', 'slow'].map((key) => ({ route: 'ids', key, params, count: 50_000 }));
  const body = JSON.stringify({ nonce: 'n', requests });
  const socket = connect(port, '127.0.0.1');
  onTestFinished(() => void socket.destroy());
  socket.write(`POST /v1/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
  await once(socket, 'readable');
  store.open();

  // Each line has over 13 MB, which is more than the sockets take in. The first counts again as the socket's.
  await expect.poll(() => holder().load, { timeout: 10_000 }).toBeGreaterThan(39e6);
  socket.resume();
  await expect.poll(() => holder().load).toBe(0);
});

it('stops watching a counter that left memory while its range was being reserved', async () => {
  const rig = new Rig();
  const engine = await rig.open({ keys: { k: { scoped: true } } });
  const [observers, store] = [receiverOf(Observers, 'noteMoved'), gate()];
  rig.before = (method) => method === 'reserve' && store.opened;

  const ranges = times(100, (i) => engine.ranges('k', 1, undefined, 1, { scope: `early${i}` }));
  await Promise.all(times(MAX_BUFFERS, (i) => engine.ranges('k', 0, undefined, 1, { scope: `late${i}` })));
  store.open();
  await Promise.all(ranges);

  expect(observers().all().length).toBeLessThan(10);
});
