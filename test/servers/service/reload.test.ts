import { once } from 'node:events';
import {
  appendFileSync,
  copyFileSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { makeCertificates, opensslPrograms } from '../../harness/certificates.js';
import { commandLine } from '../../harness/cli.js';
import { tempFolder } from '../../harness/folders.js';
import { describeWith } from '../../harness/needs.js';
import { open } from '../../harness/raw.js';
import { configWith, put, serveFiles } from '../../harness/reloading.js';
import { PATIENT, serve, spawnServe } from '../../harness/serving.js';
import { STORES } from '../../harness/stores.js';

const tokensOf = (...texts) => texts.map((token, i) => ({ name: `team${i}`, token }));
const failedMetric = async (node, token) =>
  /^idmint_reload_failed (\d)/m.exec((await node.ask('GET /metrics', token)).text)[1];

describe.each([1, 2])('with %i workers', (workers) => {
  const config = (server, rest) => configWith({ workers, respPort: 0, ...server }, rest);

  it('SIGHUP to every process changes tokens, keys and the log level, and ends none', async (test) => {
    const node = await serveFiles(test, { 'idmint.yaml': config({ tokens: tokensOf('old'), logLevel: 'error' }) });
    const pids = node.workers();
    const redis = await open(Number(/protocol on port (\d+)/.exec(node.stdout)[1]));
    redis.socket.write('AUTH old\r\nINCR orders\r\n');
    await expect.poll(() => redis.text, PATIENT).toMatch(/^\+OK\r\n:\d+\r\n$/);
    expect(node.stderr).toBe('');

    await node.reloads(() => {
      put(node.folder, 'idmint.yaml', config({ tokens: tokensOf('new') }, { keys: ['orders', 'users'] }));
      for (const pid of [...pids, node.pid]) process.kill(pid, 'SIGHUP');
    });
    expect(await node.statuses('old')).toEqual([401]);
    await expect.poll(() => node.statuses('new', 'users'), PATIENT).toEqual([200]);
    redis.socket.write('INCR orders\r\n');
    await expect.poll(() => redis.text, PATIENT).toContain('-NOAUTH');
    await expect.poll(() => new Set(node.lines('reserved').map(({ pid }) => pid)).size, PATIENT).toBe(workers);
    expect(node.workers()).toEqual(pids);
    expect(await node.signal('SIGTERM')).toBe(0);
  });

  it('a bad file changes nothing, and its reason is logged with no secret', async (test) => {
    const tokens = tokensOf('hush-old');
    const node = await serveFiles(test, { 'idmint.yaml': config({ tokens }), 'empty.txt': '\n' });
    const changed = (server, rest) =>
      config({ tokens: tokensOf('hush-new'), ...server }, { ...rest, keys: { fresh: {}, ...rest?.keys } });
    const scoped = { kind: 'template', pattern: '{seq}', scoped: true };

    for (const [text, reason] of [
      [`${changed()}  oops: [hush\n`, /^idmint.yaml:\d+: this is not valid YAML/],
      ['', /^server.tokens: there would be none left/],
      [changed({ tokens: [], allowAnonymous: true }), /server.tokens: there would be none left/],
      [changed({ tokens: [{ tokenFile: 'hush-new' }] }), /:\d+: server.tokens.0.tokenFile: .*no such file/],
      [changed({ tokens: [{ tokenFile: 'empty.txt' }] }), /tokenFile: .*it is empty/],
      [changed({ port: 1 }), /^idmint.yaml:\d+: server.port: changing it needs a restart/],
      [changed({ workers: 3 }), /server.workers: .*restart/],
      [changed({ compat: { leaf: true } }), /server.compat: .*restart/],
      [changed({}, { timeoutMs: 100 }), /timeoutMs: .*restart/],
      [changed({}, { strategies: { a: './a.mjs' } }), /strategies: .*restart/],
      [changed({}, { store: 'sqlite:hush.db' }), /^idmint.yaml:1: store: .*restart/],
      [changed({}, { witness: 'sqlite:hush.db' }), /witness: .*restart/],
      [changed({}, { tables: 2 }), /tables: the cluster has 1/],
      [changed({}, { keys: { orders: { start: 5 } } }), /Key "orders" .* frozen/],
      [changed({}, { keys: { Orders: {} } }), /differs only by case/],
      [changed({}, { keys: { bills: { pattern: 'x' } } }), /^idmint.yaml:\d+: keys.bills.pattern/],
      [changed({}, { keys: { bills: scoped, 'bills:a': {} } }), /cannot both exist/],
    ]) {
      expect(await node.refuses(text)).toMatch(reason);
    }
    expect(await node.refuses(() => rmSync(join(node.folder, 'idmint.yaml')))).toContain('cannot be read');

    expect(await node.statuses('hush-new')).toEqual([401]);
    expect(await node.statuses('hush-old')).toEqual([200]);
    expect(await node.statuses('hush-old', 'fresh')).toEqual([404]);
    expect(await failedMetric(node, 'hush-old')).toBe('1');
    expect(node.stderr).not.toContain('hush');

    await node.reloads(changed());
    expect(await failedMetric(node, 'hush-new')).toBe('0');
  });
});

describe('a worker', () => {
  const config = (token, rest) => configWith({ workers: 2, tokens: tokensOf(token) }, rest);

  it('that is started later has the last good config, on the same port', async (test) => {
    const node = await serveFiles(test, { 'idmint.yaml': config('first') });
    await node.reloads(config('second'));
    await node.refuses(config('third', { timeoutMs: 100 }));
    await node.replaceWorkers();
    expect([await node.statuses('first'), await node.statuses('second'), await node.statuses('third')]).toEqual([
      [401],
      [200],
      [401],
    ]);
  });

  it('that is starting during a reload gets it', async (test) => {
    const gate = `import { existsSync, writeFileSync } from 'node:fs';
      while (existsSync('closed')) await new Promise((resolve) => setTimeout(resolve, 20, writeFileSync('waiting', '')));
      export default () => '';`;
    const rest = { strategies: { gate: './gate.mjs' } };
    const node = await serveFiles(test, { 'idmint.yaml': config('old', rest), 'gate.mjs': gate });
    put(node.folder, 'closed', '');
    process.kill(node.workers()[0], 'SIGKILL');
    await expect.poll(() => readFileSync(join(node.folder, 'waiting'), 'utf8'), PATIENT).toBe('');

    put(node.folder, 'idmint.yaml', config('new', rest));
    await expect.poll(() => node.statuses('new'), PATIENT).toEqual([200]);
    await node.logged('worker replaced', () => rmSync(join(node.folder, 'closed')));
    expect(await node.statuses('old')).toEqual([401]);
  });

  it('that hangs does not hold up the others, and catches up', async (test) => {
    const node = await serveFiles(test, { 'idmint.yaml': config('old') });
    const [frozen] = node.workers();
    process.kill(frozen, 'SIGSTOP');
    await node.reloads(config('new'));
    process.kill(frozen, 'SIGCONT');
    await expect.poll(() => node.statuses('old'), PATIENT).toEqual([401]);
  });
});

describe('with no signal', () => {
  const config = (token) => configWith({ tokens: tokensOf(token) });

  it('a file is read again after a write in place, a copy, a rename, or a rename and a new file', async (test) => {
    const node = await serveFiles(test, { 'idmint.yaml': config('t0'), spare: config('t2') });
    const path = join(node.folder, 'idmint.yaml');
    const changes = [
      () => writeFileSync(path, config('t1')),
      () => copyFileSync(join(node.folder, 'spare'), path),
      () => put(node.folder, 'idmint.yaml', config('t3')),
      () => {
        renameSync(path, `${path}~`);
        writeFileSync(path, `\ufeff${config('t4').replaceAll('\n', '\r\n')}`);
      },
    ];
    for (const [i, change] of changes.entries()) {
      await node.reloads(change);
      expect([await node.statuses(`t${i}`), await node.statuses(`t${i + 1}`)]).toEqual([[401], [200]]);
    }
    await sleep(1500);
    expect(node.lines('config reloaded')).toHaveLength(changes.length);
  });

  it("Kubernetes' swap of ..data changes the config, and a token's file", async (test) => {
    const folder = tempFolder();
    let version = 0;
    function mount(volume, name, content) {
      const at = (...names) => join(folder, volume, ...names);
      mkdirSync(at(`..${++version}`), { recursive: true });
      writeFileSync(at(`..${version}`, name), content);
      symlinkSync(`..${version}`, at('..data_tmp'));
      renameSync(at('..data_tmp'), at('..data'));
      if (version <= 2) symlinkSync(join('..data', name), at(name));
    }
    const fromFile = { name: 'shop', tokenFile: '../secret/token' };
    mount('config', 'idmint.yaml', configWith({ tokens: [fromFile] }));
    mount('secret', 'token', 'old');
    const node = await serveFiles(test, {}, { folder, args: ['--config', 'config/idmint.yaml'] });
    expect(await node.statuses('old')).toEqual([200]);

    await node.reloads(() => mount('secret', 'token', '\ufeffnew\r\n\r\n'));
    expect([await node.statuses('old'), await node.statuses('new')]).toEqual([[401], [200]]);
    await node.reloads(() => mount('config', 'idmint.yaml', configWith({ tokens: [fromFile, { token: 'more' }] })));
    expect(await node.statuses('more')).toEqual([200]);
  });

  it('a refused config is taken once the file that it names has come', async (test) => {
    const node = await serveFiles(test, { 'idmint.yaml': config('old') });
    await node.refuses(configWith({ tokens: [{ tokenFile: 'late.txt' }] }));
    await node.reloads(() => put(node.folder, 'late.txt', 'new\n'));
    expect(await node.statuses('new')).toEqual([200]);
  });

  it('a file that stops within a line is not taken, though it parses, unless SIGHUP vouches for it', async (test) => {
    const head = 'store: sqlite:ids.db\nserver: { port: 0, tokens: [{ token: t }] }\nkeys:\n  orders:\n';
    const node = await serveFiles(test, { 'idmint.yaml': head });
    const path = join(node.folder, 'idmint.yaml');
    expect(await node.refuses(() => writeFileSync(path, `${head}  bills:\n    start: 10`))).toMatch(
      /^idmint.yaml:6: .*half-written/,
    );
    await node.reloads(() => appendFileSync(path, '00\n'));
    await expect.poll(async () => (await node.ask('GET /v1/ids/bills', 't')).text, PATIENT).toBe('{"ids":["1000"]}');

    // An editor may delete the last line break with the last lines.
    await node.reloads(() => writeFileSync(path, head.trimEnd()));
    await node.reloads(head);
    await node.reloads(`${head}  users:\n    start: 7`);
  });
});

it('a server with no tokens does not open every key when its list of open keys goes', async (test) => {
  const config = (allowAnonymous) => configWith({ allowAnonymous }, { keys: { orders: {}, bills: {} } });
  const node = await serveFiles(test, { 'idmint.yaml': config(['orders']) });
  expect(await node.refuses(config([]))).toMatch(/allowAnonymous: with an empty list/);
  expect(await node.refuses(config(undefined))).toMatch(/allowAnonymous: .*every key would be open/);
  expect(await node.statuses(undefined, 'bills')).toEqual([403]);

  await node.reloads(config(true));
  expect(await node.statuses(undefined, 'bills')).toEqual([200]);
});

it('SIGHUP leaves a server with no config file running', async (test) => {
  const node = await serve(test, tempFolder(), { args: ['--port', '0'] });
  process.kill(node.pid, 'SIGHUP');
  await expect.poll(() => node.stderr, PATIENT).toContain('nothing to reload');
  expect(await node.signal('SIGTERM')).toBe(0);
});

describeWith(opensslPrograms, 'a certificate', () => {
  let files;
  beforeAll(() => {
    files = makeCertificates();
  });
  afterAll(() => files.stop());
  const pem = (name) => readFileSync(join(files.folder, name), 'utf8');

  it('is changed on both ports of every worker, once its key has come too', async (test) => {
    const folder = tempFolder();
    const server = { workers: 2, respPort: 0 };
    const config = configWith({ ...server, tls: { cert: 'tls/cert.pem', key: 'tls/key.pem' } });
    const node = await serveFiles(
      test,
      { 'idmint.yaml': config, 'tls/cert.pem': pem('server.crt'), 'tls/key.pem': pem('server.key') },
      { folder },
    );
    const [{ port, respPort }] = node.lines('listening');
    async function subjects() {
      const seen = new Set();
      for (const each of [port, port, port, respPort, respPort, respPort]) {
        const socket = connect({ host: '127.0.0.1', port: each, ca: pem('ca.crt'), checkServerIdentity() {} });
        await once(socket, 'secureConnect');
        seen.add(socket.getPeerCertificate().subject.CN);
        socket.destroy();
      }
      return [...seen];
    }

    const fromWindows = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
    expect(await node.refuses(() => put(folder, 'tls/cert.pem', fromWindows(pem('client.crt'))))).toMatch(/server.tls/);
    expect(await subjects()).toEqual(['database']);
    await node.reloads(() => put(folder, 'tls/key.pem', fromWindows(pem('client.key'))));
    expect(await subjects()).toEqual(['idmint']);
    expect(await node.refuses(configWith(server))).toMatch(/server.tls: turning it on or off needs a restart/);
  });
});

describeWith(STORES.postgres.programs, 'with one of two databases down', () => {
  let store;
  beforeAll(async () => {
    store = await STORES.postgres.start();
  });
  afterAll(() => store.stop());

  it('a server starts and serves, and creates its new keys later; a conflict still fails', async (test) => {
    const link = await store.link(await store.newUrl());
    const site = { store: [await store.newUrl(), link.url], timeoutMs: 3000 };
    const config = (keys) => configWith({ workers: 2 }, { ...site, keys });
    const cli = commandLine({ 'idmint.yaml': config({}) });
    await cli.output('keys create orders');
    await link.cut();

    const conflicting = spawnServe(test, cli.folder, { config: config({ users: {}, orders: { start: 5 } }) });
    expect(await conflicting.ended).toBe(1);
    expect(conflicting.stderr).toContain('KEY_CONFLICT');

    const files = { 'idmint.yaml': config({ users: {}, dropped: {}, orders: {} }) };
    const node = await serveFiles(test, files, { folder: cli.folder });
    expect(await node.statuses()).toEqual([200]);
    expect(node.lines('declared keys cannot be created yet; trying again')[0].keys).toEqual(['users', 'dropped']);
    await node.reloads(config({ users: {}, added: { start: 500 }, orders: {} }));

    await link.heal();
    await expect.poll(() => node.lines('no declared key is waiting any more').length, PATIENT).toBe(2);
    expect(await node.statuses(undefined, 'users')).toEqual([200]);
    expect((await cli.json('keys list --config idmint.yaml')).map(({ name }) => name)).toEqual([
      'added',
      'orders',
      'users',
    ]);
  });
});
