// `Store.erase` leaves what the scratch data lay in. These remove that too, if it is new and nobody has moved in.
import { rm } from 'node:fs/promises';
import type { StoreOptions } from '../../ledger/store.js';
import { postgresDriver } from '../../stores/postgres/driver.js';
import { schemaOf } from '../../stores/postgres/schema.js';
import { parsePostgresUrl } from '../../stores/postgres/url.js';
import { Pool } from '../../stores/sql/pool.js';
import { ZooKeeperConnection } from '../../stores/zookeeper/connection.js';
import { lineage } from '../../stores/zookeeper/layout.js';
import type { Session } from '../../stores/zookeeper/session.js';
import { parseUrl } from '../../stores/zookeeper/url.js';

export type Removal = () => Promise<unknown>;

const SQLITE = /^sqlite:(\/\/)?/i;
/** The store refuses these. */
const NO_FILE = /^sqlite:(\/\/)?(:memory:)?$/i;

/** SQLite has one lock for a file, so scratch tables in the user's own would hold up every real reservation. */
export const scratchUrl = (url: string, name: string): string =>
  SQLITE.test(url) && !NO_FILE.test(url) ? `${url}.scratch-${name}` : url;

/** Call it with a `scratchUrl`, before anything is written there. */
export async function noteContainer(url: string, options: StoreOptions): Promise<Removal | undefined> {
  if (/^zookeeper:/i.test(url)) return noteRoot(url, options);
  if (/^postgres(ql)?:/i.test(url)) return noteSchema(url, options);
  if (!SQLITE.test(url)) return undefined;
  const files = ['', '-wal', '-shm', '-journal', '-lock'].map((suffix) => url.replace(SQLITE, '') + suffix);
  return () => Promise.all(files.map((file) => rm(file, { force: true })));
}

async function noteRoot(text: string, options: StoreOptions): Promise<Removal> {
  const url = parseUrl(text);
  const call = <T>(work: (session: Session) => Promise<T>): Promise<T> => {
    const connection = new ZooKeeperConnection(url, options);
    return connection.call(work, true).finally(() => connection.close());
  };
  const missing: string[] = [];
  await call(async (session) => {
    // An ancestor that we may not read exists.
    for (const path of lineage(url.root).reverse()) {
      if (await session.read(path).catch(() => true)) return;
      missing.push(path);
    }
  });
  // ZooKeeper refuses to remove a znode that has children.
  return () =>
    call(async (session) => {
      for (const path of missing) await session.remove(path);
    }).catch(() => undefined);
}

async function noteSchema(text: string, options: StoreOptions): Promise<Removal | undefined> {
  const driver = postgresDriver(parsePostgresUrl(text), options);
  const countRows = (sql: string): Promise<number> => {
    const pool = new Pool(driver, options);
    return pool.run(async (query) => (await query(sql)).rows.length).finally(() => pool.close());
  };

  const { identifier, literal } = schemaOf(options.schema);
  if (await countRows(`SELECT 1 FROM pg_namespace WHERE nspname = ${literal}`)) return undefined;
  // RESTRICT refuses a schema that holds anything.
  return () => countRows(`DROP SCHEMA IF EXISTS ${identifier} RESTRICT`).catch(() => undefined);
}
