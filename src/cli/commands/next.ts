import type { Command } from 'commander';
import { readInteger } from '../../core/fields.js';
import type { Definition } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import { idsPerSecond, resolveLayout } from '../../core/layout.js';
import { addCommand, type SharedFlags } from '../command.js';
import { write } from '../output.js';
import { counterOptionsOf, SCOPE_FLAG } from '../params.js';

const MAX_COUNT = 100_000_000;
const LARGEST_BATCH = 10_000;
const RESERVATIONS_A_BATCH = 20;

export function addNext(program: Command): void {
  addCommand(program, 'next <key> [NAME=VALUE...]', {
    summary: 'mint IDs and print one a line',
    examples: ['idmint next orders', 'idmint next residents -n 3 region=110105', 'idmint next tickets --scope acme'],
  })
    .option('-n, --count <n>', `how many, up to ${MAX_COUNT} (default: 1)`)
    .option(...SCOPE_FLAG)
    .action(next);
}

async function next(
  key: string,
  words: string[],
  flags: SharedFlags & { count?: string; scope?: string },
): Promise<void> {
  const count = readInteger('--count', flags.count ?? 1, 1, MAX_COUNT);
  const options = counterOptionsOf(words, flags);
  const { withEngine } = await import('../with-engine.js');
  await withEngine(flags, { key }, async (engine, { strategies }) => {
    const { definition } = await engine.record(key);
    if (has(definition, 'strategy')) await strategies.load([definition.strategy]);
    const batch = batchOf(definition);
    let printed = 0;
    try {
      for (let reading = true; reading && printed < count; ) {
        const ids = await engine.take(key, Math.min(batch, count - printed), options);
        const before = printed > 0 ? ',' : '{"ids":[';
        printed += ids.length;
        reading = await write(flags.json ? before + JSON.stringify(ids).slice(1, -1) : `${ids.join('\n')}\n`);
      }
    } finally {
      // The IDs from before a failure are good, so they must still parse.
      if (flags.json && printed > 0) await write(']}\n');
    }
  });
}

/** Each batch has to be minted within `timeoutMs`. */
function batchOf(definition: Definition): number {
  const most = has(definition, 'layout')
    ? idsPerSecond(resolveLayout(definition.layout))
    : (definition.maxStep ?? LARGEST_BATCH) * RESERVATIONS_A_BATCH;
  return Math.min(LARGEST_BATCH, Math.floor(most));
}
