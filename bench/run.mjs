// npm run bench -- [--chart FILE] [GROUP...]
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import pg from 'pg';
import { runnerImport } from 'vite';
import { gaplessRows, witnessRows } from './commits.mjs';
import { otherRows, serverRows } from './counters.mjs';
import { featureRows } from './features.mjs';
import { languageRows } from './languages.mjs';
import { concurrently, inProcess } from './measure.mjs';
import { mongooseRows } from './mongoose.mjs';
import { movingRows } from './moving.mjs';
import { httpRows, respRows, startIdmint, TOKEN } from './network.mjs';
import { operationRows } from './operations.mjs';
import { peerChart, peerTable, targetTable } from './report.mjs';
import { commandRows, keyRows, steadyRows, strictRows } from './stores.mjs';

const harness = async (name) =>
  (await runnerImport(fileURLToPath(new URL(`../test/harness/${name}.ts`, import.meta.url)))).module;
const once = (make) => {
  let made;
  return () => (made ??= make());
};

const { Server, freePort, accepts } = await harness('servers');
const running = [];
const kept = (server) => running.push(server) && server;
const servers = { freePort, accepts, start: (start) => start(kept(new Server())) };
const { folder } = kept(new Server());
const startMySql = async () => kept(await (await harness('mysql')).startMySql());
const mysql = once(startMySql);
const startMariaDb = async () => kept(await (await harness('mysql')).startMariaDb());
const startPostgres = async () => kept(await (await harness('postgres')).startPostgres());
const postgres = once(startPostgres);
const mongo = once(async () => kept(await (await harness('mongodb')).startMongo()));
const release = once(async () => (await harness('release')).release(2));
const newUrlsOf = async (engine) => kept(await (await harness('stores')).STORES[engine].start()).newUrl;
const store = once(async () => (await mysql()).newDatabase());
const idmint = once(async () => startIdmint(servers, await store()));
const peers = [];

async function measurePeers() {
  for (const name of [
    'idmint sequence',
    'idmint snowflake',
    'crypto.randomUUID',
    'uuid v7',
    'ulid',
    'nanoid',
    '@sapphire/snowflake',
  ]) {
    peers.push({ name, ...(await inProcess('peer.mjs', { name, store: await store() })) });
  }
  const pool = new pg.Pool({ connectionString: await (await postgres()).newDatabase(), max: 16 });
  await pool.query('CREATE SEQUENCE ids');
  const query = { name: 'next', text: "SELECT nextval('ids')" };
  const result = await concurrently(16, async () => (await pool.query(query)).rows[0].nextval, 3000);
  peers.push({ name: 'PostgreSQL nextval, 16 callers', ...result, checked: Math.round(result.value * 3) });
  await pool.end();
}

const groups = {
  library: async () =>
    (await inProcess('library.mjs', { store: await store(), url: (await idmint()).url, token: TOKEN })).rows,
  client: async () =>
    (await inProcess('client.mjs', { store: await store(), url: (await idmint()).url, token: TOKEN })).rows,
  printed: async () => (await inProcess('printed.mjs', { store: await store() })).rows,
  http: async () => httpRows(servers, await idmint()),
  resp: async () => respRows(servers, await idmint()),
  languages: async () => languageRows(servers, folder, await harness('languages')),
  strict: async () => strictRows(await mysql()),
  witness: async () => witnessRows(await mysql(), await startMySql()),
  postgres: async () => serverRows('postgres', await postgres(), await startPostgres(), await release()),
  mysql: async () => serverRows('mysql', await mysql(), await startMySql(), await release()),
  mariadb: async () => serverRows('mariadb', await startMariaDb(), await startMariaDb(), await release()),
  sqlite: async () => otherRows('sqlite', await newUrlsOf('sqlite'), await release()),
  zookeeper: async () => otherRows('zookeeper', await newUrlsOf('zookeeper'), await release()),
  operations: async () => operationRows(await postgres(), await startPostgres(), folder, await release()),
  moving: async () =>
    movingRows(
      folder,
      [await postgres(), await startPostgres()],
      [await mysql(), await startMySql(), await startMySql()],
    ),
  gapless: async () => gaplessRows(await postgres(), await mysql(), await mongo(), folder),
  mongoose: async () => mongooseRows(await mongo(), folder),
  features: async () => featureRows(servers, await mysql(), folder),
  steady: async () => steadyRows(await mysql(), await harness('proxy')),
  keys: async () => keyRows(await mysql()),
  command: () => commandRows(folder),
  peers: measurePeers,
};

const { values, positionals } = parseArgs({ options: { chart: { type: 'string' } }, allowPositionals: true });
const chosen = positionals.length > 0 ? positionals : Object.keys(groups);
const results = {};
try {
  if (!chosen.every((name) => Object.hasOwn(groups, name)))
    throw new Error(`The groups are: ${Object.keys(groups).join(', ')}`);
  for (const name of chosen) {
    console.error(`Measuring ${name}`);
    Object.assign(results, await groups[name]());
  }
} finally {
  for (const server of running.reverse()) await server.stop();
}
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}\n`);
if (Object.keys(results).length > 0) console.log(`${targetTable(results)}\n`);
if (peers.length > 0) console.log(peerTable(peers));
if (values.chart) writeFileSync(values.chart, peerChart(peers));
