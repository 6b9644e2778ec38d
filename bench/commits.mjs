// The rows for what a witness and a gapless number add to a commit. Every commit is durable.
import { DatabaseSync } from '@photostructure/sqlite';
import { MongoClient } from 'mongodb';
import { createConnection } from 'mysql2/promise';
import pg from 'pg';
import { gapless, gaplessTable } from '../dist/gapless/index.js';
import { openMint } from '../dist/index.js';
import { compare, concurrently, rate } from './measure.mjs';

const BATCH = 100_000;
/** A disk's speed drifts, so the two sides take short turns. */
const TURN_MS = 300;

/** Two servers of one kind, so that a quicker witness does not flatter the ratio. */
export async function witnessRows(server, otherServer) {
  const keys = { strict: { strict: true } };
  const alone = await openMint({ initialize: true, store: await server.newDatabase(), keys });
  const witnessed = await openMint({
    initialize: true,
    store: await server.newDatabase(),
    witness: await otherServer.newDatabase(),
    keys,
  });
  const against = (work) =>
    compare(
      () => work(witnessed),
      () => work(alone),
    );
  const rows = {
    witnessed: await against(sequenceFromCold),
    witnessedStrict: await against((mint) => concurrently(256, () => mint.next('strict'))),
  };
  await Promise.all([alone.close(), witnessed.close()]);
  return rows;
}

let sequences = 0;
/** Each round has a new key, so it pays for every refill. */
async function sequenceFromCold(mint) {
  const key = `sequence-${sequences++}`;
  await mint.keys.create(key, { start: 2 ** 32 });
  const ids = await mint.generator(key);
  return { value: await rate(() => textBatch(ids), 2000) };
}

/** Reading the last character makes V8 build the whole string. */
async function textBatch(ids) {
  for (let i = 0; i < BATCH; i++) {
    const id = ids.tryNext() ?? (await ids.next());
    if (id.charCodeAt(id.length - 1) > 57) throw new Error(`${id} does not end in a digit`);
  }
  return BATCH;
}

export async function gaplessRows(postgres, mysql, mongo, folder) {
  return {
    gaplessPostgres: await invoiceRow('postgres', await onPostgres(await postgres.newDatabase())),
    gaplessMysql: await invoiceRow('mysql', await onMysql(await mysql.newDatabase())),
    gaplessSqlite: await invoiceRow('sqlite', onSqlite(`${folder}/invoices.db`)),
    gaplessMongo: await mongoInvoiceRow(await mongo.newDatabase()),
  };
}

/** One caller saves an invoice in each transaction. The two sides differ only in how they take its number. */
async function invoiceRow(dialect, { connection, run, byHand, save, end }) {
  await run(gaplessTable(dialect));
  await run('CREATE TABLE counters (name VARCHAR(20) PRIMARY KEY, last_number BIGINT NOT NULL)');
  await run("INSERT INTO counters VALUES ('invoices', 0)");
  await run('CREATE TABLE invoices (side VARCHAR(20), number BIGINT, PRIMARY KEY (side, number))');
  const series = gapless('invoices', { dialect });
  async function invoice(side, takeNumber) {
    await run('BEGIN');
    const number = await takeNumber();
    await save(side, number);
    await run('COMMIT');
    return number;
  }
  const saving = (side, takeNumber) => () => concurrently(1, () => invoice(side, takeNumber), TURN_MS);
  const row = await compare(
    saving('series', () => series.next(connection)),
    saving('by hand', byHand),
  );
  await end();
  return row;
}

async function mongoInvoiceRow(url) {
  const client = new MongoClient(url);
  const [db, session] = [client.db(), client.startSession()];
  const series = gapless('invoices', { dialect: 'mongodb' });

  async function byHand() {
    const options = { session, upsert: true, returnDocument: 'after' };
    return (await db.collection('counters').findOneAndUpdate({ _id: 'invoices' }, { $inc: { last: 1 } }, options)).last;
  }
  async function invoice(side, takeNumber) {
    const number = await takeNumber();
    await db.collection('invoices').insertOne({ side, number }, { session });
    return number;
  }
  const saving = (side, takeNumber) => () =>
    concurrently(1, () => session.withTransaction(() => invoice(side, takeNumber)), TURN_MS);

  const row = await compare(
    saving('series', () => series.next({ db, session })),
    saving('by hand', byHand),
  );
  await client.close();
  return row;
}

async function onPostgres(url) {
  const connection = new pg.Client(url);
  await connection.connect();
  const update = 'UPDATE counters SET last_number = last_number + 1 WHERE name = $1 RETURNING last_number';
  return {
    connection,
    run: (sql) => connection.query(sql),
    byHand: async () => (await connection.query(update, ['invoices'])).rows[0].last_number,
    save: (...values) => connection.query('INSERT INTO invoices VALUES ($1, $2)', values),
    end: () => connection.end(),
  };
}

async function onMysql(url) {
  const connection = await createConnection({ uri: url, allowPublicKeyRetrieval: true });
  // MySQL has no RETURNING. This is its manual's way to move a counter and read it in one statement.
  const update = 'UPDATE counters SET last_number = LAST_INSERT_ID(last_number + 1) WHERE name = ?';
  return {
    connection,
    run: (sql) => connection.query(sql),
    byHand: async () => (await connection.query(update, ['invoices']))[0].insertId,
    save: (...values) => connection.query('INSERT INTO invoices VALUES (?, ?)', values),
    end: () => connection.end(),
  };
}

function onSqlite(file) {
  const db = new DatabaseSync(file);
  db.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL');
  const statements = {};
  const prepared = (sql) => (statements[sql] ??= db.prepare(sql));
  const update = 'UPDATE counters SET last_number = last_number + 1 WHERE name = ? RETURNING last_number';
  return {
    connection: (sql) => db.prepare(sql).all(),
    run: (sql) => db.exec(sql),
    byHand: () => prepared(update).get('invoices').last_number,
    save: (...values) => prepared('INSERT INTO invoices VALUES (?, ?)').run(...values),
    end: () => db.close(),
  };
}
