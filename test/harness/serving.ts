// `idmint serve` as a real process, from dist/.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
export const PATIENT = { timeout: 100_000 };

/** Whether a process runs. One whose parent was killed may stay a zombie. */
export function runs(pid) {
  return /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', `${pid}`], { encoding: 'utf8' }).stdout);
}

/** Writes `config`, if there is one, to idmint.yaml in `folder`, and runs there until the test ends. */
export function spawnServe({ onTestFinished, expect }, folder, { config, args = [], env, main = MAIN } = {}) {
  if (config) writeFileSync(join(folder, 'idmint.yaml'), typeof config === 'string' ? config : JSON.stringify(config));
  const child = spawn(process.execPath, [main, 'serve', ...args], {
    cwd: folder,
    env: { ...process.env, IDMINT_INITIALIZE: 'true', ...env },
  });
  const workers = () =>
    (spawnSync('pgrep', ['-P', `${child.pid}`], { encoding: 'utf8' }).stdout.match(/\d+/g) ?? []).map(Number);
  const node = {
    pid: child.pid,
    stdout: '',
    stderr: '',
    /** Its exit status or signal, once its workers have ended too. */
    ended: once(child, 'close').then(([code, signal]) => signal ?? code),
    workers,
    logs: () =>
      node.stderr
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    signal(name) {
      child.kill(name);
      return node.ended;
    },
    /** SIGKILL to it and its workers. */
    kill() {
      if (child.exitCode === null && child.signalCode === null)
        for (const pid of workers()) process.kill(pid, 'SIGKILL');
      return node.signal('SIGKILL');
    },
    async listening() {
      await expect.poll(() => node.stdout.includes('curl') || child.exitCode !== null, PATIENT).toBe(true);
      expect(node.stdout, node.stderr).toContain('curl');
      const url = new URL(/https?:\/\/[\d.:]+/.exec(node.stdout)[0].replace(/\.$/, ''));
      return Object.assign(node, { url: url.origin, port: Number(url.port) });
    },
  };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      node[name] += text;
    });
  }
  onTestFinished(() => node.kill());
  return node;
}

export const serve = (...args) => spawnServe(...args).listening();
