import { afterAll, beforeAll, expect, it } from 'vitest';
import { tempFolder } from '../../harness/folders.js';
import { moveUnderLoad } from '../../harness/live-move.mjs';
import { describeWith } from '../../harness/needs.js';
import { PATIENT_MS } from '../../harness/rig.js';
import { STORES } from '../../harness/stores.js';

const ENGINES = ['sqlite', 'postgres', 'mysql', 'zookeeper'];
const programs = Object.assign({}, ...ENGINES.map((engine) => STORES[engine].programs));

describeWith(programs, 'a move under load, through the library, HTTP and the client', () => {
  const stores = {};
  beforeAll(() =>
    Promise.all(ENGINES.map(async (engine) => Object.assign(stores, { [engine]: await STORES[engine].start() }))),
  );
  afterAll(() => Promise.all(Object.values(stores).map((store) => store.stop())));
  const url = (engine) => stores[engine].newUrl();

  const twoToThree = async () => {
    const three = [await url('mysql'), await url('mysql'), await url('mysql')];
    return [{ store: three.slice(0, 2) }, { store: three }];
  };

  it.each([
    ['from SQLite to PostgreSQL', 1, async () => [{ store: await url('sqlite') }, { store: await url('postgres') }]],
    ['that adds a witness', 1, async () => [{ store: await url('postgres') }, { witness: await url('mysql') }]],
    ['from two MySQL databases to three', 3, twoToThree],
    ['within ZooKeeper, to two tables', 2, async () => [{ store: await url('zookeeper') }, { tables: 2 }]],
  ])('%s fails no call, skips no strict number and repeats nothing', async (_, lanes, sites) => {
    const [site, next] = await sites();
    const outcome = await moveUnderLoad({
      folder: tempFolder(),
      site,
      next,
      counters: 2000,
      timeoutMs: PATIENT_MS,
    });

    expect(outcome).toMatchObject({ failures: [], repeats: 0, skipped: 0, report: { generation: 2, counters: 2004 } });
    const allUp = Array(lanes).fill(expect.objectContaining({ state: 'up' }));
    expect(outcome.lanes).toEqual([allUp, allUp]);
  });
});
