import type { Command } from 'commander';
import { addCommand, type SharedFlags } from '../command.js';
import { printJson, printTable } from '../output.js';

export function addBounds(program: Command): void {
  addCommand(program, 'bounds <key>', {
    summary: 'show the lowest and highest ID that a snowflake key can have in a range of time',
    examples: ['idmint bounds events --from 2026-12-01 --to 2026-12-31T23:59:59.999Z'],
  })
    .requiredOption('--from <time>', 'an ISO time, in UTC unless it has an offset, or Unix ms')
    .requiredOption('--to <time>', 'the same; it is included')
    .action(async (key: string, flags: SharedFlags & { from: string; to: string }) => {
      const { withReadingEngine } = await import('../with-engine.js');
      const { from, to } = flags;
      const bounds = await withReadingEngine(flags, (engine) => engine.bounds(key, { from, to }));
      if (flags.json) return printJson(bounds);
      printTable(Object.entries(bounds));
    });
}
