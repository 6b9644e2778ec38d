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

export function addBench(program: Command): void {
  addCommand(program, 'bench', {
    summary: 'measure your stores on scratch data, and advise on databases, tables and step',
    examples: ['idmint bench', 'idmint bench --seconds 5 --processes 16 --json'],
  })
    .option('--seconds <n>', 'how long each measurement takes (default: 1)')
    .option('--processes <n>', 'the most processes that reserve at once (default: 8)')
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
