// Each driver as a user of a gapless series holds it. Plain JavaScript, so that a child process can load it.

/**
 * A connection to a URL or an SQLite file. `connection` is what a series is given, and `rows` runs any SQL on it.
 * `begin` takes an isolation level, or one of SQLite's kinds of transaction.
 */
export async function connectTo(url) {
  if (url.startsWith('postgres:')) {
    const { Client } = await import('pg');
    const connection = new Client(url).on('error', () => {});
    await connection.connect();
    const rows = async (sql) => (await connection.query(sql)).rows;
    const begin = (level) => rows(level ? `BEGIN ISOLATION LEVEL ${level}` : 'BEGIN');
    return { connection, rows, begin, end: () => connection.end() };
  }

  if (url.startsWith('mysql:')) {
    const { createConnection } = await import('mysql2/promise');
    const connection = await createConnection({ uri: url, allowPublicKeyRetrieval: true });
    const rows = async (sql) => (await connection.query(sql))[0];
    async function begin(level) {
      if (level) await rows(`SET TRANSACTION ISOLATION LEVEL ${level}`);
      await rows('BEGIN');
    }
    return { connection, rows, begin, end: () => connection.end() };
  }

  const { DatabaseSync } = await import('@photostructure/sqlite');
  const db = new DatabaseSync(url, { timeout: 100_000 });
  const connection = (sql) => db.prepare(sql).all();
  const rows = async (sql) => connection(sql);
  return { connection, rows, begin: (kind = '') => rows(`BEGIN ${kind}`), end: () => db.close() };
}
