import { expect, it } from 'vitest';
import { readServerSettings } from '../../../src/server/settings.js';

const SECRET = 's3cr3t-value';

function faultOf(value) {
  try {
    readServerSettings(value);
  } catch (error) {
    return error;
  }
}

it('listens on loopback with one worker, and all else off, by default', () => {
  expect(readServerSettings(undefined)).toEqual({
    host: '127.0.0.1',
    port: 7070,
    workers: 1,
    drainSeconds: 1,
    logLevel: 'info',
    allowAnonymous: false,
    respIntegers: false,
    compat: {},
    tokens: [],
  });
});

it('reads values as files and variables give them', () => {
  const given = {
    host: '[::]',
    port: '80',
    workers: 'auto',
    allowAnonymous: 'true',
    respPort: '0',
    compat: { leaf: { snowflakeKey: 'events' }, tinyid: null },
    tokens: [{ name: 'shop', token: `${SECRET}\r\n`, keys: ['orders'] }],
  };
  expect(readServerSettings(given)).toMatchObject({
    host: '::',
    port: 80,
    workers: 'auto',
    allowAnonymous: true,
    respPort: 0,
    compat: { leaf: { snowflakeKey: 'events' }, tinyid: {} },
    tokens: [{ name: 'shop', token: SECRET, role: 'mint', keys: ['orders'] }],
  });
  expect(readServerSettings({ compat: { tinyid: false } }).compat).toEqual({});
});

it.each(['localhost', '::1', '127.0.0.2'])('takes %s for loopback', (host) => {
  expect(readServerSettings({ host }).host).toBe(host);
});

it.each([
  [{ host: '0.0.0.0' }, /^server\.host: .*tokens.*allowAnonymous/],
  [{ host: '127.0.0.1.example.test' }, /not loopback/],
  [{ host: 'localhost:80' }, /no port/],
  [{ prot: 1 }, /Did you mean "port"/],
  [{ port: 70_000 }, /^server\.port: 70000/],
  [{ workers: 0 }, /auto or a whole number/],
  [{ port: 80, respPort: 80 }, /^server\.respPort/],
  [{ compat: { leaf: { snowflakeKey: 'a b' } } }, /^server\.compat\.leaf\.snowflakeKey/],
  [{ tokens: SECRET }, /^server\.tokens: it must be a list/],
  [{ tokens: { token: SECRET } }, /^server\.tokens: it must be a list/],
  [{ tokens: [SECRET] }, /^server\.tokens\.0: it must be a map/],
  [[{ token: SECRET }], /^server: it must be a map/],
  [{ tokens: [{ [`token:${SECRET}`]: null }] }, /space after each colon/],
  [{ tokens: [{ token: `${SECRET} x` }] }, /^server\.tokens\.0\.token/],
  [{ tokens: [{ token: '' }] }, /^server\.tokens\.0\.token/],
  [{ tokens: [{ token: SECRET }, { token: SECRET }] }, /entry 0 has the same token/],
  [{ tokens: [{ token: SECRET, role: 'root' }] }, /not one of mint, read, admin/],
  [{ tokens: [{ token: SECRET, keys: null }] }, /list of key names/],
  [{ tokens: [{ token: SECRET, keys: ['a*b'] }] }, /tokens.0.keys: "a\*b" is not a key name.*prefix has one \*/],
  [{ tokens: [{ token: SECRET, limits: { idsPerMinute: 5 } }] }, /limits needs a name/],
  [{ tokens: [{ name: 'a', token: SECRET, limits: { idsPerMinute: 0 } }] }, /limits.idsPerMinute: 0 is not/],
  [{ tokens: [{ name: 'a', token: SECRET, limits: { idPerMinute: 5 } }] }, /Did you mean "idsPerMinute"/],
  [
    {
      tokens: [
        { name: 'a', token: SECRET, limits: { idsPerMinute: 5 } },
        { name: 'a', token: 'b' },
      ],
    },
    /same name/,
  ],
  [{ allowAnonymous: 'orders' }, /true, false or a list of keys/],
  [{ host: '0.0.0.0', allowAnonymous: [] }, /there are no tokens/],
  [{ allowAnonymous: [] }, /^server\.allowAnonymous: .*empty list and no tokens/],
])('refuses %j, and shows no token', (value, message) => {
  const error = faultOf(value);
  expect(error.code).toBe('INVALID_CONFIG');
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain(SECRET);
});
