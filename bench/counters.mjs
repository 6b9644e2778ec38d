// The rows for keys with many counters, each of which is cold. Every commit is durable.
import { MongoClient } from 'mongodb';
import { createConnection } from 'mysql2/promise';
import pg from 'pg';
import { openMint } from '../dist/index.js';
import { compare, concurrently, inProcess, median, rate } from './measure.mjs';

const CALLERS = 256;
const SCOPES = 3000;
/** A disk's speed drifts, so the two sides take short turns. */
const TURN_MS = 300;
export const CARD = { kind: 'template', pattern: '{region:6}{date:yyyyMMdd}{seq:3}{check:mod11-2}', maxStep: 1 };
const keys = { tenants: { scoped: true, strict: true }, cards: CARD, hot: { strict: true } };

/** Each gives a function that makes one call after another of its kind. */
const CALLS = {
  scopes: (mint) => counting((n) => mint.next('tenants', { scope: `tenant-${n % SCOPES}` })),
  newScopes: (mint) => counting((n) => mint.next('tenants', { scope: `new-${n}` })),
  // A day of birth has room for 999 cards in a region, so the day moves on before that.
  cards: (mint) =>
    counting((n) => {
      const params = { region: 110_000 + (n % SCOPES), date: `${1950 + Math.floor(n / SCOPES / 900)}-01-01` };
      return mint.next('cards', { params });
    }),
  hot: (mint) => () => mint.next('hot'),
};

function counting(call) {
  let calls = 0;
  return () => call(calls++);
}

function load(mint, name, callers = CALLERS) {
  const call = CALLS[name](mint);
  return () => concurrently(callers, call, TURN_MS);
}

/** On an SQL server: against the bare statement, with a witness, and against the release. */
export async function serverRows(engine, server, otherServer, release) {
  const open = async (more) => openMint({ initialize: true, store: await server.newDatabase(), keys, ...more });
  const [mint, alone] = [await open(), await open()];
  const witnessed = await open({ witness: await otherServer.newDatabase() });
  const bare = await bareUpsert(engine, await server.newDatabase());
  const rows = {
    scopes: await compare(
      load(mint, 'scopes'),
      bare.of((n) => `tenant-${n % SCOPES}`),
    ),
    cards: await compare(
      load(mint, 'cards'),
      bare.of((n) => `${110_000 + (n % SCOPES)}/1950/01/01`),
    ),
    newScopes: await compare(
      load(mint, 'newScopes'),
      bare.of((n) => `new-${n}`),
    ),
    witnessedScopes: await compare(load(witnessed, 'scopes'), load(alone, 'scopes')),
    witnessedNewScopes: await compare(load(witnessed, 'newScopes'), load(alone, 'newScopes')),
  };
  await Promise.all([mint.close(), alone.close(), witnessed.close(), bare.end()]);

  const newUrl = () => server.newDatabase();
  const others = await againstRelease(newUrl, release, { oneCaller: ['hot', 1], hot: ['hot'] });
  return named(engine, { ...rows, ...others, opening: await opening(newUrl, release) });
}

/** On a replica set, which the last release cannot use: against a findOneAndUpdate for each ID, and with a witness. */
export async function mongoRows(newUrl, newWitnessUrl) {
  const open = async (more) => openMint({ initialize: true, store: await newUrl(), keys, timeoutMs: 20_000, ...more });
  const [mint, alone] = [await open(), await open()];
  const witnessed = await open({ witness: await newWitnessUrl() });
  const client = new MongoClient(await newUrl(), { writeConcern: { w: 'majority', journal: true } });
  const counters = await client.db().createCollection('counters');

  function oneByOne(nameOf, callers = CALLERS) {
    const options = { upsert: true, returnDocument: 'after' };
    const call = counting((n) => counters.findOneAndUpdate({ _id: nameOf(n) }, { $inc: { value: 1n } }, options));
    return () => concurrently(callers, call, TURN_MS);
  }

  const works = {
    scopesOneByOne: [load(mint, 'scopes'), oneByOne((n) => `tenant-${n % SCOPES}`)],
    cardsOneByOne: [load(mint, 'cards'), oneByOne((n) => `${110_000 + (n % SCOPES)}/1950/01/01`)],
    newScopesOneByOne: [load(mint, 'newScopes'), oneByOne((n) => `new-${n}`)],
    oneCallerOneByOne: [load(mint, 'hot', 1), oneByOne(() => 'hot', 1)],
    hotOneByOne: [load(mint, 'hot'), oneByOne(() => 'hot')],
    witnessedScopes: [load(witnessed, 'scopes'), load(alone, 'scopes')],
    witnessedNewScopes: [load(witnessed, 'newScopes'), load(alone, 'newScopes')],
  };
  const rows = {};
  for (const [name, sides] of Object.entries(works)) rows[name] = await compare(...sides);
  await Promise.all([mint.close(), alone.close(), witnessed.close(), client.close()]);
  return named('mongodb', rows);
}

/** SQLite and ZooKeeper have no such statement to compare with. */
export async function otherRows(engine, newUrl, release) {
  const works = { scopesThen: ['scopes'], newScopesThen: ['newScopes'], oneCaller: ['hot', 1] };
  return named(engine, await againstRelease(newUrl, release, works));
}

const named = (engine, rows) =>
  Object.fromEntries(Object.entries(rows).map(([name, row]) => [`${name} ${engine}`, row]));

async function againstRelease(newUrl, release, works) {
  const options = async () => ({ initialize: true, store: await newUrl(), keys, timeoutMs: 20_000 });
  const [mint, old] = [
    await openMint(await options()),
    await (await import(release.library)).openMint(await options()),
  ];
  const rows = {};
  for (const [name, work] of Object.entries(works)) rows[name] = await compare(load(mint, ...work), load(old, ...work));
  await Promise.all([mint.close(), old.close()]);
  return rows;
}

/** The release opens the store that it finds, so it must be the one to set it up. This version then makes the keys. */
async function opening(newUrl, release) {
  const store = await newUrl();
  await (await (await import(release.library)).openMint({ store })).close();
  const keysASecond = async (folder) => {
    const { startMs } = await inProcess('many-keys.mjs', { store, count: 10_000, idleMs: 0, folder });
    return 10_000_000 / startMs;
  };

  await keysASecond();
  const pairs = [];
  while (pairs.length < 3) pairs.push([await keysASecond(), await keysASecond(release.folder)]);
  const side = (i) => ({ value: median(pairs.map((pair) => pair[i])) });
  return { ratios: pairs.map(([a, b]) => a / b), ours: side(0), baseline: side(1) };
}

const TABLES = (text) => `CREATE TABLE guard (name ${text} PRIMARY KEY); INSERT INTO guard VALUES ('open');
  CREATE TABLE bare (name ${text} PRIMARY KEY, value BIGINT NOT NULL)`;

/** One guarded upsert of 256 sorted rows that returns their values. MySQL has no RETURNING, and reads them back. */
const UPSERTS = {
  postgres: (names) => `INSERT INTO bare SELECT name, 1 FROM unnest(ARRAY[${names}]) AS name
    WHERE EXISTS (SELECT FROM guard WHERE name = 'open' FOR SHARE)
    ON CONFLICT (name) DO UPDATE SET value = bare.value + 1 RETURNING name, value`,
  mariadb: (names) => `${guardedInsert(names)} RETURNING name, value; COMMIT`,
  mysql: (names) => `${guardedInsert(names)}; SELECT name, value FROM bare WHERE name IN (${names}); COMMIT`,
};

const guardedInsert = (names) => `BEGIN; SELECT 1 FROM guard WHERE name = 'open' LOCK IN SHARE MODE;
  INSERT INTO bare VALUES ${names.map((name) => `(${name}, 1)`)} ON DUPLICATE KEY UPDATE value = value + 1`;

async function bareUpsert(engine, url) {
  const connection =
    engine === 'postgres'
      ? new pg.Client(url)
      : await createConnection({ uri: url, allowPublicKeyRetrieval: true, multipleStatements: true });
  if (engine === 'postgres') await connection.connect();
  await connection.query(TABLES(engine === 'postgres' ? 'text COLLATE "C"' : 'VARBINARY(100)'));

  function of(nameOf) {
    const nextName = counting((n) => `'${nameOf(n)}'`);
    async function upsert() {
      await connection.query(UPSERTS[engine](Array.from({ length: CALLERS }, nextName).sort()));
      return CALLERS;
    }
    return async () => ({ value: await rate(upsert, TURN_MS) });
  }
  return { of, end: () => connection.end() };
}
