import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

const programOf = (dialect) =>
  fileURLToPath(new URL(`./gapless-${dialect === 'mongodb' ? 'mongodb-' : ''}process.mjs`, import.meta.url));

/** A process that saves documents. `run` gives false if SIGKILL ended it, and rejects if anything else did. */
async function startProcess(url, dialect) {
  const child = fork(programOf(dialect), [url, dialect], { execArgv: [], stdio: ['ignore', 'ignore', 'pipe', 'ipc'] });
  const printed = child.stderr.toArray();
  const ended = once(child, 'exit').then(async ([, signal]) => {
    if (signal !== 'SIGKILL') throw new Error((await printed).join(''));
    return false;
  });
  const reply = () => Promise.race([once(child, 'message').then(() => true), ended]);
  const kill = () => child.kill('SIGKILL') && ended;
  await reply();
  return { kill, run: (job) => child.send(job) && reply() };
}

/** Processes that share out jobs. One that dies is replaced. */
export async function startFleet(url, dialect, size) {
  const processes = await Promise.all(Array.from({ length: size }, () => startProcess(url, dialect)));

  async function work(i, jobs) {
    for (let job = jobs.shift(); job; job = jobs.shift()) {
      const running = processes[i].run(job);
      if (job.ending === 'killed') {
        // It may be anywhere by then: waiting for the lock, between two statements, or in its commit.
        await Promise.race([running, new Promise((resolve) => setTimeout(resolve, job.afterMs))]);
        await processes[i].kill();
      }
      if (job.ending === 'killed' || !(await running)) processes[i] = await startProcess(url, dialect);
    }
  }

  return {
    run([...jobs]) {
      return Promise.all(processes.map((_, i) => work(i, jobs)));
    },
    stop: () => Promise.all(processes.map(({ kill }) => kill())),
  };
}
