import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import mysql from 'mysql2/promise';
import { findProgram, freePort, Server } from './servers.js';

const cachedMysqld = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'idmint/mysql/bin/mysqld');

/** For `describeWith`. A mysqld on PATH may be MariaDB's, so only the install script's counts. */
export const mariaDbPrograms = {
  mariadbd: findProgram('mariadbd'),
  'mariadb-install-db': findProgram('mariadb-install-db'),
};
export const mySqlPrograms = { mysqld: existsSync(cachedMysqld) ? cachedMysqld : undefined };

const COMMON = ['--no-defaults', ...(process.getuid() === 0 ? ['--user=root'] : [])];

/** A running MariaDB: a `Server` with `port`, `url`, `newDatabase`, `query` and `session`. `args` go to the server. */
export async function startMariaDb({ args = [] } = {}) {
  const server = new Server();
  const files = [...COMMON, `--datadir=${server.folder}/db`, `--tmpdir=${server.folder}`, '--innodb-log-file-size=16M'];
  const install = ['--auth-root-authentication-method=normal', '--skip-test-db'];
  await server.run(mariaDbPrograms['mariadb-install-db'], [...files, ...install]);
  return serve(server, mariaDbPrograms.mariadbd, [...files, ...args]);
}

/** The same for Oracle's MySQL. */
export async function startMySql({ args = [] } = {}) {
  const server = new Server();
  const files = [
    ...COMMON,
    `--datadir=${server.folder}/db`,
    `--tmpdir=${server.folder}`,
    '--innodb-redo-log-capacity=16M',
  ];
  await server.run(mySqlPrograms.mysqld, [...files, '--initialize-insecure']);
  return serve(server, mySqlPrograms.mysqld, [...files, '--mysqlx=OFF', '--performance-schema=OFF', ...args]);
}

async function serve(server, program, args) {
  const port = await freePort();
  const socketPath = `${server.folder}/s.sock`;
  let databases = 0;

  /** An administrator's connection, in the database of a URL if one is given. */
  async function session(url) {
    const connection = await mysql.createConnection({
      socketPath,
      user: 'root',
      database: url && new URL(url).pathname.slice(1),
      multipleStatements: true,
      supportBigNumbers: true,
      bigNumberStrings: true,
    });
    connection.on('error', () => {});
    await connection.query('SET autocommit = 1');
    return { query: async (sql) => (await connection.query(sql))[0], end: () => connection.end() };
  }
  async function query(sql, url) {
    const admin = await session(url);
    return admin.query(sql).finally(admin.end);
  }
  /** The user is no administrator, so read_only binds it. Pass a proxy's port to go through that. */
  const url = (database, via = port) => `mysql://idmint:secret@127.0.0.1:${via}/${database}`;
  async function newDatabase() {
    const name = `ids${++databases}`;
    await query(`CREATE DATABASE ${name}; GRANT ALL ON ${name}.* TO idmint@'127.0.0.1'`);
    return url(name);
  }

  const network = [`--socket=${socketPath}`, '--bind-address=127.0.0.1', `--port=${port}`, '--skip-name-resolve'];
  await server.start(program, [...args, ...network, '--max-connections=500'], { ready: () => query('SELECT 1') });
  await query("CREATE USER idmint@'127.0.0.1' IDENTIFIED BY 'secret'");
  return Object.assign(server, { port, url, newDatabase, query, session });
}
