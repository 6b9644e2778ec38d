import { afterAll, beforeAll } from 'vitest';
import { openStore } from '../../../src/stores/open-store.js';
import { mongoPrograms } from '../../harness/mongodb.js';
import { startMongoSet } from '../../harness/mongodb-set.js';
import { describeWith } from '../../harness/needs.js';
import { storeSuite } from '../../harness/store-suite.js';

describeWith(mongoPrograms, 'a MongoDB replica set of 3', () => {
  let set;
  beforeAll(async () => {
    set = await startMongoSet();
  });
  afterAll(() => set?.stop());

  storeSuite('MongoDB', async () => {
    const url = await set.newUrl();
    return (options) => openStore(url, options);
  });
});
