import { checkServerIdentity } from 'node:tls';
import pg, { type ClientConfig, type QueryResult } from 'pg';
import { messageOf } from '../../core/errors.js';
import type { StoreOptions } from '../../ledger/store.js';
import { systemHost } from '../../runtime/host.js';
import type { Driver, Fault, Result } from '../sql/driver.js';
import { badUrl, type ServerUrl, type TlsNames, tlsOf } from '../sql/url.js';

const TLS: TlsNames = {
  options: { mode: 'sslmode', ca: 'sslrootcert', cert: 'sslcert', key: 'sslkey' },
  modes: {
    disable: 'off',
    require: 'unchecked',
    'no-verify': 'unchecked',
    'verify-ca': 'authority',
    'verify-full': 'identity',
  },
};

export const URL_OPTIONS = [...Object.values(TLS.options), 'ssl', 'host', 'application_name'];

const STATES: Record<string, Fault> = {
  '40001': 'rolled back',
  '40P01': 'rolled back',
  '42P01': 'no table',
  '28000': 'login',
  '28P01': 'login',
  '3D000': 'database',
  '42501': 'rights',
};

/** For errors of pg and of TLS, which have no state, and of PgBouncer, which has one for all. */
const MESSAGES: [Fault, RegExp][] = [
  ['login', /authentication failed|password must be|no such user/],
  ['database', /no such database|database ".*" does not exist/],
  ['tls', /certificate|does not support SSL|SSL required/],
];

const IDLE_SESSIONS = "SELECT pid AS id FROM pg_stat_activity WHERE state = 'idle'";

const STANDBY_STALL =
  'Earlier commits still wait for the synchronous standby. Bring it back, or change synchronous_standby_names.';

export function postgresDriver(url: ServerUrl, { timeoutMs, onLost }: StoreOptions): Driver {
  const { port, user, password, database, options } = url;
  const ssl = options.get('ssl');
  if (ssl !== undefined && ssl !== 'true') throw badUrl('ssl can only be true. Or use sslmode.');
  const tls = tlsOf(options, TLS);
  const config: ClientConfig = {
    // pg fills what is empty from PGHOST and PGPORT, which may lead to another server.
    host: options.get('host') ?? (url.host || 'localhost'),
    port: port ?? 5432,
    user,
    password,
    database,
    application_name: options.get('application_name') ?? 'idmint',
    ssl: ssl
      ? true
      : tls && { ...tls, checkServerIdentity: tls.verifyIdentity ? checkServerIdentity : () => undefined },
    // The application may have told pg to round BIGINT.
    types: { getTypeParser: () => String },
  };
  // Statements sent together are one transaction, which an error ends too. Nothing outlives it, as a pooler asks.
  // The wait is bounded so that a call which we gave up ends on the server as well.
  // Until a table has statistics, the planner would sort all of it for each page of a scan.
  // A local setting lasts until the commit has waited for the standby, so it covers the warning of that wait.
  const begin = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL client_min_messages = warning;
    SET LOCAL lock_timeout = ${Math.ceil(timeoutMs) + 1000}; SET LOCAL enable_sort = off`;
  const end = 'SELECT extract(epoch FROM pg_postmaster_start_time()) AS started';
  let serverStarted: string | undefined;
  let abandonedAt = Number.NEGATIVE_INFINITY;

  return {
    async connect(socket, lost) {
      const client = new pg.Client({ ...config, stream: () => socket }).on('error', lost);
      // No setting overrides PGOPTIONS, which could turn synchronous_commit off.
      Reflect.get(client, 'connectionParameters').options = undefined;
      let unreplicated = false;
      // A commit whose wait for the standby is cancelled succeeds with only a warning, and a failover would lose it.
      client.on('notice', ({ routine }) => {
        unreplicated ||= routine === 'SyncRepWaitForLSN';
      });
      await client.connect();

      const query = async (sql: string): Promise<Result> => {
        const parts = (await client.query(`${begin}; ${sql}; ${end}`).catch((error: unknown) => {
          if (socket.destroyed) abandonedAt = systemHost.monotonicMs();
          throw error;
        })) as unknown as QueryResult[];
        if (unreplicated) throw new Error('The commit did not reach the synchronous standby.');

        // A pooler keeps our connection open while the server behind it is replaced.
        const started: string = parts.pop()?.rows[0].started;
        if (started !== (serverStarted ?? started)) onLost?.();
        serverStarted = started;

        return {
          rows: parts.at(-1)?.rows ?? [],
          changed: parts.some((part) => part.command !== 'SELECT' && Boolean(part.rowCount)),
        };
      };

      // A write that hangs costs us every connection, so only a new one has to look.
      const isStalled = (): Promise<boolean> =>
        awaitsStandby(query, Math.min(timeoutMs, systemHost.monotonicMs() - abandonedAt));
      let stalled = await isStalled();

      return {
        query,
        quit: () => client.end(() => {}),
        async stall() {
          stalled &&= await isStalled();
          return stalled ? STANDBY_STALL : undefined;
        },
        // A pooler makes this number up, so that it matches no session and proves nothing.
        activity: { id: String(Reflect.get(client, 'processID')), idleSessions: IDLE_SESSIONS },
      };
    },
    fault: (error) =>
      STATES[(error as { code?: string }).code ?? ''] ??
      MESSAGES.find(([, pattern]) => pattern.test(messageOf(error)))?.[0],
  };
}

/**
 * Whether a commit like ours, begun at least `ageMs` ago, waits for the standby. No time-out ends that wait, nor does
 * the client's leaving. We do not cancel it either: readers would then act on a write that a failover can lose.
 */
async function awaitsStandby(query: (sql: string) => Promise<Result>, ageMs: number): Promise<boolean> {
  try {
    const { rows } = await query(`SELECT 1 FROM pg_stat_activity
      WHERE wait_event = 'SyncRep' AND usename = session_user AND application_name = current_setting('application_name')
      AND query_start <= statement_timestamp() - interval '${Math.floor(ageMs)} ms' LIMIT 1`);
    return rows.length > 0;
  } catch (error) {
    if (STATES[(error as { code?: string }).code ?? ''] === 'rights') return false;
    throw error;
  }
}
