// This version beside builds of the releases, on every kind of store.
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { commandLine, refusal } from '../harness/cli.js';
import { describeWith } from '../harness/needs.js';
import { MintingProcess } from '../harness/processes.js';
import { release } from '../harness/release.js';
import { Rig } from '../harness/rig.js';
import { STORES } from '../harness/stores.js';

const keys = {
  orders: { step: 10, maxStep: 10 },
  events: { kind: 'snowflake' },
  invoices: { kind: 'template', pattern: '{tenant}-{seq:6}', strict: true },
  hidden: { kind: 'template', pattern: '{seq:6:scrambled}{check:luhn}' },
};
const codeOf = (promise) =>
  promise.then(
    () => 'ok',
    (error) => error.code,
  );

async function start(env, store, options = {}) {
  const process = new MintingProcess(env);
  onTestFinished(() => process.kill());
  return process.open({ store, keys, timeoutMs: 20_000, ...options });
}

/** `mintFrom` takes 75 IDs of each key from each process at once, and adds them to `ids`. */
function minting() {
  const ids = [];
  const mintFrom = async (...processes) => {
    const takes = processes.flatMap((process) =>
      Object.keys(keys).map(async (key) => {
        const options = key === 'invoices' ? { params: { tenant: 'acme' } } : undefined;
        for (let n = 0; n < 5; n++) ids.push(...(await process.take(key, 15, options)).map((id) => `${key} ${id}`));
      }),
    );
    await Promise.all(takes);
  };
  return { ids, mintFrom };
}

for (const { title, programs, start: startStore } of Object.values(STORES).filter(({ isNew }) => !isNew)) {
  describeWith(programs, `a ${title} store that the release set up`, () => {
    let stores;
    beforeAll(async () => {
      release(1);
      release(2);
      stores = await startStore();
    });
    afterAll(() => stores?.stop());

    it('serves the release of format 2 beside this version, with a witness, and after a detach', async () => {
      const [store, witness] = [await stores.newUrl(), await stores.newUrl()];
      const cli = commandLine({}, { IDMINT_TIMEOUT_MS: '20000' });
      const { ids, mintFrom } = minting();
      const startBoth = async (options) => [
        await start(release(2).env, store, options),
        await start({}, store, { ...options, initialize: false }),
      ];

      await mintFrom(...(await startBoth({ witness })));
      await cli.output(['detach', '--store', store, '--this-is-a-copy']);
      await mintFrom(...(await startBoth({})));
      expect(new Set(ids).size).toBe(4 * 4 * 75);
    });

    it('serves it through a migration and changes to keys, until it is upgraded and can forget', async () => {
      const [first, second] = [await stores.newUrl(), await stores.newUrl()];
      const cli = commandLine({}, { IDMINT_TIMEOUT_MS: '20000' });
      const { ids, mintFrom } = minting();

      await mintFrom(await start(release(2).env, first), await start({}, first));
      await cli.output(['migrate', '--store', first, '--to', second]);
      const [old, current] = [await start(release(2).env, second), await start({}, second)];
      await mintFrom(old, current);

      // Each follows the other's changes to keys.
      for (const [changer, follower] of [
        [old, current],
        [current, old],
      ]) {
        await changer.run(({ mint }) => mint.keys.retire('events'));
        await expect.poll(() => codeOf(follower.take('events', 1))).toBe('KEY_RETIRED');
        await changer.run(({ mint }) => mint.keys.create('events'));
        await expect.poll(() => codeOf(follower.take('events', 1))).toBe('ok');
      }

      const forget = () => current.run(({ mint }) => mint.keys.forget('invoices', { params: { tenant: 'acme' } }));
      await expect(forget()).rejects.toThrow('idmint upgrade');
      expect(await cli.output(`upgrade --dry-run --store ${second}`)).toContain('has format 2');
      await mintFrom(old);
      expect(await cli.run(`upgrade --store ${second}`)).toMatchObject({
        stdout: 'Upgraded from format 2 to format 3.\n',
        stderr: expect.stringContaining('will stop'),
      });
      await mintFrom(current);
      expect(new Set(ids).size).toBe(6 * 4 * 75);

      expect(await forget()).toEqual({ removedRows: 1 });
      const codes = [old, current].map((process) =>
        codeOf(process.take('invoices', 1, { params: { tenant: 'acme' } })),
      );
      expect(await Promise.all(codes)).toEqual(['STORE_MISMATCH', 'KEY_RETIRED']);
    });

    it('opens what the release of format 1 stored, goes on from it, and raises it to format 2', async () => {
      const store = await stores.newUrl();
      const cli = commandLine({}, { IDMINT_TIMEOUT_MS: '20000' });
      const { ids, mintFrom } = minting();
      const format = async () =>
        JSON.parse((await cli.run(['doctor', '--json', '--store', store])).stdout).geometry.format;

      const old = await start(release(1).env, store);
      await mintFrom(old);
      // A SQLite file of that release can be opened only once its processes are gone.
      if (title === 'SQLite') await old.kill();
      expect(await format()).toBe(1);

      await mintFrom(await start({}, store), await start(release(2).env, store));
      expect(await format()).toBe(2);
      expect(new Set(ids).size).toBe(3 * 4 * 75);
      if (title !== 'SQLite') await expect.poll(() => codeOf(old.take('orders', 1))).toBe('STORE_MISMATCH');
    });
  });
}

it("gives nothing of a scoped key to the release's client, which ignores that field", async () => {
  const { url } = await new Rig().serve({ keys: { held: { scoped: true }, strict: { scoped: true, strict: true } } });
  const { connect } = await import(`${release(1).folder}/dist/client/index.js`);
  const client = connect({ urls: [url] });
  onTestFinished(() => client.close());
  for (const key of ['held', 'strict']) await expect(client.next(key)).rejects.toThrow('this key is scoped');
});

it.each([1, 2])('has the release of format %i refuse a new store', async (format) => {
  const cli = commandLine();
  await cli.output('keys create orders');
  await refusal(cli.run('next orders', { main: release(format).main }), 1, 'STORE_MISMATCH', 'Upgrade idmint');
});
