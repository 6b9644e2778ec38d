import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import { command } from '../../core/commands.js';
import { invalid } from '../../core/errors.js';
import { readBigInt } from '../../core/fields.js';
import { marginAdvice } from '../../core/keys/margin-advice.js';
import type { RepairReport } from '../../ledger/operations/repair.js';
import type { Margins } from '../../ledger/operations/repair-plan.js';
import { addCommand, repeated, type SharedFlags } from '../command.js';
import { printJson, printTable, tell } from '../output.js';

interface RepairFlags extends SharedFlags {
  dryRun?: boolean;
  margin?: string[];
  allowExhaustion?: string[];
}

const UNKNOWABLE = [
  'Repair knows what the stores hold and what running processes remembered. It cannot know:',
  '- what was reserved in the lost commits by processes that have stopped since. Only the margin covers that, so',
  '  compare with your own tables, and advance the keys where they are higher (see idmint keys advance --help);',
  '- keys that only such processes knew, and that the config file does not declare;',
  '- counters that only they used, for a date that is still to come;',
  '- whether an ID was repeated before the fence went up.',
];

const REPLACE_IT = 'use a new key whose IDs cannot look like the old ones, such as with another prefix.';

export function addRepair(program: Command): void {
  addCommand(program, 'repair', {
    summary: 'after a restore or a failover: lift every counter and open the fence; with a witness, level the two',
    examples: ['idmint repair --dry-run', 'idmint repair --margin 5000000 --margin invoices=200'],
  })
    .option('--dry-run', 'show the plan and change nothing')
    .option(
      '--margin <[key=]n>',
      "values to skip in each counter, or in one key's; repeat it for more keys (default: 1000000, or a tenth of " +
        'what a counter has left if that is less; with a witness and no fence, none). A key with a counter for each ' +
        'scope, parameter or period has no default, and needs one',
      repeated,
    )
    .option('--allow-exhaustion <key>', "let this key's margin take most or all of what a counter has left", repeated)
    .action(async (flags: RepairFlags) => {
      const [{ readConfig }, { repair }] = await Promise.all([
        import('../config/config.js'),
        import('../../engine/operations.js'),
      ]);
      const how = {
        ...readMargins(flags),
        dryRun: flags.dryRun,
        onRepeat: (agoMs: number) => warnOfRepeat(agoMs, flags),
      };
      const { options, platform } = await readConfig(flags);
      const report = await repair(options, how, platform);

      if (flags.json) printJson(report);
      else if (report.lifted) printLifts(report);
      if (report.lifted) explain(report, platform.storeFlags);
      else tell('No counter needs a margin. If both databases of a pair were restored, run it again with --margin.');
      if (report.healed) {
        const { keys, counters, nodes } = report.healed;
        const what = `${keys} key(s), ${counters} counter(s) and ${nodes} node number(s)`;
        if (keys + counters + nodes === 0) tell('The databases and their witnesses agree.');
        else tell(`${flags.dryRun ? 'To level' : 'Levelled'}: ${what}.`);
      }
      if (report.needMargin.length > 0) tell(marginAdvice(report.needMargin));
      tell(flags.dryRun ? 'Nothing was changed. Run it without --dry-run to repair.' : nextStep(report));
    });
}

/** Only a person is asked. A second loss may leave no fence, so a script that is stopped here could let IDs repeat. */
async function warnOfRepeat(agoMs: number, { dryRun }: RepairFlags): Promise<void> {
  const ago = agoMs < 120_000 ? `${Math.round(agoMs / 1000)} s` : `${Math.round(agoMs / 60_000)} min`;
  tell(
    `warning: this store was repaired ${ago} ago, and nothing is fenced. Another repair skips the margin again. ` +
      'It is needed only if commits were lost since, or if that margin was too small.',
  );
  if (dryRun || !process.stdin.isTTY || !process.stderr.isTTY) return;

  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question('Repair again? [y/N] ').catch(() => '');
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw invalid('The repair was called off, and nothing was skipped.');
}

function readMargins({ margin: given = [], allowExhaustion }: RepairFlags): Margins {
  const keyMargins = new Map<string, bigint>();
  let margin: bigint | undefined;
  for (const text of given) {
    const at = text.indexOf('=');
    const value = readBigInt('--margin', text.slice(at + 1));
    if (at < 0) margin = value;
    else keyMargins.set(text.slice(0, at), value);
  }
  return { margin, keyMargins, mayExhaust: allowExhaustion };
}

function printLifts({ counters, unlisted, baselines }: RepairReport): void {
  printTable([
    ['KEY', 'SCOPE', 'STORED', 'REMEMBERED', 'MARGIN', 'LIFTED PAST'],
    ...counters.map(({ key, scope, stored, remembered, margin, to }) => [
      key,
      scope || null,
      stored,
      remembered,
      margin ?? 'needed',
      to,
    ]),
    ...baselines.map(({ key, margin, to }) => [key, '(any other)', null, null, margin ?? 'needed', to]),
  ]);
  if (unlisted > 0) tell(`${unlisted} more counter(s) are not listed. Each gets the margin of its key.`);
}

function explain({ fenced, keys, created, madeTwice, nodes }: RepairReport, storeFlags: string): void {
  tell(fenced.length > 0 ? `Fenced: ${fenced.join(', ')}` : 'No database was fenced.');
  if (keys.length > 0) tell(`Key definitions to put back: ${keys.join(', ')}`);
  if (nodes.length > 0) tell(`Node numbers whose horizon had fallen back: ${nodes.join(', ')}`);

  if (created.length > 0)
    tell(`Declared keys that the store lacks, to create: ${created.map(({ key }) => key).join(', ')}`);
  for (const { key } of created.filter(({ retired }) => retired)) {
    tell(
      `Key "${key}" is made retired: with a new scrambling secret, no margin keeps its IDs from repeating. ` +
        `If it was ever used, ${REPLACE_IT} If not, revive it with: ${command(`keys create ${key}`, storeFlags)}`,
    );
  }
  for (const key of madeTwice) {
    tell(
      `Key "${key}" was lost, and made again with another format or scrambling secret. No margin keeps the IDs of ` +
        `the two apart, so the older is kept but retired. If the younger gave IDs that the older could print, ` +
        `${REPLACE_IT} If not, revive it with: ${command(`keys create ${key}`, storeFlags)}`,
    );
  }

  UNKNOWABLE.forEach(tell);
}

function nextStep({ migrating }: RepairReport): string {
  return migrating
    ? 'Repaired. Now run the migration again. If it copies nothing, the move had finished: repair the new store too, ' +
        'with a margin that takes each counter past the plan above.'
    : 'Repaired. Running processes carry on by themselves.';
}
