import type { Command } from 'commander';
import { command } from '../../core/commands.js';
import { invalid } from '../../core/errors.js';
import { FieldError, readBigInt } from '../../core/fields.js';
import { describeAuthor, describeFields, describeUnlisted } from '../../core/keys/change-text.js';
import { readNamed } from '../../core/keys/key-fields.js';
import type { KeyInfo } from '../../core/types/api.js';
import type { KeyChanges } from '../../core/types/key-definition.js';
import type { KeyOperations } from '../../engine/keys/key-operations.js';
import { isMemory } from '../../engine/options/store-options.js';
import { addCommand, examplesText, type SharedFlags } from '../command.js';
import type { Config } from '../config/config.js';
import { withSetUp } from '../config/overrides.js';
import { addDefinitionFlags, asFlagError, definitionOf } from '../definition-flags.js';
import { type Cell, percent, print, printJson, printTable, tell } from '../output.js';
import { counterOptionsOf, SCOPE_FLAG } from '../params.js';
import { addCounters } from './counters.js';
import { addForget } from './forget.js';
import { addPlanAndApply } from './plan.js';

const DELAY = 'Running processes follow within 5 s.';

export function addKeys(program: Command): void {
  const keys = program
    .command('keys')
    .description('list, show and change keys, apply those of the config, and list and forget their counters')
    .addHelpText('after', examplesText(['idmint keys create orders --start 1000', 'idmint keys list']));

  addCommand(keys, 'list', { summary: 'list every key, retired ones too', examples: ['idmint keys list'] }).action(
    list,
  );

  addCommand(keys, 'show <key>', {
    summary: "show a key's definition, how far it has got, and its latest changes",
    examples: ['idmint keys show orders'],
  }).action(show);

  addCommand(keys, 'counter <key> [NAME=VALUE...]', {
    summary: "show how far one of a key's counters has got",
    examples: ['idmint keys counter tickets --scope acme', 'idmint keys counter invoices tenant=acme'],
  })
    .option(...SCOPE_FLAG)
    .action(counter);

  addCounters(keys);

  addDefinitionFlags(
    addCommand(keys, 'create <key>', {
      summary: 'create a key, or revive a retired one',
      examples: [
        'idmint keys create orders --start 1000',
        'idmint keys create events --kind snowflake',
        'idmint keys create tickets --scoped',
        "idmint keys create invoices --kind template --pattern '{tenant}-{date:yyyy}-{seq:6}' --strict",
      ],
    }),
  ).action(create);

  addDefinitionFlags(
    addCommand(keys, 'update <key>', {
      summary: 'change the fields of a key that are not frozen',
      examples: ['idmint keys update orders --step 5000 --description "Web shop orders"'],
    }),
  ).action((key: string, flags: SharedFlags) =>
    changeKey({ key }, flags, (operations) => {
      const changes: KeyChanges = definitionOf(flags);
      if (Object.keys(changes).length === 0) throw invalid('Name a field to change, such as --step 5000.');
      return operations.update(key, changes);
    }),
  );

  addCommand(keys, 'advance <key> [NAME=VALUE...]', {
    summary: 'make later counter values exceed a mark; it never lowers one',
    examples: ['idmint keys advance orders --past 50000', 'idmint keys advance invoices --past 4710 tenant=acme'],
  })
    .requiredOption('--past <n>', 'the highest value that is taken')
    .option(...SCOPE_FLAG)
    .action(async (key: string, words: string[], flags: SharedFlags & { past: string; scope?: string }) => {
      const [past, options] = [readBigInt('--past', flags.past), counterOptionsOf(words, flags)];
      await changeKey({ key }, flags, (operations) => operations.advance(key, past, options));
      tell(`Advanced past ${past}. ${DELAY}`);
    });

  addCommand(keys, 'retire <key>', {
    summary: 'stop a key from minting; its counters are kept',
    examples: ['idmint keys retire orders'],
  }).action(async (key: string, flags: SharedFlags) => {
    await changeKey({ key }, flags, (operations) => operations.retire(key));
    tell(`Retired. ${DELAY}`);
  });

  addForget(keys);
  addPlanAndApply(keys);
}

async function list(flags: SharedFlags): Promise<void> {
  const { withReadingEngine } = await import('../with-engine.js');
  const [keys, { settings, platform }] = await withReadingEngine(
    flags,
    async (engine, config) => [await engine.keys.list(), config] as const,
  );

  const { storeFlags } = platform;
  const stored = new Set(keys.map(({ name }) => name));
  const absent = [...settings.keys.keys()].filter((name) => !stored.has(name));
  if (absent.length > 0)
    tell(`The store lacks ${absent.length} declared key(s). To see them, run: ${command('keys plan', storeFlags)}`);
  if (flags.json) return printJson(keys);
  if (keys.length === 0)
    return tell(`There are no keys. To create one, run: ${command('keys create orders', storeFlags)}`);
  printTable([
    ['KEY', 'KIND', 'STATE', 'RESERVED UP TO', 'USED', 'DESCRIPTION'],
    ...keys.map(({ name, kind, retired, problem, maxId, used, description }) => [
      name,
      kind,
      retired ? 'retired' : problem ? 'needs a newer idmint' : 'active',
      maxId,
      percent(used),
      description,
    ]),
  ]);
}

async function show(key: string, flags: SharedFlags): Promise<void> {
  const { withReadingEngine } = await import('../with-engine.js');
  const [info, { history, unlistedChanges }] = await withReadingEngine(
    flags,
    async ({ keys }) => [await keys.get(key), await keys.history(key)] as const,
  );
  if (flags.json) return printJson({ ...info, history, unlistedChanges });

  printKey(info);
  print('');
  const rows = history.map((change) => [change.at, describeAuthor(change.by), change.action, describeFields(change)]);
  if (rows.length > 0) printTable([['CHANGED', 'BY', 'ACTION', 'DETAILS'], ...rows]);
  if (unlistedChanges > 0) print(describeUnlisted(unlistedChanges));
}

async function counter(key: string, words: string[], flags: SharedFlags & { scope?: string }): Promise<void> {
  const options = counterOptionsOf(words, flags);
  const { withReadingEngine } = await import('../with-engine.js');
  const info = await withReadingEngine(flags, (engine) => engine.keys.counter(key, options));
  if (flags.json) return printJson(info);
  printTable(Object.entries({ ...info, used: percent(info.used) }));
}

/** The flags add to what the config file declares, so that the key is made once, from both. */
function create(name: string, flags: SharedFlags): Promise<void> {
  const work: Work = async (operations, { settings, platform }) => {
    const { isScoped } = await import('../../core/keys/definition.js');
    const given = readNamed(definitionOf(flags));
    const definition = { ...given, ...settings.keys.get(name) };
    for (const [field, value] of Object.entries(given)) {
      if (JSON.stringify(value) !== JSON.stringify(definition[field as keyof typeof given]))
        throw new FieldError([field], 'the config file gives the key another value. Change that, or leave this out.');
    }
    const { key, created } = await operations.put(name, definition);
    const scope = isScoped(key) ? ' --scope SCOPE' : '';
    const next = command(`next ${name}${scope}`, platform.storeFlags);
    const isGone = settings.stores.every(isMemory);
    const advice = isGone ? 'A memory: store ends with this command.' : `To mint, run: ${next}`;
    tell(created ? `Created. ${advice}` : 'It exists already, and is left as it is.');
    return key;
  };
  return changeKey({}, withSetUp(flags), work);
}

type Work = (operations: KeyOperations, config: Config) => Promise<KeyInfo>;

/** Prints the key as `work` leaves it. A key that `toDeclare` names is first created, if the config declares it. */
async function changeKey(toDeclare: { key?: string }, flags: SharedFlags, work: Work): Promise<void> {
  const { withEngine } = await import('../with-engine.js');
  const info = await withEngine(flags, toDeclare, (engine, config) => work(engine.keys, config)).catch((error) => {
    throw asFlagError(error);
  });
  if (flags.json) printJson(info);
  else printKey(info);
}

function printKey(info: KeyInfo): void {
  const { capacity, warnings = [], ...fields } = info;
  const cellOf = (value: Cell | object): Cell =>
    value instanceof Object && !(value instanceof Date) ? JSON.stringify(value) : (value as Cell);
  const shown = { ...fields, used: percent(info.used), ...capacity };
  const rows = Object.entries(shown).map(([field, value]) => [field, cellOf(value)]);
  printTable([...rows, ...warnings.map((warning) => ['warning', warning])]);
}
