import type { Command } from 'commander';
import type { MigrationProgress } from '../../ledger/operations/migration.js';
import { addCommand, type SharedFlags } from '../command.js';
import { print, printJson, tell } from '../output.js';

const STEPS: Record<Parameters<MigrationProgress>[0], string> = {
  check: 'Checking the sources and the targets',
  seal: 'Sealing the sources; from here on, finish this move by running it again if it stops',
  read: 'Reading the counters',
  copy: 'Copying',
  open: 'Opening the targets',
};

export function addMigrate(program: Command): void {
  addCommand(program, 'migrate', {
    summary: 'move a live cluster to other stores or another number of tables',
    examples: ['idmint migrate --to mysql://idmint@db1/ids mysql://idmint@db2/ids --to-tables 2'],
  })
    .requiredOption('--to <url...>', 'every database of the new cluster; some may be in the old one too')
    .option('--to-tables <n>', 'counter tables in each of them (default: as now)')
    .action(async (flags: SharedFlags & { to: string[]; toTables?: string }) => {
      const [{ readConfig }, { migrate }, { SingleBar }] = await Promise.all([
        import('../config/config.js'),
        import('../../engine/operations.js'),
        import('cli-progress'),
      ]);
      const { options } = await readConfig(flags);
      const bar = new SingleBar({ format: `${STEPS.copy} {bar} {value}/{total}`, noTTYOutput: true, linewrap: true });
      const progress: MigrationProgress = (step, done, total) => {
        if (step === 'copy') return done === 1 ? bar.start(total, done) : bar.update(done);
        bar.stop();
        tell(STEPS[step]);
      };
      const report = await migrate(options, { store: flags.to, tables: flags.toTables }, progress).finally(() =>
        bar.stop(),
      );
      if (flags.json) printJson(report);
      else
        print(
          `Moved. This run copied ${report.keys} key(s), ${report.counters} counter(s) and ${report.nodes} node number(s).`,
        );
      tell('Now restart every process with the new store and tables. Until then each mints only what it holds.');
    });
}
