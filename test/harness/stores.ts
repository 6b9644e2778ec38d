// Every kind of store behind one face, for tests that run on each. Nothing here needs vitest.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { backup, DatabaseSync } from '@photostructure/sqlite';
import { mongoPrograms, startMongo } from './mongodb.js';
import { startMongoSet } from './mongodb-set.js';
import { mariaDbPrograms, mySqlPrograms, startMariaDb, startMySql } from './mysql.js';
import { postgresPrograms, startPostgres } from './postgres.js';
import { startProxy } from './proxy.js';
import { startZooKeeper, zookeeperPrograms } from './zookeeper.js';

export const ZOOKEEPER_SESSION_MS = 4000;
const ZOOKEEPER_MULTI = 14;

/**
 * `start` gives a running store with `newUrl`, `link(url)`, `stop` and, except for SQLite, its `server`. A link has
 * a `url` of its own, and can be `cut` and `heal`ed without disturbing the server; with a server it is a proxy.
 * `backUp(url)` gives a function that restores that database, and all others on its server.
 * `reserves` tells the bytes of a reservation. `startSet`, where there is one, is a `start` with several members, and
 * gives their `failovers` too. `isNew` marks a store that the last release lacks.
 */
export const STORES = {
  sqlite: { title: 'SQLite', programs: {}, start: startSqlite },
  mariadb: sqlStore('MariaDB', mariaDbPrograms, startMariaDb),
  mysql: sqlStore('MySQL', mySqlPrograms, startMySql),
  postgres: sqlStore('PostgreSQL', postgresPrograms, startPostgres),
  mongodb: {
    title: 'MongoDB',
    programs: mongoPrograms,
    isNew: true,
    reserves: (bytes) => bytes.includes('commitTransaction'),
    async start() {
      const server = await startMongo();
      return served(server, server.newDatabase, 'db');
    },
    startSet: startMongoSet,
  },
  zookeeper: {
    title: 'ZooKeeper',
    programs: zookeeperPrograms,
    reserves: (bytes) => bytes.length > 12 && bytes.readInt32BE(8) === ZOOKEEPER_MULTI && bytes.includes('/counters'),
    async start() {
      const { servers, newUrl } = await startZooKeeper({ settings: { maxSessionTimeout: ZOOKEEPER_SESSION_MS } });
      return served(servers[0], newUrl, 'version-2');
    },
  },
};

function sqlStore(title, programs, startServer) {
  return {
    title,
    programs,
    reserves: (bytes) => bytes.includes('GREATEST'),
    async start() {
      const server = await startServer();
      return served(server, () => server.newDatabase(), 'db');
    },
  };
}

function served(server, newUrl, dataFolder) {
  async function link(url) {
    const proxy = await startProxy(server.port);
    return Object.assign(proxy, { url: url.replace(`:${server.port}/`, `:${proxy.port}/`) });
  }
  return { server, newUrl, link, backUp: () => server.snapshot(dataFolder), stop: () => server.stop() };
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
  async function backUp(url) {
    const [file, copy] = [url.slice('sqlite:'.length), `${folder}/backup${++files}.db`];
    await copySqlite(file, copy);
    return () => copySqlite(copy, file);
  }
  return {
    newUrl: () => `sqlite:${folder}/ids${++files}.db`,
    link,
    backUp,
    stop: async () => rmSync(folder, { recursive: true, force: true }),
  };
}

/** As the shell's .backup and .restore do it: under SQLite's locks, so that processes may have either file open. */
async function copySqlite(from, to) {
  const source = new DatabaseSync(from);
  await backup(source, to, { rate: -1 }).finally(() => source.close());
}
