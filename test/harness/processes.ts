// Real processes that use the built library. Nothing here needs vitest.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

const PROGRAM = fileURLToPath(new URL('./minting-process.mjs', import.meta.url));
const running = new Set();
// A process ends when its parent does, unless it is frozen.
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/**
 * A process that runs functions for its parent. Each gets the scope of minting-process.mjs, and can see no other
 * variable of the caller.
 *
 *     const worker = await new MintingProcess().open({ store, keys: ['orders'] });
 *     await worker.run(({ mint }, count) => mint.take('orders', count), 10);
 */
export class MintingProcess {
  /** What it printed, if it ended by itself. */
  crash;
  #child;
  #ended;
  #calls = new Map();
  #callCount = 0;

  constructor(env = {}) {
    const child = fork(PROGRAM, {
      env: { ...process.env, ...env },
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.#child = child;
    running.add(child);
    const printed = child.stderr.toArray();
    child.on('message', ({ call, value, error }) => {
      const { resolve, reject } = this.#calls.get(call);
      this.#calls.delete(call);
      if (error) reject(Object.assign(new Error(error.message), error));
      else resolve(value);
    });
    this.#ended = once(child, 'exit').then(async ([code, signal]) => {
      running.delete(child);
      if (signal !== 'SIGKILL') this.crash = `The process ended with ${signal ?? code}: ${(await printed).join('')}`;
      for (const { reject } of this.#calls.values()) reject(new Error(this.crash ?? 'The process was killed.'));
    });
  }

  get pid() {
    return this.#child.pid;
  }

  run(work, ...args) {
    return new Promise((resolve, reject) => {
      const call = ++this.#callCount;
      this.#calls.set(call, { resolve, reject });
      this.#child.send({ call, source: `${work}`, args }, (error) => error && reject(new Error(this.crash ?? error)));
    });
  }

  async open(options) {
    await this.run(({ open }, options) => open(options), options);
    return this;
  }

  take(key, count, options) {
    return this.run(({ mint }, ...args) => mint.take(...args), key, count, options);
  }

  status() {
    return this.run(({ mint }) => mint.status());
  }

  /** Mints until `stop`, and writes all that it gets to the `journal` file. See load.mjs for `plans`. */
  load(journal, plans) {
    return this.run(({ load }, ...args) => load(...args), journal, plans);
  }

  freeze() {
    this.#child.kill('SIGSTOP');
  }

  thaw() {
    this.#child.kill('SIGCONT');
  }

  /** Ends its load, closes its mint, and then ends it. */
  async stop() {
    await this.run(({ close }) => close());
    await this.kill();
  }

  kill() {
    this.#child.kill('SIGKILL');
    return this.#ended;
  }
}
