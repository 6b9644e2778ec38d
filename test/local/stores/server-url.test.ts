import { expect, it } from 'vitest';
import { expectRefusal, open } from '../../servers/stores/server-suite.js';

const server = 'idmint:hunter2@127.0.0.1:1';

it.each([
  ['mysql://idmint:hunter/2@127.0.0.1/ids', /Percent-encode/],
  ['mysql://127.0.0.1:1/hunter@127.0.0.1/ids', /Percent-encode/],
  ['mysql://127.0.0.1:1?hunter@127.0.0.1/ids', /Percent-encode/],
  ['postgres://127.0.0.1:1#hunter@127.0.0.1/ids', /Percent-encode/],
  ['postgres://idmint:hunter%@127.0.0.1:1/ids', /Percent-encode/],
  ['postgres:hunter', /postgres:\/\/USER/],
  [`mysql://${server}`, /names no database/],
  [`postgresql://${server}/`, /names no database/],
  [`mysql://${server}/ids?sslmode=require`, /"sslmode" is not a URL option. Use ssl-mode/],
  [`mysql://${server}/ids?supportBigNumbers=false`, /not a URL option/],
  [`postgres://${server}/ids?ssl-mode=REQUIRED`, /not a URL option. Use sslmode/],
  [`postgres://${server}/ids?password=hunter2`, /not a URL option/],
  [`postgres://${server}/ids?sslmode=prefer`, /Use one of disable, require/],
  [`postgres://${server}/ids?sslmode=require&sslmode=disable`, /exactly one value/],
  [`postgres://${server}/ids?sslrootcert=`, /exactly one value/],
  [`postgres://${server}/ids?sslmode=verify-ca`, /sslrootcert must name a PEM file/],
  [`postgres://${server}/ids?sslrootcert=package.json`, /sslrootcert must name a PEM file/],
  [`postgres://${server}/ids?sslrootcert=absent.pem`, /sslrootcert cannot be read/],
  [`postgres://${server}/ids?sslkey=hunter2`, /sslkey cannot be read/],
  [`postgres://${server}/ids?ssl=yes`, /ssl can only be true/],
  [`mysql://${server}/ids?ssl-key=package.json`, /key cannot be used/],
  [`mysql://${server}/ids?ssl={"key":"hunter`, /JSON object/],
  [`mysql://${server}/ids?ssl={"key":"hunter"}`, /key cannot be used/],
  [`mysql://${server}/ids?ssl=true&ssl-mode=DISABLED`, /either ssl/],
])('refuses %s without showing a password', expectRefusal);

it('labels a store without its user, password or options', async () => {
  expect((await open('postgresql://idmint:hunter2@[::1]:1/ids?sslmode=require')).label).toBe(
    'postgresql://[::1]:1/ids',
  );
});
