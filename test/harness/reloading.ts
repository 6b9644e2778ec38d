// A running `idmint serve` whose files a test changes.
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { tempFolder } from './folders.js';
import { send } from './raw.js';
import { PATIENT, serve } from './serving.js';

const RELOADED = 'config reloaded';
const REFUSED = 'config not reloaded; nothing has changed';

export const configWith = (server, rest) =>
  stringify({
    store: 'sqlite:ids.db',
    timeoutMs: 30_000,
    keys: { orders: {} },
    ...rest,
    server: { port: 0, drainSeconds: 0, ...server },
  });

/** Writes a file whole, by a rename. */
export function put(folder, name, content) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.new`, content);
  renameSync(`${path}.new`, path);
}

export async function serveFiles(test, files, { folder = tempFolder(), ...options } = {}) {
  for (const [name, content] of Object.entries(files)) put(folder, name, content);
  const node = await serve(test, folder, options);
  const lines = (message) => node.logs().filter(({ msg }) => msg === message);

  /** Makes a change, and waits for the next line with this message. */
  async function logged(message, change) {
    const before = lines(message).length;
    await change();
    const context = () => (lines(message).length > before ? message : node.stderr);
    await test.expect.poll(context, { timeout: 30_000 }).toBe(message);
    return lines(message)[before];
  }

  const write = (config) => () => {
    put(folder, 'idmint.yaml', config);
    process.kill(node.pid, 'SIGHUP');
  };
  const changeOf = (change) => (typeof change === 'string' ? write(change) : change);
  const ask = (route, token) => send(node.port, route, { headers: token && { authorization: `Bearer ${token}` } });

  return Object.assign(node, {
    folder,
    lines,
    logged,
    ask,
    /** `change` is a function, or a config's text, which is written and followed by SIGHUP. */
    reloads: (change) => logged(RELOADED, changeOf(change)),
    /** The same for a change that must be refused. It gives the reason. */
    refuses: async (change) => (await logged(REFUSED, changeOf(change))).reason,
    /** The different statuses that the workers give, as each new connection goes to the next of them. */
    async statuses(token, key = 'orders') {
      const seen = new Set();
      for (let i = 0; i < 6; i++) seen.add((await ask(`POST /v1/ids/${key}`, token)).status);
      return [...seen];
    },
    /** Kills every worker, and waits until new ones serve. */
    async replaceWorkers() {
      const pids = node.workers();
      const wanted = lines('worker replaced').length + pids.length;
      for (const pid of pids) process.kill(pid, 'SIGKILL');
      await test.expect.poll(() => lines('worker replaced').length, PATIENT).toBe(wanted);
    },
  });
}
