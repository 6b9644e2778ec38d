import { checkServerIdentity } from 'node:tls';
import type { ClientConfig } from 'pg';
import { meansSystem, type Tls, type TlsNames, tlsOf } from '../sql/tls.js';
import { badUrl } from '../sql/url.js';

const IN_URL: TlsNames = {
  options: { mode: 'sslmode', ca: 'sslrootcert', cert: 'sslcert', key: 'sslkey' },
  modes: {
    disable: 'off',
    require: 'unchecked',
    'no-verify': 'unchecked',
    'verify-ca': 'authority',
    'verify-full': 'identity',
  },
};

/** To Prisma, `sslcert` is the authority's file. */
const IN_PRISMA_URL: TlsNames = { ...IN_URL, options: { ...IN_URL.options, ca: 'sslcert', cert: 'sslrootcert' } };

/** pg checks everything under `prefer` and `require`, and naming a file must not weaken that. */
const IN_VARIABLES: TlsNames = {
  options: { mode: 'PGSSLMODE', ca: 'PGSSLROOTCERT', cert: 'PGSSLCERT', key: 'PGSSLKEY' },
  modes: { prefer: 'identity', require: 'identity', 'verify-ca': 'authority', 'verify-full': 'identity' },
};

export const TLS_OPTIONS = [...Object.values(IN_URL.options), 'ssl', 'sslaccept'];

/** pg's `ssl` setting, from the URL's options or else from the variables. Undefined leaves it to `pg.defaults`. */
export function sslOf(options: Map<string, string>): ClientConfig['ssl'] {
  const ssl = options.get('ssl');
  if (ssl !== undefined && ssl !== 'true') throw badUrl('ssl can only be true. Or use sslmode.');

  const isPrisma = options.has('sslaccept') && !options.has('sslkey') && !options.has('sslrootcert');
  const tls = tlsOf(options, isPrisma ? IN_PRISMA_URL : IN_URL);
  if (ssl) return true;
  return tls === undefined ? sslFromVariables() : forPg(tls);
}

function sslFromVariables(): ClientConfig['ssl'] {
  const { PGSSLMODE = '', PGSSLROOTCERT } = process.env;
  if (PGSSLMODE === 'disable') return false;
  if (PGSSLMODE === 'no-verify') return { rejectUnauthorized: false };
  if (!Object.hasOwn(IN_VARIABLES.modes, PGSSLMODE)) return undefined;

  if (!PGSSLROOTCERT || meansSystem(PGSSLROOTCERT)) return true;
  return forPg(tlsOf(new Map(Object.entries({ PGSSLMODE, PGSSLROOTCERT })), IN_VARIABLES));
}

function forPg(tls: Tls | false | undefined): ClientConfig['ssl'] {
  return tls && { ...tls, checkServerIdentity: tls.verifyIdentity ? checkServerIdentity : () => undefined };
}
