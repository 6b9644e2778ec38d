import type { Command } from 'commander';
import { invalid, show } from '../../core/errors.js';
import { readBigInt, readChoice, readInteger, under } from '../../core/fields.js';
import { readName } from '../../core/keys/names.js';
import { addCommand, repeated, type SharedFlags } from '../command.js';
import { withSetUp } from '../config/overrides.js';
import { SYSTEMS, type SystemName } from '../import/systems.js';
import { printJson, printTable, tell } from '../output.js';

interface Flags extends SharedFlags {
  from: string[];
  fromTable?: string[];
  rename?: string[];
  step?: string;
  margin?: string;
  watch?: string;
  dryRun?: boolean;
}

const NAMES = Object.keys(SYSTEMS) as SystemName[];

const NOTES = `Where the old counters are read, and where a key then starts:
  leaf      leaf_alloc    max_id
  tinyid    tiny_id_info  the largest max_id in any database + 1
  cosid     cosid         last_max_id + 1
  sequence  sequence, sequence0 and so on
                          the largest value + step * the number of tables + 1

The plan gives each key an action. "create" makes a sequence key, "advance" moves
a key up, and "keep" leaves one that starts high enough. "refuse" leaves a row
out, with a note that says why; the others go in, and the exit status is 1.
With --json it prints { applied, keys: [{ key, action, start, step, note }] }.`;

export function addImport(program: Command): void {
  addCommand(program, 'import <system>', {
    summary: `create or advance keys above all that another system issued: ${NAMES.join(', ')}`,
    examples: [
      'idmint import leaf --from mysql://reader:PASSWORD@db/leaf --dry-run',
      'idmint import sequence --from mysql://reader@db1/app mysql://reader@db2/app --step 1000',
    ],
    notes: NOTES,
  })
    .requiredOption('--from <url...>', 'every MySQL database that has its tables; they are only read')
    .option('--from-table <name>', 'a table to read in place of the usual ones; repeat it for several', repeated)
    .option('--rename <old=new>', 'the key for a row of another name; repeat it for several', repeated)
    .option('--step <n>', 'the largest step that it ever used, and the step of new keys; sequence needs it')
    .option('--margin <n>', 'IDs to leave for an old system that is still running')
    .option('--watch <seconds>', 'with no margin, how long the counters must stand still first (default: 5)')
    .option('--dry-run', 'print the plan, and write nothing')
    .action(importKeys);
}

async function importKeys(given: string, flags: Flags): Promise<void> {
  const name = readChoice('system', given, NAMES);
  if (name === 'sequence' && flags.step === undefined) {
    throw invalid('--step: sequence tables do not record their step. Give the largest that any caller ever used.');
  }
  const options = {
    system: SYSTEMS[name],
    from: flags.from,
    tables: flags.fromTable ?? [],
    renames: readRenames(flags.rename ?? []),
    step: flags.step === undefined ? undefined : readInteger('--step', flags.step, 1, 1e12),
    margin: readBigInt('--margin', flags.margin ?? 0),
    watchSeconds: readInteger('--watch', flags.watch ?? 5, 0, 86_400),
    dryRun: flags.dryRun ?? false,
  };
  const { runImport } = await import('../import/run.js');
  const { applied, keys } = await runImport(withSetUp(flags), options);
  const rows = keys.map(({ key, action, start, step, note }) => [key, action, start, step, note ?? '']);
  if (flags.json) printJson({ applied, keys });
  else printTable([['KEY', 'ACTION', 'START', 'STEP', 'NOTE'], ...rows]);

  const refused = keys.filter(({ action }) => action === 'refuse').map(({ key }) => JSON.stringify(key));
  if (!applied) tell(`Nothing was written${options.dryRun ? '.' : ', because the old system is still in use.'}`);
  if (refused.length === 0) return;
  const named = `${refused.slice(0, 10).join(', ')}${refused.length > 10 ? ', ...' : ''}`;
  throw new Error(`${refused.length} of ${keys.length} name(s) cannot be imported: ${named}. See the note of each.`);
}

function readRenames(given: string[]): Map<string, string> {
  const renames = new Map<string, string>();
  for (const text of given) {
    // An old name may hold any character, and a key's name no equals sign.
    const split = text.lastIndexOf('=');
    if (split < 0) throw invalid(`--rename: ${show(text)} is not OLD=NEW.`);
    const old = text.slice(0, split);
    if (renames.has(old)) throw invalid(`--rename: ${show(old)} is renamed twice. Keep one.`);
    renames.set(
      old,
      under(['--rename'], () => readName(text.slice(split + 1))),
    );
  }
  return renames;
}
