import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { openMint } from '../../../src/index.js';
import { failure, Rig } from '../../harness/rig.js';

const trace = new AsyncLocalStorage();

function listen(name) {
  const messages = [];
  const note = (message) => messages.push({ ...message, trace: trace.getStore() });
  subscribe(name, note);
  onTestFinished(() => unsubscribe(name, note));
  return messages;
}

describe("a request's trace", () => {
  it('holds no poll, renewal or refill of a mint that it opened', async () => {
    const rig = new Rig();
    const keys = { k: { step: 10 }, flake: { kind: 'snowflake' } };
    const mint = await trace.run('request', () => rig.open({ keys }));

    const traces = { list: new Set(), put: new Set(), reserve: new Set() };
    rig.before = (method) => traces[method]?.add(trace.getStore());
    await trace.run('request', () => mint.take('k', 9));
    await expect.poll(() => Object.values(traces).every(({ size }) => size > 0)).toBe(true);
    expect(Object.values(traces).flatMap((seen) => [...seen])).toEqual([undefined, undefined, undefined]);
  });

  it("holds a client's first look-up, and none of its polls", async () => {
    const rig = new Rig();
    const { url } = await rig.serve({ keys: ['k'] });
    const watches = [];
    const noting = (to, init) => {
      if (to.endsWith('/watch')) watches.push(trace.getStore());
      return fetch(to, init);
    };

    await trace.run('request', () => rig.connect({ urls: url, fetch: noting }).next('k'));
    await expect.poll(() => watches.slice(0, 2)).toEqual(['request', undefined]);
  });
});

describe('diagnostics_channel', () => {
  it("has each reservation, and each wait in its caller's trace", async () => {
    const [reservations, waits] = [listen('idmint:reservation'), listen('idmint:wait')];
    const mint = await new Rig().open();
    await mint.keys.create('k');

    await trace.run('first', () => mint.take('k', 3));
    await trace.run('second', () => mint.next('k'));
    const message = { key: 'k', durationMs: expect.any(Number), error: undefined };
    expect(reservations).toEqual([{ ...message, count: 1000, trace: undefined }]);
    expect(waits).toEqual([{ ...message, count: 3, trace: 'first' }]);
  });

  it('has failures, and the waits of a snowflake and of a client', async () => {
    const rig = new Rig();
    const { url, engine } = await rig.serve();
    await engine.keys.create('flake', { kind: 'snowflake' });
    await engine.keys.create('spent', { max: 1 });
    await engine.next('spent');
    const [reservations, waits] = [listen('idmint:reservation'), listen('idmint:wait')];

    await trace.run('client', () => rig.connect({ urls: url, background: false }).next('flake'));
    expect(waits.map(({ key, trace }) => [key, trace])).toEqual([
      ['flake', undefined],
      ['flake', 'client'],
    ]);

    const error = await failure(engine.next('spent'), 'EXHAUSTED');
    expect([reservations.at(-1).error, waits.at(-1).error]).toEqual([error, error]);
  });
});

describe('on memory:', () => {
  it('printed dates follow a fake clock at once, forward and back, and a day goes on where it was', async () => {
    const mint = await openMint({
      store: 'memory:',
      keys: { k: { kind: 'template', pattern: '{date:yyyyMMdd}-{seq}' } },
    });
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers() && mint.close());

    const ids = [];
    for (const day of ['2030-01-01', '2001-02-03', '2030-01-01']) {
      vi.setSystemTime(new Date(day));
      ids.push(await mint.next('k'));
    }
    expect(ids).toEqual(['20300101-1', '20010203-1', '20300101-2']);
  });
});
