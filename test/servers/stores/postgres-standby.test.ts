import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { eventually, times } from '../../harness/lab.js';
import { describeWith } from '../../harness/needs.js';
import { pgBouncerPrograms, startPgBouncer, startPostgres } from '../../harness/postgres.js';
import { startProxy } from '../../harness/proxy.js';
import { ask, at, guard, open, stamp } from './server-suite.js';

const WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
const SHORT = { timeoutMs: 500 };

describeWith(pgBouncerPrograms, 'PostgreSQL with its synchronous standby down', () => {
  let server;
  let pooler;
  beforeAll(async () => {
    server = await startPostgres();
    pooler = await startPgBouncer(server);
  });
  afterAll(() => Promise.all([server?.stop(), pooler?.stop()]));

  const waiting = async () => (await server.query(`SELECT pid ${WAITING}`)).length;

  async function waitFor(names) {
    await server.query(`ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
    await server.query('SELECT pg_reload_conf()');
    await expect
      .poll(() => server.query('SHOW synchronous_standby_names'))
      .toEqual([{ synchronous_standby_names: names }]);
    // Commits begin to wait only once the checkpointer has read the setting, which it has before its next checkpoint.
    await server.query('CHECKPOINT');
  }
  async function loseStandby() {
    onTestFinished(() => waitFor(''));
    await waitFor('absent');
  }
  /** Writes to ever new rows, until the store says why it sends no more. */
  async function writeUntilRefused(store, writer = 0) {
    for (let i = 0; i < 12; i++) {
      const key = `k${writer}.${i}`;
      const error = await store.reserve({ ...at, key }, ask(1), guard).catch((error) => error);
      expect(error).toBeInstanceOf(Error);
      if (error.message.includes('synchronous standby')) return true;
    }
    return false;
  }

  describe.each([
    ['directly', () => server],
    ['behind PgBouncer', () => pooler],
  ])('reached %s', (_, front) => {
    it.each(['notice', 'error'])('fails a commit whose wait is cancelled (client_min_messages: %s)', async (level) => {
      const url = await front().newDatabase();
      await server.query(`ALTER DATABASE ${url.split('/').at(-1)} SET client_min_messages = ${level}`);
      const store = await open(await stamp(url));
      await loseStandby();

      const outcome = store.reserve(at, ask(1), guard).catch((error) => error);
      await expect.poll(() => server.query(`SELECT pg_cancel_backend(pid) ${WAITING}`)).toHaveLength(1);
      expect(await outcome).toMatchObject({ message: expect.stringContaining('standby') });
    });

    it('leaves at most four commits waiting, shows none of them to readers, and recovers', async () => {
      const url = await stamp(await front().newDatabase());
      const store = await open(url, SHORT);
      await eventually(() => store.counter(at));
      await loseStandby();

      const refused = await times(16, (i) => sleep(40 * i).then(() => writeUntilRefused(store, i)));
      const left = await waiting();
      expect(left).toBeLessThanOrEqual(4);
      expect(refused).toContain(true);

      // A process that starts later adds none.
      await sleep(SHORT.timeoutMs);
      expect(await writeUntilRefused(await open(url, SHORT), 'late')).toBe(true);
      expect(await waiting()).toBe(left);
      const page = await eventually(() => store.scan({ table: 0, generation: 1, rootsOnly: true }));
      expect(page.rows).toHaveLength(1);

      await waitFor('');
      await eventually(() => store.reserve(at, ask(1), guard));
    });
  });

  it("leaves no setting on the pooler's connections", async () => {
    const url = await pooler.newDatabase();
    await server.query(`ALTER DATABASE ${url.split('/').at(-1)} SET client_min_messages = error`);
    await stamp(url);

    const client = new pg.Client(url);
    await client.connect();
    onTestFinished(() => client.end());
    // The pooler takes its connections, at most four, in turn.
    for (let i = 0; i < 4; i++) {
      const { rows } = await client.query(`SELECT setting FROM pg_settings
        WHERE name IN ('client_min_messages', 'enable_sort', 'lock_timeout') ORDER BY name`);
      expect(rows.map((row) => row.setting)).toEqual(['error', 'on', '0']);
    }
  });

  it('follows the address to a new primary, while the old one still waits', async () => {
    const url = await stamp(await server.newDatabase());
    const promoted = await startPostgres();
    onTestFinished(() => promoted.stop());
    const database = url.split('/').at(-1);
    await promoted.query(`CREATE DATABASE ${database} OWNER idmint`);
    await stamp(promoted.url(database));
    const proxy = await startProxy(server.port);
    onTestFinished(() => proxy.stop());
    const store = await open(server.url(database, proxy.port), SHORT);
    await loseStandby();
    expect(await writeUntilRefused(store)).toBe(true);

    proxy.retarget(promoted.port);
    await eventually(() => store.reserve(at, ask(1), guard));
    expect(await waiting()).toBeGreaterThan(0);
  });

  it('serves a user who may not read pg_stat_activity', async () => {
    const url = await server.newDatabase();
    await server.query('REVOKE SELECT ON pg_stat_activity FROM PUBLIC', url);
    const store = await open(await stamp(url));
    expect(await store.reserve(at, ask(1), guard)).toEqual({ before: 10n, version: 2 });
  });
});
