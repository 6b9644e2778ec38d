// What the MongoDB store must do beyond the store suite, as far as one member can show it.
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { BSON, MongoClient } from 'mongodb';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { commandLine } from '../../harness/cli.js';
import { tempFolder } from '../../harness/folders.js';
import { eventually, PATIENT_MS, times } from '../../harness/lab.js';
import { mongoPrograms, startMongo } from '../../harness/mongodb.js';
import { describeWith } from '../../harness/needs.js';
import { startProxy } from '../../harness/proxy.js';
import { ask, at, guard, open, stamp } from './server-suite.js';

const SEAL = { section: 'cluster', name: 'stamp', body: 'moved', version: 1 };
const ORDERS = { _id: '1\n\norders' };
/** Where a command's document starts in a message. */
const BODY_AT = 21;
const isCommit = (bytes) => bytes.includes('commitTransaction');
const asking = (names) => [...names].map((counter) => ({ row: { key: 'k', counter }, request: ask(1) }));
const granted = (before) => ({ before: BigInt(before), version: before + 1 });
const failed = (text) => expect.objectContaining({ message: expect.stringContaining(text) });

/** Resolves with the bytes of the next commit, which the server does not get. */
function holdCommit(proxy) {
  return new Promise((resolve) => {
    proxy.swallowFrom((bytes) => {
      if (isCommit(bytes)) resolve(bytes);
      return isCommit(bytes);
    });
  });
}

describeWith(mongoPrograms, 'MongoDB', () => {
  let server;
  beforeAll(async () => {
    server = await startMongo({ args: ['--setParameter', 'enableTestCommands=1'] });
  });
  afterAll(() => server?.stop());

  /** A prepared database, with a proxy before it and a client of the application's. */
  async function ready() {
    const url = await stamp(await server.newDatabase());
    const proxy = await startProxy(server.port);
    const client = new MongoClient(url, { useBigInt64: true });
    onTestFinished(() => Promise.all([proxy.stop(), client.close()]));
    const db = client.db();
    const via = server.url(db.databaseName, proxy.port);
    return { url, via, proxy, client, db, counters: db.collection('idmint_counters_0') };
  }

  describe('guards', () => {
    it.each([
      ['a reservation', (store) => store.reserve(at, ask(1), guard)],
      ['a hand-back', (store) => store.handBack(at, { version: 1, value: 10n, to: 5n }, guard)],
      ['a removal', (store) => store.remove(at, guard)],
      ['a record', (store) => store.put({ section: 's', name: 'a', body: '', version: 0 }, guard)],
    ])('does not apply %s whose commit arrives after the seal', async (_, write) => {
      const { url, via, proxy, counters } = await ready();
      const [slow, sealer] = [await open(via), await open(url, { timeoutMs: 1000 })];
      const held = holdCommit(proxy);
      write(slow).catch(() => {});
      const commit = await held;
      await eventually(async () => expect(await sealer.put({ ...SEAL, version: 'any' })).toBe(true));

      const socket = connect(server.port, '127.0.0.1');
      onTestFinished(() => void socket.destroy());
      socket.write(commit);
      expect(`${await once(socket, 'data')}`).toContain('NoSuchTransaction');
      expect(await counters.findOne(ORDERS)).toMatchObject({ lastReserved: 10n, version: 1n });
    });

    it('lets many rivals change their own guard while they write under it', async () => {
      const { url } = await ready();
      const rivals = await times(12, () => open(url));
      const outcomes = rivals.map(async (store, i) => [
        await store.put({ section: 'cluster', ...guard, version: 'any' }, guard),
        await store.reserve({ ...at, key: `k${i}` }, ask(1), guard),
      ]);
      expect(await Promise.all(outcomes)).toEqual(rivals.map(() => [true, granted(0)]));
      expect((await rivals[0].get('cluster', 'stamp')).version).toBe(13);
    });

    it('lifts the pause of a change whose process has died', async () => {
      const { url, db } = await ready();
      const marked = await db
        .collection('idmint_records')
        .updateMany({ _id: /^locks/ }, { $set: { pausedAt: new Date() } });
      expect(marked.modifiedCount).toBe(64);
      expect(await (await open(url, { timeoutMs: 4000 })).reserve(at, ask(1), guard)).toMatchObject({ before: 10n });
    });
  });

  describe('rows', () => {
    it('fails only a row that the application keeps locked, and leaves its transaction alone', async () => {
      const { url, client, counters } = await ready();
      const { batched } = await open(url, { timeoutMs: 5000 });
      await batched.reserve(at, asking('abc'), guard);
      const session = client.startSession();
      session.startTransaction();
      await counters.updateOne({ _id: '1\nb\nk' }, { $set: { lastReserved: 7n, version: 7n } }, { session });

      expect(await batched.reserve(at, asking('abc'), guard)).toEqual([granted(1), failed('locked'), granted(1)]);
      await session.commitTransaction();
      expect(await batched.reserve(at, asking('b'), guard)).toEqual([granted(7)]);
    });

    it('fails only a row that is damaged, or that the database will not store', async () => {
      const { url, db, counters } = await ready();
      const { batched } = await open(url);
      await batched.reserve(at, asking('ab'), guard);
      await counters.updateOne({ _id: '1\nb\nk' }, { $set: { lastReserved: 2 ** 60 } });
      await db.command({ collMod: 'idmint_counters_0', validator: { _id: { $ne: '1\nx\nk' } } });

      const results = await batched.reserve(at, asking('abxy'), guard);
      expect(results).toEqual([granted(1), failed('damaged'), failed('validation'), granted(0)]);
    });

    it('keeps a value a 64-bit integer, also one that an import made a double', async () => {
      const { url, counters } = await ready();
      const store = await open(url);
      await counters.updateOne(ORDERS, { $set: { lastReserved: 2 ** 53 - 1 } });
      await store.reserve(at, ask(2), guard);
      await store.reserve(at, ask(2 ** 33), guard);
      expect((await counters.findOne(ORDERS)).lastReserved).toBe(2n ** 53n + 2n ** 33n + 1n);

      const low = { ...at, key: 'low' };
      await store.reserve(low, { ...ask(0), floor: -1n }, guard);
      await store.reserve(low, { ...ask(0), floor: 2n ** 63n - 1n }, guard);
      expect((await store.counter(low)).value).toBe(2n ** 63n - 1n);
    });

    it('asks for a majority and the journal, whatever the URL says', async () => {
      const { via, proxy } = await ready();
      const concerns = [];
      void proxy.cutAfterRequest((bytes) => {
        if (isCommit(bytes) || bytes.includes('create\0')) concerns.push(BSON.deserialize(bytes.subarray(BODY_AT)));
        return false;
      });
      const store = await open(`${via}&w=0&journal=false&wtimeoutMS=1`);
      await store.prepare(2);
      await store.reserve(at, ask(1), guard);
      const forced = { writeConcern: { w: 'majority', j: true } };
      expect(concerns).toMatchObject([forced, forced]);
    });
  });

  describe('collections', () => {
    it('does not make a dropped collection of counters again, which would start them over', async () => {
      const { url, db, counters } = await ready();
      const store = await open(url);
      await store.reserve(at, ask(1), guard);
      await counters.drop();

      await expect(store.reserve(at, ask(1), guard)).rejects.toThrow('idmint_counters_0 does not exist');
      expect(await db.listCollections().toArray()).toMatchObject([{ name: 'idmint_records' }]);
    });

    it.each([
      ['a reservation', (store) => store.reserve(at, ask(1), guard)],
      ['a record', (store) => store.put({ ...SEAL, version: 0 })],
    ])('does not make a dropped collection of records again for %s', async (_, write) => {
      const { url, db } = await ready();
      const store = await open(url);
      await store.reserve(at, ask(1), guard);
      await db.dropCollection('idmint_records');

      await expect(write(store)).rejects.toThrow('idmint_records does not exist');
      expect(await db.listCollections().toArray()).toMatchObject([{ name: 'idmint_counters_0' }]);
    });

    it('refuses a collection whose collation would make two names one', async () => {
      const { url, db } = await ready();
      await db.dropCollection('idmint_records');
      await db.createCollection('idmint_records', { collation: { locale: 'en', strength: 2 } });
      await db.collection('idmint_records').insertOne({ _id: 's\na', body: 'first', version: 1n });
      const store = await open(url);

      const refusal = { code: 'INVALID_CONFIG', message: expect.stringContaining('idmint_records has a collation') };
      await expect(store.put({ section: 's', name: 'A', body: 'second', version: 0 })).rejects.toMatchObject(refusal);
      await expect(store.prepare(1)).rejects.toMatchObject(refusal);
    });
  });

  describe('connections', () => {
    it('shares no session between copies of a process, which draw the same random bytes', async () => {
      const { url } = await ready();
      const draw = vi.spyOn(crypto, 'getRandomValues').mockImplementation((bytes) => bytes.fill(7));
      const data = { failCommands: ['commitTransaction'], blockConnection: true, blockTimeMS: 1000 };
      onTestFinished(() => draw.mockRestore());
      const [slow, other] = await times(2, () => open(url));
      const { count } = await server.command({ configureFailPoint: 'failCommand', mode: { times: 1 }, data });

      const first = slow.reserve(at, ask(1), guard).catch(String);
      await server.command({ waitForFailPoint: 'failCommand', timesEntered: count + 1, maxTimeMS: PATIENT_MS });
      const results = [await other.reserve(at, ask(1), guard), await first];
      expect(results.map(({ before }) => before).sort()).toEqual([10n, 11n]);
    });

    // Only silence needs a time-out that can be waited for.
    it.each([
      ['cutAfterRequest', PATIENT_MS],
      ['forgetAfterRequest', 4000],
    ])('applies a write once, and rejects it: %s', async (fault, timeoutMs) => {
      const { via, proxy } = await ready();
      const onLost = vi.fn();
      const store = await open(via, { timeoutMs, onLost });
      await eventually(() => store.counter(at));
      // A busy machine can cost it a connection before the commit, by one late reply.
      void proxy[fault]((bytes) => isCommit(bytes) && Boolean(onLost.mockClear()));
      await expect(store.reserve(at, ask(5), guard)).rejects.toThrow();
      expect(onLost).toHaveBeenCalledOnce();
      await expect.poll(async () => (await store.counter(at)).value).toBe(15n);
      expect(await store.reserve(at, ask(1), guard)).toEqual({ before: 15n, version: 3 });
    });

    it.each([
      ['before it applies', { errorCode: 11601 }],
      ['after it has applied', { writeConcernError: { code: 11601, errmsg: 'operation was interrupted' } }],
    ])('applies a write once when its commit is interrupted %s', async (_, fault) => {
      const store = await open((await ready()).url);
      const data = { failCommands: ['commitTransaction'], ...fault };
      await server.command({ configureFailPoint: 'failCommand', mode: { times: 1 }, data });
      expect(await store.reserve(at, ask(5), guard)).toEqual({ before: 10n, version: 2 });
      expect((await store.counter(at)).value).toBe(15n);
    });

    it('goes on, with no gap, when a firewall has forgotten its connection', async () => {
      const { via, proxy } = await ready();
      const store = await open(via, { timeoutMs: 4000 });
      await store.reserve(at, ask(1), guard);
      proxy.forget();
      expect(await store.reserve(at, ask(1), guard)).toEqual({ before: 11n, version: 3 });
    });

    it('reports a connection that is lost while idle', async () => {
      const { via, proxy } = await ready();
      const onLost = vi.fn();
      await (await open(via, { onLost })).counter(at);
      expect(onLost).not.toHaveBeenCalled();
      proxy.cut();
      await expect.poll(() => onLost).toHaveBeenCalledOnce();
    });

    it.each([true, false])('closes at once on a silent server, with calls under way (connected: %s)', async (used) => {
      const { via, proxy } = await ready();
      const store = await open(via, { timeoutMs: 600_000 });
      if (used) await store.counter(at);
      proxy.swallow();
      const { accepted } = proxy;
      const calls = [store.counter(at), store.reserve(at, ask(1), guard)].map((call) => call.catch(String));
      await expect.poll(() => proxy.accepted).toBeGreaterThan(accepted);
      await store.close();
      expect(await Promise.all(calls)).toEqual(Array(2).fill('Error: The store is closed.'));
      await expect.poll(() => proxy.connections).toBe(0);
    });

    it('lets a CommonJS program that never closes its mint exit', async () => {
      const options = { store: await server.newDatabase(), initialize: true, keys: ['n'], timeoutMs: 600_000 };
      const program = `require('./dist/cjs/index.js').openMint(${JSON.stringify(options)})
        .then((mint) => mint.next('n')).then(console.log)`;
      expect(await promisify(execFile)(process.execPath, ['-e', program])).toEqual({ stdout: '1\n', stderr: '' });
    });

    it('has no timer and sends nothing between calls, with background: false', async () => {
      const keys = { orders: {}, events: { kind: 'snowflake' } };
      const options = { store: await server.newDatabase(), keys, background: false, timeoutMs: PATIENT_MS };
      const program = new URL('../../harness/resting-process.mjs', import.meta.url);
      const child = fork(program, [JSON.stringify(options)], { execArgv: [] });
      onTestFinished(() => void child.kill('SIGKILL'));
      const call = async (...keys) => child.send(keys) && (await once(child, 'message'))[0];

      const after = await call('orders', 'events');
      expect(after).toMatchObject({ ids: ['1', expect.any(String)], timers: 0, keepAlives: 0 });
      await sleep(2000);
      expect(await call()).toEqual({ ...after, ids: [] });
      child.disconnect();
      expect(await once(child, 'exit')).toEqual([0, null]);
    });
  });

  it('erases scratch data in which a dead process has left a transaction', async () => {
    const { url, via, proxy, db } = await ready();
    const [dead, eraser] = [await open(via, { scratch: 'a1' }), await open(url, { scratch: 'a1' })];
    await dead.prepare(1);
    const held = holdCommit(proxy);
    dead.put(SEAL).catch(() => {});
    await held;

    await eraser.erase();
    expect((await db.collections()).map((each) => each.collectionName).sort()).toEqual([
      'idmint_counters_0',
      'idmint_records',
    ]);
  });

  it('is moved to, serves as a witness, and is moved from', async () => {
    const cli = commandLine({}, { IDMINT_TIMEOUT_MS: `${PATIENT_MS}` });
    const [first, last] = ['a', 'b'].map((name) => `sqlite:${tempFolder()}/${name}.db`);
    const [store, witness] = [await server.newDatabase(), await server.newDatabase()];
    const run = async (command, site) => (await cli.output([...command.split(' '), '--store', ...site])).trim();

    await run('init', [first]);
    await run('keys create n --strict', [first]);
    expect(await run('next n', [first])).toBe('1');
    await run(`migrate --to ${store} --to-witness ${witness}`, [first]);
    const pair = [store, '--witness', witness];
    expect(await run('next n', pair)).toBe('2');
    expect((await cli.run(['doctor', '--store', ...pair])).stdout).toContain('share a server');
    await run(`migrate --to ${last} --to-witness none`, pair);
    expect(await run('next n', [last])).toBe('3');
  });
});
