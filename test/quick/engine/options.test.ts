import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { describe, expect, it, onTestFinished } from 'vitest';
import { MintError, openMint } from '../../../src/index.js';
import { tempFolder } from '../../harness/folders.js';
import { failure, Rig, times } from '../../harness/rig.js';
import { freePort } from '../../harness/servers.js';

async function open(options) {
  const mint = await openMint({ initialize: true, ...options });
  onTestFinished(() => mint.close());
  return mint;
}

const newFile = () => join(tempFolder(), 'ids.db');

describe('openMint refuses', () => {
  const store = 'memory:';
  const events = { events: { kind: 'snowflake' } };

  it.each([
    [undefined, 'store', 'sqlite:idmint.db'],
    [{}, 'store', 'missing'],
    [{ store: undefined }, 'store', 'missing'],
    [{ store: ' ' }, 'store', 'empty'],
    [{ store: [] }, 'store', 'empty'],
    [{ store: ['memory:', undefined] }, 'store', 'missing'],
    ['memory:', '{ store: URL }'],
    [{ store: 'ids.db' }, 'store', 'sqlite:PATH'],
    [{ store: 'redis://localhost' }, '"redis:"', 'mysql://'],
    [{ store, timeoutMS: 5 }, 'timeoutMS', 'Did you mean "timeoutMs"'],
    [{ store, timeoutMs: 0 }, 'timeoutMs: 0'],
    [{ store, tables: 0 }, 'tables: 0', '1 to 64'],
    [{ store, tables: 1.5 }, 'tables: 1.5'],
    [{ store, initialize: 'no' }, 'initialize', 'true or false'],
    [{ store, logger: { info() {} } }, 'logger', 'warn'],
    [{ store, strategies: { a: './a.mjs' } }, 'strategies.a', 'function'],
    [{ store, keys: 'orders' }, 'keys', '"orders"'],
    [{ store, keys: ['order '] }, '"order "', 'not a key name'],
    [{ store, keys: ['order', 'Order'] }, 'Order', 'only by case'],
    [{ store, keys: { a: { strat: 5 } } }, 'keys.a.strat', 'Did you mean "start"'],
    [{ store, keys: { a: { start: 5, max: 4 } } }, 'keys.a.start', '5', '4'],
    [{ store, keys: { a: { pattern: '{seq}' } } }, 'keys.a.pattern', 'kind'],
    [{ store, keys: events, node: 1024 }, 'node: 1024', '0 to 1023'],
    [{ store, keys: events, node: -1 }, 'node: -1'],
    [{ store, keys: events, node: 1.5 }, 'node: 1.5'],
    [{ store, keys: { a: { kind: 'template', pattern: '{node:2}{seq}' } }, node: 100 }, 'node: 100', '0 to 99'],
  ])('%j', async (options, ...parts) => {
    await failure(openMint(options), 'INVALID_CONFIG', ...parts);
  });

  const url = 'postgres://idmint@127.0.0.1:1/ids';

  it.each([
    [{ url: undefined }, 'store.url', 'missing'],
    [[url, { url: ' ' }], 'store.1.url', 'empty'],
    [{ url, pasword: 'hush' }, 'store', 'Did you mean "password"'],
    [{ url, password: '' }, 'store.password', 'empty'],
    [{ url, password: ['hush'] }, 'store.password', 'not text'],
    [{ url, password: Promise.resolve('hush') }, 'store.password', 'function'],
    [{ url: 'memory:', password: 'hush' }, 'store.password', 'only for'],
    [{ url: 'mysql://idmint:hush@127.0.0.1:1/ids', schema: 'a' }, 'store.schema', 'only for postgres'],
    [{ url, schema: '' }, 'store.schema', 'empty'],
    [{ url, schema: 'é'.repeat(32) }, 'store.schema', '63 bytes'],
    [{ url, schema: 'pg_temp' }, 'store.schema', 'pg_'],
    [{ url, schema: 'ids\n' }, 'store.schema', 'space at one end'],
    [{ url, schema: 'a\0b' }, 'store.schema', 'does not print'],
  ])('the store %j, without showing its password', async (store, ...parts) => {
    expect(inspect(await failure(openMint({ store }), 'INVALID_CONFIG', ...parts))).not.toContain('hush');
  });

  const login = { host: '127.0.0.1', port: 1, password: 'hush' };

  it.each([
    ['a pg.Pool', () => new pg.Pool(login)],
    ['a pg.Client', () => new pg.Client(login)],
    ['a mysql2 pool', () => mysql.createPool(login)],
    ['a client that is a function', () => () => login],
    ["a pool's settings", () => ({ connectionString: 'postgres://idmint:hush@127.0.0.1:1/ids' })],
    ['a URL object', () => new URL('postgres://idmint:hush@127.0.0.1:1/ids')],
  ])('%s, and says what is wanted', async (_, make) => {
    const given = make();
    onTestFinished(() => given.end?.());
    for (const options of [{ store: given }, { store: [store, given] }, { store, witness: given }]) {
      const error = await failure(
        openMint(options),
        'INVALID_CONFIG',
        '{ url, password, schema }',
        'no pool or client',
      );
      expect(inspect(error)).not.toContain('hush');
    }
  });

  it('a node that does not fit a key made later, for that key alone', async () => {
    const mint = await open({ store, keys: events, node: 200 });
    await mint.keys.create('small', { kind: 'snowflake', layout: 'js-safe' });
    await failure(mint.next('small'), 'INVALID_CONFIG', 'node: 200', '0 to 127');
    expect((await mint.decode('events', await mint.next('events'))).node).toBe(200);
  });

  it('a file that is not a database, and leaves it as it is', async () => {
    const file = newFile();
    const text = 'notes that must survive\n'.repeat(100);
    writeFileSync(file, text);
    await failure(openMint({ store: `sqlite:${file}` }), 'INVALID_CONFIG', file, /database/);
    expect(readFileSync(file, 'utf8')).toBe(text);
  });

  it('an empty store, unless initialize is true', async () => {
    const file = newFile();
    const store = `sqlite:${file}`;
    await failure(openMint({ store, keys: ['k'] }), 'STORE_MISMATCH', `idmint init --store ${store}`);
    await failure(openMint({ store: 'memory:', witness: store }), 'STORE_MISMATCH');
    expect(existsSync(file)).toBe(false);
    await (await open({ store, keys: ['k'] })).close();
    expect(await (await open({ store, initialize: false })).next('k')).toBe('1');
  });

  it('other tables or databases than were recorded', async () => {
    const [a, b] = [`sqlite:${newFile()}`, `sqlite:${newFile()}`];
    await open({ store: [a, b], tables: 2 });
    await failure(openMint({ store: [a, b], tables: 3 }), 'STORE_MISMATCH', 'tables');
    await failure(openMint({ store: a, tables: 2 }), 'STORE_MISMATCH');
    expect((await open({ store: [b, a], tables: 2 })).status().lanes.length).toBe(4);
  });

  it.each(['mysql', 'postgres', 'postgresql', 'mongodb', 'zookeeper'])(
    'a %s server that is away, and hides the password',
    async (scheme) => {
      const port = await freePort();
      const { logger, logs } = new Rig();
      const store = `${scheme}://idmint:s3cr%40t@127.0.0.1:${port}/ids`;
      const error = await failure(openMint({ store, timeoutMs: 1000, logger }), 'STORE_UNAVAILABLE', `${port}`);
      expect(error.retryable).toBe(true);
      expect(inspect([error, logs], { depth: 20 })).not.toContain('s3cr');
    },
  );
});

describe('openMint', () => {
  it('gives each memory: store its own keys', async () => {
    const mints = await Promise.all(times(2, () => open({ store: 'memory:', keys: ['k'] })));
    expect(await Promise.all(mints.map((mint) => mint.next('k')))).toEqual(['1', '1']);
  });

  it('takes numbers as text, as they come from the environment', async () => {
    const mint = await open({
      store: 'memory:',
      tables: '2',
      node: '7',
      timeoutMs: '60000',
      keys: { k: { start: '50' } },
    });
    expect([await mint.next('k'), mint.status().lanes.length]).toEqual(['50', 2]);
  });

  it('carries on where a clean stop left off', async () => {
    const file = newFile();
    const options = { store: `sqlite:${file}`, keys: { k: { step: 2000 } } };
    const first = await open(options);
    await first.take('k', 27);
    await first.close();
    expect(existsSync(file)).toBe(true);
    expect(await (await open(options)).next('k')).toBe('28');
  });

  it('hands nothing back once another process has reserved', async () => {
    const options = { store: `sqlite:${newFile()}`, keys: ['k'] };
    const [first, second] = [await open(options), await open(options)];
    await first.close();
    expect([await second.next('k'), await (await open(options)).next('k')]).toEqual(['1001', '2001']);
  });

  it('fails with errors that are instances of Error and MintError', async () => {
    const error = await openMint({}).catch((error) => error);
    expect([error instanceof Error, error instanceof MintError, error.name, error.retryable]).toEqual([
      true,
      true,
      'MintError',
      false,
    ]);
  });
});

describe('status', () => {
  it('tells of keys and lanes with no call to the store', async () => {
    const rig = new Rig();
    const mint = await rig.open({ keys: ['k'], tables: 2 });
    await mint.take('k', 10);
    const calls = rig.calls.length;
    expect(mint.status()).toMatchObject({
      ready: true,
      node: null,
      keys: [{ name: 'k', kind: 'sequence', held: 990, minted: 10, waiting: 0, runwaySeconds: expect.any(Number) }],
      lanes: times(2, (lane) => ({ lane, table: lane, store: 'memory:', state: 'up', error: null })),
    });
    expect(rig.calls.length).toBe(calls);
  });

  it('stays ready with no store until nothing is held, and is not once closed', async () => {
    const rig = new Rig();
    const mint = await rig.open({ keys: ['k'] });
    rig.stopStore();
    await expect.poll(() => mint.status().lanes[0].state).toBe('down');
    expect(mint.status()).toMatchObject({ ready: true, lanes: [{ error: expect.stringContaining('refused') }] });
    await mint.take('k', 1000);
    expect(mint.status().ready).toBe(false);
    rig.startStore();
    await expect.poll(() => mint.status().ready).toBe(true);
    await mint.close();
    expect(mint.status().ready).toBe(false);
    for (const call of [() => mint.keys.list(), () => mint.keys.create('a'), () => mint.nodes()])
      await failure(call, 'CLOSED');
  });
});
