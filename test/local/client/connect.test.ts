import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { fileURLToPath } from 'node:url';
import { inspect, promisify } from 'node:util';
import { runInNewContext } from 'node:vm';
import { build } from 'vite';
import { describe, expect, it, onTestFinished } from 'vitest';
import * as exported from '../../../src/client/index.js';
import { defineKeys, MintError } from '../../../src/index.js';
import { failure, Rig } from '../../harness/rig.js';
import { freePort } from '../../harness/servers.js';
import { problem, Traffic } from './traffic.js';

const { connect } = exported;
const TOKEN = 'token-0123456789-secret';
const tokens = [{ name: 'shop', token: TOKEN, role: 'mint', keys: ['k'] }];
const everything = (value) => inspect(value, { depth: null, showHidden: true });

describe('connect', () => {
  it('exports little, and the MintError of the library', () => {
    expect({ ...exported }).toEqual({ connect, defineKeys, MintError });
  });

  it('works with or without await, and sends nothing until a key is used', async () => {
    const { url } = await new Rig().serve({ keys: ['k'] });
    const traffic = new Traffic();
    const plain = connect({ urls: url, fetch: traffic.fetch });
    const awaited = await connect({ urls: [new URL(url)] });
    expect(await awaited.next('k')).toBe('1');
    expect(traffic.requests).toEqual([]);
    expect(await plain.next('k')).toBe('1001');
    await Promise.all([plain.close(), awaited.close()]);
  });

  it.each([
    [undefined, 'urls', 'missing'],
    ['http://localhost:7070', '{ urls: [URL] }'],
    [{ urls: [] }, 'urls', 'empty'],
    [{ url: 'http://localhost' }, 'Did you mean "urls"'],
    [{ urls: [undefined] }, 'urls.0', 'http'],
    [{ urls: ['http://a', 'localhost:7070'] }, 'urls.1', 'http'],
    [{ urls: ['mysql://me:secret@db/ids'] }, 'urls.0', 'http'],
    [{ urls: ['http://a/?token=secret'] }, 'urls.0', 'query'],
    [{ urls: ['http://me:1/secret@a'] }, 'urls.0'],
    [{ urls: ['http://me:secret@a'], token: 't' }, 'urls.0', 'token'],
    [{ urls: ['http://a'], token: 'secret\nsecret' }, 'token', 'one line'],
    [{ urls: ['http://a'], token: 7 }, 'token'],
    [{ urls: ['http://a'], timeoutMs: 0 }, 'timeoutMs: 0'],
    [{ urls: ['http://a'], fetch: 'secret' }, 'fetch', 'function'],
  ])('refuses %j', async (options, ...parts) => {
    expect(everything(await failure(() => connect(options), 'INVALID_CONFIG', ...parts))).not.toContain('secret');
  });

  it('reaches a server under a path, behind a proxy that wants the password in the URL', async () => {
    const rig = new Rig();
    const { port } = await rig.serve({ keys: ['k'], server: { allowAnonymous: true } });
    const proxy = createServer((incoming, outgoing) => {
      const { method, headers, url } = incoming;
      const known = headers.authorization === `Basic ${Buffer.from('me:p@ss wörd').toString('base64')}`;
      if (!known || !url.startsWith('/team/ids/v1/')) return outgoing.writeHead(403).end('<h1>No</h1>');
      const onward = { host: '127.0.0.1', port, method, headers, path: url.slice('/team/ids'.length) };
      incoming.pipe(request(onward, (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers))));
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => proxy.close().closeAllConnections());
    const base = `http://me:p%40ss%20w%C3%B6rd@127.0.0.1:${proxy.address().port}/team/ids`;
    expect(await rig.connect({ urls: [base] }).next('k')).toBe('1');
    expect(await rig.connect({ urls: [`${base}/`] }).next('k')).toBe('1001');
  });
});

describe('a token', () => {
  it('is sent, even with the line break of the file that it came from, and its limits come back as codes', async () => {
    const rig = new Rig();
    const { url } = await rig.serve({ keys: ['k', 'other'], server: { tokens } });
    const client = rig.connect({ urls: [url], token: `${TOKEN}\r\n` });
    expect(await client.next('k')).toBe('1');
    await failure(client.next('other'), 'FORBIDDEN', '"other"');
    await failure(rig.connect({ urls: [url] }).next('k'), 'UNAUTHORIZED');
    await failure(rig.connect({ urls: [url], token: 'wrong' }).next('k'), 'UNAUTHORIZED');
  });

  it('or a password is in no error, whoever repeats it, and not in a logged client', async () => {
    const rig = new Rig();
    const host = `127.0.0.1:${await freePort()}`;
    const echoes = [
      undefined,
      async (_, { headers }) =>
        Promise.reject(new TypeError('bad header', { cause: new Error(headers.authorization) })),
      async (_, { headers }) => problem(401, 'UNAUTHORIZED', `Not known: ${headers.authorization}`),
      async (_, { headers }) => new Response(headers.authorization, { status: 502 }),
    ];
    const clients = echoes.flatMap((fetch) => [
      rig.connect({ urls: [`http://${host}`], token: TOKEN, fetch, timeoutMs: 300 }),
      rig.connect({ urls: [`http://me:secret@${host}`], fetch, timeoutMs: 300 }),
    ]);
    const errors = await Promise.all(clients.map((client) => client.next('k').catch((error) => error)));
    for (const error of errors) expect(error).toBeInstanceOf(MintError);
    expect(everything([errors, clients])).not.toMatch(new RegExp(`secret|${btoa('me:secret')}`));
  });
});

describe('idmint/client', () => {
  const entry = new URL('../../../dist/client/index.js', import.meta.url);

  it('imports no node: module and no driver, and runs with no more than the globals of a browser', async () => {
    const imported = new Set();
    const note = { name: 'note', enforce: 'pre', resolveId: (id) => void imported.add(id) };
    const lib = { entry: fileURLToPath(entry), formats: ['iife'], name: 'idmint' };
    const [{ output }] = await build({
      configFile: false,
      logLevel: 'silent',
      plugins: [note],
      build: { lib, write: false },
    });
    const packages = [...imported].filter((id) => !/^[./]/.test(id)).map((id) => /^(@[^/]+\/)?[^/]+/.exec(id)[0]);
    expect(new Set(packages)).toEqual(new Set(['fastest-levenshtein']));
    expect(output[0].moduleIds.filter((id) => /dist\/(stores|ledger|engine|server)\//.test(id))).toEqual([]);

    const { url } = await new Rig().serve({ keys: { k: {}, events: { kind: 'snowflake' } } });
    const timers = { setTimeout: (action, ms) => Number(setTimeout(action, ms)), clearTimeout };
    const browser = { fetch, URL, AbortController, performance, crypto, TextDecoder, ...timers };
    const client = runInNewContext(`${output[0].code}; idmint`, browser).connect({ urls: [url], timeoutMs: 60_000 });
    onTestFinished(() => client.close());
    expect(await client.next('k')).toBe('1');
    expect((await client.decode('events', await client.next('events'))).kind).toBe('snowflake');
  });

  it('lets an idle process exit', async () => {
    const { url } = await new Rig().serve({ keys: { k: {}, strict: { strict: true } } });
    const script = `
      import { connect } from '${entry.href}';
      const ids = connect({ urls: ['${url}'], timeoutMs: 600_000 });
      console.log(await ids.next('k'), await ids.next('strict'));`;
    const run = promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { timeout: 60_000 });
    expect(await run).toEqual({ stdout: '1 1\n', stderr: '' });
  });
});
