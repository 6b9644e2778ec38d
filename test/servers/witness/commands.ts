import { expect, it } from 'vitest';
import { commandLine, refusal } from '../../harness/cli.js';
import { eventually, inLab, PATIENT_MS } from '../../harness/lab.js';
import { startStandby } from '../../harness/postgres-standby.js';
import { release } from '../../harness/release.js';
import { BUSY_KEYS } from '../cluster/outages.js';

const patientCommandLine = () => commandLine({}, { IDMINT_TIMEOUT_MS: `${PATIENT_MS}` });
const flagsOf = ({ store, witness }) => [...store.flatMap((url) => ['--store', url]), '--witness', witness];

export function commandTests(stores) {
  const test = (title, body) =>
    it(
      title,
      inLab(() => stores.postgres, body),
    );

  test('migrate adds, changes and removes a witness under load', async ({ url, fleet }) => {
    const cli = patientCommandLine();
    const both = [url, await stores.mariadb.newUrl()];
    const [start, ...moves] = [
      { store: [url], witness: 'none' },
      { store: [url], witness: await stores.zookeeper.newUrl(), witnesses: ['zookeeper'] },
      { store: [url], witness: await stores.mysql.newUrl(), witnesses: ['mysql'] },
      { store: both, witness: 'peers', witnesses: ['mysql', 'postgres'] },
      { store: both, witness: 'none', witnesses: [] },
    ];
    const load = fleet(BUSY_KEYS);
    let [from, worker] = [start, await load.start(start)];

    for (const { witnesses, ...to } of moves) {
      await load.progress(0.2);
      const stays = `${to.store}` === `${from.store}`;
      await cli.output([
        'migrate',
        ...flagsOf(from),
        '--to-witness',
        to.witness,
        ...(stays ? [] : ['--to', ...to.store]),
      ]);
      // Only the last move needs no address that the worker lacks.
      if (to.witness === 'none') await eventually(async () => expect((await worker.status()).losses).toEqual([]));
      else await eventually(() => expect(worker.take('orders', 1000)).rejects.toMatchObject({ code: 'STORE_MOVED' }));

      const old = worker;
      [from, worker] = [to, await load.start(to)];
      await load.stop(old);
      const { lanes } = await worker.status();
      expect(lanes.flatMap(({ witness }) => witness?.split(':')[0] ?? []).sort()).toEqual(witnesses);
    }
    const { violations, errors } = await load.finish();
    expect(violations).toEqual([]);
    expect(Object.keys(errors).filter((code) => code !== 'STORE_MOVED')).toEqual([]);
  });

  test('migrate gives a witness to a store of format 1, and the release stops minting', async ({ url, fleet }) => {
    const cli = patientCommandLine();
    const keys = { ...BUSY_KEYS, events: { ...BUSY_KEYS.events, runwaySeconds: 1 } };
    const load = fleet(keys);
    const old = await load.start({}, release(1).env);
    await load.progress(0.2);
    expect((await cli.json(['doctor', '--store', url])).geometry.format).toBe(1);

    const to = { store: [url], witness: await stores.sqlite.newUrl() };
    await cli.output(['migrate', '--store', url, '--to-witness', to.witness]);
    await load.start(to);
    for (const key of Object.keys(keys)) await eventually(() => expect(load.isFailing(key), key).toBe(true));
    await expect(old.take('orders', 1)).rejects.toThrow(/Upgrade idmint|migrated/);
    await load.stop(old);

    await refusal(cli.run(['next', 'orders', '--store', url], { main: release(1).main }), 1, 'Upgrade idmint');
    expect((await load.finish()).violations).toEqual([]);
  });

  test('migrate --lost goes on from the witness of a server that is dead', async ({ url, link, fleet }) => {
    const cli = patientCommandLine();
    const dead = await link();
    const from = { store: [dead.url], witness: await stores.zookeeper.newUrl() };
    const load = fleet(BUSY_KEYS);
    const old = await load.start(from);
    await load.progress(0.2);
    dead.cut();

    const successor = await stores.mysql.newUrl();
    const move = ['migrate', ...flagsOf(from), '--to', successor];
    await refusal(cli.run(move), 1, 'STORE_UNAVAILABLE');
    expect(await cli.run([...move, '--lost', dead.url])).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('safe only if'),
    });
    await load.start({ ...from, store: successor });

    // Even if it does come back, its witness is sealed.
    dead.heal();
    await eventually(() => expect(old.take('orders', 1000)).rejects.toMatchObject({ code: 'STORE_MOVED' }));
    await load.stop(old);
    await refusal(cli.run(['next', 'orders', ...flagsOf({ ...from, store: [url] })]), 1);
    expect((await load.finish()).violations).toEqual([]);
  });

  test('doctor suggests a witness for asynchronous replication, and is content with one', async ({ url, until }) => {
    const cli = patientCommandLine();
    const { server } = stores.postgres;
    await cli.output(['keys', 'create', 'orders', '--store', url]);
    until(await startStandby(server), 'stop');
    await expect
      .poll(() => server.query("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"))
      .toHaveLength(1);
    expect(await cli.run(['doctor', '--store', url])).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/danger: .*Asynchronous replication.*add a witness.*--to-witness/),
    });

    const witness = await stores.mariadb.newUrl();
    await cli.output(['migrate', '--store', url, '--to-witness', witness]);
    const { differences, findings } = await cli.json(['doctor', '--store', url, '--witness', witness]);
    expect(differences).toEqual({ keys: 0, counters: 0, nodes: 0 });
    expect(findings.map(({ message }) => message).join()).not.toContain('Asynchronous');
    // All servers of these tests are on one machine.
    expect(findings).toContainEqual({ level: 'warning', message: expect.stringContaining('share a machine') });
  });
}
