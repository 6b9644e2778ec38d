import { type Command, Option } from 'commander';
import { invalid } from '../../core/errors.js';
import type { Move } from '../../engine/operations.js';
import type { Settings } from '../../engine/options/options.js';
import type { MigrationOptions, MigrationReport, MigrationStep } from '../../ledger/operations/migration.js';
import { addCommand, repeated, type SharedFlags } from '../command.js';
import { print, printJson, tell } from '../output.js';

const STEPS: Record<MigrationStep, string> = {
  check: 'Checking the sources and the targets',
  copy: 'Copying while the sources are in use',
  seal: 'Sealing the sources; from here on, finish this move by running it again if it stops',
  compare: 'Comparing, and copying what has changed',
  open: 'Opening the targets',
};

interface MigrateFlags extends SharedFlags {
  to?: string[];
  toConfig?: string;
  toTables?: string;
  toWitness?: string;
  lost?: string[];
  dryRun?: boolean;
  sealWasLost?: boolean;
}

const LOST_WARNING =
  'Going on without the lost database. That is safe only if the other of its pair has no loss that is still ' +
  'unhealed, and if the lost one never comes back with its data.';

export function addMigrate(program: Command): void {
  addCommand(program, 'migrate', {
    summary: "move a live cluster to the config's next, or to other stores, tables or witnesses",
    examples: [
      'idmint migrate --dry-run',
      'idmint migrate --to mysql://idmint@db1/ids mysql://idmint@db2/ids --to-tables 2',
      'idmint migrate --to-witness postgres://idmint@other/ids',
      'idmint migrate --to-config next.yaml',
    ],
  })
    .option('--to <url...>', 'every database of the new cluster; some may be in the old one too (default: as now)')
    .option('--to-tables <n>', 'counter tables in each of them (default: as now)')
    .option('--to-witness <url|peers|none>', 'the witness of the new cluster (default: as now)')
    .addOption(
      // A flag on top of the file would move the cluster to a place that the file does not name.
      new Option('--to-config <file>', 'a config file with the store, tables and witness of the new cluster').conflicts(
        ['to', 'toTables', 'toWitness'],
      ),
    )
    .option(
      '--lost <url>',
      'a database that is gone for good, and whose pair has the other; repeat it for several',
      repeated,
    )
    .option('--seal-was-lost', 'go on with a move whose sources were restored to before their seal')
    .option('--dry-run', 'check the move, list what it would seal and count what it would copy; write nothing')
    .action(async (flags: MigrateFlags) => {
      const [{ readConfig }, { migrate }] = await Promise.all([
        import('../config/config.js'),
        import('../../engine/operations.js'),
      ]);
      const { options, settings, platform } = await readConfig(flags);
      const { to, toTables, toWitness, toConfig, lost } = flags;
      if ([to, toTables, toWitness, toConfig, lost, settings.next].every((value) => value === undefined)) {
        throw invalid(
          'Say where the cluster is to go, with next in the config, or with --to, --to-tables, --to-witness or --to-config.',
        );
      }
      await refuseDroppedSchema(flags, settings);

      const move = await readMove(flags);
      const { stop, ...progress } = await showProgress(flags);
      const { dryRun, sealWasLost } = flags;
      const report = await migrate(options, move, { dryRun, sealWasLost, ...progress }, platform).finally(stop);
      if (flags.json) printJson(report);
      else print(describe(report, flags));
      if (dryRun) return;

      tell(
        'Processes go on by themselves if they have the new addresses, as from next. Any other mints only what it holds, ' +
          'until it is given them. Now put the new store, tables and witness in every config, and remove next.',
      );
      tell('Take a new backup of each database. One from before this move no longer belongs in the cluster.');
    });
}

async function showProgress({ lost }: MigrateFlags): Promise<MigrationOptions & { stop(): void }> {
  const { SingleBar } = await import('cli-progress');
  const bar = new SingleBar({ format: '  {value} counter(s)', noTTYOutput: true, linewrap: true });
  let shown: MigrationStep | undefined;
  return {
    stop: () => bar.stop(),
    onPlan({ seals, fills }) {
      for (const label of seals) tell(`  to seal for good: ${label}`);
      for (const label of fills) tell(`  to fill: ${label}`);
      if (lost) tell(LOST_WARNING);
    },
    onProgress(step, counters) {
      if (step !== shown) {
        bar.stop();
        tell(STEPS[step]);
        shown = step;
      }
      if (counters === undefined) return;
      if (bar.isActive) bar.update(counters);
      else bar.start(Number.MAX_SAFE_INTEGER, counters);
    },
  };
}

function describe({ keys, counters, nodes, seals, pausedMs }: MigrationReport, { dryRun }: MigrateFlags): string {
  const contents = `${keys} key(s), ${counters} counter(s) and ${nodes} node number(s)`;
  if (dryRun)
    return `Nothing was changed. The move would copy ${contents}, and seal ${seals.join(' and ') || 'nothing'}.`;
  const pause = pausedMs === null ? '' : ` From its seal to the opening it took ${(pausedMs / 1000).toFixed(1)} s.`;
  return `Moved. This run copied ${contents}.${pause}`;
}

async function readMove({ to, toTables, toWitness, toConfig, lost }: MigrateFlags): Promise<Move> {
  if (toConfig === undefined) return { store: to, tables: toTables, witness: toWitness, lost };

  const { readSite } = await import('../config/config.js');
  const { stores, tables, witness = 'none' } = await readSite(toConfig);
  return { store: stores, tables, witness, lost };
}

/** A bare URL means the schema idmint. Put into a config that names another, it would find an empty store. */
async function refuseDroppedSchema({ to = [], toWitness = '' }: MigrateFlags, now: Settings): Promise<void> {
  const { isPostgres } = await import('../../engine/options/store-options.js');
  const hasSchema = [...now.stores, now.witness].some((store) => typeof store === 'object' && store.schema);
  if (!hasSchema || ![...to, toWitness].some((url) => isPostgres(url.trim()))) return;
  throw invalid('The config names a schema, which a URL cannot. Write the new config, and give it with --to-config.');
}
