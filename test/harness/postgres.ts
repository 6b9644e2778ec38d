import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import pg from 'pg';
import { accepts, findProgram, freePort, Server } from './servers.js';

const DEBIAN = '/usr/lib/postgresql';
const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : [];
const folders = versions.map((version) => `${DEBIAN}/${version}/bin`);

/** For `describeWith`. */
export const postgresPrograms = { postgres: findProgram('postgres', folders), initdb: findProgram('initdb', folders) };
export const pgBouncerPrograms = { ...postgresPrograms, pgbouncer: findProgram('pgbouncer') };

/**
 * A running PostgreSQL: a `Server` with `port`, `url`, `newDatabase`, `query` and `session`. `args` go to the server,
 * and `files` (name to content) into its `folder`.
 */
export async function startPostgres({ args = [], files = {} } = {}) {
  const server = new Server({ unprivileged: true });
  const { folder } = server;
  const port = await freePort();
  let databases = 0;

  /** An administrator's connection, in the database of a URL if one is given. */
  async function session(url) {
    const database = url ? new URL(url).pathname.slice(1) : 'postgres';
    const client = new pg.Client({ host: folder, port, user: 'postgres', database }).on('error', () => {});
    await client.connect();
    return { query: async (sql) => [await client.query(sql)].flat().at(-1).rows, end: () => client.end() };
  }
  async function query(sql, url) {
    const admin = await session(url);
    return admin.query(sql).finally(admin.end);
  }
  /** Pass a proxy's or a pooler's port to go through that. */
  const url = (database, via = port) => `postgres://idmint:secret@127.0.0.1:${via}/${database}`;
  async function newDatabase(clauses = '') {
    const name = `ids${++databases}`;
    await query(`CREATE DATABASE ${name} OWNER idmint ${clauses}`);
    return url(name);
  }

  for (const [name, content] of Object.entries(files)) writeFileSync(`${folder}/${name}`, content, { mode: 0o600 });
  const access = ['--username=postgres', '--auth-local=trust', '--auth-host=scram-sha-256'];
  await server.run(postgresPrograms.initdb, ['-D', 'db', ...access, '--encoding=UTF8', '--locale=C', '--no-sync']);
  const settings = ['--max_connections=200', '--shared_buffers=32MB', '--dynamic_shared_memory_type=mmap', ...args];
  await server.start(
    postgresPrograms.postgres,
    ['-D', 'db', '-h', '127.0.0.1', '-p', port, '-k', folder, ...settings],
    {
      ready: () => query('SELECT 1'),
      // Unlike SIGKILL, this frees its shared memory.
      stopSignal: 'SIGQUIT',
    },
  );
  await query("CREATE USER idmint PASSWORD 'secret'");
  return Object.assign(server, { port, url, newDatabase, query, session });
}

/** PgBouncer in transaction mode before a PostgreSQL: a `Server` with `port` and `newDatabase`. */
export async function startPgBouncer(postgres) {
  const server = new Server({ unprivileged: true });
  const port = await freePort();
  writeFileSync(`${server.folder}/users.txt`, '"idmint" "secret"\n');
  const settings = [
    '[databases]',
    `* = host=127.0.0.1 port=${postgres.port}`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = scram-sha-256',
    'auth_file = users.txt',
    'pool_mode = transaction',
    'default_pool_size = 4',
    'max_client_conn = 500',
    'server_round_robin = 1',
    'server_login_retry = 1',
  ];
  writeFileSync(`${server.folder}/pgbouncer.ini`, `${settings.join('\n')}\n`);
  await server.start(pgBouncerPrograms.pgbouncer, ['pgbouncer.ini'], { ready: () => accepts(port) });
  const newDatabase = async () => (await postgres.newDatabase()).replace(`:${postgres.port}/`, `:${port}/`);
  return Object.assign(server, { port, newDatabase });
}
