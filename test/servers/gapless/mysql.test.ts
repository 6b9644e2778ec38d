import { once } from 'node:events';
import { createRequire } from 'node:module';
import { createConnection } from 'mysql2';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { gapless } from '../../../src/gapless/index.js';
import { gaplessSuite, open, setUp } from '../../harness/gapless-suite.js';
import { mariaDbPrograms, mySqlPrograms, startMariaDb, startMySql } from '../../harness/mysql.js';
import { describeWith } from '../../harness/needs.js';
import { lockSuite } from './locks.js';

const series = gapless('n', { dialect: 'mysql' });

function onServer(start) {
  let server;
  beforeAll(async () => {
    server = await start();
  });
  afterAll(() => server?.stop());
  const newUrl = () => server.newDatabase();

  gaplessSuite('mysql', newUrl);
  lockSuite('mysql', () => server);

  it('takes a connection of the callback API, and one whose transactions start by themselves', async () => {
    const connection = createConnection({ uri: (await setUp('mysql', newUrl)).url, rowsAsArray: true });
    onTestFinished(() => connection.promise().end());
    await once(connection.query('SET autocommit = 0'), 'end');
    expect(await series.take(connection, 2)).toEqual(['1', '2']);
    await once(connection.query('ROLLBACK'), 'end');
    expect(await series.next(connection)).toBe('1');
  });

  it('lets calls from two copies of idmint overlap on one connection', async () => {
    const { commit } = await setUp('mysql', newUrl);
    const required = createRequire(import.meta.url)('idmint/gapless').gapless('n', { dialect: 'mysql' });
    const numbers = await commit((tx) => Promise.all([series, required, series, required].map((one) => one.next(tx))));
    expect(numbers.sort()).toEqual(['1', '2', '3', '4']);
  });

  it('spends nothing when a rollback overtakes a call that waits behind a conflict', async () => {
    const { connection, rows, commit } = await setUp('mysql', newUrl);
    const rival = gapless('n', { dialect: 'mysql', pattern: 'X{seq}' });
    const both = (tx) => Promise.allSettled([rival.next(tx), series.next(tx)]);
    await commit((tx) => series.next(tx));
    let statements = 0;
    function counting(sql) {
      statements++;
      return rows(sql);
    }
    expect(await commit(() => both(counting))).toMatchObject([{ reason: { code: 'KEY_CONFLICT' } }, { value: '2' }]);

    // The first statement of each call tells which transaction it is in.
    for (let statement = 3; statement <= statements; statement++) {
      let sent = 0;
      async function query(sql) {
        const batch = ++sent === statement ? ['ROLLBACK', 'BEGIN', sql] : [sql];
        return (await Promise.all(batch.map(rows))).at(-1);
      }
      await commit(() => both(query));
      expect({ statement, last: await series.last(connection) }).toEqual({ statement, last: '2' });
    }
  });

  it('has no deadlock over counters that were advanced beforehand and are taken in order', async () => {
    const scoped = gapless('n', { dialect: 'mysql', scoped: true });
    const first = await setUp('mysql', newUrl);
    const second = await open(first.url);
    for (const scope of ['a', 'b', 'c']) await first.commit((tx) => scoped.advance(tx, 0, { scope }));
    const next = ({ connection }, scope) => scoped.next(connection, { scope });

    for (const db of [first, second]) await db.begin();
    expect([await next(first, 'b'), await next(second, 'a')]).toEqual(['1', '1']);
    const waiting = next(second, 'b');
    expect(await next(first, 'c')).toBe('1');
    await first.rows('COMMIT');
    expect(await waiting).toBe('2');
  });
  return newUrl;
}

describeWith(mySqlPrograms, 'a gapless series on MySQL', () => {
  const newUrl = onServer(startMySql);

  it('names the cure for a driver that prepares every statement', async () => {
    const { commit } = await setUp('mysql', newUrl);
    await expect(commit((tx) => series.next((sql) => tx.execute(sql)))).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining('useTextProtocol'),
    });
  });
});

describeWith(mariaDbPrograms, 'a gapless series on MariaDB', () => {
  const newUrl = onServer(startMariaDb);

  it('tells two connections apart that have one host name, port and ID, as on two servers', async () => {
    const [one, other] = [await setUp('mysql', newUrl), await setUp('mysql', newUrl)];
    const next = (tx) => series.next((sql) => tx.query(sql.replace('CONNECTION_ID()', '7')));
    const numbers = await one.commit((a) => other.commit((b) => Promise.all([next(a), next(b)])));
    expect(numbers).toEqual(['1', '1']);
  });

  it("passes on the failure of InnoDB's snapshot isolation, and the retry gets the next number", async () => {
    const { url, rows, commit } = await setUp('mysql', newUrl);
    const other = await open(url);
    await rows('SET innodb_snapshot_isolation = ON');
    await commit((tx) => series.next(tx));
    const overtaken = commit(async (tx) => {
      await series.last(tx);
      await other.commit((rival) => series.next(rival));
      return series.next(tx);
    });
    await expect(overtaken).rejects.toMatchObject({ errno: 1020 });
    expect(await commit((tx) => series.next(tx))).toBe('3');
  });
});
