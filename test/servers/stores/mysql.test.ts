import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { openStore } from '../../../src/stores/open-store.js';
import { makeCertificates, opensslPrograms } from '../../harness/certificates.js';
import { mariaDbPrograms, mySqlPrograms, startMariaDb, startMySql } from '../../harness/mysql.js';
import { describeWith } from '../../harness/needs.js';
import { storeSuite } from '../../harness/store-suite.js';
import { at, expectRefusal, open, serverSuite, stamp } from './server-suite.js';

const AWKWARD_DEFAULTS = [
  '--transaction-isolation=READ-UNCOMMITTED',
  '--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH',
  '--autocommit=0',
  '--default-time-zone=+05:45',
  '--character-set-server=latin1',
  '--default-storage-engine=MyISAM',
  '--init-connect=SET NAMES latin1, sql_select_limit = 1, sql_safe_updates = 1',
];

for (const [name, programs, start] of [
  ['MariaDB', mariaDbPrograms, startMariaDb],
  ['MySQL', mySqlPrograms, startMySql],
]) {
  describeWith({ ...programs, ...opensslPrograms }, name, () => {
    let server;
    let certificates;
    const pem = (file) => `${certificates.folder}/${file}`;
    beforeAll(async () => {
      certificates = makeCertificates();
      const tls = [`--ssl-ca=${pem('ca.crt')}`, `--ssl-cert=${pem('server.crt')}`, `--ssl-key=${pem('server.key')}`];
      server = await start({ args: [...tls, '--log-bin=binlog', '--sync-binlog=1'] });
      // With no right to a database, a user is not told that it is unknown.
      await server.query("GRANT ALL ON absent.* TO idmint@'127.0.0.1'");
    });
    afterAll(() => Promise.all([server?.stop(), certificates?.stop()]));

    storeSuite(name, async () => {
      const url = await server.newDatabase();
      return (options) => openStore(url, options);
    });

    serverSuite(() => server, {
      prefix: 'idmint_',
      lockWaiters: "SELECT COUNT(*) AS count FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'",
      setReadOnly: (on) => server.query(`SET GLOBAL read_only = ${on}`),
      createUser: (user, password) => `CREATE USER ${user} IDENTIFIED BY '${password}'; GRANT SELECT ON * TO ${user}`,
      makeUnsafe: `DROP TABLE idmint_counters_0; CREATE TABLE idmint_counters_0 (generation BIGINT) ENGINE = MyISAM`,
      columns: `SELECT table_name, column_name, column_type, collation_name, is_nullable, column_key
        FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY table_name, ordinal_position`,
      comments: 'SHOW CREATE TABLE idmint_counters_0',
      tls: {
        unchecked: 'ssl-mode=required',
        authority: 'ssl-mode=VERIFY_CA',
        identity: 'ssl-mode=VERIFY_IDENTITY',
        ca: (file) => `ssl-ca=${pem(`${file}.crt`)}`,
      },
    });

    it("presents a client certificate, from files or from mysql2's JSON", async () => {
      const owner = await stamp(await server.newDatabase());
      await server.query(
        "CREATE USER certified IDENTIFIED BY 'secret' REQUIRE X509; GRANT SELECT ON * TO certified",
        owner,
      );
      const url = owner.replace('idmint:', 'certified:');
      const files = Object.entries({ ca: pem('ca.crt'), cert: pem('client.crt'), key: pem('client.key') });
      const json = JSON.stringify(Object.fromEntries(files.map(([part, path]) => [part, readFileSync(path, 'utf8')])));
      for (const options of [
        files.map(([part, path]) => `ssl-${part}=${path}`).join('&'),
        `ssl=${encodeURIComponent(json)}`,
      ]) {
        expect((await (await open(`${url}?${options}`)).counter(at)).value).toBe(10n);
      }
      await expectRefusal(url, /demands TLS/);
    });

    it('connects through a Unix socket', async () => {
      const { pathname } = new URL(await stamp(await server.newDatabase()));
      const store = await open(`mysql://root@localhost${pathname}?socketPath=${server.folder}/s.sock`);
      expect((await store.counter(at)).value).toBe(10n);
    });

    it.each([
      ['innodb_flush_log_at_trx_commit', 2],
      ['sync_binlog', 0],
    ])('names %s = %i as a danger', async (setting, value) => {
      onTestFinished(() => server.query(`SET GLOBAL ${setting} = 1`));
      await server.query(`SET GLOBAL ${setting} = ${value}`);
      const store = await open(await server.newDatabase());
      expect(await store.diagnose()).toEqual([
        { level: 'danger', message: expect.stringContaining(`${setting} is ${value}`) },
      ]);
    });
  });

  describeWith(programs, `${name} with awkward defaults`, () => {
    let server;
    beforeAll(async () => {
      server = await start({ args: AWKWARD_DEFAULTS });
    });
    afterAll(() => server?.stop());

    storeSuite(name, async () => {
      const url = await server.newDatabase();
      return (options) => openStore(url, options);
    });

    // Oracle's server makes itself a certificate.
    if (name === 'MariaDB') {
      it('does not fall back to plain text', async () => {
        await expectRefusal(`${await server.newDatabase()}?ssl-mode=REQUIRED`, /does not support/);
      });
    }
  });
}
