import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { openStore } from '../../../src/stores/open-store.js';
import { eventually, times } from '../../harness/lab.js';
import { mongoPrograms } from '../../harness/mongodb.js';
import { startMongoSet } from '../../harness/mongodb-set.js';
import { describeWith } from '../../harness/needs.js';
import { storeSuite } from '../../harness/store-suite.js';
import { ask, at, guard, open, stamp } from './server-suite.js';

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

  describe('when the primary goes', () => {
    it.each(['primary killed', 'primary cut off'])('repeats no range under load: %s', async (fault) => {
      const url = await stamp(await set.newUrl());
      const onLost = vi.fn();
      const grants = [];
      let running = true;
      const load = times(3, async () => {
        const store = await open(url, { timeoutMs: 5000, onLost });
        while (running) {
          await store.reserve(at, ask(1, false), guard).then(
            ({ before }) => grants.push(before),
            () => new Promise((resolve) => setTimeout(resolve, 50)),
          );
        }
      });
      const progress = (goal = grants.length + 10) => expect.poll(() => grants.length).toBeGreaterThan(goal);

      await progress();
      const mend = await set.failovers[fault]();
      await progress().finally(mend);
      await progress();
      running = false;
      await load;
      expect(new Set(grants).size).toBe(grants.length);
      expect(onLost).toHaveBeenCalled();
    });

    it('gets no answer from one that is deposed and does not know, whatever the URL allows', async () => {
      const url = await stamp(await set.newUrl());
      const old = await set.primary();
      const lax = 'directConnection=true&w=1&journal=false&readConcernLevel=local&readPreference=nearest';
      const stale = await open(`mongodb://127.0.0.1:${old.port}${/\/ids\d+/.exec(url)}?${lax}`, { timeoutMs: 1000 });
      await eventually(() => stale.reserve(at, ask(0), guard));

      const mend = await set.failovers['primary cut off']();
      onTestFinished(mend);
      const store = await open(url);
      expect(await store.reserve(at, ask(5), guard)).toMatchObject({ before: 10n });

      const outcomes = await Promise.allSettled([
        stale.reserve(at, ask(5), guard),
        stale.reserve({ ...at, key: 'other' }, ask(5, false), guard),
        stale.counter(at),
        stale.get('cluster', 'stamp'),
      ]);
      expect(outcomes.map(({ status }) => status)).toEqual(Array(4).fill('rejected'));
    });
  });
});
