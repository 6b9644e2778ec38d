import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { renameSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { openMint } from '../../../src/index.js';
import { tempFolder } from '../../harness/folders.js';
import { describeWith } from '../../harness/needs.js';
import { send } from '../../harness/raw.js';
import { findProgram } from '../../harness/servers.js';
import { call } from '../../harness/service.js';
import { MAIN, PATIENT, runs, serve, spawnServe } from '../../harness/serving.js';

const configWith = (server, rest) => ({
  store: 'sqlite:ids.db',
  keys: { orders: {} },
  timeoutMs: 30_000,
  server: { port: 0, drainSeconds: 0, ...server },
  ...rest,
});
async function afterwards(folder, look) {
  const mint = await openMint({ initialize: true, store: `sqlite:${join(folder, 'ids.db')}`, timeoutMs: 30_000 });
  return look(mint).finally(() => mint.close());
}
const holders = (folder) => afterwards(folder, async (mint) => (await mint.nodes()).map(({ holder }) => holder));
const nextId = (folder) => afterwards(folder, (mint) => mint.keys.create('orders').then(() => mint.next('orders')));
/** Each on a connection of its own, so that the workers take turns. */
const mint = async ({ port }, key = 'orders') => JSON.parse((await send(port, `POST /v1/ids/${key}`)).text).ids[0];
const status = async ({ port }) => JSON.parse((await send(port, 'GET /v1/status')).text);

describeWith({ curl: findProgram('curl') }, 'the printed curl line', () => {
  it('names a key that is open, where only some are', async (test) => {
    const config = configWith({ allowAnonymous: ['old.*'] }, { keys: { orders: {}, 'old.users': {} } });
    const node = await serve(test, tempFolder(), { config });
    const { stdout } = spawnSync('sh', ['-c', /curl .*/.exec(node.stdout)[0]], {
      env: { PATH: process.env.PATH },
      encoding: 'utf8',
    });
    expect(stdout).toBe('{"ids":["1"]}');
  });

  it('works, and neither it nor the JSON log holds a token or a line for each ID', async (test) => {
    const tokens = [{ name: 'shop', token: '${SHOP_TOKEN}', role: 'mint' }];
    const keys = { bills: { kind: 'template', pattern: '{a}-{seq}' }, 订单: {} };
    const node = await serve(test, tempFolder(), {
      config: configWith({ tokens }, { keys }),
      env: { SHOP_TOKEN: 'hush-hush' },
    });
    const line = /curl .*/.exec(node.stdout)[0];
    const { stdout } = spawnSync('sh', ['-c', line], {
      env: { PATH: process.env.PATH, TOKEN: 'hush-hush' },
      encoding: 'utf8',
    });
    expect(stdout).toBe('{"ids":["1"]}');
    for (let i = 0; i < 100; i++) await call(node.url, 'GET /v1/ids/订单', { token: 'hush-hush' });
    await call(node.url, 'GET /nowhere?token=hush-hush', { token: 'hush-wrong' });
    expect(await node.signal('SIGINT')).toBe(0);
    expect(node.logs()).toContainEqual(expect.objectContaining({ level: 'info', msg: 'listening', port: node.port }));
    expect(node.logs().length).toBeLessThan(20);
    expect(node.stdout + node.stderr).not.toContain('hush');
  });
});

describeWith({ python3: findProgram('python3') }, 'on a terminal', () => {
  it('the log is plain text, and Ctrl-C stops every worker cleanly', async ({ onTestFinished }) => {
    const folder = tempFolder();
    writeFileSync(join(folder, 'idmint.yaml'), JSON.stringify(configWith({ workers: 2 })));
    const script = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
    const terminal = spawn('python3', ['-c', script, process.execPath, MAIN, 'serve'], {
      cwd: folder,
      env: { ...process.env, NO_COLOR: '1', IDMINT_INITIALIZE: 'true' },
    });
    onTestFinished(() => terminal.kill());
    let screen = '';
    terminal.stdout.on('data', (text) => {
      screen += text;
    });
    await expect.poll(() => screen, PATIENT).toContain('curl');
    terminal.stdin.write('\x03');
    expect(await once(terminal, 'close'), screen).toEqual([0, null]);
    expect(screen).toMatch(/INFO \(\d+\): listening/);
    expect(screen).not.toContain('replacing');
    expect(await holders(folder)).toEqual([null, null]);
  });
});

it('at SIGTERM turns unready, hands back its range and node number, and exits 0', async (test) => {
  const folder = tempFolder();
  const node = await serve(test, folder, { config: configWith({ drainSeconds: 3 }) });
  expect((await status(node)).node).toBe(0);
  expect(await mint(node)).toBe('1');
  const ended = node.signal('SIGTERM');
  await expect.poll(async () => (await send(node.port, 'GET /readyz')).status).toBe(503);
  void node.signal('SIGTERM');
  expect(await mint(node)).toBe('2');
  expect(await ended).toBe(0);
  expect(await holders(folder)).toEqual([null]);
  expect(await nextId(folder)).toBe('3');
});

describe('a start that cannot work', () => {
  async function refusal(test, folder, options) {
    const node = spawnServe(test, folder, options);
    const code = await node.ended;
    expect(node.stdout).toBe('');
    expect(node.stderr).not.toMatch(/^\s+at /m);
    return `${code} ${node.stderr.trim().split('\n').at(-1)}`;
  }

  it('names a port in use, and loses no ID', async (test) => {
    const folder = tempFolder();
    const other = createServer().listen(0, '127.0.0.1');
    test.onTestFinished(() => other.close());
    await once(other, 'listening');
    const port = `${other.address().port}`;
    const config = configWith({ workers: 2 });
    expect(await refusal(test, folder, { config, args: ['--port', port] })).toMatch(
      `1 INVALID_CONFIG: Port ${port} on 127.0.0.1 is in use`,
    );
    expect(await refusal(test, folder, { args: ['--resp-port', port] })).toMatch(/in use.*--resp-port/);
    expect(await nextId(folder)).toBe('1');
  });

  it.for([
    [
      'workers on memory:',
      { args: ['--store', 'memory:', '--workers', '2'] },
      /^2 .*--workers: with 2 workers, .*same IDs/,
    ],
    ['workers with a fixed node', { config: configWith({ workers: 2 }, { node: 4 }) }, /^1 .*cannot share node 4/],
    ['an open address with no tokens', { args: ['--host', '0.0.0.0'] }, /^2 .*--host: .*allowAnonymous/],
    ['a misspelt option', { config: 'server:\n  wokers: 2\n' }, /^1 INVALID_CONFIG: idmint.yaml:2: .*"workers"/],
    [
      'a key that the workers cannot declare',
      { config: 'server: { workers: 2, port: 0 }\nkeys:\n  a: { pattern: x }\n' },
      /^1 INVALID_CONFIG: idmint.yaml:3: keys.a.pattern/,
    ],
  ])('refuses %s', async ([, options, message], test) => {
    expect(await refusal(test, tempFolder(), options)).toMatch(message);
  });

  it('refuses a fixed node that a live server holds', async (test) => {
    const folder = tempFolder();
    await serve(test, folder, { config: configWith({}, { node: 7 }) });
    expect(await refusal(test, folder)).toMatch(/^1 NODE_IN_USE/);
  });
});

describe('workers', () => {
  it('share a port, sum their figures, and are replaced with the last good config', async (test) => {
    const folder = tempFolder();
    writeFileSync(
      join(folder, 'pid.mjs'),
      'setInterval(() => {}, 1000); export default ({ index }) => `${process.pid}-${index}`;',
    );
    const keys = { orders: {}, mine: { kind: 'custom', strategy: 'pid' } };
    const node = await serve(test, folder, {
      config: configWith({ workers: 2, drainSeconds: 3 }, { keys, strategies: { pid: './pid.mjs' } }),
    });
    const ids = [];
    /** Mints until each worker has answered. */
    async function reachAll() {
      const unseen = new Set(node.workers());
      expect(unseen.size).toBe(2);
      while (unseen.size > 0) {
        ids.push(await mint(node, 'mine'));
        unseen.delete(Number.parseInt(ids.at(-1), 10));
      }
    }
    await reachAll();
    expect(await status(node)).toMatchObject({ workers: 2, nodes: [0, 1], ready: true });

    writeFileSync(join(folder, 'idmint.yaml'), 'half: [edited');
    process.kill(node.workers()[0], 'SIGKILL');
    await expect.poll(() => node.stderr, PATIENT).toContain('worker replaced');
    await reachAll();
    const { text } = await send(node.port, 'GET /metrics');
    expect(text).toContain(`idmint_key_minted_total{key="mine"} ${ids.length}\n`);
    expect(text).toContain('idmint_workers 2\n');
    expect(new Set(ids.map((id) => id.split('-')[1])).size).toBe(ids.length);
    const ended = node.signal('SIGTERM');
    await expect.poll(async () => (await send(node.port, 'GET /readyz')).status).toBe(503);
    expect(await ended).toBe(0);
  });

  it('that cannot start are tried less and less often, and come back on the same port', async (test) => {
    const folder = tempFolder();
    writeFileSync(join(folder, 'a.mjs'), 'export default () => "";');
    writeFileSync(join(folder, 'b.mjs'), 'process.exit(3);');
    const swap = (from, to) => renameSync(join(folder, from), join(folder, to));
    const node = await serve(test, folder, { config: configWith({ workers: 2 }, { strategies: { a: './a.mjs' } }) });
    swap('a.mjs', 'good.mjs');
    swap('b.mjs', 'a.mjs');
    for (const pid of node.workers()) process.kill(pid, 'SIGKILL');
    const delays = () => node.logs().flatMap(({ delayMs }) => delayMs ?? []);
    await expect.poll(delays, PATIENT).toEqual(expect.arrayContaining([100, 200, 400]));
    swap('good.mjs', 'a.mjs');
    await expect.poll(async () => (await status(node)).workers, PATIENT).toBe(2);
  });

  it('hand back what they hold and end when the primary is killed', async (test) => {
    const folder = tempFolder();
    const node = await serve(test, folder, { config: configWith({ workers: 2 }) });
    const workers = node.workers();
    await mint(node);
    expect(await node.signal('SIGKILL')).toBe('SIGKILL');
    await expect.poll(() => workers.filter(runs)).toEqual([]);
    expect(await holders(folder)).toEqual([null, null]);
  });
});
