import { constants } from 'node:os';
import type { Command } from 'commander';
import { invalid, show } from '../../core/errors.js';
import { readInteger } from '../../core/fields.js';
import type { Progress } from '../bench/measure.js';
import { addCommand, type SharedFlags } from '../command.js';
import { printJson, tell } from '../output.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
const MAX_SECONDS = 60;
const MAX_PROCESSES = 64;

const NOTES = `It uses only store, tables and timeoutMs from the config. For reservations a
second, each process reserves one ID at a time from one key; a strict key's limit
is in the rows for one database and one table. For IDs a second, a process on
each core mints at each step, and WAITS counts the calls that had to wait for the
database. A rate is the median of three rounds: if ROUNDS lie far apart, raise
--seconds. A setting is advised only if its median is 20% higher, and its slowest
round beats the other's fastest.

It removes its scratch data at the end, also after a failure or a signal. After
kill -9, or if the store went down, remove the data by hand, with the NAME from
the first line that it printed.

  SQLite      needs to write in the file's folder
              leaves the files PATH.scratch-NAME*
  MySQL       needs CREATE, DROP, SELECT, INSERT and UPDATE on the database
              leaves the tables idmint_scratch_NAME_*
  PostgreSQL  needs USAGE and CREATE on idmint's schema, or if there is none yet,
              CREATE on the database
              leaves the tables scratch_NAME_* in that schema
  MongoDB     needs readWrite on the database
              leaves the collections idmint_scratch_NAME_*
  ZooKeeper   needs to create and delete under the root
              leaves ROOT/@idmint-scratch-NAME`;

export function addBench(program: Command): void {
  addCommand(program, 'bench', {
    summary: 'measure your stores on scratch data, and advise on databases, tables and step',
    examples: ['idmint bench', 'idmint bench --seconds 5 --processes 16 --json'],
    notes: NOTES,
  })
    .option('--seconds <n>', 'how long each measurement takes, up to 60 (default: 1)')
    .option('--processes <n>', 'the most processes that reserve at once, up to 64 (default: 8)')
    .action(bench);
}

function readSeconds(text: string): number {
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MAX_SECONDS) return seconds;
  throw invalid(`--seconds: ${show(text)} is not a number above 0 and at most ${MAX_SECONDS}, such as 0.5.`);
}

async function bench(flags: SharedFlags & { seconds?: string; processes?: string }): Promise<void> {
  const seconds = readSeconds(flags.seconds ?? '1');
  const processes = readInteger('--processes', flags.processes ?? 8, 1, MAX_PROCESSES);
  const [{ readConfig }, { Scratch }, { measure }, { advise }, { printReport }, { SingleBar }] = await Promise.all([
    import('../config/config.js'),
    import('../bench/scratch.js'),
    import('../bench/measure.js'),
    import('../bench/advice.js'),
    import('../bench/report.js'),
    import('cli-progress'),
  ]);
  const { stores, tables, timeoutMs } = (await readConfig(flags)).settings;
  const scratch = new Scratch(stores, timeoutMs);
  const stopping = new AbortController();
  // These stay to the end, so that a second signal cannot cut the removal short.
  for (const name of SIGNALS) process.on(name, () => stopping.abort(constants.signals[name]));
  const bar = new SingleBar({ format: '{bar} {value}/{total} {title}', noTTYOutput: true, linewrap: true });
  const progress: Progress = (done, total, title) =>
    done === 0 ? bar.start(total, done, { title }) : bar.update(done, { title });

  tell(`Measuring on scratch data named ${scratch.name}. Your keys are not touched.`);
  try {
    const figures = await measure(
      scratch,
      { seconds, processes, tables, timeoutMs },
      progress,
      stopping.signal,
    ).finally(() => bar.stop());
    const advice = advise(figures);
    if (flags.json) printJson({ seconds, ...figures, advice });
    else printReport(figures, advice);
  } catch (error) {
    if (!stopping.signal.aborted) throw error;
    tell('Stopping, and removing the scratch data.');
    process.exitCode = 128 + stopping.signal.reason;
  } finally {
    for (const fault of await scratch.remove()) {
      tell(`error: ${fault}`);
      process.exitCode = 1;
    }
  }
}
