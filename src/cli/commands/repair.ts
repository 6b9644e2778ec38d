import type { Command } from 'commander';
import { addCommand, type SharedFlags } from '../command.js';
import { printJson, printTable, tell } from '../output.js';

const UNKNOWABLE = [
  'Repair knows what the stores hold and what running processes remembered. It cannot know:',
  '- what was reserved after the backup by processes that have stopped since. Only the margin covers that, so compare',
  '  with your own tables or the "reserved" log lines, and use idmint keys advance where they are higher;',
  '- keys and template counters that only such processes used;',
  '- whether an ID was repeated before the fence went up.',
];

export function addRepair(program: Command): void {
  addCommand(program, 'repair', {
    summary: 'after a restore or a failover: lift every counter and open the fence',
    examples: ['idmint repair --dry-run', 'idmint repair --margin 5000000'],
  })
    .option('--dry-run', 'show the plan and change nothing')
    .option('--margin <n>', 'values to skip in each counter (default: 1000000, or a tenth of what it has left if less)')
    .action(async (flags: SharedFlags & { dryRun?: boolean; margin?: string }) => {
      const [{ readConfig }, { repair }, { readBigInt }] = await Promise.all([
        import('../config/config.js'),
        import('../../engine/operations.js'),
        import('../../core/fields.js'),
      ]);
      const margin = flags.margin === undefined ? undefined : readBigInt('--margin', flags.margin);
      const report = await repair((await readConfig(flags)).options, { margin, dryRun: flags.dryRun });
      const { fenced, counters, keys, nodes } = report;
      if (flags.json) printJson(report);
      else {
        printTable([
          ['KEY', 'SCOPE', 'STORED', 'REMEMBERED', 'MARGIN', 'LIFTED PAST'],
          ...counters.map(({ key, scope, stored, remembered, margin, to }) => [
            key,
            scope || null,
            stored,
            remembered,
            margin,
            to,
          ]),
        ]);
      }
      tell(fenced.length > 0 ? `Fenced: ${fenced.join(', ')}` : 'No database was fenced.');
      if (keys.length > 0) tell(`Key definitions to put back: ${keys.join(', ')}`);
      if (nodes.length > 0) tell(`Node numbers whose horizon had fallen back: ${nodes.join(', ')}`);
      UNKNOWABLE.forEach(tell);
      tell(
        flags.dryRun
          ? 'Nothing was changed. Run it without --dry-run to repair.'
          : 'Repaired. Running processes carry on by themselves.',
      );
    });
}
