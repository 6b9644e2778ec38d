import { describe, expect, it, onTestFinished } from 'vitest';
import { openEngine } from '../../../src/engine/open.js';
import { systemHost } from '../../../src/runtime/host.js';
import { Rig } from '../../harness/rig.js';

/** One key in a mint whose clock moves only as the load says. */
async function loaded(definition) {
  const rig = new Rig();
  rig.stopClock();
  const mint = await rig.open({ keys: { k: definition } });
  const figures = () => mint.status().keys[0];
  /** Calls `look` after each second, once any refill has arrived. */
  const run = async (perSecond, seconds, look = () => undefined) => {
    for (let second = 0; second < seconds; second++) {
      await mint.take('k', perSecond, { as: definition.pattern ? 'string' : 'number' });
      await systemHost.turn();
      look(figures());
      rig.skip(1000);
    }
  };
  return { rig, mint, figures, run };
}

describe('what a process holds', () => {
  it('is one step at first, and a warm call reads no store', async () => {
    const { rig, mint, figures } = await loaded({});
    expect(figures().held).toBe(1000);
    for (let i = 0; i < 100; i++) await mint.next('k');
    expect(rig.reservations('k')).toEqual([1000]);
  });

  it.each([1, 10, 1000])('never passes twice a step of %i or four times what it minted', async (step) => {
    const { run } = await loaded({ step });
    const look = ({ held, minted }) => expect(held).toBeLessThanOrEqual(Math.max(2 * step, 4 * minted));
    for (const perSecond of [1, 30, 5000]) await run(perSecond, 100, look);
  });

  it('never passes twice maxStep', async () => {
    const { rig, run } = await loaded({ step: 10, maxStep: 300 });
    await run(250, 100, ({ held }) => expect(held).toBeLessThanOrEqual(600));
    await run(5000, 3);
    expect(Math.max(...rig.reservations('k'))).toBe(300);
  });

  it('comes in equal reservations when step and maxStep are equal', async () => {
    const { rig, run } = await loaded({ step: 50, maxStep: 50 });
    await run(7, 20);
    await run(333, 20);
    expect(new Set(rig.reservations('k'))).toEqual(new Set([50]));
  });

  it('never passes a thousandth of what is left', async () => {
    const { run, figures } = await loaded({ max: 500_000 });
    await run(1000, 500, ({ held, minted }) => expect(held).toBeLessThanOrEqual((500_000 - minted) / 1000));
    expect(figures().minted).toBe(500_000);
  });

  it('is nothing of a three-digit serial, whatever its step', async () => {
    const { run } = await loaded({ kind: 'template', pattern: '{seq:3}', step: 100 });
    await run(9, 111, ({ held }) => expect(held).toBe(0));
  });

  it('lasts a busy process through an outage of runwaySeconds', async () => {
    const { rig, run, figures } = await loaded({ runwaySeconds: 60 });
    await run(2000, 300);
    const { waits, runwaySeconds } = figures();
    expect(runwaySeconds).toBeGreaterThan(58);
    expect(runwaySeconds).toBeLessThan(130);
    rig.stopStore();
    await run(2000, 58);
    expect(figures().waits).toBe(waits);
  });

  it('gives the true runway within seconds of a rise in load', async () => {
    const { rig, run, figures } = await loaded({});
    await run(5, 600);
    rig.stopStore();
    await run(50, 7);
    const { held, rate, runwaySeconds } = figures();
    expect(rate).toBeCloseTo(50, 0);
    expect(runwaySeconds).toBeCloseTo(held / 50, 0);
  });

  it('does not take a batch a minute for a rise in load, and knows when a key is idle', async () => {
    const { rig, run, figures } = await loaded({});
    for (let minute = 0; minute < 10; minute++) {
      await run(6000, 1, ({ rate }) => minute > 1 && expect(rate).toBeLessThan(200));
      rig.skip(59_000);
    }
    rig.skip(3_600_000);
    expect(figures().runwaySeconds).toBeNull();
  });

  it('counts as used the ranges that a client was given from outside the buffer', async () => {
    const engine = await openEngine({ store: 'memory:', keys: { k: { max: 100_000_000 } } });
    onTestFinished(() => engine.close());
    const ranges = await engine.ranges('k', 50_000);
    expect(engine.status().keys[0].used).toBe(Number(ranges.at(-1).last) / 100_000_000);
  });

  it('grows fast enough that a cold process under full load seldom waits', async () => {
    const rig = new Rig();
    const mint = await rig.open({ keys: ['k'] });
    rig.before = () => systemHost.turn();
    const k = await mint.generator('k', { as: 'number' });
    for (let i = 0; i < 20_000_000; i++) k.tryNext() ?? (await k.next());
    expect(mint.status().keys[0].waits).toBeLessThan(12);
    expect(rig.reservations('k').length).toBeLessThan(15);
  });

  it('decays when the load falls', async () => {
    const { rig, run } = await loaded({ step: 10, runwaySeconds: 4 });
    await run(2000, 20);
    expect(rig.reservations('k').at(-1)).toBeGreaterThan(4000);
    await run(10, 2500);
    expect(rig.reservations('k').at(-1)).toBeLessThan(100);
  });

  it('follows a change of step', async () => {
    const { rig, mint, run } = await loaded({ step: 50, maxStep: 50 });
    await mint.keys.update('k', { step: 7, maxStep: 7 });
    await run(10, 10);
    expect(rig.reservations('k').at(-1)).toBe(7);
  });
});
