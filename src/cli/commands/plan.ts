import type { Command } from 'commander';
import { addCommand, type SharedFlags } from '../command.js';

export function addPlanAndApply(keys: Command): void {
  addCommand(keys, 'plan', {
    summary: "compare the config's keys with the store, and change nothing; exits with 3 if apply would change any",
    examples: ['idmint keys plan', 'idmint keys plan --config keys.yaml --json'],
  }).action(async (flags: SharedFlags) => {
    const { plan } = await import('../declared-keys.js');
    await plan(flags);
  });

  addCommand(keys, 'apply', {
    summary: 'create and update keys as the config declares them; it never revives or retires one',
    examples: ['idmint keys apply'],
  }).action(async (flags: SharedFlags) => {
    const { apply } = await import('../declared-keys.js');
    await apply(flags);
  });
}
