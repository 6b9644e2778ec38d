import type { Command } from 'commander';
import { invalid } from '../../core/errors.js';
import type { MigrationProgress } from '../../ledger/operations/migration.js';
import { addCommand, repeated, type SharedFlags } from '../command.js';
import { print, printJson, tell } from '../output.js';

const STEPS: Record<Parameters<MigrationProgress>[0], string> = {
  check: 'Checking the sources and the targets',
  seal: 'Sealing the sources; from here on, finish this move by running it again if it stops',
  read: 'Reading the counters',
  copy: 'Copying',
  open: 'Opening the targets',
};

interface MigrateFlags extends SharedFlags {
  to?: string[];
  toTables?: string;
  toWitness?: string;
  lost?: string[];
}

const LOST_WARNING =
  'Going on without the lost database. That is safe only if the other of its pair has no loss that is still ' +
  'unhealed, and if the lost one never comes back with its data.';

export function addMigrate(program: Command): void {
  addCommand(program, 'migrate', {
    summary: 'move a live cluster to other stores, tables or witnesses',
    examples: [
      'idmint migrate --to mysql://idmint@db1/ids mysql://idmint@db2/ids --to-tables 2',
      'idmint migrate --to-witness postgres://idmint@other/ids',
    ],
  })
    .option('--to <url...>', 'every database of the new cluster; some may be in the old one too (default: as now)')
    .option('--to-tables <n>', 'counter tables in each of them (default: as now)')
    .option('--to-witness <url|peers|none>', 'the witness of the new cluster (default: as now)')
    .option(
      '--lost <url>',
      'a database that is gone for good, and whose pair has the other; repeat it for several',
      repeated,
    )
    .action(async (flags: MigrateFlags) => {
      const move = { store: flags.to, tables: flags.toTables, witness: flags.toWitness, lost: flags.lost };
      if (Object.values(move).every((value) => value === undefined)) {
        throw invalid('Say where the cluster is to go, with --to, --to-tables or --to-witness.');
      }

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
        if (step === 'seal' && flags.lost) tell(LOST_WARNING);
        tell(STEPS[step]);
      };
      const report = await migrate(options, move, progress).finally(() => bar.stop());
      if (flags.json) printJson(report);
      else
        print(
          `Moved. This run copied ${report.keys} key(s), ${report.counters} counter(s) and ${report.nodes} node number(s).`,
        );
      tell(
        'Now restart every process with the new store, tables and witness. Until then each mints only what it holds.',
      );
      tell('Take a new backup of each database. One from before this move no longer belongs in the cluster.');
    });
}
