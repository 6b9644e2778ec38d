import mysql from 'mysql2';
import { expect, it } from 'vitest';
import { openStore } from '../../../src/stores/open-store.js';
import { expectFlawless, inLab, PATIENT_MS, times } from '../../harness/lab.js';
import { BUSY_KEYS } from './outages.js';

const TABLES = ['records', 'counters_0'];

/** For each engine: turns writes off or on, and gives the statement that would copy a table. */
const ENGINES = {
  'mysql:': {
    setReadOnly: (server, on) => server.query(`SET GLOBAL read_only = ${on}`),
    async copy(server, url, table) {
      const rows = await server.query(`SELECT * FROM idmint_${table}`, url);
      return mysql.format(`INSERT INTO idmint_${table} VALUES ?`, [rows.map(Object.values)]);
    },
  },
  'postgres:': {
    async setReadOnly(server, on) {
      await server.query(`ALTER SYSTEM SET default_transaction_read_only = ${on}`);
      await server.query('SELECT pg_reload_conf()');
    },
    async copy(server, url, table) {
      const [{ rows }] = await server.query(`SELECT json_agg(t)::text AS rows FROM idmint.${table} t`, url);
      return `INSERT INTO idmint.${table} SELECT * FROM json_populate_recordset(NULL::idmint.${table}, $j$${rows}$j$)`;
    },
  },
};

/** A switch to a second SQL server of the same kind, which `start` gives. */
export function failoverTest(store, start) {
  const body = async ({ url, link, fleet, until }) => {
    const { setReadOnly, copy } = ENGINES[new URL(url).protocol];
    const { server } = store();
    const standby = until(await start(), 'stop');
    // Databases are numbered, and the standby's must answer to the same URL.
    let standbyUrl;
    do standbyUrl = await standby.newUrl();
    while (new URL(standbyUrl).pathname !== new URL(url).pathname);
    await until(await openStore(standbyUrl, { timeoutMs: PATIENT_MS }), 'close').prepare(1);
    const proxy = await link();
    const load = fleet(BUSY_KEYS, { store: proxy.url });
    await times(2, () => load.start());
    await load.progress();

    until({ undo: () => setReadOnly(server, false) }, 'undo');
    await setReadOnly(server, true);
    for (const worker of load.workers) {
      await expect.poll(async () => (await worker.status()).lanes[0].error).toMatch(/read.only/);
    }
    for (const table of TABLES) await standby.server.query(await copy(server, url, table), standbyUrl);
    proxy.retarget(standby.server.port);
    await load.progress();
    await expectFlawless(load);
  };
  it('leaves a server that turned read-only for the writable one behind the same address', inLab(store, body));
}
