import { afterAll, beforeAll } from 'vitest';
import { openStore } from '../../../src/stores/open-store.js';
import { describeWith } from '../../harness/needs.js';
import { storeSuite } from '../../harness/store-suite.js';
import { startZooKeeper, zookeeperPrograms } from '../../harness/zookeeper.js';

for (const size of [1, 3]) {
  describeWith(zookeeperPrograms, size === 1 ? 'a single ZooKeeper server' : 'a ZooKeeper ensemble', () => {
    let zookeeper;
    beforeAll(async () => {
      zookeeper = await startZooKeeper({ size });
    });
    afterAll(() => zookeeper?.stop());

    storeSuite('zookeeper', () => {
      const url = zookeeper.newUrl().replace('//', size === 1 ? '//' : '//mint:secret@');
      return (options) => openStore(url, options);
    });
  });
}
