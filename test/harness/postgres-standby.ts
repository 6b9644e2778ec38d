import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { postgresPrograms } from './postgres.js';
import { findProgram, freePort, Server } from './servers.js';

const folder = postgresPrograms.postgres?.replace(/\/postgres$/, '');

/** For `describeWith`. */
export const standbyPrograms = {
  ...postgresPrograms,
  pg_basebackup: findProgram('pg_basebackup', folder ? [folder] : []),
};
export const pgpoolPrograms = { ...standbyPrograms, pgpool: findProgram('pgpool') };

async function ask(config, sql) {
  const client = new pg.Client(config).on('error', () => {});
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

/**
 * An asynchronous hot standby of a PostgreSQL: a `Server` with `port` and `query`. After `disconnect` it falls behind,
 * and `promote` makes it a primary.
 */
export async function startStandby(primary) {
  const server = new Server({ unprivileged: true });
  const port = await freePort();
  const query = (sql) => ask({ host: server.folder, port, user: 'postgres' }, sql);

  const source = ['-h', primary.folder, '-p', primary.port, '-U', 'postgres'];
  await server.run(standbyPrograms.pg_basebackup, [...source, '-D', 'db', '-R', '--checkpoint=fast', '--no-sync']);
  const settings = ['--max_connections=200', '--shared_buffers=32MB', '--dynamic_shared_memory_type=mmap'];
  const network = ['-h', '127.0.0.1', '-p', port, '-k', server.folder];
  await server.start(postgresPrograms.postgres, ['-D', 'db', ...network, ...settings], {
    ready: () => query('SELECT 1'),
    stopSignal: 'SIGQUIT',
  });

  async function disconnect() {
    await query("ALTER SYSTEM SET primary_conninfo = ''");
    await query('SELECT pg_reload_conf()');
    while ((await query('SELECT 1 FROM pg_stat_wal_receiver')).length > 0) await sleep(20);
  }
  return Object.assign(server, { port, query, disconnect, promote: () => query('SELECT pg_promote()') });
}

/** Pgpool-II, which sends every read that it can to the standby: a `Server` with `port` and `query(sql, url)`. */
export async function startPgpool(primary, standby) {
  const server = new Server({ unprivileged: true });
  const port = await freePort();
  const settings = {
    backend_clustering_mode: 'streaming_replication',
    listen_addresses: '127.0.0.1',
    port,
    pcp_listen_addresses: '',
    pcp_port: await freePort(),
    socket_dir: server.folder,
    pcp_socket_dir: server.folder,
    logdir: server.folder,
    pid_file_name: `${server.folder}/pgpool.pid`,
    num_init_children: 8,
    load_balance_mode: 'on',
    sr_check_period: 0,
    backend_hostname0: '127.0.0.1',
    backend_port0: primary.port,
    backend_weight0: 0,
    backend_flag0: 'ALWAYS_PRIMARY',
    backend_hostname1: '127.0.0.1',
    backend_port1: standby.port,
    backend_weight1: 1,
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name} = '${value}'\n`);
  writeFileSync(`${server.folder}/pgpool.conf`, lines.join(''));
  writeFileSync(`${server.folder}/pool_passwd`, 'idmint:TEXTsecret\n');
  writeFileSync(`${server.folder}/pcp.conf`, '');

  const query = (sql, url) => ask({ connectionString: url }, sql);
  const files = ['-f', `${server.folder}/pgpool.conf`, '-F', `${server.folder}/pcp.conf`];
  await server.start(pgpoolPrograms.pgpool, ['-n', ...files], {
    ready: () => query('SELECT 1', primary.url('postgres', port)),
    // Unlike SIGKILL, this frees its shared memory.
    stopSignal: 'SIGQUIT',
  });
  return Object.assign(server, { port, query });
}
