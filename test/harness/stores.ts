// Every kind of store behind one face, for tests that run on each. Nothing here needs vitest.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseSync } from '@photostructure/sqlite';
import { mariaDbPrograms, mySqlPrograms, startMariaDb, startMySql } from './mysql.js';
import { postgresPrograms, startPostgres } from './postgres.js';
import { startProxy } from './proxy.js';
import { startZooKeeper, zookeeperPrograms } from './zookeeper.js';

export const ZOOKEEPER_SESSION_MS = 4000;
const ZOOKEEPER_MULTI = 14;

/**
 * `start` gives a running store with `newUrl`, `link(url)`, `stop` and, except for SQLite, its `server`. A link has
 * a `url` of its own, and can be `cut` and `heal`ed without disturbing the server; with a server it is a proxy.
 * `reserves` tells the bytes of a reservation.
 */
export const STORES = {
  sqlite: { title: 'SQLite', programs: {}, start: startSqlite },
  mariadb: sqlStore('MariaDB', mariaDbPrograms, startMariaDb),
  mysql: sqlStore('MySQL', mySqlPrograms, startMySql),
  postgres: sqlStore('PostgreSQL', postgresPrograms, startPostgres),
  zookeeper: {
    title: 'ZooKeeper',
    programs: zookeeperPrograms,
    reserves: (bytes) => bytes.length > 12 && bytes.readInt32BE(8) === ZOOKEEPER_MULTI && bytes.includes('/counters'),
    async start() {
      const { servers, newUrl } = await startZooKeeper({ settings: { maxSessionTimeout: ZOOKEEPER_SESSION_MS } });
      return served(servers[0], newUrl);
    },
  },
};

function sqlStore(title, programs, startServer) {
  return {
    title,
    programs,
    reserves: (bytes) => bytes.includes('last_reserved = GREATEST'),
    async start() {
      const server = await startServer();
      return served(server, () => server.newDatabase());
    },
  };
}

function served(server, newUrl) {
  async function link(url) {
    const proxy = await startProxy(server.port);
    return Object.assign(proxy, { url: url.replace(`:${server.port}/`, `:${proxy.port}/`) });
  }
  return { server, newUrl, link, stop: () => server.stop() };
}

async function startSqlite() {
  const folder = mkdtempSync(join(tmpdir(), 'idmint-'));
  let files = 0;
  /** A file's outage is a writer that keeps its lock. */
  async function link(url) {
    let writer;
    function heal() {
      writer?.close();
      writer = undefined;
    }
    async function cut() {
      writer = new DatabaseSync(url.slice('sqlite:'.length));
      for (; ; await sleep(1)) {
        try {
          return writer.exec('BEGIN IMMEDIATE');
        } catch (error) {
          if (!error.message.includes('locked')) throw error;
        }
      }
    }
    return { url, cut, heal, stop: heal };
  }
  return {
    newUrl: () => `sqlite:${folder}/ids${++files}.db`,
    link,
    stop: async () => rmSync(folder, { recursive: true, force: true }),
  };
}
