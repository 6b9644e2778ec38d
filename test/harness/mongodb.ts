import { mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { MongoClient } from 'mongodb';
import { accepts, findProgram, freePort, Server } from './servers.js';

const CACHE = process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache');

/** For `describeWith`. */
export const mongoPrograms = { mongod: findProgram('mongod', [join(CACHE, 'idmint/mongodb/bin')]) };

/** One `mongod` that is in no replica set yet: a `Server` with `port` and `command`. `args` go to the server. */
export async function startMongod(args = []) {
  const server = new Server();
  const port = await freePort();

  /** Runs a command on this very member, in the database `admin`. */
  async function command(document) {
    const client = new MongoClient(`mongodb://127.0.0.1:${port}/?directConnection=true`);
    return client
      .db('admin')
      .command(document)
      .finally(() => client.close());
  }

  mkdirSync(join(server.folder, 'db'));
  const place = ['--dbpath', 'db', '--bind_ip', '127.0.0.1', '--port', port, '--nounixsocket'];
  const small = ['--wiredTigerCacheSizeGB', '0.25', '--setParameter', 'diagnosticDataCollectionEnabled=false'];
  await server.start(mongoPrograms.mongod, [...place, ...small, ...args], { ready: () => accepts(port) });
  return Object.assign(server, { port, command });
}

/** A replica set of one member: a `startMongod` with `url` and `newDatabase`. */
export async function startMongo({ args = [] } = {}) {
  const server = await startMongod(['--replSet', 'rs0', ...args]);
  await server.command({ replSetInitiate: { _id: 'rs0', members: [{ _id: 0, host: `127.0.0.1:${server.port}` }] } });
  while (!(await server.command({ hello: 1 })).isWritablePrimary) await sleep(50);

  let databases = 0;
  /** Pass a proxy's port to go through that. */
  const url = (database, via = server.port) => `mongodb://127.0.0.1:${via}/${database}?directConnection=true`;
  return Object.assign(server, { url, newDatabase: async () => url(`ids${++databases}`) });
}
