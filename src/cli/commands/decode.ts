import type { Command } from 'commander';
import { addCommand, type SharedFlags } from '../command.js';
import { printJson, printTable } from '../output.js';

export function addDecode(program: Command): void {
  addCommand(program, 'decode <key> <id>', {
    summary: 'show the fields of a snowflake or template ID',
    examples: ['idmint decode residents 11010519491231002X'],
  }).action(async (key: string, id: string, flags: SharedFlags) => {
    const { withDefinition } = await import('../with-engine.js');
    const decoded = await withDefinition(flags, key, (engine) => engine.decode(key, id));
    if (flags.json) return printJson(decoded);
    const { kind, ...parts } = decoded;
    printTable(Object.entries('fields' in parts ? parts.fields : parts));
  });
}
