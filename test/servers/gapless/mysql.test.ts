import { once } from 'node:events';
import { createConnection } from 'mysql2';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { gapless } from '../../../src/gapless/index.js';
import { gaplessSuite, open, setUp } from '../../harness/gapless-suite.js';
import { mariaDbPrograms, mySqlPrograms, startMariaDb, startMySql } from '../../harness/mysql.js';
import { describeWith } from '../../harness/needs.js';
import { lockSuite } from './locks.js';
import { recipeSuite } from './recipes.js';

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
  recipeSuite('mysql', newUrl);

  it('takes a connection of the callback API, and one whose transactions start by themselves', async () => {
    const connection = createConnection({ uri: (await setUp('mysql', newUrl)).url, rowsAsArray: true });
    onTestFinished(() => connection.promise().end());
    await once(connection.query('SET autocommit = 0'), 'end');
    expect(await series.take(connection, 2)).toEqual(['1', '2']);
    await once(connection.query('ROLLBACK'), 'end');
    expect(await series.next(connection)).toBe('1');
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
