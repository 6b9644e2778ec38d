import { type Command, InvalidArgumentError } from 'commander';
import { invalid, show } from '../../core/errors.js';
import type { ForgetOptions } from '../../core/types/api.js';
import { addCommand, type SharedFlags } from '../command.js';
import { print, printJson, tell } from '../output.js';
import { readParams } from '../params.js';

const CONFIRMING_FLAG = '--this-cannot-be-undone';

interface ForgetFlags extends SharedFlags {
  scope?: string;
  before?: string;
  thisCannotBeUndone?: boolean;
}

export function addForget(keys: Command): void {
  addCommand(keys, 'forget <key> [NAME=VALUE...]', {
    summary: 'remove the counters that fit all that is given, for good; unconfirmed, it says what it would do',
    examples: [
      'idmint keys forget tickets --scope acme',
      `idmint keys forget invoices tenant=acme --before 2027-01-01 ${CONFIRMING_FLAG}`,
    ],
  })
    .option('--scope <text>', 'only the counters of this scope', onlyOnce)
    .option('--before <day>', 'only the periods that ended before this day, such as 2027-01-01', onlyOnce)
    .option(CONFIRMING_FLAG, 'confirm that these counters will never give an ID again')
    .action(forget);
}

async function forget(key: string, words: string[], flags: ForgetFlags): Promise<void> {
  const which = readChoice(words, flags);
  const { withEngine, withReadingEngine } = await import('../with-engine.js');

  if (!flags.thisCannotBeUndone) {
    const { describeForgetting } = await import('../forget-preview.js');
    const preview = await withReadingEngine(flags, (engine) => describeForgetting(engine, key, which));
    throw invalid(
      `Nothing was changed. ${preview} Calls that would pick such a counter, ` +
        `even a new one, would then fail for good. To go ahead, add ${CONFIRMING_FLAG}.`,
    );
  }

  const report = await withEngine(flags, {}, (engine) => engine.keys.forget(key, which));
  if (flags.json) printJson(report);
  else print(`Forgotten. Removed ${report.removedRows} row(s).`);
  tell('Running processes follow within 5 s.');
}

/** An empty value is passed on, to be refused. Taken as left out, it would choose every scope or period. */
function readChoice(words: string[], { scope, before }: ForgetFlags): ForgetOptions {
  if (scope !== undefined) refuseSwallowedWord(scope);

  const given = Object.entries({ scope, params: readParams(words), before }).filter(([, value]) => value !== undefined);
  if (given.length === 0) throw invalid('Choose the counters, with --scope, NAME=VALUE or --before.');
  return Object.fromEntries(given);
}

/** In `--scope $TENANT --before=DAY`, an empty variable leaves no word, and the next one is taken for the scope. */
function refuseSwallowedWord(scope: string): void {
  const looksLikeAnArgument = scope.startsWith('-') || scope.includes('=');
  if (!looksLikeAnArgument || !process.argv.includes('--scope')) return;
  throw invalid(
    `--scope is followed by ${show(scope)}, so its value may be missing. If that is the scope, write --scope=TEXT.`,
  );
}

/** Commander would keep the last value, and the caller would believe that both were forgotten. */
function onlyOnce(value: string, earlier: string | undefined): string {
  if (earlier === undefined) return value;
  throw new InvalidArgumentError('The flag is given twice. Run the command once for each value.');
}
