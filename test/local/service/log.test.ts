import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync, readFileSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { commandLine, MAIN } from '../../harness/cli.js';
import { describeWith } from '../../harness/needs.js';
import { findProgram, freePort } from '../../harness/servers.js';
import { call } from '../../harness/service.js';

const TOKEN = 't'.repeat(32);
const CONFIG = {
  store: 'sqlite:ids.db',
  keys: { orders: { step: 1, maxStep: 1 } },
  server: { drainSeconds: 0, tokens: [{ name: 'ops', token: TOKEN, role: 'admin' }] },
};
const script = findProgram('script');

async function serve(workers, stderrIn, config = CONFIG) {
  const cli = commandLine({ 'idmint.yaml': JSON.stringify(config) });
  const stderr = stderrIn(cli.folder);
  const server = cli.start(`serve --port 0 --workers ${workers}`, { stdio: ['ignore', 'pipe', stderr] });
  const exited = once(server.child, 'exit');
  await expect.poll(() => server.stdout).toContain('curl');
  const stop = async () => server.child.kill('SIGTERM') && (await exited)[0];
  return { url: /http:\/\/[\d.]+:\d+/.exec(server.stdout)[0], child: server.child, folder: cli.folder, stop };
}

function opened(path, flags) {
  const fd = openSync(path, flags);
  onTestFinished(() => closeSync(fd));
  return fd;
}

/** The writing end of a named pipe that is full, and whose reader reads nothing. */
function fullPipe(folder) {
  const path = join(folder, 'log');
  execFileSync('mkfifo', [path]);
  const filler = opened(path, constants.O_RDWR | constants.O_NONBLOCK);
  expect(() => {
    for (let i = 0; i < 2 ** 20; i++) writeSync(filler, '\n'.repeat(512));
  }).toThrow('EAGAIN');
  return opened(path, 'w');
}

function closedPipe(folder) {
  const path = join(folder, 'log');
  execFileSync('mkfifo', [path]);
  const reader = openSync(path, 'r+');
  const writer = opened(path, 'w');
  closeSync(reader);
  return writer;
}

const BROKEN = { 'a full disk': () => opened('/dev/full', 'w'), 'a closed pipe': closedPipe, 'a full pipe': fullPipe };

async function mintAndLog(url, rounds) {
  for (let i = 0; i < rounds; i++) {
    const options = { token: TOKEN, headers: { connection: 'close' } };
    expect((await call(url, 'POST /v1/ids/orders', options)).status).toBe(200);
    expect((await call(url, `PUT /v1/keys/key${i}`, { ...options, body: {} })).status).toBe(201);
  }
}

describe.each(Object.keys(BROKEN))('with the log on %s', (fault) => {
  it.each([1, 2])('%i worker(s) mint, and stop at SIGTERM', async (workers) => {
    const { url, stop } = await serve(workers, BROKEN[fault]);
    await mintAndLog(url, 6);
    expect(await stop()).toBe(0);
  });

  it('a command that has something to say mints, and ends', async () => {
    const cli = commandLine({ 'idmint.yaml': 'keys: [orders]' });
    const result = await cli.run('next orders', { stdio: ['ignore', 'pipe', BROKEN[fault](cli.folder)] });
    expect(result).toMatchObject({ status: 0, stdout: '1\n' });
  });
});

it('goes on when a worker is replaced while the log is stalled', async () => {
  const { url, child, stop } = await serve(2, fullPipe);
  const workers = () => execFileSync('pgrep', ['-P', `${child.pid}`], { encoding: 'utf8' }).match(/\d+/g);
  const [first] = workers();
  process.kill(Number(first), 'SIGTERM');
  await expect.poll(() => workers().filter((pid) => pid !== first).length).toBe(2);
  const answering = () => call(url, 'GET /v1/status', { token: TOKEN }).then(({ body }) => body.workers);
  await expect.poll(answering).toBe(2);
  await mintAndLog(url, 6);
  expect(await stop()).toBe(0);
});

it('keeps lines for a reader that pauses, and then says how many more it dropped', async () => {
  // Each change logs the key's name, and with a long one fewer changes fill the queue.
  const key = '𠀀'.repeat(128);
  const { url, folder, stop } = await serve(1, fullPipe, { ...CONFIG, store: 'memory:', keys: [key] });
  const changes = 2000;
  // A connection is closed if more than 1,000 of its requests wait.
  const perConnection = 500;
  const change = `PATCH /v1/keys/${encodeURIComponent(key)} HTTP/1.1\r\nAuthorization: Bearer ${TOKEN}\r\nContent-Length: 2\r\n\r\n{}`;
  for (let sent = 0; sent < changes; sent += perConnection) {
    const caller = new Socket().connect(Number(new URL(url).port), '127.0.0.1');
    caller.write(`${change.repeat(perConnection)}GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n`);
    expect(`${Buffer.concat(await caller.toArray())}`.match(/200 OK/g)).toHaveLength(perConnection + 1);
  }

  let log = '';
  const reader = new Socket({ fd: openSync(join(folder, 'log'), 'r'), writable: false }).on('data', (text) => {
    log += text;
  });
  onTestFinished(() => void reader.destroy());
  await expect.poll(() => log.includes('log lines were dropped')).toBe(true);
  await stop();
  await expect.poll(() => log.includes('"stopped"')).toBe(true);
  const lines = log
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const { dropped } = lines.find(({ msg }) => msg === 'log lines were dropped');
  expect(dropped).toBeGreaterThan(0);
  expect(lines.filter(({ msg }) => msg === 'key updated')).toHaveLength(changes - dropped);
});

it('has written the line of a reservation by the time that its ID arrives', async () => {
  const config = { ...CONFIG, keys: { invoices: { strict: true } } };
  const { url, child, folder } = await serve(1, (folder) => opened(join(folder, 'log'), 'w'), config);
  await call(url, 'POST /v1/ids/invoices', { token: TOKEN });
  child.kill('SIGKILL');
  expect(readFileSync(join(folder, 'log'), 'utf8')).toMatch(/"key":"invoices".*"msg":"reserved"/);
});

describeWith({ script }, 'on a terminal', () => {
  const [PAUSE, RESUME] = ['\x13', '\x11'];

  it.each([1, 2])(
    '%i worker(s) mint while it is paused, catch up after, and stop while it is paused',
    async (workers) => {
      const { folder } = commandLine({ 'idmint.yaml': JSON.stringify(CONFIG) });
      const url = `http://127.0.0.1:${await freePort()}`;
      const line = `read go; "$NODE" "$MAIN" serve --port ${new URL(url).port} --workers ${workers}; echo $? > status`;
      const env = { PATH: process.env.PATH, NODE: process.execPath, MAIN, IDMINT_INITIALIZE: 'true' };
      const terminal = spawn(script, ['-qc', line, '/dev/null'], { cwd: folder, env });
      onTestFinished(() => void terminal.kill('SIGKILL'));
      let screen = '';
      terminal.stdout.on('data', (text) => {
        screen += text;
      });

      terminal.stdin.write(`${PAUSE}\n`);
      const status = () => call(url, 'GET /v1/status', { token: TOKEN }).then(({ body }) => body);
      await expect.poll(status).toMatchObject({ workers });
      await mintAndLog(url, 6);
      expect(screen).not.toContain('key5');
      terminal.stdin.write(RESUME);
      await expect.poll(() => screen).toMatch(/INFO.*key created.*key5/);

      terminal.stdin.write(PAUSE);
      process.kill((await status()).pid, 'SIGTERM');
      await expect.poll(() => readFileSync(join(folder, 'status'), 'utf8')).toBe('0\n');
    },
  );
});
