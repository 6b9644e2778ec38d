import { type ChildProcess, fork } from 'node:child_process';
import { MintError } from '../../core/errors.js';
import type { Order, Reply, Tally } from './worker.js';

interface Worker {
  child: ChildProcess;
  /** Gives the reason once the process is gone. */
  ended: Promise<Error>;
}

/** The minting processes. Orders go over IPC, so no password shows in a list of processes. */
export class Fleet {
  readonly #workers: Worker[];

  constructor(size: number) {
    this.#workers = Array.from({ length: size }, () => {
      const child = fork(new URL('bench-worker.js', import.meta.url), {
        stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      });
      const ended = new Promise<Error>((resolve) => {
        child.on('error', resolve);
        child.on('exit', (status, signal) => resolve(new Error(`A measuring process ended with ${signal ?? status}.`)));
      });
      return { child, ended };
    });
  }

  /** Has the first `count` processes carry out an order together. */
  async order(order: Order, count = this.#workers.length): Promise<Tally[]> {
    const tallies = this.#workers.slice(0, count).map(async ({ child, ended }) => {
      const replied = new Promise<Reply>((resolve) => child.once('message', resolve));
      // Sending fails only to a process that has ended, which tells more.
      child.send(order, () => undefined);
      const reply = await Promise.race([replied, ended]);
      if (reply instanceof Error) throw reply;
      if ('error' in reply) throw reply.code ? new MintError(reply.code, reply.error) : new Error(reply.error);
      return reply.tally ?? [];
    });
    return (await Promise.all(tallies)).flat();
  }

  /** They hold only scratch data, so there is nothing for them to finish. */
  async stop(): Promise<void> {
    for (const { child } of this.#workers) child.kill('SIGKILL');
    await Promise.all(this.#workers.map(({ ended }) => ended));
  }
}
