// Throw-away servers on loopback. Nothing here needs vitest: a plain script loads it with Vite's `runnerImport`.
import { execFile, execFileSync, spawn, spawnSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { chownSync, closeSync, existsSync, mkdtempSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

const START_TIMEOUT_MS = 100_000;

// Cleans up once its input closes, which happens however this process ends. Each line is the server's process id.
const WATCHDOG = `
  end() { kill -STOP "$1"; for child in $(pgrep -P "$1"); do end "$child"; done; kill -KILL "$1"; }
  while read -r line; do pid=$line; done
  if [ -n "$pid" ]; then end "$pid"; sleep 1; fi
  rm -rf "$1"`;

/** The path of a program on PATH, in an sbin folder or in one of `folders`; undefined if there is none. */
export function findProgram(name, folders = []) {
  return [...folders, ...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', '/usr/local/sbin']
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

/**
 * A loopback port that is this process's until it ends, also while a server on it is down. It lies below the ports
 * of outgoing connections, and test processes claim it from each other by holding the UDP port of the same number.
 */
export async function freePort() {
  for (;;) {
    const port = 12_000 + Math.floor(Math.random() * 20_000);
    const claim = createSocket('udp4').unref();
    try {
      await once(claim.bind(port, '127.0.0.1'), 'listening');
      const trial = createServer().listen(port, '127.0.0.1');
      await once(trial, 'listening');
      await once(trial.close(), 'close');
      return port;
    } catch (error) {
      claim.close();
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

/** Resolves if something listens on the port. */
export async function accepts(port) {
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect');
  socket.destroy();
}

/**
 * A server process and a new `folder` for its files. Both go at `stop`, or when this process ends.
 *
 *     const server = new Server();
 *     await server.start(program, ['--data', server.folder], { ready: () => accepts(port) });
 */
export class Server {
  folder = mkdtempSync(join(tmpdir(), 'idmint-'));
  #watchdog = spawn('sh', ['-c', WATCHDOG, 'sh', this.folder], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
  #account = {};
  #command;
  #child;

  /** `unprivileged` is for programs that refuse to run as root. */
  constructor({ unprivileged = false } = {}) {
    this.#watchdog.unref();
    this.#watchdog.stdin.unref();
    if (unprivileged && process.getuid() === 0) {
      const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
      this.#account = { uid: id('-u'), gid: id('-g') };
    }
  }

  get pid() {
    return this.#child?.pid;
  }

  /** All that the server has printed. */
  get log() {
    return readFileSync(join(this.folder, 'output.log'), 'utf8');
  }

  /** Runs a set-up program to its end. */
  async run(program, args) {
    const [code] = await once(this.#spawn(program, args), 'exit');
    if (code !== 0) throw new Error(`${program} failed:\n${this.log}`);
  }

  /** Resolves once `ready` neither throws nor gives false. `stopSignal` is what `stop` sends. */
  async start(program, args, { ready, env, stopSignal = 'SIGKILL' }) {
    this.#command = { program, args, ready, env, stopSignal };
    await this.restart();
    return this;
  }

  /** Kills the server if it runs, and starts it again on the same files. */
  async restart() {
    await this.kill();
    const { program, args, ready, env } = this.#command;
    this.#spawn(program, args, env).unref();
    for (const begun = performance.now(); ; await sleep(50)) {
      let cause;
      try {
        if ((await ready()) !== false) return;
      } catch (error) {
        cause = error;
      }
      if (!this.#child || performance.now() - begun > START_TIMEOUT_MS) {
        throw new Error(`${program} did not start:\n${this.log}`, { cause });
      }
    }
  }

  /** SIGKILL to the server and its descendants. Resolves once they are gone. */
  async kill() {
    if (!this.#child) return;
    const exited = this.#exited();
    const pids = signalTree(this.pid, 'SIGSTOP');
    for (const pid of pids) signal(pid, 'SIGKILL');
    await exited;
    const states = () => spawnSync('ps', ['-o', 'stat=', '-p', pids.join()], { encoding: 'utf8' }).stdout;
    while (/^\s*[^Z\s]/m.test(states())) await sleep(10);
  }

  freeze() {
    if (this.#child) signalTree(this.pid, 'SIGSTOP');
  }

  thaw() {
    if (this.#child) signalTree(this.pid, 'SIGCONT');
  }

  /**
   * Copies the `data` folder as a snapshot of its disk would. Returns a function that restarts the server on that copy,
   * once.
   */
  async snapshot(data) {
    const copy = mkdtempSync(join(this.folder, 'snapshot-'));
    const shell = (script) => promisify(execFile)('sh', ['-ec', script, data, copy], { cwd: this.folder });
    this.freeze();
    await shell('cp -a "$0" "$1"').finally(() => this.thaw());

    return async () => {
      await this.#shutDown();
      await shell('rm -r "$0"; mv "$1/$0" .; rmdir "$1"');
      await this.restart();
    };
  }

  /** Ends the server for good and removes its folder. */
  async stop() {
    await this.#shutDown();
    if (this.#watchdog.stdin.writableEnded) return;
    this.#watchdog.ref();
    this.#watchdog.stdin.end();
    await once(this.#watchdog, 'exit');
  }

  async #shutDown() {
    if (this.#child && this.#command && this.#command.stopSignal !== 'SIGKILL') {
      this.thaw();
      signal(this.pid, this.#command.stopSignal);
      await this.#exited();
    }
    await this.kill();
  }

  #exited() {
    this.#child.ref();
    return once(this.#child, 'exit');
  }

  #spawn(program, args, env) {
    const { uid, gid } = this.#account;
    if (uid) for (const name of ['.', ...readdirSync(this.folder)]) chownSync(join(this.folder, name), uid, gid);
    const log = openSync(join(this.folder, 'output.log'), 'a');
    const child = spawn(program, args, {
      ...this.#account,
      cwd: this.folder,
      env: { ...process.env, ...env },
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    this.#child = child;
    this.#watchdog.stdin.write(`${child.pid ?? ''}\n`);
    return child.once('exit', () => {
      this.#child = undefined;
      if (this.#watchdog.stdin.writable) this.#watchdog.stdin.write('\n');
    });
  }
}

/** Parents first, so that a stopped one starts no more. PostgreSQL's backends leave the process group. */
function signalTree(root, name) {
  const reached = [];
  for (let level = [root]; level.length > 0; ) {
    for (const pid of level) signal(pid, name);
    reached.push(...level);
    level = (spawnSync('pgrep', ['-P', level.join()], { encoding: 'utf8' }).stdout.match(/\d+/g) ?? []).map(Number);
  }
  return reached;
}

function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}
