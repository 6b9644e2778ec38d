import { afterAll, beforeAll, it } from 'vitest';
import { expectDistinct, expectFlawless, inLab, times } from '../../harness/lab.js';
import { describeWith } from '../../harness/needs.js';
import { startZooKeeper, zookeeperPrograms } from '../../harness/zookeeper.js';
import { BUSY_KEYS } from './outages.js';

describeWith(zookeeperPrograms, 'a ZooKeeper ensemble of 3', () => {
  let ensemble;
  beforeAll(async () => {
    ensemble = await startZooKeeper({ size: 3 });
  });
  afterAll(() => ensemble?.stop());

  const body = async ({ fleet, open }) => {
    const load = fleet({ ...BUSY_KEYS, tickets: { strict: true, perSecond: 20 } }, { timeoutMs: 15_000 });
    await times(3, () => load.start());
    await load.progress();
    // Loads the driver, which would otherwise make the starts below miss the election.
    await open();
    const leader = await ensemble.leader();
    const killed = leader.kill();
    // Starts that straddle the kill, the election and its end.
    const started = times(12, async (i) => {
      await new Promise((resolve) => setTimeout(resolve, i * i * 5));
      const mint = await open({ keys: ['orders', 'events'], timeoutMs: 15_000 });
      return [`order ${await mint.next('orders')}`, `event ${await mint.next('events')}`];
    });
    const [ids] = await Promise.all([started, killed, load.start()]);
    expectDistinct(ids.flat());
    await load.progress();
    await leader.restart();
    await expectFlawless(load);
  };
  it(
    'costs callers and new processes no error when its leader is killed',
    inLab(() => ensemble, body),
  );
});
